"""Removal of reasoning blocks."""

import re

from harness.models.delimiters import (
    DELIMITER_PATTERN,
    RECIPIENT_PATTERN,
    DelimiterKind,
    classify_delimiter,
    normalize_delimiters,
)

# Blocks that open a turn and are delimited by ordinary text.
LEADING_BLOCK_PATTERN = re.compile(
    r"""\s*+(?:
        ```(?:think|thought|reasoning)\w*+\n.*?(?:```|\Z)
      | here\ is\ my\ thought\ process:.*?here\ is\ my\ response:
      | thinking\.\.\..*?\.\.\.done\ thinking\.
      | \#{1,3}\ (?:thinking|reasoning)\n.*?\n\#{1,3}\ (?:final\ )?(?:response|answer)\n
      | <details[^>]{0,80}>\s*+<summary>\W{0,4}(?:think|thought|reasoning).*?(?:</details>|\Z)
    )""",
    re.IGNORECASE | re.DOTALL | re.VERBOSE,
)
# Delimiters, and the channels of gpt-oss and Gemma with or without their special tokens. A recipient starts a call.
BOUNDARY_PATTERN = re.compile(
    r"(?=[<\[◁【]|an|as|to=)(?:"
    r"(?P<start><\|channel\|?> ?(?:analysis|commentary|thought)|\Aanalysis(?=[A-Z])|to=self<\|message\|>)"
    r"|(?P<end><\|channel\|> ?final(?:[^<]{0,8}<\|constrain\|>\w{0,8})?(?:<\|message\|>)?|assistantfinal"
    r"|to=user<\|message\|>)"
    rf"|(?P<recipient>{RECIPIENT_PATTERN.pattern})"
    rf"|(?<!`){DELIMITER_PATTERN.pattern})"
)
KINDS_BY_GROUP = {"start": DelimiterKind.REASONING_START, "end": DelimiterKind.REASONING_END}
TURN_BOUNDARY_PATTERN = re.compile(
    r"\A<\|start\|>assistant|<\|(?:end|return|im_end|eot|eot_id|endoftext|END_OF_TURN_TOKEN|end_of_msg)\|>\Z"
)


def strip_reasoning(text: str) -> str:
    """Return the last part of `text` that is outside any reasoning block, without delimiters around it.

    A block may lack its end, if the turn was truncated, or its start, if the prompt opened it.
    """
    if leading_block := LEADING_BLOCK_PATTERN.match(text):
        text = text[leading_block.end() :]
    text = TURN_BOUNDARY_PATTERN.sub("", normalize_delimiters(text).strip())
    segments: list[str] = []
    offset = 0
    block_start: re.Match[str] | None = None
    for match in BOUNDARY_PATTERN.finditer(text):
        kind = KINDS_BY_GROUP.get(match.lastgroup or "") or classify_delimiter(match[0])
        if match.lastgroup == "recipient" and (not block_start or block_start.lastgroup):
            return text[match.start() :]
        if kind is DelimiterKind.REASONING_START:
            block_start = block_start or match
        elif kind is DelimiterKind.REASONING_END:
            if block_start:
                segments.append(text[offset : block_start.start()])
            else:
                segments.clear()
            offset, block_start = match.end(), None
        elif kind is DelimiterKind.ANSWER_BOUNDARY and not block_start and _is_markup(match, offset):
            segments.append(text[offset : match.start()])
            offset = match.end()
    end = block_start.start() if block_start and _opens_block(block_start) else len(text)
    segments.append(text[offset:end])
    return next(filter(None, map(str.strip, reversed(segments))), "")


def _is_markup(match: re.Match[str], offset: int) -> bool:
    """Return whether the answer delimiter `match` is markup, and not a placeholder such as [Answer] or HTML.

    Args:
        offset: The index after the last delimiter that was removed, or 0.
    """
    if match[0].startswith("["):
        return match[0].isupper()
    return offset > 0 or match.start() == 0 or "|" in match[0]


def _opens_block(match: re.Match[str]) -> bool:
    """Return whether a start delimiter without an end opens a block, and is not a placeholder or a word in prose."""
    if match[0].startswith(("[", "【")):
        return match.start() == 0 and match[0].isupper()
    before, after = match.string[: match.start()][-1:], match.string[match.end() :][:1]
    return not (before in (" ", '"', "'") and after in (" ", '"', "'", ",", "."))
