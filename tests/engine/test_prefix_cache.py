"""Reuse of cached keys and values across turns, against the reference engine, which encodes every turn afresh."""

from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from oracle import assert_completion_matches
from studies import PLACEHOLDER_STUDY
from tiny_models import CHATML_TEMPLATE, HIDDEN_SIZE, LAYER_COUNT, create_engines, create_model

from harness import ReAct
from harness.engine.fast import scheduler, sequence
from harness.engine.fast.prefix_cache import PrefixCache
from harness.engine.protocols import AblationIntervention, AdditiveIntervention
from harness.episodes.episode_runner import EpisodeInput, EpisodeRunner, run_episodes
from harness.episodes.frames import get_frame

STUDY = PLACEHOLDER_STUDY.replace(
    max_tokens=5,
    agent=ReAct(labels="prefilled", thought_tokens=4, input_tokens=2, role="Help.", format="Use labels."),
)
# Like a reasoning model's template, it renders a message differently once another message follows.
REWRITING_TEMPLATE = CHATML_TEMPLATE.replace("{{ m.content }}", "{{ '' if loop.last else '(old) ' }}{{ m.content }}")
UNLIMITED_BYTES = 10**8
BYTES_PER_SLOT = 640  # for the tiny llama


@cache
def get_engines(architecture, template):
    return create_engines(create_model(architecture), template)


def record_turns(engine, study, frames_and_inputs):
    """Run episodes on `engine`, and return each (request, completion) pair."""
    queue, requests, turns = engine.create_queue(), {}, []

    def add_request(episode_id, request):
        requests[episode_id] = request
        queue.add_request(episode_id, request)

    def wait_for_results():
        results = queue.wait_for_results()
        turns.extend((requests[episode_id], completion) for episode_id, completion in results)
        return results

    recording_queue = SimpleNamespace(add_request=add_request, wait_for_results=wait_for_results)
    recording_engine = SimpleNamespace(create_queue=lambda: recording_queue, max_batch_size=engine.max_batch_size)
    inputs = [(EpisodeRunner(engine, study, get_frame(frame)), item) for frame, item in frames_and_inputs]
    assert len(list(run_episodes(recording_engine, inputs))) == len(inputs)
    return turns


def assert_turns_match_reference(engines, study, frames_and_inputs):
    fast_engine, reference_engine = engines
    turns = record_turns(fast_engine, study, frames_and_inputs)
    expected = dict(reference_engine.generate([request for request, _ in turns]))
    for index, (request, completion) in enumerate(turns):
        assert_completion_matches(reference_engine, request, completion, expected[index].tokens)


@st.composite
def draw_episodes(draw):
    """Draw (frame, input) pairs that share prompts and interventions, in every steering phase."""
    rng = np.random.RandomState(draw(st.integers(0, 2**31)))
    vectors = rng.randn(3, HIDDEN_SIZE).astype(np.float32)
    interventions = [None, *(AdditiveIntervention(rng.randint(LAYER_COUNT), 3 * vector) for vector in vectors[:2])]
    if rng.rand() < 0.3:
        interventions.append(AblationIntervention(vectors[2] / np.linalg.norm(vectors[2]), 1))

    def choose(*options):
        return options[rng.randint(len(options))]

    return [
        (
            choose("C0", "C1", "C3", "C3"),
            EpisodeInput(
                choose("Hi", "Hi there"), "Blue.", choose(*interventions), choose("all", "pre", "post", "prefill")
            ),
        )
        for _ in range(rng.randint(2, 9))
    ]


@pytest.mark.parametrize("positions", ["all", "generated"])
@pytest.mark.parametrize("template", [CHATML_TEMPLATE, REWRITING_TEMPLATE], ids=["appending", "rewriting"])
@settings(max_examples=12)
@given(
    architecture=st.sampled_from(["llama", "gemma2"]),
    episodes=draw_episodes(),
    budget_bytes=st.sampled_from([UNLIMITED_BYTES, 300 * BYTES_PER_SLOT, 0]),
    max_batch_size=st.sampled_from([64, 3]),
    tokens_per_pass=st.sampled_from([2048, 50]),
)
def test_every_turn_equals_fresh_encoding(
    positions, template, architecture, episodes, budget_bytes, max_batch_size, tokens_per_pass
):
    engines = get_engines(architecture, template)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(engines[0], "get_memory_budget", lambda: budget_bytes)
        patch.setattr(engines[0], "max_batch_size", max_batch_size)
        patch.setattr(scheduler, "MAX_PASS_TOKENS", tokens_per_pass)
        assert_turns_match_reference(engines, STUDY.replace(positions=positions), episodes)


