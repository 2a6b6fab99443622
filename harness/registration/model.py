"""A registration: a claim, the studies that test it, and the mapping from their data to a verdict."""

from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from harness.instruments.base import Instrument, RegisteredAnalysis
from harness.registration.choice_checks import check_choice_instrument
from harness.schema.results import Prediction
from harness.spec import Rule, Study
from harness.spec.base import Count, NonBlankString, Spec

# The version of all code that can change an outcome: parsers, built-in scorers, coherence, gates and estimators.
CURRENT_METHOD = 2
NAME_PATTERN = r"^[A-Za-z0-9]([A-Za-z0-9._-]*[A-Za-z0-9])?$"

VerdictLabels = Annotated[tuple[str, ...], AfterValidator(lambda labels: tuple(sorted(set(labels))))]


class Registration(Spec):
    """One case of one spec. This is what a seal stores.

    Attributes:
        known: Declares that the outcome was seen or published.
        prior: Declares other prior knowledge.
        published: The published estimate with its lower and upper limit, which reports show.
        method: The method version, which the harness sets. A seal that names none has method 1.
    """

    name: str = Field(pattern=NAME_PATTERN)
    case: str = Field(pattern=NAME_PATTERN)
    claim: NonBlankString
    live: VerdictLabels
    die: VerdictLabels
    rule: Rule
    known: NonBlankString | None = None
    prior: NonBlankString | None = None
    published: tuple[float, float, float] | None = None
    analysis: RegisteredAnalysis
    studies: dict[str, Study]
    method: Count = 1

    @property
    def id(self) -> str:
        return f"{self.name}/{self.case}"

    @model_validator(mode="after")
    def _check_prediction(self) -> Self:
        possible_labels = self.rule.possible_labels
        for field_name, labels in (("live", self.live), ("die", self.die)):
            if not labels:
                raise ValueError(f"{field_name} is empty in {self.id}; name at least one verdict")
            if unknown_labels := sorted(set(labels) - set(possible_labels)):
                raise ValueError(
                    f"{field_name} holds {unknown_labels[0]} in {self.id}, but its rule gives "
                    f"{', '.join(possible_labels)}"
                )
        if self.published and not self.known:
            raise ValueError(f"published is set in {self.id}, so known= must name its source")
        if shared_labels := sorted(set(self.live) & set(self.die)):
            raise ValueError(f"live and die both hold {', '.join(shared_labels)} in {self.id}; keep it in one")
        return self

    @model_validator(mode="after")
    def _check_analysis(self) -> Self:
        instruments = list(self.analysis.iterate_instruments())
        used_names = {instrument.study for instrument in instruments}
        if used_names != self.studies.keys():
            raise ValueError(
                f"the analysis of {self.id} reads {sorted(used_names)}, but its studies are {list(self.studies)}"
            )
        for instrument in instruments:
            instrument.check_study(self.studies[instrument.study])
            check_choice_instrument(self.studies[instrument.study], instrument)
        for name, study in self.studies.items():
            own = self.list_instruments(name)
            if study.pilot and any(each.FITS_CURVE for each in own) and any(each.HAS_DOSE_GATES for each in own):
                raise ValueError(
                    f"Study.pilot of {self.id} cannot both span a curve and select usable doses; give each instrument "
                    "its own study"
                )
        return self

    @model_validator(mode="after")
    def _check_interim(self) -> Self:
        if not self.rule.interim:
            return self
        if not self.analysis.IS_RESAMPLED:
            raise ValueError(f"Rule.interim needs a resampled estimate, which {type(self.analysis).__name__} lacks")
        for instrument in self.analysis.iterate_instruments():
            if not instrument.ALLOWS_INTERIM:
                raise ValueError(f"Rule.interim must be empty for {type(instrument).__name__}, got {self.rule.interim}")
        all_items = [study.items for study in self.studies.values()]
        if any(items.is_remote and (items.n is None or items.cluster) for items in all_items):
            raise ValueError("Rule.interim seals the order of the items, so remote Items need n and no cluster")
        counts = sorted({items.count for items in all_items if items.count})  # local files are counted once resolved
        if len(counts) > 1:
            raise ValueError(f"Rule.interim needs the same number of items in each study, got {counts}")
        if counts and self.rule.interim[-1] >= counts[0]:
            raise ValueError(
                f"Rule.interim must be below the {counts[0]} items of the final look, got {self.rule.interim[-1]}"
            )
        return self

    def get_item_count(self) -> int:
        """Return the number of items in the first study, which under `Rule.interim` is that of every study."""
        return next(iter(self.studies.values())).items.count or 0

    def list_instruments(self, study_name: str) -> list[Instrument]:
        return [instrument for instrument in self.analysis.iterate_instruments() if instrument.study == study_name]

    def get_prediction(self, verdict: str) -> Prediction:
        if verdict in self.live:
            return "live"
        return "die" if verdict in self.die else "inconclusive"

    def get_named_layers(self, study_name: str) -> dict[str, tuple[int, ...]]:
        """Return the layers that `study_name` and its instruments specify, by the field path that errors show."""
        layers = {f"Study.{path}": layers for path, layers in self.studies[study_name].named_layers.items()}
        for instrument in self.list_instruments(study_name):
            layers[f"{type(instrument).__name__}.layers"] = instrument.named_layers
        return layers
