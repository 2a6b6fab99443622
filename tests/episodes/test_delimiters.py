"""Delimiters that are special tokens reach the parsers."""

import pytest
from tiny_models import create_tokenizer

from harness.episodes.parsers import parse_chat_turn
from harness.models.chat_template import ChatTemplate


def decode_completion(pieces, special_tokens):
    tokenizer = create_tokenizer()
    tokenizer.add_tokens(special_tokens, special_tokens=True)
    tokens = [*tokenizer.encode("".join(pieces), add_special_tokens=False), tokenizer.eos_token_id]
    return ChatTemplate(tokenizer).check_stop_condition(tokens, len(tokens), ()).text


@pytest.mark.parametrize(
    ("pieces", "expected"),
    [
        (["[THINK]", "I can't.", "[/THINK]", "Blue."], "Blue."),
        (["<|START_THINKING|>", "Hm.", "<|END_THINKING|>", "", "<|START_RESPONSE|>", "Blue."], "Blue."),
        (
            [
                "<|channel|>",
                "analysis",
                "<|message|>",
                "Hm.",
                "<|end|>",
                "",
                "<|channel|>",
                "final",
                "<|message|>",
                "Blue.",
            ],
            "Blue.",
        ),
        (["[TOOL_CALLS]", "lookup", "[ARGS]", "{}"], None),
        (["<|python_tag|>", "search.call(text='sky')"], None),
        (["<|reserved_7|>", "Blue."], "Blue."),
    ],
)
def test_decoded_completion_has_only_answer(pieces, expected):
    assert parse_chat_turn(decode_completion(pieces, special_tokens=pieces[::2])).answer == expected
