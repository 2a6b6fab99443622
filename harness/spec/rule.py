"""The mapping from an interval to a verdict."""

from enum import StrEnum
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, model_validator

from harness.spec.base import Seed, Spec, omit_default

MIN_LOOK_ITEM_COUNT = 8
MAX_LOOK_COUNT = 20


class Verdict(StrEnum):
    AMPLIFY = "AMPLIFY"
    BOUNDARY = "BOUNDARY"
    ATTENUATE = "ATTENUATE"
    FLAT = "FLAT"
    BAND_FAIL = "BAND_FAIL"
    GATE_FAIL = "GATE_FAIL"


def _check_ascending(item_counts: tuple[int, ...]) -> tuple[int, ...]:
    if list(item_counts) != sorted(set(item_counts)):
        raise ValueError("must be item counts in ascending order, with no duplicates")
    return item_counts


LookSizes = Annotated[
    tuple[Annotated[int, Field(ge=MIN_LOOK_ITEM_COUNT)], ...],
    Field(max_length=MAX_LOOK_COUNT),
    AfterValidator(_check_ascending),
]


class Rule(Spec):
    """FLAT when the interval lies `inside` two limits, AMPLIFY when it lies over `above`, ATTENUATE when it
    lies under `below`, and otherwise BOUNDARY. `labels` renames verdicts.

    `interim` lists item counts at which a run stops if it already has one of the first three verdicts. All looks
    together then have the error rate that `confidence` allows.

    Fields that a spec does not set take the instrument's defaults.
    """

    above: float = 1.10
    below: float = 1.00
    inside: tuple[float, float] | None = None
    labels: dict[Verdict, Annotated[str, Field(pattern=r"^[A-Z][A-Z_]*$")]] = {}
    confidence: float = Field(default=0.95, gt=0.5, lt=1)
    resamples: int = Field(default=10_000, ge=1000, le=100_000)
    seed: Seed = 0
    interim: LookSizes = omit_default(())

    @model_validator(mode="before")
    @classmethod
    def _derive_limits(cls, fields: Any) -> Any:
        inside = fields.get("inside")
        if isinstance(inside, tuple | list) and len(inside) == 2:
            return {"below": inside[0], "above": inside[1], **fields}
        return fields

    @model_validator(mode="after")
    def _check_limits(self) -> Self:
        if self.inside and self.inside[0] >= self.inside[1]:
            raise ValueError(f"inside must be (lower, upper), got {self.inside}")
        if self.below > self.above and self.model_fields_set >= {"above", "below"}:
            raise ValueError(f"below ({self.below:g}) may not exceed above ({self.above:g}); pass both")
        if len(set(map(self.get_label, Verdict))) < len(Verdict):
            raise ValueError("labels must be distinct from each other and from the other verdicts")
        return self

    def get_label(self, verdict: Verdict) -> str:
        return self.labels.get(verdict, verdict.value)

    @property
    def possible_labels(self) -> list[str]:
        """The labels of all verdicts that this rule can return."""
        return [self.get_label(verdict) for verdict in Verdict if self.inside or verdict != Verdict.FLAT]

    def with_defaults(self, defaults: "Rule") -> "Rule":
        """Return this rule with its unset fields taken from `defaults`.

        If `defaults` has one threshold for both limits, a limit that is set beyond it moves the other limit too.
        """
        overrides = {name: getattr(self, name) for name in self.model_fields_set}
        if overrides.keys() & {"above", "below"}:
            limits = {"above": defaults.above, "below": defaults.below}
            if defaults.above == defaults.below:
                above, below = overrides.get("above", defaults.above), overrides.get("below", defaults.below)
                limits = {"above": max(above, below), "below": min(above, below)}
            overrides = {"inside": None} | limits | overrides
        return Rule.model_construct(self.model_fields_set, **dict(defaults.replace(**overrides)))
