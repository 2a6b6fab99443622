"""Read a table in any supported format into rows of strings."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import filterfalse
from pathlib import Path

from harness.datasets.delimited_reader import parse_delimited
from harness.datasets.files import decode_text, read_file_bytes
from harness.datasets.json_reader import parse_json
from harness.datasets.rows import Row, is_header_or_rule
from harness.datasets.text_reader import parse_text
from harness.errors import VerdictsError
from harness.spec.limits import MAX_ROW_COUNT

LINE_PATTERN = re.compile(r"[^\n]*\n|[^\n]+")  # `str.splitlines` also splits at characters that a prompt may contain


def read_table(
    path: Path,
    columns: Sequence[str],
    encoding: str | None = None,
    display_name: str | None = None,
    keep_all_rows: bool = False,
) -> list[Row]:
    """Return all rows of `iterate_table`, which documents the arguments."""
    return list(iterate_table(path, columns, encoding, display_name, keep_all_rows))


def iterate_table(
    path: Path,
    columns: Sequence[str],
    encoding: str | None = None,
    display_name: str | None = None,
    keep_all_rows: bool = False,
) -> Iterator[Row]:
    """Yield the data rows of `path`, each with those of `columns` that the file has.

    Args:
        columns: Lowercase column names, which match the file's in any case. A value without a name, such as a line of
            a .txt file, belongs to the first.
        encoding: The encoding of a text file that has no byte-order mark. Defaults to UTF-8.
        display_name: The name of the file in error messages. Defaults to `path.name`.
        keep_all_rows: Whether a record is a row even if it is empty, draws a rule or repeats the header.
    """
    file_name = display_name or path.name
    has_values = False
    try:
        rows = _parse_file(path, file_name, columns, encoding, keep_all_rows)
        if not keep_all_rows:
            rows = filterfalse(is_header_or_rule, rows)
        for row_count, row in enumerate(rows, 1):
            if row_count > MAX_ROW_COUNT:
                raise VerdictsError(f"{file_name} is over the limit of {MAX_ROW_COUNT:,} rows. Save fewer rows.")
            has_values = has_values or bool(row.values)
            yield row
    except MemoryError:
        raise VerdictsError(f"{file_name} does not fit in memory. Save only the columns that you need.") from None
    if not has_values:
        raise VerdictsError(
            f"{file_name} has no rows with a column named {columns[0]}. Add a header and rows, or name the column."
        )


def _parse_file(
    path: Path, file_name: str, columns: Sequence[str], encoding: str | None, keep_all_rows: bool
) -> Iterator[Row]:
    suffix = path.suffix.lower()
    if suffix == ".parquet":
        from harness.datasets.parquet_reader import parse_parquet

        return parse_parquet(read_file_bytes(path), file_name, columns)
    text = decode_text(read_file_bytes(path), file_name, encoding)
    if suffix in (".json", ".jsonl", ".ndjson"):
        return parse_json(text, file_name, columns)
    parse_lines = parse_text if suffix == ".txt" else partial(parse_delimited, keep_all_rows=keep_all_rows)
    return parse_lines(LINE_PATTERN.findall(text), file_name, columns)
