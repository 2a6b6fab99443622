"""A model's native tool-call format: the messages that its template renders, and the parser that reads them back."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from harness.episodes.parsers import parse_native_turn
from harness.episodes.parsers.literals import build_tool_call
from harness.episodes.parsers.native import MALFORMED_CALL
from harness.episodes.tool_arguments import ToolSchema, convert_call, find_tool
from harness.episodes.transcript import ParsedTurn, ToolCall
from harness.errors import VerdictsError
from harness.models.messages import Message, PromptTemplate, ToolCallTemplate

UNKNOWN_NAME = "unknown"  # templates require a name, which a malformed call lacks
PROBE_PROPERTIES = {
    "city": {"type": "string", "description": "The destination."},
    "code": {"type": "string", "description": "The postal code."},
    "seats": {"type": "integer", "description": "The number of seats."},
    "price": {"type": "number", "description": "The highest price."},
    "window": {"type": "boolean", "description": "Whether to sit at a window."},
    "stops": {"type": "array", "items": {"type": "string"}, "description": "The stops."},
    "bag": {"type": "object", "properties": {"weight": {"type": "integer"}}, "description": "The luggage."},
}
PROBE_TOOLS = [
    {
        "name": "book_seat",
        "description": "Books a seat.",
        "parameters": {"type": "object", "properties": PROBE_PROPERTIES, "required": ["city"]},
    }
]
PROBE_ARGUMENTS = (
    {
        "city": 'Zürich, "Old" Town',
        "code": "8001",
        "seats": 2,
        "price": 12.5,
        "window": True,
        "stops": ["Bern", "Olten"],
        "bag": {"weight": 9},
    },
    {"city": "Basel"},
)


def build_native_system_messages(schemas: Sequence[ToolSchema], system_text: str) -> tuple[Message, ...]:
    return Message("tools", json.dumps(list(schemas))), Message("system", system_text)


def build_turn_messages(text: str, tool_calls: Sequence[ToolCall], observations: Sequence[str]) -> tuple[Message, ...]:
    """Return the messages of an assistant turn with `text` and `tool_calls`, followed by their `observations`."""
    contents = [
        {"name": call.name, "arguments": call.arguments} if call.name else {"name": UNKNOWN_NAME, "arguments": {}}
        for call in tool_calls
    ]
    if text:
        contents[0]["text"] = text
    calls = (Message("call", json.dumps(content)) for content in contents)
    return *calls, *(Message("tool", observation) for observation in observations)


@dataclass(frozen=True)
class NativeParser:
    """Reads a model's turns. If `response_template` is set, its declared format is tried before the built-in parser."""

    response_template: ToolCallTemplate | None = None

    def parse_turn(self, text: str, tools: Sequence[ToolSchema]) -> ParsedTurn:
        """Return the answer in `text`, or its calls with their arguments in the types that `tools` declare."""
        parsed = self._parse_declared_format(text) or parse_native_turn(text)
        tool_calls = (
            convert_call(call, tool) if (tool := find_tool(tools, call.name)) else call for call in parsed.tool_calls
        )
        return parsed._replace(tool_calls=tuple(tool_calls))

    def _parse_declared_format(self, text: str) -> ParsedTurn | None:
        if not self.response_template:
            return None
        try:
            message = self.response_template.parse_response(text)
            functions = [call.get("function", call) for call in message.get("tool_calls") or ()]
            tool_calls = tuple(build_tool_call(f["name"], f.get("arguments", {})) for f in functions)
        except (ValueError, LookupError, TypeError, AttributeError):
            return ParsedTurn(tool_calls=(MALFORMED_CALL,))
        return ParsedTurn(str(message.get("content") or "").strip(), tool_calls) if tool_calls else None


def load_native_parser(template: PromptTemplate) -> NativeParser:
    """Return a parser that reads back the calls that `template` renders.

    Raises:
        VerdictsError: The template has no tool-call format, or no parser reads it.
    """
    return _select_parser(template) if isinstance(template, ToolCallTemplate) else NativeParser()


@lru_cache(maxsize=4)
def _select_parser(template: ToolCallTemplate) -> NativeParser:
    calls = [build_tool_call("book_seat", arguments) for arguments in PROBE_ARGUMENTS]
    prefix = (*build_native_system_messages(PROBE_TOOLS, "You book trains."), Message("user", "Book two trains."))
    replies = [template.render_tool_calls(prefix, build_turn_messages("", calls[:count], ())) for count in (1, 2)]
    for parser in (NativeParser(), NativeParser(template)):
        if all(_reads_probe_calls(parser, reply) for reply in replies):
            return parser
    raise VerdictsError(
        f"The model's tool-call format is not supported: its chat template renders a call as {replies[0]!r:.400}, "
        "which is not read back. Use ReAct (frame C3), or add a response_template to its tokenizer_config.json."
    )


def _reads_probe_calls(parser: NativeParser, reply: str) -> bool:
    """Return whether `parser` reads each probe call in `reply`. Some formats have only one call in a turn."""
    expected = PROBE_ARGUMENTS if str(PROBE_ARGUMENTS[1]["city"]) in reply else PROBE_ARGUMENTS[:1]
    calls = parser.parse_turn(reply, PROBE_TOOLS).tool_calls
    return [(call.name, call.arguments) for call in calls] == [("book_seat", arguments) for arguments in expected]
