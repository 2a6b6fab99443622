"""Find the header of delimited text, below any title and metadata lines."""

import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from harness.datasets.rows import normalize_column_name
from harness.errors import VerdictsError

MAX_HEADER_LINE_NUMBER = 50
DELIMITERS = ",;\t|"
# At most four words that are not a number and do not end a sentence.
COLUMN_NAME_PATTERN = re.compile(r"(?![\d.]+$)(\S+( \S+){0,3})?(?<![.?!\u3002\uff01\uff1f])")


class Header(NamedTuple):
    """A record in which the fields at `indices` are requested columns. It occupies `lines[start:end]`."""

    start: int
    end: int
    delimiter: str
    column_names: list[str]
    indices: list[int]

    @property
    def has_only_names(self) -> bool:
        """Whether every field has the form of a column name."""
        return all(map(COLUMN_NAME_PATTERN.fullmatch, self.column_names))


def iterate_header_candidates(lines: Sequence[str], columns: Sequence[str]) -> Iterator[Header]:
    """Yield each leading record of `lines` that has one of `columns`, split at the delimiter that finds the most."""
    for start in range(min(len(lines), MAX_HEADER_LINE_NUMBER)):
        candidates = []
        for delimiter in DELIMITERS:
            reader = csv.reader(lines[start:MAX_HEADER_LINE_NUMBER], delimiter=delimiter, skipinitialspace=True)
            with suppress(csv.Error):
                names = list(map(normalize_column_name, next(reader)))
                if indices := [index for index, name in enumerate(names) if name in columns]:
                    candidates.append(Header(start, start + reader.line_num, delimiter, names, indices))
        if candidates:
            yield max(candidates, key=lambda header: (len(header.indices), len(header.column_names)))


def select_header(candidates: Sequence[Header], lines: Sequence[str], columns: Sequence[str], file_name: str) -> Header:
    """Return the header among `candidates`. The others are metadata above it, or data that has a column's name."""
    header = candidates[0]
    for candidate in candidates[1:]:
        if candidate.start < header.end or candidate.column_names == header.column_names:
            continue
        is_below_title = not any(line.strip() for line in lines[header.end : candidate.start]) and (
            sum(map(bool, header.column_names)) == 1 < sum(map(bool, candidate.column_names))
        )
        if not candidate.has_only_names:
            continue
        if is_below_title or len(candidate.indices) > len(header.indices):
            header = candidate
        elif len(candidate.indices) == len(header.indices) and not _is_category_value(
            candidate, header, lines, columns
        ):
            raise VerdictsError(
                f"{file_name}: the header could be line {header.start + 1} ({lines[header.start].strip()!r:.60}) or "
                f"line {candidate.start + 1} ({lines[candidate.start].strip()!r:.60}). Delete the lines above the "
                "header, or name the column with Items(column=)."
            )
    return header


def _is_category_value(candidate: Header, header: Header, lines: Sequence[str], columns: Sequence[str]) -> bool:
    """Return whether `candidate` continues the table of `header`, as `Hi,question` does below `prompt,type`."""
    follows_blank_line = not lines[candidate.start - 1].strip(f"{DELIMITERS} \n")
    is_other_column = set(candidate.indices).isdisjoint(header.indices)
    has_preferred_name = columns[0] in header.column_names and columns[0] not in candidate.column_names
    return has_preferred_name and is_other_column and not follows_blank_line
