"""The result of an audit, as `verdicts audit --json` prints it."""

from typing import Annotated, Literal

from harness.schema.base import StoredModel, json_key
from harness.schema.intervals import IntervalEstimate
from harness.schema.measurements import Reassessment
from harness.schema.results import AcknowledgementSummary, Disclosures, Prediction, Standing

AuditStatus = Literal["clean", "violated", "unverifiable"]


class Finding(StoredModel):
    """One result of an audit check.

    Attributes:
        key: Identifies a deviation, which its author can acknowledge. Other findings have none.
        next_commands: Alternative commands that resolve the finding, best first.
    """

    level: Annotated[Literal["note", "acknowledged", "unverifiable", "violated"], json_key("level")]
    text: Annotated[str, json_key("text")]
    key: Annotated[str | None, json_key("key")] = None
    next_commands: Annotated[tuple[str, ...], json_key("next")] = ()

    @property
    def is_open(self) -> bool:
        """Whether the finding affects the exit code."""
        return self.level in ("unverifiable", "violated")


class VerdictEstimate(IntervalEstimate):
    verdict: Annotated[str, json_key("verdict")]


class RunSummary(StoredModel):
    """One complete run: its recorded verdict, and the verdict recomputed from its outcomes.

    `recorded` is None for a seal that was amended before its run finished.
    """

    seal_digest: Annotated[str, json_key("seal")]
    result_digest: Annotated[str, json_key("finish")]
    recorded: Annotated[VerdictEstimate | None, json_key("recorded")]
    recomputed: Annotated[VerdictEstimate | None, json_key("recomputed")]
    prediction: Annotated[Prediction, json_key("prediction")]


class Amendment(StoredModel):
    seal_digest: Annotated[str, json_key("seal")]
    reason: Annotated[str, json_key("reason")]
    after_data: Annotated[bool, json_key("after_data")]
    changes: Annotated[tuple[str, ...], json_key("changes")]


class RegistrationAudit(Disclosures, IntervalEstimate):
    """The audit of one registration. `verdict` and the interval are those of the first of `runs`."""

    id: Annotated[str, json_key("id")]
    claim: Annotated[str, json_key("claim")]
    seal_digest: Annotated[str, json_key("seal")]
    sealed_at: Annotated[str, json_key("sealed")]
    standing: Annotated[Standing, json_key("standing")]
    verdict: Annotated[str | None, json_key("verdict")]
    prediction: Annotated[Prediction | None, json_key("prediction")]
    withdrawal_reason: Annotated[str | None, json_key("withdrawn")]
    declarations: Annotated[tuple[str, ...], json_key("declared")]
    prior_exposures: Annotated[tuple[str, ...], json_key("seen")]
    amendments: Annotated[tuple[Amendment, ...], json_key("amendments")]
    runs: Annotated[tuple[RunSummary, ...], json_key("runs")]
    reassessment: Annotated[Reassessment | None, json_key("reassessment")] = None
    findings: Annotated[tuple[Finding, ...], json_key("findings")]


class AuditReport(StoredModel):
    """The audit of a project. `findings` and `acknowledgements` belong to no single registration."""

    status: Annotated[AuditStatus, json_key("status")]
    results: Annotated[tuple[RegistrationAudit, ...], json_key("results")]
    findings: Annotated[tuple[Finding, ...], json_key("findings")]
    limitation: Annotated[str, json_key("limit")]
    acknowledgements: Annotated[tuple[AcknowledgementSummary, ...], json_key("acknowledgements")] = ()
