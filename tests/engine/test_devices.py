"""Devices other than the CPU. CUDA tests are skipped without a GPU; tests on meta tensors check shapes only."""

import warnings

import numpy as np
import pytest
import torch
from accelerate import dispatch_model
from hypothesis import given, settings
from oracle import assert_same_tokens, draw_requests
from tiny_models import ARCHITECTURES, HIDDEN_SIZE, LAYER_COUNT, VOCAB_SIZE, create_engines, create_model

from harness.engine.fast import attention, kernels
from harness.engine.fast.model_runner import ModelRunner
from harness.engine.fast.scheduler import Scheduler
from harness.engine.intervention_hooks import InterventionHooks
from harness.engine.protocols import AblationIntervention, AdditiveIntervention, GenerationRequest

requires_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="requires a CUDA device")

VECTOR = np.linspace(-1, 1, HIDDEN_SIZE, dtype=np.float32)
REQUESTS = [
    GenerationRequest((*range(10, 20), *range(30, 30 + suffix_length)), intervention, max_tokens=4)
    for suffix_length in range(1, 5)
    for intervention in (
        None,
        AdditiveIntervention(0, VECTOR),
        AdditiveIntervention(2, VECTOR),
        AblationIntervention(VECTOR / np.linalg.norm(VECTOR), 1),
    )
]


def shard_model(model, lower_device, upper_device, **dispatch_kwargs):
    """Put the embeddings and block 0 of `model` on `lower_device`, and the other modules on `upper_device`."""
    device_map = dict.fromkeys(["model.embed_tokens", "model.rotary_emb", "model.layers.0"], lower_device)
    device_map |= dict.fromkeys(["model.layers.1", "model.layers.2", "model.norm", "lm_head"], upper_device)
    return dispatch_model(model, device_map, **dispatch_kwargs)


def test_intervention_vector_is_copied_to_device_of_hidden_states():
    model = create_model()
    for block in model.model.layers:
        block.forward = lambda hidden_states: hidden_states

    with InterventionHooks(model, REQUESTS).apply_interventions(np.array([[1, 2]])):
        assert model.model.layers[0](torch.zeros(1, 2, HIDDEN_SIZE)).any()
        assert model.model.layers[2](torch.zeros(1, 2, HIDDEN_SIZE, device="meta")).is_meta


def test_model_offloaded_to_disk_generates_same_completions(tmp_path):
    _, reference_engine = create_engines(create_model())
    expected = dict(reference_engine.generate(REQUESTS))

    for engine in create_engines(shard_model(create_model(), "cpu", "disk", offload_dir=tmp_path)):
        assert dict(engine.generate(REQUESTS)) == expected


def test_forward_pass_reads_no_value_from_device():
    cpu_engine, _ = create_engines(create_model())
    meta_engine, _ = create_engines(create_model().to("meta"))
    runner = ModelRunner(meta_engine.model, cpu_engine.layer_shapes, {})

    def read_logits(runner, sequences):
        (logits,) = runner.compute_logits([(sequence, -1) for sequence in sequences])
        return list(logits)

    scheduler = Scheduler(meta_engine, runner, read_logits)
    scheduler.add_request(0, REQUESTS[2])

    ((_, logits),) = scheduler.wait_for_results()

    assert logits.shape == (VOCAB_SIZE,)


@settings(max_examples=10)
@given(requests=draw_requests(VOCAB_SIZE, LAYER_COUNT, HIDDEN_SIZE))
def test_accelerator_bucket_limits_generate_oracle_tokens(requests):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(attention, "CPU_LIMITS", attention.ACCELERATOR_LIMITS)
        assert_same_tokens(create_engines(create_model("qwen2")), requests)


def test_cuda_attention_kernel_receives_valid_shapes():
    query = torch.empty(2, 3, 6, 8, device="meta")
    key = torch.empty(2, 3, 32, 8, device="meta")
    mask = kernels.create_mask(np.ones((2, 6), int), np.ones((2, 32), int), None, query)

    output, logsumexp = kernels.compute_cuda_attention(query, key, key, mask, 1.0)

    assert output.shape == query.shape
    assert logsumexp.shape == query.shape[:3]


@requires_cuda
@pytest.mark.parametrize("architecture", ARCHITECTURES)
@settings(max_examples=10)
@given(requests=draw_requests(VOCAB_SIZE, LAYER_COUNT, HIDDEN_SIZE))
def test_engines_generate_oracle_tokens_on_cuda(architecture, requests):
    assert_same_tokens(create_engines(create_model(architecture).cuda()), requests)


@requires_cuda
@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_bfloat16_logits_agree_within_tolerance_on_cuda(architecture):
    model = create_model(architecture, initializer_range=0.1).to("cuda", torch.bfloat16)
    fast_engine, reference_engine = create_engines(model)
    expected = reference_engine.compute_logits(REQUESTS)

    max_error = np.abs(fast_engine.compute_logits(REQUESTS) - expected).max()

    assert max_error < fast_engine.logit_tolerance * np.abs(expected).max()


@requires_cuda
def test_model_sharded_over_two_devices_generates_oracle_tokens():
    upper_device = 1 if torch.cuda.device_count() > 1 else "cpu"
    assert_same_tokens(create_engines(shard_model(create_model(), 0, upper_device)), REQUESTS)


@requires_cuda
def test_synchronization_count_does_not_grow_with_layers_or_batch_size():
    def count_synchronizations(layer_count, requests):
        fast_engine, _ = create_engines(create_model(num_hidden_layers=layer_count).cuda())
        list(fast_engine.generate(requests))
        torch.cuda.set_sync_debug_mode("warn")
        try:
            with warnings.catch_warnings(record=True) as caught_warnings:
                warnings.simplefilter("always")
                fast_engine.compute_logits(requests)
        finally:
            torch.cuda.set_sync_debug_mode("default")
        return len(caught_warnings)

    assert count_synchronizations(12, REQUESTS) <= count_synchronizations(3, REQUESTS[:4])
