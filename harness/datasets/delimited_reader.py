"""Read CSV, TSV and Markdown tables."""

import csv
import re
from collections.abc import Iterator, Sequence

from harness.datasets.files import MAX_FILE_BYTES
from harness.datasets.header import Header, iterate_header_candidates, select_header
from harness.datasets.rows import NAN_TEXTS, TABLE_RULE_PATTERN, Row, check_code_fences, create_row, is_markup
from harness.errors import VerdictsError

MISSING_VALUES = {"", *NAN_TEXTS, "NA", "<NA>", "#N/A", "NULL", r"\N"}  # of R, pandas, spreadsheets and databases
FORMULA_ERRORS = {"#NAME?", "#REF!", "#VALUE!", "#DIV/0!", "#NUM!", "#ERROR!"}
TOTAL_PATTERN = re.compile(r"(grand )?totals?:?", re.IGNORECASE)
MARKDOWN_DELIMITER_PATTERN = re.compile(r"(?<!\\)\|")


class _FooterDetector:
    """Finds a final total, or final rows that follow a blank line and alone fill only the first column."""

    def __init__(self) -> None:
        self.location: str | None = None
        self.is_after_gap = False
        self._has_wide_row = False
        self._has_narrow_row = False

    def add_row(self, location: str, fields: Sequence[str]) -> None:
        if any(fields[1:]):
            self.location = location if TOTAL_PATTERN.fullmatch(fields[0]) else None
            self._has_wide_row = True
        else:
            if self.is_after_gap and self._has_wide_row and not self._has_narrow_row:
                self.location = location
            self._has_narrow_row = True
        self.is_after_gap = False


def parse_delimited(
    lines: Sequence[str], file_name: str, columns: Sequence[str], keep_all_rows: bool = False
) -> Iterator[Row]:
    """Yield the non-blank rows of `lines`, each with those of `columns` that the header has."""
    if candidates := list(iterate_header_candidates(lines, columns)):
        yield from parse_rows(lines, select_header(candidates, lines, columns, file_name), file_name, keep_all_rows)


def parse_rows(lines: Sequence[str], header: Header, file_name: str, keep_all_rows: bool = False) -> Iterator[Row]:
    """Yield the non-blank rows of `lines` below `header`. If `keep_all_rows`, only empty lines are left out."""
    check_code_fences(lines, header.start, file_name)
    column_count = len(header.column_names)
    footer = _FooterDetector()
    for line_number, fields in _iterate_records(lines, header, file_name):
        location = f"{file_name}, line {line_number}"
        fields = ["" if field in MISSING_VALUES else field for field in map(str.strip, fields)]
        content = "".join(fields)
        is_kept = keep_all_rows and fields and header.delimiter != "|"
        if not is_kept and (not content or is_markup(content)):
            footer.is_after_gap = True
            continue
        footer.add_row(location, fields)
        if any(fields[column_count:]):
            raise VerdictsError(
                f"{location} has more fields than the header. Quote any field that contains {header.delimiter!r}."
            )
        fields += [""] * (column_count - len(fields))
        row = create_row(location, ((header.column_names[index], fields[index]) for index in header.indices))
        if formula_errors := FORMULA_ERRORS.intersection(row.values.values()):
            raise VerdictsError(
                f"{location} has the spreadsheet error {min(formula_errors)}. Format the cell as text and retype it."
            )
        yield row
    if footer.location:
        raise VerdictsError(
            f"{footer.location} could be data or a footer. Delete it if it is a footer, or else move it up among the "
            "other rows."
        )


def _iterate_records(lines: Sequence[str], header: Header, file_name: str) -> Iterator[tuple[int, list[str]]]:
    """Yield the first line number and the fields of each record below `header`."""
    body = lines[header.end :]
    if header.delimiter == "|" and body and TABLE_RULE_PATTERN.fullmatch(body[0].strip()):
        for line_number, line in enumerate(body, header.end + 1):  # Markdown has escapes instead of quoting
            yield line_number, [field.replace(r"\|", "|") for field in MARKDOWN_DELIMITER_PATTERN.split(line)]
        return
    csv.field_size_limit(MAX_FILE_BYTES)
    # A single-column file needs no delimiter, so an unquoted comma is part of the text.
    delimiter = header.delimiter if len(header.column_names) > 1 else "\0"
    reader = csv.reader(body, delimiter=delimiter, skipinitialspace=True, strict=True)
    line_number = header.end + 1
    try:
        for fields in reader:
            yield line_number, fields
            line_number = header.end + reader.line_num + 1
    except csv.Error as error:
        raise VerdictsError(
            f"{file_name}, line {line_number} is not valid CSV: {error}. "
            'Quote the whole field, and write each " in it twice.'
        ) from None
