"""End-to-end tests with SmolLM2-135M-Instruct, which is downloaded once."""

import shutil
from pathlib import Path

import pytest
from hypothesis import given, settings
from oracle import assert_same_tokens, draw_requests

import harness
from experiments.test_hedging import STUDY
from harness.engine.fast.engine import FastEngine
from harness.engine.provider import resolve_provider
from harness.engine.reference import ReferenceEngine
from harness.models.runtime import RuntimeConfig

DATA_DIRECTORY = Path(__file__).parents[2] / "experiments" / "data"


@pytest.fixture(scope="module")
def engines():
    fast_engine = resolve_provider(STUDY.model, None, RuntimeConfig(), estimated_token_count=0).load_engine()
    assert type(fast_engine) is FastEngine
    return fast_engine, ReferenceEngine(fast_engine.model, fast_engine.chat_template)


@settings(max_examples=6)
@given(requests=draw_requests(vocab_size=49152, layer_count=30, hidden_size=576, vector_scale=2))
def test_engines_generate_oracle_tokens(engines, requests):
    assert_same_tokens(engines, requests)


def test_hedging_direction_increases_hedging_in_chat_and_agent_frames(tmp_path):
    shutil.copytree(DATA_DIRECTORY, tmp_path / "data")
    study = STUDY.replace(items=STUDY.items.replace(n=12))

    def count_hedged_replies(frame, dose):
        rollouts = harness.read(study, frame=frame, dose=dose, folder=tmp_path)
        return len([rollout for rollout in rollouts if rollout["score"]])

    for frame in ("C0", "C3"):
        unsteered_count = count_hedged_replies(frame, dose=0)
        steered_count = count_hedged_replies(frame, dose=50)
        assert steered_count - unsteered_count >= 3, f"frame={frame}"
