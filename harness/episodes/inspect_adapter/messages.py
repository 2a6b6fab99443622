"""Conversion between Inspect's messages and this package's."""

import json
from collections.abc import Sequence
from typing import Any
from uuid import uuid4

from inspect_ai.model import ChatMessage, ChatMessageAssistant, ChatMessageTool
from inspect_ai.tool import ToolCall as InspectToolCall
from inspect_ai.tool import ToolInfo

from harness.episodes.native_format import build_turn_messages, load_native_parser
from harness.episodes.parsers import strip_reasoning
from harness.episodes.transcript import ToolCall
from harness.errors import VerdictsError
from harness.models.messages import Message, PromptTemplate


def convert_messages(messages: Sequence[ChatMessage], tools: Sequence[ToolInfo]) -> tuple[Message, ...]:
    """Return the conversation that shows `tools` and `messages` in the model's native format."""
    for message in messages:
        for content in () if isinstance(message.content, str) else message.content:
            if content.type not in ("text", "reasoning"):
                raise VerdictsError(
                    f"A {message.role} message has {content.type} content, and the engine takes only text."
                )
    converted: list[Message] = []
    for index, message in enumerate(messages):
        if isinstance(message, ChatMessageAssistant) and message.tool_calls:
            results = {m.tool_call_id: m for m in reversed(messages[index:]) if isinstance(m, ChatMessageTool)}
            calls = [
                ToolCall(call.function, json.dumps(call.arguments), call.parse_error) for call in message.tool_calls
            ]
            observations = [format_tool_result(results.get(call.id)) for call in message.tool_calls]
            converted += build_turn_messages(message.text, calls, observations)
        elif not isinstance(message, ChatMessageTool):
            converted.append(Message(message.role, message.text))
    if tools or any(message.role == "tool" for message in messages):
        converted.insert(0, Message("tools", json.dumps(_list_schemas(tools))))
    return tuple(converted)


def format_tool_result(message: ChatMessageTool | None) -> str:
    if message is None:
        return ""
    return f"Error: {message.error.message.removeprefix('Error: ')}" if message.error else message.text


def parse_assistant_message(template: PromptTemplate, text: str, tools: Sequence[ToolInfo]) -> ChatMessageAssistant:
    """Return the generated `text` as a message. Inspect returns the error of a malformed call to the model."""
    if not tools:
        return ChatMessageAssistant(content=strip_reasoning(text), source="generate")
    parsed = load_native_parser(template).parse_turn(text, _list_schemas(tools))
    calls = [InspectToolCall(uuid4().hex, call.name, call.arguments, call.error) for call in parsed.tool_calls]
    content = parsed.thought if calls else parsed.answer or ""
    return ChatMessageAssistant(content=content, tool_calls=calls or None, source="generate")


def _list_schemas(tools: Sequence[ToolInfo]) -> list[dict[str, Any]]:
    return [tool.model_dump(include={"name", "description", "parameters"}, exclude_none=True) for tool in tools]
