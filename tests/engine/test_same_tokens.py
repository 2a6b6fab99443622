"""Equivalence of the fast engine, the reference engine and plain transformers."""

from functools import cache

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from oracle import assert_same_tokens, compute_oracle_logits, draw_requests
from tiny_models import (
    ARCHITECTURES,
    HIDDEN_SIZE,
    LAYER_COUNT,
    VOCAB_SIZE,
    create_engines,
    create_model,
)

from harness.engine.fast import scheduler
from harness.engine.protocols import AdditiveIntervention, GenerationRequest

TOKENS = tuple(range(10, 30))


@cache
def get_engines(architecture):
    return create_engines(create_model(architecture))


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@settings(max_examples=15)
@given(requests=draw_requests(VOCAB_SIZE, LAYER_COUNT, HIDDEN_SIZE), tokens_per_pass=st.sampled_from([4, 2048]))
def test_engines_generate_oracle_tokens(architecture, requests, tokens_per_pass):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(scheduler, "MAX_PASS_TOKENS", tokens_per_pass)
        assert_same_tokens(get_engines(architecture), requests)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@settings(max_examples=7)
@given(requests=draw_requests(VOCAB_SIZE, LAYER_COUNT, HIDDEN_SIZE))
def test_engines_agree_on_activations_and_losses(architecture, requests):
    fast_engine, reference_engine = get_engines(architecture)

    activations = dict(fast_engine.capture_activations(requests, layers=(0, 2)))
    expected_activations = dict(reference_engine.capture_activations(requests, layers=(0, 2)))
    for index in range(len(requests)):
        np.testing.assert_allclose(activations[index], expected_activations[index], atol=2e-3, rtol=1e-3)

    continuations = [TOKENS[: request.max_tokens] for request in requests]
    expected_losses = reference_engine.compute_losses(requests, continuations)
    np.testing.assert_allclose(fast_engine.compute_losses(requests, continuations), expected_losses, atol=1e-3)


@pytest.mark.parametrize(
    ("architecture", "config_overrides"),
    [
        ("gemma2", {"attn_logit_softcapping": None}),
        ("gemma2", {"sliding_window": 99}),
        ("gemma3_text", {"sliding_window": 99}),
        ("mistral", {"sliding_window": 99}),
        ("phi3", {"sliding_window": 99}),
        ("qwen2", {"sliding_window": 99}),
    ],
)
def test_disabling_softcap_or_sliding_window_changes_logits(architecture, config_overrides):
    default_engine, _ = create_engines(create_model(architecture))
    modified_engine, _ = create_engines(create_model(architecture, **config_overrides))
    requests = [GenerationRequest(TOKENS)]

    assert np.abs(default_engine.compute_logits(requests) - modified_engine.compute_logits(requests)).max() > 0.05


@pytest.mark.parametrize("engine_index", [0, 1], ids=["fast", "reference"])
@pytest.mark.parametrize(
    "steered_positions", [range(99), range(19, 99), range(5, 12), range(20), range(22, 99)], ids=str
)
def test_steered_position_range_gives_oracle_tokens_and_losses(engine_index, steered_positions):
    engines = get_engines("llama")
    engine = engines[engine_index]
    intervention = AdditiveIntervention(1, np.linspace(-9, 9, HIDDEN_SIZE))
    request = GenerationRequest(TOKENS, intervention, steered_positions, max_tokens=5)
    requests = [request, request._replace(tokens=TOKENS[:8], intervention=None, max_tokens=1)]
    logits = compute_oracle_logits(engine.model, request._replace(tokens=TOKENS + TOKENS[:4]))[-5:]
    expected_loss = torch.nn.functional.cross_entropy(logits, torch.tensor(TOKENS[:5]))

    loss, _ = engine.compute_losses(requests, [TOKENS[:5], TOKENS[:1]])

    assert loss == pytest.approx(float(expected_loss), abs=1e-4)
    assert_same_tokens([engine, engines[1]], requests)


def test_bfloat16_logits_agree_within_tolerance(record_property):
    fast_engine, reference_engine = create_engines(create_model(initializer_range=0.1).to(torch.bfloat16))
    requests = [GenerationRequest((*TOKENS[: 5 + index % 9], index)) for index in range(100)]

    batched_logits = fast_engine.compute_logits(requests)
    unbatched_logits = np.concatenate([reference_engine.compute_logits([request]) for request in requests])

    max_error = np.abs(batched_logits - unbatched_logits).max()
    assert max_error < fast_engine.logit_tolerance * np.abs(unbatched_logits).max()
    mismatch_count = np.count_nonzero(batched_logits.argmax(axis=1) != unbatched_logits.argmax(axis=1))
    record_property("argmax mismatches in 100 requests", int(mismatch_count))
