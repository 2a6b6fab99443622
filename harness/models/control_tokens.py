"""Control tokens: the tokens that a chat template writes to delimit turns, reasoning and tool calls."""

import json
import re
from collections.abc import Iterable
from typing import Any

from transformers.utils.chat_template_utils import mark_control_tokens

from harness.errors import VerdictsError
from harness.models.delimiters import classify_delimiter
from harness.models.messages import THINK_CLOSE_TAG, THINK_OPEN_TAG, Message
from harness.models.rendering import TemplateRenderer

MARKER_PATTERN = re.compile(r"<[^\s<>]+>|\[/?[A-Z_]+\]")
JSON_ROLES = ("tools", "call")


def find_split_control_tokens(renderer: TemplateRenderer) -> list[str]:
    """Return the markers of the template that are in the vocabulary, but that the tokenizer encodes as other tokens."""
    tokenizer = renderer.tokenizer
    return [
        marker
        for marker in _list_markers(renderer)
        if (token_id := _get_token_id(tokenizer, marker)) is not None
        and token_id not in tokenizer.encode(f"\n{marker}", add_special_tokens=False)
    ]


def check_control_tokens(renderer: TemplateRenderer) -> None:
    """Raise `VerdictsError` unless each control token of the template is encoded as one token.

    A marker that is not in the vocabulary is plain text by design, like `<|user|>` for OLMo-2, unless it starts what a
    token of the vocabulary ends.
    """
    tokenizer = renderer.tokenizer
    markers = _list_markers(renderer)
    token_markers = {marker for marker in markers if _get_token_id(tokenizer, marker) is not None}
    unpaired_markers = [
        marker
        for marker in markers
        if marker not in token_markers
        and {marker.replace("start", "end"), marker.replace("end", "start")} & token_markers
    ]
    if split_markers := find_split_control_tokens(renderer) + unpaired_markers:
        raise VerdictsError(
            f"The model's tokenizer does not encode {split_markers[0]}, a control token of its chat template, as one "
            "token. Use a revision of the model whose tokenizer files define it as a special token."
        )


def list_control_tokens(renderer: TemplateRenderer) -> list[str]:
    """Return each special token, and each other added token that is a marker of the template."""
    markers = {*_list_markers(renderer), THINK_OPEN_TAG, THINK_CLOSE_TAG}
    added_tokens = renderer.tokenizer.added_tokens_decoder.values()
    return [token.content for token in added_tokens if token.special or token.content in markers]


def list_omitted_tokens(renderer: TemplateRenderer) -> dict[int, str]:
    """Return the text, by id, of the special tokens that decoding omits.

    Delimiters of reasoning and tool calls are kept, so that a parser can tell their content from the answer. A token
    is such a delimiter if its name says so, or if the template writes it, but never in a plain chat.
    """
    source, chat_text = renderer.get_source(), renderer.render_chat_probe()
    separator = _get_unnamed_reasoning_separator(renderer)

    def is_delimiter(token: str) -> bool:
        is_outside_chat = token in source and token not in chat_text
        return classify_delimiter(token) is not None or is_outside_chat or token in separator

    return {
        token_id: token.content
        for token_id, token in renderer.tokenizer.added_tokens_decoder.items()
        if token.special and not is_delimiter(token.content)
    }


class TokenQuoter:
    """Marks occurrences of `tokens` in text, so that `encode_marked_chat` of transformers encodes them as text."""

    def __init__(self, tokens: Iterable[str]) -> None:
        longest_first = sorted(tokens, key=len, reverse=True)
        self._pattern = re.compile("|".join(map(re.escape, longest_first)) or "(?!)")

    def contains_token(self, text: str) -> bool:
        return self._pattern.search(text) is not None

    def quote_text(self, text: str) -> str:
        return str(mark_control_tokens(text, self._pattern)) if self.contains_token(text) else text

    def quote_message(self, message: Message) -> Message:
        """Return `message` with its tokens marked. The result equals `message` if it has none."""
        if message.role not in JSON_ROLES:
            return Message(message.role, self.quote_text(message.content))
        value = json.loads(message.content)
        quoted_value = self._quote_json(value)
        return message if quoted_value == value else Message(message.role, json.dumps(quoted_value))

    def _quote_json(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self.quote_text(key): self._quote_json(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._quote_json(item) for item in value]
        return self.quote_text(value) if isinstance(value, str) else value


def _get_unnamed_reasoning_separator(renderer: TemplateRenderer) -> str:
    """Return the template's text between reasoning and the answer, unless it has a delimiter with a known name."""
    reply, reasoning = "REPLY", "REASONING"
    separator = renderer.render_reply(reply, reasoning).partition(reasoning)[2].partition(reply)[0]
    has_named_delimiter = any(map(classify_delimiter, MARKER_PATTERN.findall(separator)))
    return "" if has_named_delimiter else separator


def _list_markers(renderer: TemplateRenderer) -> list[str]:
    """Return the substrings that look like control tokens, including those that the template builds from parts."""
    return sorted(set(MARKER_PATTERN.findall(f"{renderer.get_source()}\n{renderer.render_chat_probe()}")))


def _get_token_id(tokenizer: Any, token: str) -> int | None:
    token_id: int | None = tokenizer.convert_tokens_to_ids(token)
    return None if token_id == tokenizer.unk_token_id and token != tokenizer.unk_token else token_id
