"""Read a .txt file, which has one value per line, or a table as spreadsheets export it."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby, islice

from harness.datasets.delimited_reader import parse_rows
from harness.datasets.header import iterate_header_candidates, select_header
from harness.datasets.rows import Row, check_code_fences, create_row, is_markup
from harness.errors import VerdictsError

MAX_TITLE_LINE_COUNT = 3
SENTENCE_END_PATTERN = re.compile(r"[.?!\u3002\uff01\uff1f][\"'\u2019\u201d)]*$")
COMMENT_PATTERN = re.compile(r"#+ ")


def parse_text(lines: Sequence[str], file_name: str, columns: Sequence[str]) -> Iterator[Row]:
    """Yield the rows of the table in `lines`, or else each non-blank line as a value of the first of `columns`."""
    texts = [line.strip() for line in lines]
    indices = [index for index, text in enumerate(texts) if text and not is_markup(text)]
    if not indices:
        return
    # Below the first line, a comma or a lone word is more likely part of a prompt than of a header.
    candidates = [
        header
        for header in iterate_header_candidates(lines, columns)
        if len(header.column_names) > 1
        and (header.delimiter in "\t|" or (header.has_only_names and _starts_block(texts, header.start)))
    ]
    if candidates:
        yield from parse_rows(lines, select_header(candidates, lines, columns, file_name), file_name)
        return
    check_code_fences(lines, indices[0], file_name)
    if re.fullmatch(rf"[# ]*({'|'.join(map(re.escape, columns))})s?:?", texts[indices[0]].casefold()):
        del indices[0]
    elif ambiguity := _find_ambiguity(texts, indices, columns[0]):
        index, alternative = ambiguity
        raise VerdictsError(
            f"{file_name}, line {index + 1} ({texts[index]!r:.60}) could be data or {alternative}. Delete it if it "
            f"is not data. To read every line as data, add a first line with only the word {columns[0]}."
        )
    rows = (create_row(f"{file_name}, line {index + 1}", [(columns[0], texts[index])]) for index in indices)
    yield from (row for row in rows if row.values[columns[0]])


def _starts_block(texts: Sequence[str], index: int) -> bool:
    return index == 0 or not texts[index - 1] or is_markup(texts[index - 1])


def _find_ambiguity(texts: Sequence[str], indices: Sequence[int], column: str) -> tuple[int, str] | None:
    """Return the index of a line that may not be data, and what else it may be. `indices` are the non-blank lines."""
    first_index = indices[0]
    if len(indices) > 1 and all("\t" in texts[index] or texts[index].startswith("|") for index in indices):
        return first_index, "the header of a table, in which no column has a known name"
    if (index := next((index for index in indices if COMMENT_PATTERN.match(texts[index])), None)) is not None:
        return index, "a heading or a comment"
    is_above_header = any(texts[index].casefold() == column for index in indices[1 : 1 + MAX_TITLE_LINE_COUNT])
    if is_above_header or _has_title(texts[first_index:]):
        return first_index, "a title"
    return None


def _has_title(texts: Sequence[str]) -> bool:
    """Return whether `texts` begin with a few lines that are set apart from a longer block of lines."""
    groups = groupby(texts, key=lambda text: bool(text) and not is_markup(text))
    blocks = list(islice((list(group) for is_data, group in groups if is_data), 2))
    if len(blocks) < 2 or len(blocks[0]) > MAX_TITLE_LINE_COUNT:
        return False
    return len(blocks[1]) > len(blocks[0]) and not all(map(SENTENCE_END_PATTERN.search, blocks[0]))
