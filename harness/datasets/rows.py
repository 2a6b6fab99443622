"""The row that every table format is read into, and the normalization that the formats share."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from harness.errors import VerdictsError
from harness.spec.base import describe_lone_surrogate

NAN_TEXTS = ("nan", "NaN")  # what a missing value becomes when pandas or JavaScript converts it to a string
CODE_FENCE_PATTERN = re.compile(r"```\w*")
TABLE_RULE_PATTERN = re.compile(r"(?=[:+|, \t]*+[-=_─-╿])[-=_─-╿:+|, \t]{3,}+")


class Row(NamedTuple):
    location: str  # for error messages, as in "requests.csv, line 7"
    values: dict[str, str]  # by column name


def normalize_text(text: str) -> str:
    """Return `text` stripped, in NFC and with LF line endings, so that its id is independent of how it was saved."""
    return unicodedata.normalize("NFC", text.replace("\r\n", "\n").replace("\r", "\n")).strip()


def normalize_column_name(name: str) -> str:
    """Return `name` in lowercase, without the quotes or Markdown emphasis around it."""
    return normalize_text(name).strip('"*` ').casefold()


def create_row(location: str, named_values: Iterable[tuple[str, Any]]) -> Row:
    """Return a row of the scalars in `named_values`, as normalized strings. None and NaN become empty."""
    values = {}
    for column, value in named_values:
        if column in values:
            raise VerdictsError(f"{location} has two columns named {column}. Rename one.")
        if isinstance(value, list | dict):
            raise VerdictsError(f"{location}: {column} is a list or an object. Replace it with a string.")
        text = "" if value is None else normalize_text(str(value))
        if description := describe_lone_surrogate(text):
            raise VerdictsError(f"{location}: {column} {description}")
        values[column] = "" if text in NAN_TEXTS else text
    return Row(location, values)


def convert_entry(location: str, entry: Mapping[str, Any], columns: Sequence[str]) -> Row:
    """Return a row with those of `columns` that are keys of `entry`, in any case."""
    named_values = ((normalize_column_name(name), value) for name, value in entry.items())
    return create_row(location, ((column, value) for column, value in named_values if column in columns))


def convert_list(texts: Sequence[str], column: str) -> list[Row]:
    """Return one row per entry of `texts`, which is a list in a spec. Code fences are left out."""
    rows = (create_row(f"entry {number}", [(column, text)]) for number, text in enumerate(texts, 1))
    return [row for row in rows if not CODE_FENCE_PATTERN.fullmatch(row.values[column])]


def is_header_or_rule(row: Row) -> bool:
    """Return whether the values of `row` only repeat their column names, or only draw a horizontal rule."""
    return bool(row.values) and all(
        normalize_column_name(value) == column or TABLE_RULE_PATTERN.fullmatch(value)
        for column, value in row.values.items()
    )


def is_markup(text: str) -> bool:
    """Return whether the stripped `text` is a Markdown code fence or a horizontal rule."""
    return bool(CODE_FENCE_PATTERN.fullmatch(text) or TABLE_RULE_PATTERN.fullmatch(text))


def check_code_fences(lines: Sequence[str], data_start: int, file_name: str) -> None:
    """Raise `VerdictsError` if a code fence opens above `lines[data_start]`, and text follows the last fence."""
    fence_indices = [index for index, line in enumerate(lines) if CODE_FENCE_PATTERN.fullmatch(line.strip())]
    if len(fence_indices) < 2 or fence_indices[0] > data_start:
        return
    for index in range(fence_indices[-1] + 1, len(lines)):
        if text := lines[index].strip():
            raise VerdictsError(
                f"{file_name}, line {index + 1} ({text!r:.60}) follows the closing code fence, so it could be data or "
                "a comment. Delete the line, or delete the fences."
            )
