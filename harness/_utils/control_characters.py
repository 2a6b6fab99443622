"""Escape the characters with which text can control a terminal, or reorder what a reader sees."""

import re

CONTROL_CHARACTER_PATTERN = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]")


def escape_control_characters(text: str) -> str:
    """Return `text` with its control and bidirectional characters, except newlines, replaced by backslash escapes."""
    return CONTROL_CHARACTER_PATTERN.sub(lambda match: ascii(match[0])[1:-1], text)
