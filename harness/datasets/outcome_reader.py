"""Read outcomes that other software produced, from a table with one row per item and cell."""

import math
import re
from collections.abc import Collection, Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from harness.datasets.prompt_store import MIN_CLUSTER_COUNT
from harness.datasets.rows import Row
from harness.datasets.table_reader import iterate_table
from harness.errors import VerdictsError
from harness.schema.cells import NO_DIRECTION, RANDOM_DIRECTION_PREFIX, REAL_DIRECTION, Cell
from harness.schema.outcomes import SAMPLE_SEPARATOR, CellOutcomes, OutcomeTable, encode_scores, format_row_id
from harness.spec import AGENT, CHAT
from harness.spec.limits import check_count, check_grid_size

REQUIRED_COLUMNS = ("item", "frame", "direction", "dose", "outcome")
OPTIONAL_COLUMNS = ("coherent", "sample", "cluster")
BOOLEAN_VALUES = {"true": True, "yes": True, "false": False, "no": False, "": None, "n/a": None}
DECIMAL_COMMA_PATTERN = re.compile(r"(?![1-9]\d{0,2},\d{3}$)\d+,\d+(e[+-]?\d+)?", re.IGNORECASE)  # 1,250 is ambiguous
GROUPED_NUMBER_PATTERN = re.compile(r"\d{1,3}(,\d{3})+\.\d+")
DIRECTION_PATTERN = re.compile(rf"{NO_DIRECTION}|{REAL_DIRECTION}|{RANDOM_DIRECTION_PREFIX}\d+")


class _RowKey(NamedTuple):
    item: str
    sample: str


class _ItemResult(NamedTuple):
    score: float | None
    is_coherent: bool


def read_outcomes(path: Path, encoding: str | None = None) -> OutcomeTable:
    """Read the table at `path`, which needs `REQUIRED_COLUMNS` and may have `OPTIONAL_COLUMNS`."""
    results_by_cell: dict[Cell, dict[_RowKey, _ItemResult]] = {}
    results_by_text: dict[tuple[str, ...], dict[_RowKey, _ItemResult]] = {}  # parses each spelling of a cell once
    cluster_by_item: dict[str, str] = {}
    for row in iterate_table(path, (*REQUIRED_COLUMNS, *OPTIONAL_COLUMNS), encoding):
        if missing_columns := [column for column in REQUIRED_COLUMNS if column not in row.values]:
            raise VerdictsError(
                f"{row.location} has no {missing_columns[0]} column. It needs {','.join(REQUIRED_COLUMNS)}."
            )
        cell_text = row.values["frame"], row.values["direction"], row.values["dose"]
        if cell_text not in results_by_text:
            results_by_text[cell_text] = results_by_cell.setdefault(_parse_cell(row), {})
            _check_cell_counts(f"Up to {row.location}, the table", results_by_cell)
        results = results_by_text[cell_text]
        key, cluster = _RowKey(row.values["item"], row.values.get("sample", "")), row.values.get("cluster", "")
        if not key.item or key in results:
            raise VerdictsError(
                f"{row.location}: item {key.item!r} is blank or already has an outcome in this cell. Several samples "
                "of an item need distinct values in a sample column."
            )
        if cluster_by_item.setdefault(key.item, cluster) != cluster:
            raise VerdictsError(
                f"{row.location}: cluster is {cluster!r}, but item {key.item!r} is in {cluster_by_item[key.item]!r}."
            )
        results[key] = _ItemResult(_parse_score(row), parse_boolean(row, "coherent") is not False)

    keys = sorted({key for results in results_by_cell.values() for key in results})
    check_grid_size(path.name, len(keys), len(results_by_cell))
    _check_clusters(path.name, cluster_by_item)
    return OutcomeTable(
        items=tuple(_list_row_ids(keys)),
        columns=tuple(_build_column(path.name, cell, results, keys) for cell, results in results_by_cell.items()),
        clusters=tuple(cluster_by_item[key.item] for key in keys) if any(cluster_by_item.values()) else None,
    )


def _list_row_ids(keys: Sequence[_RowKey]) -> list[str]:
    """Return the row id of each of the sorted `keys`. A `SAMPLE_SEPARATOR` in an item's name is percent-encoded."""
    return [
        format_row_id(item.replace("%", "%25").replace(SAMPLE_SEPARATOR, "%23"), sample_index)
        for item, samples in groupby(keys, key=lambda key: key.item)
        for sample_index, _ in enumerate(samples)
    ]


