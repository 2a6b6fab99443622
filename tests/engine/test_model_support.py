"""Which engine a model gets, and that it generates the tokens of plain transformers there."""

import numpy as np
import pytest
import torch
from oracle import assert_same_tokens
from tiny_models import ARCHITECTURES, BASE_CONFIG, HIDDEN_SIZE, VOCAB_SIZE, create_model, create_tokenizer
from transformers import AutoConfig, AutoModelForImageTextToText

from harness import Model
from harness.engine.factory import create_engine
from harness.engine.fast import attention, matmul
from harness.engine.fast.engine import FastEngine
from harness.engine.protocols import AdditiveIntervention, GenerationRequest
from harness.engine.reference import ReferenceEngine
from harness.models.devices import count_parameters
from harness.models.runtime import RuntimeConfig
from harness.models.weights import load_weights

TOKENS = tuple(range(10, 40))
REQUESTS = [
    GenerationRequest(TOKENS[:length], intervention, max_tokens=4)
    for length in (3, 9, 20)
    for intervention in (None, AdditiveIntervention(1, np.arange(HIDDEN_SIZE) / 9))
]
GEMMA4_CONFIG = {
    "head_dim": 8, "global_head_dim": 16, "vocab_size_per_layer_input": VOCAB_SIZE, "hidden_size_per_layer_input": 8,
    "sliding_window": 5, "layer_types": ["sliding_attention", "full_attention", "full_attention"],
}  # fmt: skip
MAMBA_CONFIG = {"mamba_n_heads": 4, "mamba_d_state": 8, "mamba_chunk_size": 8}
VISION_CONFIG = {
    "hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "image_size": 16,
    "patch_size": 4,
}  # fmt: skip


def select_engine(model, use_reference_engine=False):
    return create_engine(model, create_tokenizer(), RuntimeConfig(use_reference_engine=use_reference_engine))


def assert_runs_on_fast_engine(model):
    engine = select_engine(model)
    assert engine.get_warnings() == []
    assert type(engine) is FastEngine
    assert_same_tokens([engine, select_engine(model, use_reference_engine=True)], REQUESTS)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_supported_architecture_uses_fast_engine_by_default(architecture):
    assert type(select_engine(create_model(architecture))) is FastEngine


@pytest.mark.parametrize(
    ("architecture", "config_overrides"),
    [("gpt_neox", {}), ("granite", {"residual_multiplier": 0.3}), ("gemma4_text", GEMMA4_CONFIG)],
)
def test_architecture_with_plain_attention_runs_on_fast_engine(architecture, config_overrides):
    assert_runs_on_fast_engine(create_model(architecture, **config_overrides))


@pytest.mark.parametrize(("wrapper", "architecture"), [("gemma3", "gemma3_text"), ("mistral3", "mistral")])
def test_text_model_in_multimodal_wrapper_runs_on_fast_engine(wrapper, architecture, tmp_path):
    text_config = {"model_type": architecture, **BASE_CONFIG, **ARCHITECTURES[architecture]}
    config = AutoConfig.for_model(wrapper, text_config=text_config, vision_config=dict(VISION_CONFIG))
    torch.manual_seed(0)
    model = AutoModelForImageTextToText.from_config(config)
    model.save_pretrained(tmp_path)
    model_spec = Model("wrapper", dtype="float32")

    assert count_parameters(tmp_path, model_spec) == model.num_parameters()
    assert_runs_on_fast_engine(load_weights(tmp_path, model_spec, RuntimeConfig(device="cpu")))


@pytest.mark.parametrize(
    ("architecture", "config_overrides", "expected_reason"),
    [
        ("falcon", {}, "do not pass keyword arguments"),
        ("lfm2", {"layer_types": ["conv", "full_attention", "conv"]}, "not every block calls the attention interface"),
        ("falcon_h1", MAMBA_CONFIG | {"mamba_d_ssm": 32}, "outside attention"),
        ("gpt_oss", {"num_local_experts": 4, "head_dim": 8}, "extra tensor s_aux"),
        ("llama4_text", {"head_dim": 8, "intermediate_size_mlp": 48, "num_local_experts": 2}, "neither causal nor"),
        ("gemma4_text", GEMMA4_CONFIG | {"num_kv_shared_layers": 1}, "self-check raised KeyError"),
    ],
)
def test_unsupported_block_uses_reference_engine_with_warning(architecture, config_overrides, expected_reason):
    engine = select_engine(create_model(architecture, **config_overrides))

    assert type(engine) is ReferenceEngine
    assert expected_reason in engine.get_warnings()[0]
    assert_same_tokens([engine], REQUESTS)


def test_longrope_tokens_do_not_depend_on_other_requests():
    factors = {"short_factor": [1.0] * 4, "long_factor": [8.0] * 4}
    rope_parameters = {"rope_type": "longrope", "rope_theta": 100.0, **factors}
    model = create_model("phi3", rope_parameters=rope_parameters, original_max_position_embeddings=16)
    requests = [GenerationRequest(TOKENS[:length], max_tokens=5) for length in (4, 9, 12, 13, 16, 17, 25, 30)]

    engine = select_engine(model)

    assert "rotary frequencies depend on the length" in engine.get_warnings()[0]
    assert_same_tokens([engine], requests)


def test_fast_engine_with_incorrect_logits_is_rejected(monkeypatch):
    create_mask = attention.create_mask
    monkeypatch.setattr(attention, "create_mask", lambda *args: create_mask(*args).zero_())

    engine = select_engine(create_model())

    assert "logits differed" in engine.get_warnings()[0]


@pytest.mark.parametrize("onednn_seconds", [1, 3], ids=["onednn", "default"])
def test_faster_matrix_library_is_selected_and_generates_oracle_tokens(monkeypatch, onednn_seconds):
    def time_forwards(forwards):
        is_default = all(forward == linear.forward for linear, forward in forwards.items())
        return 2 if is_default else onednn_seconds

    monkeypatch.setattr(matmul, "MIN_WEIGHT_COUNT", 0)
    monkeypatch.setattr(matmul, "_time_forwards", time_forwards)
    model = create_model("qwen2")
    if not matmul.list_eligible_linears(model):
        pytest.skip("requires oneDNN on x86")

    assert bool(matmul.select_linear_forwards(model)) == (onednn_seconds < 2)
    assert_runs_on_fast_engine(model)
