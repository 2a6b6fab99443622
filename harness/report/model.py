"""The data that a report shows for one registration."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from harness.episodes.transcript import Episode
from harness.registration.model import Registration
from harness.report.comparisons import CellKey
from harness.schema.audit import Finding
from harness.schema.calibration import Calibration
from harness.schema.intervals import IntervalEstimate
from harness.schema.measurements import Measurement
from harness.schema.outcomes import OutcomeTable
from harness.schema.results import Disclosures, Prediction, Standing


@dataclass(frozen=True)
class RegistrationReport:
    """One registration's result. An exploratory run has no records, so it has no `registration` or `tables`.

    Attributes:
        measurement: The measurement of the first complete run, or None if no run has finished.
        calibrations: The calibration of each study, by name.
        tables: The outcomes of each study, by name.
        episodes: One episode per item, for each cell whose log is present. Empty unless transcripts were requested.
    """

    id: str
    claim: str
    live: tuple[str, ...]
    die: tuple[str, ...]
    standing: Standing
    seal_digest: str | None
    measurement: Measurement | None
    prediction: Prediction | None
    notes: tuple[str, ...] = ()
    findings: tuple[Finding, ...] = ()
    disclosures: Disclosures = field(default_factory=Disclosures)
    registration: Registration | None = None
    calibrations: Mapping[str, Calibration] = field(default_factory=dict)
    is_withdrawn: bool = False
    tables: Mapping[str, OutcomeTable] = field(default_factory=dict)
    episodes: Mapping[CellKey, list[Episode]] = field(default_factory=dict)

    @property
    def slug(self) -> str:
        """The id as a file name or URL fragment."""
        return self.id.replace("/", "--")

    @property
    def is_coupling(self) -> bool:
        if self.registration:
            return self.registration.analysis.kind == "coupling"
        return bool(self.measurement and self.measurement.is_coupling)

    @property
    def published(self) -> IntervalEstimate | None:
        if not self.registration or not self.registration.published:
            return None
        estimate, lower, upper = self.registration.published
        return IntervalEstimate(estimate=estimate, lower=lower, upper=upper)

    @property
    def verdict(self) -> str:
        return self.measurement.verdict if self.measurement else "not run"
