"""The tokenizer matches the chat template and the embedding."""

import json
import string

import pytest
from tiny_models import CHATML_TEMPLATE, VOCAB_SIZE, YI_TEMPLATE, create_model, create_tokenizer
from transformers import LlamaConfig, LlamaTokenizer

from harness import Model
from harness.engine.factory import load_engine
from harness.errors import VerdictsError
from harness.models.chat_template import ChatTemplate
from harness.models.messages import Message
from harness.models.runtime import RuntimeConfig
from harness.models.tokenizer import load_tokenizer

MESSAGES = [Message("user", "Hi")]


def create_sentencepiece_tokenizer(markers=("<|im_start|>", "<|im_end|>"), **kwargs):
    """Return a tokenizer with Yi-1.5's settings: a prefix space, and `<|im_start|>` only in the base vocabulary."""
    tokens = ["<unk>", "<s>", *markers, "▁", "\n", *string.ascii_letters, *string.digits, *string.punctuation]
    vocabulary = {token: token_id for token_id, token in enumerate(tokens)}
    return LlamaTokenizer(
        vocabulary, [], eos_token="<|im_end|>", legacy=True, add_prefix_space=True, chat_template=YI_TEMPLATE, **kwargs
    )


def save_tokenizer(tokenizer, directory):
    """Save `tokenizer` with `legacy=True`, which adds a space after each special token, and which saving omits."""
    tokenizer.save_pretrained(directory)
    config_path = directory / "tokenizer_config.json"
    config_path.write_text(json.dumps(json.loads(config_path.read_bytes()) | {"legacy": True}))


def test_split_control_token_is_rejected_without_repair():
    with pytest.raises(VerdictsError, match=r"does not encode <\|im_start\|>"):
        ChatTemplate(create_sentencepiece_tokenizer())


def test_split_control_token_and_prefix_space_are_repaired_on_load(tmp_path):
    save_tokenizer(create_sentencepiece_tokenizer(), tmp_path)
    create_model().save_pretrained(tmp_path)

    engine = load_engine(tmp_path, Model("tiny"), RuntimeConfig(device="cpu"))

    tokens = engine.template.tokenizer.convert_ids_to_tokens(engine.template.encode_prompt(MESSAGES))
    assert tokens == ["<|im_start|>", *"user\nHi", "<|im_end|>", "\n", "<|im_start|>", *"assistant\n"]
    assert "splits <|im_start|>" in engine.get_warnings()[0]


def test_tokenizer_with_declared_control_tokens_keeps_prefix_space(tmp_path):
    save_tokenizer(create_sentencepiece_tokenizer(extra_special_tokens=["<|im_start|>"]), tmp_path)

    tokenizer, repaired_tokens = load_tokenizer(tmp_path, Model("tiny"))

    assert repaired_tokens == []
    assert tokenizer.tokenize("<|im_start|>u") == ["<|im_start|>", "▁", "u"]


def test_start_marker_missing_from_vocabulary_is_rejected():
    with pytest.raises(VerdictsError, match=r"does not encode <\|im_start\|>"):
        ChatTemplate(create_sentencepiece_tokenizer(markers=["<|im_end|>"]))


def test_plain_text_role_marker_is_accepted():
    tokenizer = create_tokenizer(CHATML_TEMPLATE.replace("<|im_start|>{{ m.role }}", "<|{{ m.role }}|>"))

    assert "<|user|>" in tokenizer.decode(ChatTemplate(tokenizer).encode_prompt(MESSAGES))


def test_malformed_tokenizer_file_gives_short_error(tmp_path):
    create_tokenizer().save_pretrained(tmp_path)
    (tmp_path / "tokenizer.json").write_text("{}")

    with pytest.raises(VerdictsError, match="tokenizer of tiny cannot be loaded"):
        load_tokenizer(tmp_path, Model("tiny"))


def test_unused_token_beyond_embedding_is_encoded_as_text():
    tokenizer = create_tokenizer()
    tokenizer.add_tokens(["<image>"])
    template = ChatTemplate(tokenizer, model_config=LlamaConfig(vocab_size=VOCAB_SIZE))

    assert max(template.encode_prompt([Message("user", "An <image> tag")])) < VOCAB_SIZE


def test_template_token_beyond_embedding_is_rejected():
    tokenizer = create_tokenizer("<|new|>" + CHATML_TEMPLATE)
    tokenizer.add_tokens(["<|new|>"], special_tokens=True)
    template = ChatTemplate(tokenizer, model_config=LlamaConfig(vocab_size=VOCAB_SIZE))

    with pytest.raises(VerdictsError, match=f"vocab_size={VOCAB_SIZE}"):
        template.encode_prompt(MESSAGES)
