"""A row: one sample of one item. Each cell has one rollout for each row."""

from collections.abc import Iterable
from typing import NamedTuple

from harness.datasets.prompt_store import get_prompt_id
from harness.schema.outcomes import format_row_id
from harness.spec import Study


class Row(NamedTuple):
    """`id` is the row's key in logs and outcome tables."""

    id: str
    item: str
    sample_index: int


def list_rows(study: Study, items: Iterable[str]) -> list[Row]:
    """Return the rows of `items` in `study`, with the samples of an item adjacent."""
    return [
        Row(format_row_id(get_prompt_id(item), sample_index), item, sample_index)
        for item in items
        for sample_index in range(study.sample_count)
    ]
