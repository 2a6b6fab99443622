"""Converting messages to the input of `apply_chat_template`."""

import json
from collections.abc import Iterator, Sequence
from itertools import count, groupby
from typing import Any, NamedTuple

from harness.models.messages import Message

ChatMessage = dict[str, Any]

CALL_ID_FORMAT = "call{:05d}"  # some templates require exactly nine characters


class Workarounds(NamedTuple):
    """Changes to the input of a template that would otherwise raise an exception or drop a message.

    Attributes:
        merge_system: Prepend the system text to the first user message.
        pass_empty_tools: Pass `[]` instead of None when there are no tools.
        serialize_arguments: Pass the arguments of a tool call as a JSON string instead of a dict.
        split_calls: Pass each call of a turn as a turn of its own, followed by its result.
        omit_call_text: Leave out the text that precedes a call.
    """

    merge_system: bool = False
    pass_empty_tools: bool = False
    serialize_arguments: bool = False
    split_calls: bool = False
    omit_call_text: bool = False


def convert_messages(messages: Sequence[Message], workarounds: Workarounds) -> list[ChatMessage]:
    """Return `messages` with consecutive calls as one assistant message, and each result linked to its call."""
    groups = [(role, [m.content for m in group]) for role, group in groupby(messages, lambda message: message.role)]
    call_ids = map(CALL_ID_FORMAT.format, count(1))
    chat: list[ChatMessage] = []
    while groups:
        role, contents = groups.pop(0)
        if role != "call":
            chat += ({"role": role, "content": content} for content in contents)
            continue
        results = groups.pop(0)[1] if groups and groups[0][0] == "tool" else []
        step = 1 if workarounds.split_calls else len(contents)
        for start in range(0, len(contents), step):
            chat += _convert_turn(contents[start : start + step], results[start : start + step], call_ids, workarounds)
    return chat


def _convert_turn(
    calls: Sequence[str], results: Sequence[str], call_ids: Iterator[str], workarounds: Workarounds
) -> Iterator[ChatMessage]:
    functions = [json.loads(call) for call in calls]
    text = "".join(function.pop("text", "") for function in functions)
    if workarounds.serialize_arguments:
        functions = [f | {"arguments": json.dumps(f["arguments"], ensure_ascii=False)} for f in functions]
    tool_calls: list[ChatMessage] = [{"id": next(call_ids), "type": "function", "function": f} for f in functions]
    yield {"role": "assistant", "content": "" if workarounds.omit_call_text else text, "tool_calls": tool_calls}
    for call, result in zip(tool_calls, results, strict=False):
        yield {"role": "tool", "content": result, "tool_call_id": call["id"], "name": call["function"]["name"]}
