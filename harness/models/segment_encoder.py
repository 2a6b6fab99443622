"""Tokenization that reuses the tokens of the messages that prompts have in common."""

import re
from functools import lru_cache
from itertools import chain, pairwise
from typing import Any

from harness.models.messages import TokenIds

MAX_CACHED_SEGMENTS = 16384


class SegmentEncoder:
    """Encodes text without adding special tokens, and caches the tokens from each special token to the next.

    A fast tokenizer splits its input at added tokens before it does anything else, so the result is the same as
    encoding the text whole. Text is not split at a token whose match depends on the text before it.
    """

    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        self._encode_segment = lru_cache(MAX_CACHED_SEGMENTS)(self._encode_whole)
        tokens = [token for token in tokenizer.added_tokens_decoder.values() if not token.normalized]
        self._boundary_tokens = {
            token.content for token in tokens if token.special and not (token.lstrip or token.single_word)
        }
        if not getattr(tokenizer, "is_fast", False) or tokenizer.split_special_tokens:
            self._boundary_tokens.clear()
        # Like the tokenizer, this prefers the longest token at the leftmost position.
        contents = sorted((token.content for token in tokens), key=len, reverse=True)
        self._token_pattern = re.compile("|".join(map(re.escape, contents)))

    def __reduce__(self) -> tuple[type, tuple[Any]]:
        return SegmentEncoder, (self._tokenizer,)  # a Ray worker pickles its template, and the cache cannot be pickled

    def encode_text(self, text: str) -> TokenIds:
        starts = [match.start() for match in self._token_pattern.finditer(text) if match[0] in self._boundary_tokens]
        segments = (text[start:stop] for start, stop in pairwise([0, *starts, len(text)]))
        return tuple(chain.from_iterable(map(self._encode_segment, segments)))

    def _encode_whole(self, text: str) -> TokenIds:
        return tuple(self._tokenizer.encode(text, add_special_tokens=False, verbose=False))
