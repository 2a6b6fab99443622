"""Every file and tensor that affects a model is fingerprinted or rejected."""

import json

import pytest
import tiny_models
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM

from harness import Model
from harness.errors import VerdictsError
from harness.models.checkpoint import Checkpoint
from harness.models.runtime import RuntimeConfig
from harness.models.weights import load_weights


@pytest.fixture
def directory(tmp_path):
    tiny_models.save_model(tmp_path)
    return tmp_path


def compute_fingerprint(directory, **model_kwargs):
    return Checkpoint(Model("tiny", **model_kwargs), directory).compute_fingerprint()


def load_model(directory):
    return load_weights(directory, Model("tiny"), RuntimeConfig(device="cpu"))


def update_json(path, **values):
    path.write_text(json.dumps((json.loads(path.read_bytes()) if path.exists() else {}) | values))


def write_file(path):
    path.parent.mkdir(exist_ok=True)
    path.write_text("content")


def test_additional_chat_template_changes_fingerprint(directory):
    original = compute_fingerprint(directory)

    write_file(directory / "additional_chat_templates/tool_use.jinja")

    assert compute_fingerprint(directory) != original


def test_nested_remote_code_changes_fingerprint(directory):
    original = compute_fingerprint(directory, remote_code=True)

    write_file(directory / "layers/attention.py")

    assert compute_fingerprint(directory, remote_code=True) != original


def test_fallback_vocabulary_changes_fingerprint_without_tokenizer_json(directory):
    (directory / "tokenizer.json").unlink()
    original = compute_fingerprint(directory)

    write_file(directory / "tekken.json")

    assert compute_fingerprint(directory) != original


@pytest.mark.parametrize("file_name", ["README.md", "tekken.json", "consolidated.safetensors", "train.py"])
def test_unread_file_does_not_change_fingerprint(directory, file_name):
    original = compute_fingerprint(directory)

    write_file(directory / file_name)

    assert compute_fingerprint(directory) == original


@pytest.mark.parametrize(
    ("file_name", "values"),
    [
        ("config.json", {"transformers_weights": "other.safetensors"}),
        ("config.json", {"configuration_files": ["config.5.0.0.json"]}),
        ("model.safetensors.index.json", {"weight_map": {"lm_head.weight": "head.safetensors"}}),
        ("tokenizer_config.json", {"fast_tokenizer_files": ["new/tokenizer.5.0.0.json"]}),
    ],
)
def test_reference_to_unfingerprinted_file_is_rejected(directory, file_name, values):
    update_json(directory / file_name, **values)

    with pytest.raises(VerdictsError, match="fingerprint would not cover"):
        compute_fingerprint(directory)


@pytest.mark.parametrize(
    ("values", "expected_message"),
    [
        ({"intermediate_size": 40}, r"has shape \[32, 48\], but config.json implies \[32, 40\]"),
        ({"num_hidden_layers": 2}, "would ignore, such as model.layers.2"),
        ({"num_hidden_layers": 4}, "lack the tensor model.layers.3"),
    ],
)
def test_tensors_that_do_not_match_config_are_rejected(directory, values, expected_message):
    update_json(directory / "config.json", **values)

    with pytest.raises(VerdictsError, match=expected_message):
        load_model(directory)


def test_legacy_buffer_is_accepted(directory):
    path = directory / "model.safetensors"
    tensors = {name: tensor.clone() for name, tensor in load_file(path).items()}
    save_file(tensors | {"model.layers.0.self_attn.rotary_emb.inv_freq": torch.ones(4)}, path, {"format": "pt"})

    assert load_model(directory).config.model_type == "llama"


def test_hub_kernels_are_disabled(directory, monkeypatch):
    from_pretrained, received_kwargs = AutoModelForCausalLM.from_pretrained, {}

    def record_call(*args, **kwargs):
        received_kwargs.update(kwargs)
        return from_pretrained(*args, **kwargs)

    monkeypatch.setattr(AutoModelForCausalLM, "from_pretrained", record_call)
    update_json(directory / "config.json", attn_implementation="kernels-community/flash-attn")

    model = load_model(directory)

    assert received_kwargs["use_kernels"] is False
    assert model.config._attn_implementation == "sdpa"
