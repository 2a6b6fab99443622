"""Conversion between messages and tokens, with a tokenizer and its chat template."""

import sys
from collections.abc import Iterable, Sequence
from itertools import takewhile
from typing import Any

from transformers.utils.chat_template_utils import encode_marked_chat

from harness.errors import VerdictsError
from harness.models.control_tokens import TokenQuoter, check_control_tokens, list_control_tokens, list_omitted_tokens
from harness.models.delimiters import DelimiterKind, classify_delimiter
from harness.models.messages import THINK_CLOSE_TAG, THINK_OPEN_TAG, Completion, Message, TokenIds
from harness.models.rendering import PROBE_MARKER, TemplateRenderer
from harness.models.segment_encoder import SegmentEncoder
from harness.models.tokenizer import check_vocabulary_size, create_vocabulary_error

PROBE_REPLY = f"{PROBE_MARKER} reply"


class ChatTemplate:
    """The `PromptTemplate` of a transformers tokenizer. It also decodes completions and detects where they end.

    Args:
        eos_token_ids: The end-of-sequence tokens that the model's config lists.
        model_config: The model's transformers config, for its vocabulary size and context length.

    Raises:
        VerdictsError: The template, the tokenizer and the embedding do not match.
    """

    def __init__(self, tokenizer: Any, eos_token_ids: Iterable[int] = (), model_config: Any = None) -> None:
        self.tokenizer = tokenizer
        self._encoder = SegmentEncoder(tokenizer)
        self._renderer = TemplateRenderer(tokenizer)
        text_config = model_config.get_text_config() if model_config else None
        self.context_length: int | None = getattr(text_config, "max_position_embeddings", None)
        self._vocab_size: int = getattr(text_config, "vocab_size", sys.maxsize)
        check_control_tokens(self._renderer)
        check_vocabulary_size(tokenizer, self._vocab_size)

        self._omitted_tokens = list_omitted_tokens(self._renderer)
        added_tokens = tokenizer.added_tokens_decoder
        unembedded_tokens = [token.content for token_id, token in added_tokens.items() if token_id >= self._vocab_size]
        self._message_quoter = TokenQuoter([*list_control_tokens(self._renderer), *unembedded_tokens])
        # A prefill continues the model's turn, in which a delimiter of reasoning or of a tool call is a real token.
        self._prefill_quoter = TokenQuoter([*self._omitted_tokens.values(), *unembedded_tokens])

        before_reply, _, after_reply = self._renderer.render_reply(PROBE_REPLY).partition(PROBE_REPLY)
        self._answer_header = self._find_answer_header(before_reply)
        candidate_ids = (*eos_token_ids, tokenizer.eos_token_id, self._find_end_of_turn_token(after_reply))
        self.eos_token_ids = frozenset(token_id for token_id in candidate_ids if token_id is not None)

    def encode_prompt(self, messages: Sequence[Message], prefill: str = "") -> TokenIds:
        quoted_messages = [self._message_quoter.quote_message(message) for message in messages]
        quoted_prefill = self._prefill_quoter.quote_text(prefill)
        enable_thinking = prefill.startswith(THINK_OPEN_TAG)
        text = self._renderer.render_prompt(quoted_messages, enable_thinking)
        text = _normalize_reasoning_block(text, enable_thinking)
        if self._answer_header and prefill and not enable_thinking and not self._message_quoter.contains_token(prefill):
            text += self._answer_header
        if quoted_messages == list(messages) and quoted_prefill == prefill:
            tokens = self._encode(text + prefill)
        else:
            tokens = self._encode_quoted(text + quoted_prefill)
        if max(tokens, default=0) >= self._vocab_size:
            raise create_vocabulary_error(self.tokenizer, self._vocab_size)
        return tokens

    def truncate_text(self, text: str, max_tokens: int) -> str:
        quoted_text = self._prefill_quoter.quote_text(text)
        tokens = self._encode(text) if quoted_text == text else self._encode_quoted(quoted_text)
        return text if len(tokens) <= max_tokens else self._decode(tokens[:max_tokens])

    def render_tool_calls(self, messages: Sequence[Message], calls: Sequence[Message]) -> str:
        tokens = self._encode(self._renderer.render_tool_calls(messages, calls))
        return self._decode(list(takewhile(lambda token: token not in self.eos_token_ids, tokens)))

    def parse_response(self, text: str) -> dict[str, Any]:
        if not getattr(self.tokenizer, "response_template", None):
            return {}
        return dict(self.tokenizer.parse_response(text, prefix=""))

    def check_stop_condition(
        self, generated_tokens: Sequence[int], max_tokens: int, stop_strings: Sequence[str]
    ) -> Completion | None:
        """Return the completion if the last of `generated_tokens` ends the generation, and None otherwise."""
        if generated_tokens[-1] in self.eos_token_ids:
            return Completion(tuple(generated_tokens), self._decode(generated_tokens[:-1]), "end")
        if stop_strings and (text := self._decode_through_stop_string(generated_tokens, stop_strings)) is not None:
            return Completion(tuple(generated_tokens), text, "stop")
        if len(generated_tokens) >= max_tokens:
            return Completion(tuple(generated_tokens), self._decode(generated_tokens), "length")
        return None

    def _decode_through_stop_string(self, tokens: Sequence[int], stop_strings: Sequence[str]) -> str | None:
        """Return the text of `tokens` up to the end of the first stop string, or None if none has just appeared."""
        # A token holds at least one byte, and one extra token preserves a leading space.
        tail_length = 1 + max(len(stop_string.encode()) for stop_string in stop_strings)
        tail = self._decode(tokens[-tail_length:])
        if not any(stop_string in tail for stop_string in stop_strings):
            return None
        text = self._decode(tokens)
        end_offsets = [text.index(stop) + len(stop) for stop in stop_strings if stop in text]
        return text[: min(end_offsets)] if end_offsets else None

    def _encode(self, text: str) -> TokenIds:
        # The rendered template already contains any BOS token.
        return self._encoder.encode_text(text)

    def _decode(self, tokens: Sequence[int]) -> str:
        text_tokens = [token for token in tokens if token not in self._omitted_tokens]
        return str(self.tokenizer.decode(text_tokens, clean_up_tokenization_spaces=False))

    def _encode_quoted(self, text: str) -> TokenIds:
        try:
            return tuple(encode_marked_chat(self.tokenizer, text))
        except ValueError as error:
            raise VerdictsError(
                f"A message quotes a control token that the tokenizer cannot encode as text ({error}). Remove it."
            ) from None

    def _find_answer_header(self, before_reply: str) -> str:
        """Return the control tokens that the template writes between the assistant's header and an answer.

        A model such as gpt-oss normally generates them, to select a channel. They must precede a prefilled answer.
        """
        header = self._renderer.render_assistant_header()
        if not before_reply.startswith(header) or _normalize_reasoning_block(header, False) != header:
            return ""
        answer_header = before_reply.removeprefix(header)
        return answer_header if self._message_quoter.contains_token(answer_header) else ""

    def _find_end_of_turn_token(self, after_reply: str) -> int | None:
        """Return the first added token in `after_reply`, which some configs omit from `eos_token_id`."""
        added_tokens = self.tokenizer.added_tokens_decoder
        for token_id in self._encode(after_reply):
            token = str(added_tokens.get(token_id, "")).strip()
            if token and classify_delimiter(token) is not DelimiterKind.SEPARATOR:  # a separator also occurs in calls
                return token_id
        return None


def _normalize_reasoning_block(text: str, enable_thinking: bool) -> str:
    """Remove or close the empty reasoning block that some templates append to `text`.

    If `enable_thinking` is set, the block is removed, because the prefill opens one. Otherwise an open block is
    closed, so that the model's reasoning is not parsed as its answer.
    """
    text_before_block, open_tag, block_content = text.rpartition(THINK_OPEN_TAG)
    if not open_tag or block_content.strip() not in ("", THINK_CLOSE_TAG):
        return text
    if enable_thinking:
        return text_before_block
    if block_content.strip() == THINK_CLOSE_TAG:
        return text
    return f"{text}\n{THINK_CLOSE_TAG}\n\n"
