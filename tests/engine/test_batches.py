"""Batching: stop conditions, shared computation and memory limits."""

import weakref

import numpy as np
import pytest
import torch
from oracle import compute_oracle_logits
from tiny_models import HIDDEN_SIZE, VOCAB_SIZE, create_engines, create_model, create_tokenizer

from harness.engine import base, reference
from harness.engine.factory import create_engine
from harness.engine.fast.slot_storage import SlotStorage
from harness.engine.padded_batch import PaddedBatch
from harness.engine.protocols import AdditiveIntervention, GenerationRequest
from harness.errors import VerdictsError
from harness.models.runtime import RuntimeConfig

PREFIX = tuple(range(10, 20))
REQUESTS = [GenerationRequest((*PREFIX, token, token + 1), max_tokens=6) for token in range(30, 70)]
MIXED_LENGTH_REQUESTS = [request._replace(max_tokens=1 + index % 6) for index, request in enumerate(REQUESTS)]


@pytest.fixture
def engine():
    fast_engine, _ = create_engines(create_model())
    fast_engine.compute_logits(REQUESTS[:1])  # the first call inspects the model with an extra forward pass
    return fast_engine


def record_token_counts(engine, layer):
    """Return a list that receives the number of tokens in each forward pass through block `layer`."""
    token_counts = []
    mlp = engine.model.model.layers[layer].mlp
    mlp.register_forward_pre_hook(lambda _, args: token_counts.append(args[0].shape[1]))
    return token_counts


def test_multi_token_stop_string_ends_only_matching_requests(engine):
    unstopped = dict(engine.generate(REQUESTS))
    matching_index, stop_string = next(
        (index, completion.text[:2])
        for index, completion in unstopped.items()
        if completion.text[:2].isascii() and len(completion.text) > 4
    )

    stopped = dict(engine.generate([request._replace(stop_strings=(stop_string,)) for request in REQUESTS]))

    assert stopped[matching_index].text == stop_string
    assert stopped[matching_index].finish_reason == "stop"
    unaffected_indices = [index for index, completion in unstopped.items() if stop_string not in completion.text]
    assert len(unaffected_indices) > 30
    for index in unaffected_indices:
        assert stopped[index] == unstopped[index]


def test_generation_ignores_repetition_penalty_in_generation_config():
    model = create_model()
    model.generation_config.repetition_penalty = 50.0
    request = GenerationRequest(tuple(range(4, VOCAB_SIZE - 9)), max_tokens=4)

    ((_, completion),) = create_engine(model, create_tokenizer(), RuntimeConfig()).generate([request])

    logits = compute_oracle_logits(model, request._replace(tokens=request.tokens + completion.tokens[:-1]))
    expected_tokens = tuple(logits[len(request.tokens) - 1 :].argmax(dim=-1).tolist())
    assert completion.tokens == expected_tokens


def test_token_is_computed_once_below_steered_layer_and_once_per_intervention_above(engine):
    counts_below = record_token_counts(engine, layer=1)
    counts_above = record_token_counts(engine, layer=2)
    interventions = [None, *(AdditiveIntervention(2, np.full(HIDDEN_SIZE, dose)) for dose in (1.0, 2.0))]
    requests = [request._replace(intervention=intervention) for request in REQUESTS for intervention in interventions]

    engine.compute_logits(requests + requests)

    distinct_token_count = len(PREFIX) + 2 * len(REQUESTS)
    assert sum(counts_below) == distinct_token_count
    assert sum(counts_above) == len(interventions) * distinct_token_count


def test_finished_request_is_excluded_from_later_steps(engine):
    token_counts = record_token_counts(engine, layer=0)

    completions = dict(engine.generate(MIXED_LENGTH_REQUESTS))

    assert sum(token_counts) == len(PREFIX) + sum(1 + len(completion.tokens) for completion in completions.values())


def test_reference_batches_fit_in_free_memory(monkeypatch):
    _, engine = create_engines(create_model())
    expected = dict(engine.generate(REQUESTS))
    batch_bytes = []

    def create_and_measure_batch(model, requests):
        batch_bytes.append(engine.estimate_batch_bytes(requests))
        return PaddedBatch(model, requests)

    monkeypatch.setattr(base, "get_free_memory", lambda device: 1_000_000)
    monkeypatch.setattr(reference, "PaddedBatch", create_and_measure_batch)

    assert dict(engine.generate(REQUESTS)) == expected
    assert len(batch_bytes) > 3
    assert max(batch_bytes) < 400_000


