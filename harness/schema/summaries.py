"""The results of `verdicts merge` and `verdicts score`."""

from typing import Annotated

from harness.schema.base import StoredModel, json_key
from harness.spec import FrozenModel


class MergeSummary(FrozenModel):
    """Counts from merging another machine's `runs/` directory."""

    added_count: int
    duplicate_count: int
    corrupt_count: int
    unrecorded_run_count: int
    differing_direction_count: int


class Misclassification(StoredModel):
    """A row whose score differs from its label."""

    location: Annotated[str, json_key("where")]
    label: Annotated[bool, json_key("label")]
    text: Annotated[str, json_key("text")]


class ScorerEvaluation(StoredModel):
    """A scorer's results on a table. `confusion[label][score]` counts the rows that have both a label and a score."""

    scores: Annotated[tuple[int | float | None, ...], json_key("scores")]
    agreement: Annotated[float | None, json_key("agreement")]
    kappa: Annotated[float | None, json_key("kappa")]
    confusion: Annotated[list[list[int]], json_key("confusion")]
    misclassifications: Annotated[tuple[Misclassification, ...], json_key("misses")]
