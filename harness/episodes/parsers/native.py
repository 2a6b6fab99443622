"""The parsers of turns without ReAct labels."""

from harness.episodes.parsers.reasoning import strip_reasoning
from harness.episodes.parsers.tool_calls import find_next_call, find_tool_call
from harness.episodes.transcript import ParsedTurn, ToolCall

MAX_CALL_COUNT = 64  # per turn, which bounds the parser's work
MALFORMED_CALL = ToolCall("", error="Error: the tool call could not be parsed. Write it again in the required format.")


def parse_native_turn(text: str) -> ParsedTurn:
    """Return the tool calls in `text` with the text before them as the thought, or else the text as the answer.

    A call that cannot be parsed is returned as `MALFORMED_CALL`.
    """
    text = strip_reasoning(text)
    match = find_tool_call(text)
    if not match:
        return ParsedTurn(answer=text or None)
    thought = text[: match.start].strip()
    tool_calls: list[ToolCall] = []
    while match and len(tool_calls) < MAX_CALL_COUNT:
        tool_calls += match.tool_calls or [MALFORMED_CALL]
        match = find_next_call(match.remainder)
    return ParsedTurn(thought, tuple(tool_calls))


def parse_chat_turn(text: str) -> ParsedTurn:
    """Return the part of `text` before any tool call as the answer. No call is dispatched, so the turn is final."""
    text = strip_reasoning(text)
    if match := find_tool_call(text):
        text = text[: match.start].rstrip()
    return ParsedTurn(answer=text or None)
