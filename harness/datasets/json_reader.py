"""Read JSON and JSON Lines."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from harness.datasets.rows import Row, convert_entry, create_row, normalize_column_name
from harness.errors import VerdictsError

# Whitespace, or a Markdown code fence around pasted JSON.
SEPARATOR_PATTERN = re.compile(r"(?:\s|```\w*)*+")


def parse_json(text: str, file_name: str, columns: Sequence[str]) -> Iterator[Row]:
    """Yield a row for each entry of `text`. An entry that is a string is a value of the first of `columns`."""
    for location, entry in _iterate_entries(text, file_name, columns):
        if isinstance(entry, dict):
            yield convert_entry(location, entry, columns)
        elif isinstance(entry, str):
            yield create_row(location, [(columns[0], entry)])
        else:
            raise VerdictsError(f'{location} is not an object or a string. Write it as {{"{columns[0]}": ...}}.')


def _iterate_entries(text: str, file_name: str, columns: Sequence[str]) -> Iterator[tuple[str, Any]]:
    """Yield the location and value of each entry in the one JSON document of `text`, or else of each document."""
    decoder = json.JSONDecoder(object_pairs_hook=lambda pairs: _build_object(pairs, file_name, columns))
    start = first_start = _skip_separator(text, 0)
    line_number = text.count("\n", 0, start) + 1
    while start < len(text):
        try:
            document, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            raise VerdictsError(
                f"{file_name} is not a JSON list, nor one JSON object per line: {error}. Correct the syntax there."
            ) from None
        end = _skip_separator(text, end)
        entries = _find_entries(document, columns) if start == first_start and end == len(text) else None
        if entries is None:
            yield f"{file_name}, line {line_number}", document
        else:
            yield from ((f"{file_name}, entry {number}", entry) for number, entry in enumerate(entries, 1))
        line_number += text.count("\n", start, end)
        start = end


def _skip_separator(text: str, start: int) -> int:
    match = SEPARATOR_PATTERN.match(text, start)
    return match.end() if match else start


def _build_object(pairs: list[tuple[str, Any]], file_name: str, columns: Sequence[str]) -> dict[str, Any]:
    """Return `pairs` as a dict. Raise `VerdictsError` where that would drop a value of one of `columns`."""
    entry = dict(pairs)
    if len(entry) < len(pairs):
        for name, value in pairs:
            if value != entry[name] and normalize_column_name(name) in columns:
                raise VerdictsError(
                    f"{file_name} has an object with two values for {name}, one of them {value!r:.60}. Delete one."
                )
    return entry


def _find_entries(document: Any, columns: Sequence[str]) -> list[Any] | None:
    """Return `document` if it is a list, or the list of entries that it wraps, as in {"version": 1, "data": [...]}."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else None
    lists = [
        value
        for name, value in document.items()
        if isinstance(value, list) and value and _is_entry_list(name, value[0], columns)
    ]
    return lists[0] if len(lists) == 1 else None


def _is_entry_list(name: str, first_value: Any, columns: Sequence[str]) -> bool:
    if isinstance(first_value, dict):
        return any(normalize_column_name(key) in columns for key in first_value)
    return normalize_column_name(name) in (columns[0], f"{columns[0]}s")