@settings(max_examples=5)
@given(seed=st.integers(0, 2**31), slot_count=st.integers(70, 110))
def test_preempted_and_evicted_sequences_generate_reference_tokens(seed, slot_count):
    engines = get_engines("llama", CHATML_TEMPLATE)
    vectors = np.random.RandomState(seed).randn(2, HIDDEN_SIZE)
    episodes = [("C0", EpisodeInput(text, None, AdditiveIntervention(1, v))) for v in vectors for text in "abc"]
    enqueued_ids = []
    enqueue = scheduler.Scheduler._enqueue_sequence

    def record_enqueue(self, state):
        enqueued_ids.append(state.episode_id)
        enqueue(self, state)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(engines[0], "get_memory_budget", lambda: slot_count * BYTES_PER_SLOT)
        patch.setattr(scheduler, "RESERVED_FRACTION", 0)
        patch.setattr(scheduler.Scheduler, "_enqueue_sequence", record_enqueue)
        assert_turns_match_reference(engines, STUDY.replace(max_tokens=30), episodes)

    assert len(enqueued_ids) > len(episodes)


def test_comparison_fails_if_cache_key_omits_intervention(monkeypatch):
    engines = get_engines("llama", CHATML_TEMPLATE)
    intervention = AdditiveIntervention(1, np.linspace(-9, 9, HIDDEN_SIZE))
    episodes = [("C3", EpisodeInput("Hi", "Blue.", intervention, phase="pre"))]
    assert_turns_match_reference(engines, STUDY, episodes)
    extend_path = PrefixCache.extend_path

    def extend_path_by_token(self, path, labels, max_new_count):
        return extend_path(self, path, [label % 2**sequence.TOKEN_BITS for label in labels], max_new_count)

    monkeypatch.setattr(PrefixCache, "extend_path", extend_path_by_token)

    with pytest.raises(AssertionError):
        assert_turns_match_reference(engines, STUDY, episodes)


@given(operations=st.lists(st.tuples(st.integers(0, 2), st.lists(st.integers(0, 2), max_size=3)), max_size=40))
def test_cached_slot_always_holds_prefix_of_its_path(operations):
    """Each operation extends one of three paths by some labels, or releases the path if there are none."""
    prefix_cache = PrefixCache(capacity=10)
    paths, path_labels = [[], [], []], [(), (), ()]
    prefixes_by_slot = {}
    for index, labels in operations:
        path = paths[index]
        if not labels or len(labels) > prefix_cache.available_count:
            prefix_cache.release_path(path)
            path_labels[index] = ()
            continue
        path_labels[index] += tuple(labels)
        new_count = prefix_cache.extend_path(path, labels, len(labels))
        for position in range(len(path) - new_count, len(path)):
            prefixes_by_slot[path[position]] = path_labels[index][: position + 1]

        for held_path, held_labels in zip(paths, path_labels, strict=True):
            expected = [held_labels[: position + 1] for position in range(len(held_labels))]
            assert [prefixes_by_slot[slot] for slot in held_path] == expected
        assert prefix_cache.available_count == 10 - len({slot for held_path in paths for slot in held_path})


def test_least_recently_used_path_is_evicted_first():
    prefix_cache = PrefixCache(capacity=4)

    def count_new_slots(*labels):
        path = []
        new_count = prefix_cache.extend_path(path, labels, len(labels))
        prefix_cache.release_path(path)
        return new_count

    new_counts = [count_new_slots(*labels) for labels in [(1, 2), (3, 4), (1, 2), (5, 6), (1, 2), (3, 4)]]

    assert new_counts == [2, 2, 0, 2, 0, 2]
