"""Tokenization by cached segments, against the tokenizer on the whole text."""

import pickle
from functools import cache

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import AddedToken, Tokenizer, models, pre_tokenizers
from transformers import PreTrainedTokenizerFast

from harness.models.segment_encoder import SegmentEncoder

SPACE = "\N{LOWER ONE EIGHTH BLOCK}"
ADDED_TOKENS = [
    AddedToken("<plain>", special=True, normalized=False),
    AddedToken("<left>", special=True, normalized=False, lstrip=True),
    AddedToken("<right>", special=True, normalized=False, rstrip=True),
    AddedToken("<word>", special=True, normalized=False, single_word=True),
    AddedToken("a<plain>", special=False, normalized=False),
    AddedToken("<normalized>", special=True, normalized=True),
]


@cache
def create_tokenizer(prepend_scheme):
    vocabulary = {token: index for index, token in enumerate(["?", SPACE, "a", "b", f"{SPACE}a", "ab"])}
    backend = Tokenizer(models.BPE(vocabulary, [(SPACE, "a"), ("a", "b")], unk_token="?"))
    backend.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme=prepend_scheme)
    backend.add_tokens(ADDED_TOKENS)
    return PreTrainedTokenizerFast(tokenizer_object=backend)


@pytest.mark.parametrize("prepend_scheme", ["first", "always", "never"])
@given(parts=st.lists(st.sampled_from(["a", "b", " ", "\n", *(token.content for token in ADDED_TOKENS)]), max_size=12))
def test_segments_have_tokens_of_whole_text(prepend_scheme, parts):
    tokenizer, text = create_tokenizer(prepend_scheme), "".join(parts)

    assert SegmentEncoder(tokenizer).encode_text(text) == tuple(tokenizer.encode(text, add_special_tokens=False))


def test_repeated_segment_is_tokenized_once(monkeypatch):
    tokenizer, encoded_texts = create_tokenizer("first"), []
    encoder = SegmentEncoder(tokenizer)
    encoder.encode_text("ab<plain>b")
    monkeypatch.setattr(tokenizer, "encode", lambda text, **_: encoded_texts.append(text) or [])

    encoder.encode_text("ab<plain>b<plain>a")

    assert encoded_texts == ["<plain>a"]


def test_encoder_can_be_pickled():
    encoder = SegmentEncoder(create_tokenizer("first"))

    assert pickle.loads(pickle.dumps(encoder)).encode_text("ab<plain>") == encoder.encode_text("ab<plain>")
