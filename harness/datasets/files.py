"""Read a user's file as bytes, and decode it."""

import codecs
import hashlib
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import BufferedReader
from pathlib import Path

from harness.errors import VerdictsError
from harness.spec.base import describe_lone_surrogate

MAX_FILE_BYTES = 256 * 10**6
MAX_LINE_COUNT = 10_000_000
LFS_POINTER_PREFIX = b"version https://git-lfs.github.com/spec/"
# The little-endian mark of UTF-32 starts with that of UTF-16, so it comes first.
ENCODING_BY_BOM = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}
LEGACY_ENCODING = "cp1252"  # the only encoding other than UTF-8 that version 0.2 applied to a file without a mark
LINE_END_PATTERN = re.compile(r"\r\n?")


@contextmanager
def open_data_file(path: Path) -> Iterator[BufferedReader]:
    """Open `path` for binary reading. Raise `VerdictsError` if it is unreadable or a Git LFS pointer."""
    try:
        with path.open("rb") as file:
            if file.peek(len(LFS_POINTER_PREFIX)).startswith(LFS_POINTER_PREFIX):
                raise VerdictsError(f"{path.name} is a Git LFS pointer, not the file's content. Run `git lfs pull`.")
            yield file
    except OSError as error:
        raise VerdictsError(
            f"Cannot read {path}: {error.strerror}. Data paths are relative to the spec file."
        ) from None


def read_file_bytes(path: Path) -> bytes:
    """Return the content of `path`, with the checks of `open_data_file` and `check_file_size`."""
    with open_data_file(path) as file:
        check_file_size(path.name, path.stat().st_size)
        return file.read()


def compute_file_digest(path: Path) -> str:
    """Return the SHA-256 hex digest of the file at `path`, which may have any size."""
    with open_data_file(path) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def check_file_size(file_name: str, byte_count: int) -> None:
    if byte_count > MAX_FILE_BYTES:
        raise VerdictsError(
            f"{file_name} is over the limit of {MAX_FILE_BYTES // 10**6} MB. "
            "Save the data that you need in a smaller file."
        )


def decode_text(content: bytes, file_name: str, encoding: str | None) -> str:
    """Decode `content` as its byte-order mark says, or else as `encoding`, which defaults to UTF-8.

    Line endings become LF. Byte-order marks are removed from the start of each line, where concatenation leaves them.
    """
    marked_encoding = next((name for bom, name in ENCODING_BY_BOM.items() if content.startswith(bom)), None)
    codec = marked_encoding or encoding or "utf-8"
    try:
        text = LINE_END_PATTERN.sub("\n", content.decode(codec))
    except UnicodeDecodeError as error:
        line_number = LINE_END_PATTERN.sub("\n", content[: error.start].decode(codec, "replace")).count("\n") + 1
        location = f"{file_name}, line {line_number}"
        with suppress(UnicodeDecodeError):
            if description := describe_lone_surrogate(content.decode(codec, "surrogatepass")):
                raise VerdictsError(f"{location} {description}") from None
        raise VerdictsError(
            f"{location} is not valid {codec}: it has the byte {content[error.start]:#04x}. "
            + ("Save it again as UTF-8." if marked_encoding else _suggest_encoding(content, encoding))
        ) from None
    if "\0" in text:
        line_number = text.count("\n", 0, text.index("\0")) + 1
        raise VerdictsError(
            f"{file_name}, line {line_number} has a NUL character, which text may not contain. "
            f"{_suggest_encoding(content, encoding)}"
        )
    if text.count("\n") > MAX_LINE_COUNT:
        raise VerdictsError(f"{file_name} is over the limit of {MAX_LINE_COUNT:,} lines. Save fewer rows.")
    return text.replace("\n\ufeff", "\n").lstrip("\ufeff")


def _suggest_encoding(content: bytes, encoding: str | None) -> str:
    if b"\0" in content:
        return (
            'If it is UTF-16 without a byte-order mark, pass encoding="utf-16-le" or "utf-16-be" (--encoding on the '
            "command line). If it is not a text file, such as a workbook or an archive, save its table as CSV."
        )
    advice = (
        "Save it as UTF-8, or name its encoding with encoding= in Items or Contrast (--encoding on the command line)."
    )
    if encoding:
        return advice
    return (
        f'{advice} Western European Windows uses encoding="{LEGACY_ENCODING}", which also keeps the seal of a study '
        "that version 0.2 sealed on this file, if the file is local."
    )
