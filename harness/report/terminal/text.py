"""Format numbers, tables and untrusted text for a terminal."""

import json
import textwrap
from collections.abc import Iterable, Mapping, Sequence

from tabulate import tabulate

from harness._utils.control_characters import escape_control_characters as escape_control_characters
from harness.schema.intervals import IntervalEstimate

JSON_FORMAT_VERSION = 1
LINE_WIDTH = 78  # 80 columns, less one level of indentation
DISPLAYED_DIGEST_LENGTH = 12
MAX_LISTED_NAMES = 5


def to_single_line(text: str) -> str:
    """Collapse whitespace and escape control characters, so that untrusted `text` cannot forge a line of output."""
    return escape_control_characters(" ".join(text.split()))


def shorten_digest(digest: str) -> str:
    return digest[:DISPLAYED_DIGEST_LENGTH]


def format_count(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def format_names(names: Sequence[str]) -> str:
    """Join the first `MAX_LISTED_NAMES` of `names`, and count the others."""
    listed_names = to_single_line(", ".join(names[:MAX_LISTED_NAMES]))
    return f"{listed_names} and {len(names) - MAX_LISTED_NAMES} more" if names[MAX_LISTED_NAMES:] else listed_names


def group_by_cause(messages_by_name: Mapping[str, str]) -> list[list[str]]:
    """Group the names whose error messages are equal, apart from the name itself."""
    names_by_cause: dict[str, list[str]] = {}
    for name, message in messages_by_name.items():
        names_by_cause.setdefault(message.replace(name, ""), []).append(name)
    return list(names_by_cause.values())


def join_blocks(blocks: Iterable[str]) -> str:
    """Separate the non-empty `blocks` with blank lines."""
    return "\n\n".join(filter(None, blocks))


def format_number(value: float | None, placeholder: str = "undefined") -> str:
    """Return `value` with two decimals, or `placeholder` if it is None."""
    return placeholder if value is None else f"{value:.2f}"


def format_interval(interval: IntervalEstimate) -> str:
    return f"[{format_number(interval.lower, '-inf')}, {format_number(interval.upper, 'inf')}]"


def format_estimate(value: IntervalEstimate | float | None) -> str:
    if value is None:
        return "undefined"
    if not isinstance(value, IntervalEstimate):
        return f"{value:.4g}"
    if value.estimate is not None:
        return f"{format_number(value.estimate)} {format_interval(value)}"
    if value.lower is None and value.upper is None:
        return "undefined"
    return format_interval(value)


def format_table(rows: Iterable[Sequence[object]], headers: Sequence[str]) -> str:
    """Align `rows` under `headers`. If the table exceeds `LINE_WIDTH`, put each row's first value on its own line."""
    text_rows = [[to_single_line(str(value)) for value in row] for row in rows]
    header_line, *body_lines = _align_columns([headers, *text_rows])
    if max(map(len, [header_line, *body_lines])) > LINE_WIDTH:
        header_line, *value_lines = _align_columns([("", *row[1:]) for row in (headers, *text_rows)])
        body_lines = []
        for row, value_line in zip(text_rows, value_lines, strict=True):
            body_lines += [row[0], value_line]
    separator = "-" * max(map(len, [header_line, *body_lines]))
    return "\n".join([header_line, separator, *body_lines])


def _align_columns(rows: Sequence[Sequence[str]]) -> list[str]:
    return tabulate(rows, tablefmt="plain", disable_numparse=True).split("\n")


def wrap_text(text: str, width: int = LINE_WIDTH) -> str:
    """Wrap `text` at spaces to `width` columns, with a hanging indent."""
    return textwrap.fill(text, width, subsequent_indent="  ", break_on_hyphens=False, break_long_words=False)


def format_json(content: dict[str, object]) -> str:
    """Serialize `content` with a leading `format` key and a trailing newline."""
    return json.dumps({"format": JSON_FORMAT_VERSION, **content}, indent=1, allow_nan=False) + "\n"
