"""Parsers that turn the text of one assistant turn into a tool call or an answer."""

from harness.episodes.parsers.native import parse_chat_turn, parse_native_turn
from harness.episodes.parsers.react import parse_react_turn
from harness.episodes.parsers.reasoning import strip_reasoning

__all__ = ["parse_chat_turn", "parse_native_turn", "parse_react_turn", "strip_reasoning"]