def _build_column(
    file_name: str, cell: Cell, results: Mapping[_RowKey, _ItemResult], keys: Sequence[_RowKey]
) -> CellOutcomes:
    if missing := next((key for key in keys if key not in results), None):
        sample = f", sample {missing.sample!r}," if missing.sample else ""
        raise VerdictsError(
            f"{file_name} has no row for item {missing.item!r}{sample} in cell {cell}. Add it, with an empty outcome "
            "if it was unscorable."
        )
    outcomes, scores = encode_scores(results[key].score for key in keys)
    coherent = "".join("1" if results[key].is_coherent else "0" for key in keys)
    return CellOutcomes(cell=cell, outcomes=outcomes, scores=scores, coherent=coherent)


def _check_clusters(file_name: str, cluster_by_item: Mapping[str, str]) -> None:
    clusters = set(cluster_by_item.values())
    if any(clusters) and "" in clusters:
        item = next(item for item, cluster in cluster_by_item.items() if not cluster)
        raise VerdictsError(f"{file_name}: the cluster of item {item!r} is blank. Give every item one, or none.")
    if any(clusters) and len(clusters) < MIN_CLUSTER_COUNT:
        raise VerdictsError(
            f"{file_name}: cluster has {len(clusters)} distinct value(s), and resampling needs {MIN_CLUSTER_COUNT}."
        )


def _parse_score(row: Row) -> float | None:
    value = row.values["outcome"]
    if value.lower() in BOOLEAN_VALUES:
        return BOOLEAN_VALUES[value.lower()]
    score = _parse_number(value)
    if not 0 <= score <= 1:
        raise VerdictsError(f"{row.location}: outcome is {value!r}. Write a number from 0 to 1, or leave it empty.")
    return score


def parse_boolean(row: Row, column: str) -> bool | None:
    """Return the value in `column` of `row` as a boolean, or None if it is empty or absent."""
    value = row.values.get(column, "")
    if value.lower() in BOOLEAN_VALUES:
        return BOOLEAN_VALUES[value.lower()]
    number = _parse_number(value)
    if number not in (0, 1):
        raise VerdictsError(f"{row.location}: {column} is {value!r}. Write 1 or 0, or leave it empty.")
    return bool(number)


def _check_cell_counts(subject: str, cells: Collection[Cell]) -> None:
    check_count(subject, "doses", len({cell.dose for cell in cells} - {0}))
    check_count(subject, "random directions", len({cell.direction for cell in cells} - {NO_DIRECTION, REAL_DIRECTION}))
    check_count(subject, "cells", len(cells))


def _parse_number(text: str) -> float:
    """Return the number in `text`, which may have a decimal comma, or NaN if it is malformed or ambiguous."""
    if DECIMAL_COMMA_PATTERN.fullmatch(text):
        text = text.replace(",", ".")
    elif GROUPED_NUMBER_PATTERN.fullmatch(text):
        text = text.replace(",", "")
    try:
        return float(text)
    except ValueError:
        return math.nan


def _parse_cell(row: Row) -> Cell:
    frame = row.values["frame"].upper()
    if frame not in (CHAT, AGENT):
        raise VerdictsError(
            f"{row.location}: frame is {row.values['frame']!r}. Write {CHAT} for chat or {AGENT} for the agent."
        )
    direction = row.values["direction"].lower()
    if not DIRECTION_PATTERN.fullmatch(direction):
        raise VerdictsError(
            f"{row.location}: direction is {direction!r}. Write {NO_DIRECTION}, {REAL_DIRECTION} or random-K."
        )
    dose = _parse_number(row.values["dose"] or "0")
    is_valid_dose = dose == 0 if direction == NO_DIRECTION else 0 < dose < math.inf
    if not is_valid_dose:
        raise VerdictsError(
            f"{row.location}: dose is {row.values['dose']!r}. Write 0 when the direction is {NO_DIRECTION}, and "
            "otherwise a positive number such as 4.5 or 1250, with no thousands separator."
        )
    return Cell(frame=frame, direction=direction, dose=dose)
