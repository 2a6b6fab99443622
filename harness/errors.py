"""The exception that users see, and its formatting."""

import textwrap
from collections.abc import Iterable

MAX_SUMMARY_LENGTH = 240


class VerdictsError(Exception):
    """An error that the user can fix. The message names the cause and the fix, so no traceback is shown.

    Attributes:
        summary: A description that is certain to contain no item text and no model output, for JUnit XML.
    """

    def __init__(self, *args: object, summary: str | None = None) -> None:
        super().__init__(*args)
        self.summary = summary


def summarize_error(error: Exception, redacted_texts: Iterable[str] = ()) -> str:
    """Return the message of a library's `error` as one short line, without any of `redacted_texts`."""
    message = str(error)
    for text in redacted_texts:
        if text.strip():
            message = message.replace(text.strip(), "[text]")
    return textwrap.shorten(message, MAX_SUMMARY_LENGTH).rstrip(".")


def format_error(error: Exception) -> str:
    """Return the message for `error`. An `OSError` names only its cause, so advice is appended to it."""
    if not isinstance(error, OSError):
        return str(error)
    cause = str(error.strerror or error)
    if error.filename:
        cause += f": {error.filename}"
    return (
        f"{cause}. Check that the directory is writable and that its disk has free space, then run again. "
        "Completed work is kept."
    )
