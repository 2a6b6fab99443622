"""Random decoding draws from the right distribution, and gives the same tokens in every batch and engine."""

import numpy as np
import pytest
import torch
from scipy.stats import chisquare
from tiny_models import HIDDEN_SIZE, create_engines, create_model

from harness.engine.protocols import AdditiveIntervention, GenerationRequest, TokenSampling
from harness.engine.sampler import INVALID_TOKEN, TokenDraw, select_tokens

DRAW_COUNT = 20_000
LOGITS = torch.randn(37, generator=torch.Generator().manual_seed(0))  # not a multiple of the group size


def draw_tokens(logits, temperature=1.0, top_p=1.0, draw_count=DRAW_COUNT):
    draws = [TokenDraw(TokenSampling(temperature, top_p, seed), 0) for seed in range(draw_count)]
    return select_tokens(logits.repeat(draw_count, 1), draws).numpy()


def compute_nucleus_probabilities(temperature, top_p):
    probabilities = (LOGITS.double() / temperature).softmax(dim=0).numpy()
    order = np.argsort(-probabilities)
    probabilities[order[probabilities[order].cumsum() - probabilities[order] >= top_p]] = 0
    return probabilities / probabilities.sum()


@pytest.mark.parametrize(("temperature", "top_p"), [(1, 1), (2, 1), (0.7, 0.95), (1, 0.4)])
def test_token_frequencies_match_nucleus_distribution(temperature, top_p):
    expected = compute_nucleus_probabilities(temperature, top_p)

    counts = np.bincount(draw_tokens(LOGITS, temperature, top_p), minlength=len(LOGITS))

    assert not counts[expected == 0].any()
    assert chisquare(counts[expected > 0], DRAW_COUNT * expected[expected > 0]).pvalue > 0.001


def test_successive_tokens_of_one_stream_are_independent():
    draws = [TokenDraw(TokenSampling(1, 1, 7), index) for index in range(DRAW_COUNT + 1)]

    tokens = select_tokens(torch.zeros(len(draws), 6), draws).numpy()

    assert chisquare(np.bincount(6 * tokens[:-1] + tokens[1:])).pvalue > 0.001


@pytest.mark.parametrize(("temperature", "top_p"), [(1e-30, 1), (1, 1e-30), (1e-300, 1e-300)])
def test_extreme_settings_select_argmax(temperature, top_p):
    assert set(draw_tokens(LOGITS, temperature, top_p, draw_count=50)) == {LOGITS.argmax().item()}


@pytest.mark.parametrize("value", [torch.nan, torch.inf])
def test_non_finite_logits_give_invalid_token(value):
    logits = LOGITS.clone().index_fill_(0, torch.tensor(3), value)

    assert set(draw_tokens(logits, top_p=0.5, draw_count=5)) == {INVALID_TOKEN}


def test_rounding_error_in_logits_rarely_changes_token():
    generator = torch.Generator().manual_seed(0)
    logits = 2 * torch.randn(4096, generator=generator)
    rounded_logits = logits + 1e-4 * torch.randn(4096, generator=generator)

    tokens, rounded_tokens = (draw_tokens(each, draw_count=2000) for each in (logits, rounded_logits))

    assert (tokens != rounded_tokens).sum() <= 1


def test_sampled_tokens_are_independent_of_batch_and_engine():
    fast_engine, reference_engine = create_engines(create_model())
    intervention = AdditiveIntervention(1, np.ones(HIDDEN_SIZE, np.float32))
    samplings = [None, *(TokenSampling(1.5, top_p, seed) for top_p in (1.0, 0.8) for seed in (1, 2))]
    requests = [
        GenerationRequest(tuple(range(10, 10 + length)), each, max_tokens=8, sampling=sampling)
        for length, each in ((5, None), (9, intervention))
        for sampling in samplings
    ]
    expected = {index: dict(reference_engine.generate([request]))[0] for index, request in enumerate(requests)}

    assert dict(reference_engine.generate(requests)) == expected
    assert dict(fast_engine.generate(requests)) == expected
    fast_engine.get_memory_budget = lambda: 0  # room for one sequence
    assert dict(fast_engine.generate(requests)) == expected
    assert len({expected[index] for index in range(3)}) == 3
