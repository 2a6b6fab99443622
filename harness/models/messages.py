"""The message and token types that chat templates, engines and episodes share."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, Protocol, runtime_checkable

TokenIds = tuple[int, ...]
FinishReason = Literal["end", "stop", "length"]

THINK_OPEN_TAG = "<think>"
THINK_CLOSE_TAG = "</think>"


class Message(NamedTuple):
    """One message of a conversation.

    Attributes:
        role: "system", "user" or "assistant", or one of three roles for the template's native tool format:
            "tools" (the first message, a JSON list of schemas), "call" (JSON with a name, arguments and any text
            that precedes the call) and "tool" (the result of a call). Consecutive calls are one turn.
    """

    role: str
    content: str


class Completion(NamedTuple):
    """The output of one generation request.

    Attributes:
        tokens: The generated tokens, including any end-of-sequence token.
        text: The decoded text, without that token. If a stop string matched, the text ends with it.
    """

    tokens: TokenIds
    text: str
    finish_reason: FinishReason


class PromptTemplate(Protocol):
    """Encodes the prompts of one model.

    Attributes:
        context_length: The maximum number of tokens in a prompt and its completion, or None if there is no limit.
    """

    context_length: int | None

    def encode_prompt(self, messages: Sequence[Message], prefill: str = "") -> TokenIds:
        """Encode `messages`, the header of the assistant's turn, and then `prefill`.

        A reasoning block is left open only if `prefill` opens it. The text of a control token in a message is encoded
        as text.
        """

    def truncate_text(self, text: str, max_tokens: int) -> str:
        """Return the longest prefix of `text` that has at most `max_tokens` tokens."""


@runtime_checkable
class ToolCallTemplate(Protocol):
    """A template that can show its native tool-call format, so that the parser can be checked against it."""

    def render_tool_calls(self, messages: Sequence[Message], calls: Sequence[Message]) -> str:
        """Return the text of the completion in which the model answers `messages` with `calls`."""

    def parse_response(self, text: str) -> dict[str, Any]:
        """Return the message in the completion `text` by the tokenizer's `response_template`, or {} if it has none."""


def common_prefix_length(sequences: Sequence[TokenIds] | Sequence[str]) -> int:
    """Return the number of leading tokens, or characters, that all `sequences` share."""
    # A prefix of both the lexicographic minimum and maximum is a prefix of every sequence between them.
    first, last = min(sequences), max(sequences)
    for index, token in enumerate(first):
        if token != last[index]:
            return index
    return len(first)