@pytest.mark.parametrize("repeat_count", [1, 5])
def test_cache_stays_within_memory_budget_for_any_request_count(engine, monkeypatch, repeat_count):
    intervention = AdditiveIntervention(1, np.ones(HIDDEN_SIZE))
    requests = [
        request._replace(tokens=(*request.tokens, index), intervention=intervention)
        for request in REQUESTS
        for index in range(repeat_count)
    ]
    expected = dict(engine.generate(requests))
    storages = set()
    write_rows = SlotStorage.write_rows

    def record_storage(storage, *args):
        storages.add(storage)
        write_rows(storage, *args)

    monkeypatch.setattr(base, "get_free_memory", lambda device: 200_000)
    monkeypatch.setattr(SlotStorage, "write_rows", record_storage)

    assert dict(engine.generate(requests)) == expected
    assert sum(storage.rows.nbytes for storage in storages) <= 80_000


def test_cache_is_freed_with_its_queue_without_garbage_collection(engine, monkeypatch):
    storages = weakref.WeakSet()
    write_rows = SlotStorage.write_rows
    monkeypatch.setattr(SlotStorage, "write_rows", lambda self, *args: storages.add(self) or write_rows(self, *args))
    queue = engine.create_queue()
    queue.add_request(0, REQUESTS[0]._replace(intervention=AdditiveIntervention(1, np.ones(HIDDEN_SIZE))))
    queue.wait_for_results()
    assert len(storages) > 0

    del queue

    assert len(storages) == 0


def test_request_added_later_joins_running_batch(engine):
    queue = engine.create_queue()
    queue.add_request(0, REQUESTS[0]._replace(max_tokens=1))
    queue.add_request(1, REQUESTS[1]._replace(max_tokens=6))
    finished_ids = [episode_id for episode_id, _ in queue.wait_for_results()]

    queue.add_request(0, REQUESTS[2]._replace(max_tokens=2))
    for _ in range(2):
        finished_ids += [episode_id for episode_id, _ in queue.wait_for_results()]

    assert finished_ids == [0, 0, 1]


@pytest.mark.parametrize(("steers_prompt", "expected_branch_count"), [(True, 3), (False, 9)])
def test_next_turn_computes_only_tokens_whose_key_changed(engine, steers_prompt, expected_branch_count):
    def create_request(tokens, max_tokens):
        steered_positions = range(0 if steers_prompt else len(tokens) - 1, 99)
        return GenerationRequest(tokens, AdditiveIntervention(2, np.ones(HIDDEN_SIZE)), steered_positions, max_tokens)

    queue = engine.create_queue()
    queue.add_request(0, create_request(PREFIX, max_tokens=6))
    ((_, completion),) = queue.wait_for_results()
    trunk_counts = record_token_counts(engine, layer=1)
    branch_counts = record_token_counts(engine, layer=2)

    queue.add_request(0, create_request((*PREFIX, *completion.tokens, 40, 41), max_tokens=1))
    queue.wait_for_results()

    assert trunk_counts == [3]  # the last generated token, and the two new ones
    assert branch_counts == [expected_branch_count]


@pytest.mark.parametrize("engine_index", [0, 1], ids=["fast", "reference"])
@pytest.mark.parametrize(
    "error", [torch.OutOfMemoryError(), RuntimeError("DefaultCPUAllocator: can't allocate memory")]
)
def test_out_of_memory_retries_with_smaller_batches_down_to_one_request(engine_index, error):
    engine = create_engines(create_model())[engine_index]
    expected = sorted(engine.generate(MIXED_LENGTH_REQUESTS))
    max_token_count = 5

    def simulate_allocation(_, args, kwargs):
        some_requests_finished = kwargs["position_ids"].max() > 12
        if some_requests_finished and args[0].shape[:2].numel() > max_token_count:
            raise error

    engine.model.model.layers[1].register_forward_pre_hook(simulate_allocation, with_kwargs=True)
    assert sorted(engine.generate(MIXED_LENGTH_REQUESTS)) == expected

    max_token_count = 0
    with pytest.raises(VerdictsError, match="Out of memory at batch size 1"):
        list(engine.generate(MIXED_LENGTH_REQUESTS))


def test_request_longer_than_context_is_rejected(engine):
    with pytest.raises(VerdictsError, match="exceed the model's context length"):
        list(engine.generate([GenerationRequest((5,) * 2048)]))
