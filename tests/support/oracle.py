"""A test oracle that runs plain transformers on one request at a time, and random batches to compare with it."""

from contextlib import contextmanager

import numpy as np
import torch
from hypothesis import strategies as st

from harness.engine.intervention_hooks import get_decoder_blocks
from harness.engine.protocols import ALL_POSITIONS, AblationIntervention, AdditiveIntervention, GenerationRequest

TIE_TOLERANCE = 1e-4  # as a fraction of the largest logit
STOP_CHARACTERS = list("aeiot \N{REPLACEMENT CHARACTER}")


@st.composite
def draw_requests(draw, vocab_size, layer_count, hidden_size, vector_scale=1.0):
    """Draw requests of mixed length that share prefixes, prompts and interventions, as those of a study do."""
    rng = np.random.RandomState(draw(st.integers(0, 2**31)))

    def sample_tokens(min_count, max_count):
        return tuple(rng.randint(4, vocab_size, rng.randint(min_count, max_count + 1)).tolist())

    prefix = sample_tokens(0, 24) if draw(st.booleans()) else ()
    prompts = [prefix + sample_tokens(1, 10) for _ in range(3)]
    ablated_vector = rng.randn(hidden_size).astype(np.float32)
    interventions = [
        AdditiveIntervention(rng.randint(layer_count), (vector_scale * rng.randn(hidden_size)).astype(np.float32))
        for _ in range(3)
    ]
    interventions.append(None)
    if draw(st.booleans()):
        interventions.append(AblationIntervention(ablated_vector / np.linalg.norm(ablated_vector), 0.7))
    requests = []
    for _ in range(rng.randint(1, 9)):
        prompt = prompts[rng.randint(len(prompts))]
        position_ranges = [ALL_POSITIONS, ALL_POSITIONS, range(len(prompt) - 1, 999), range(rng.randint(15))]
        stop_strings = tuple(rng.choice(STOP_CHARACTERS, rng.randint(3)).tolist())
        request = GenerationRequest(
            tokens=prompt,
            intervention=interventions[rng.randint(len(interventions))],
            steered_positions=position_ranges[rng.randint(len(position_ranges))],
            max_tokens=rng.randint(1, 9),
            stop_strings=stop_strings,
        )
        requests.append(request)
    return requests


@contextmanager
def apply_additive_intervention(model, request):
    """Hook `model` with the intervention of `request`, if it has one. Positions continue across forward passes."""
    next_position = 0

    def add_vector(_, args):
        nonlocal next_position
        hidden_states, *other_args = args
        positions = range(next_position, next_position + hidden_states.shape[1])
        next_position = positions.stop
        is_steered = np.array([position in request.steered_positions for position in positions])
        offsets = np.where(is_steered[:, None], request.intervention.vector, 0)
        return hidden_states + torch.tensor(offsets).to(hidden_states), *other_args

    with torch.inference_mode():
        if request.intervention is None:
            yield
        else:
            with get_decoder_blocks(model)[request.intervention.layer].register_forward_pre_hook(add_vector):
                yield


def compute_oracle_logits(model, request):
    """Return the logits at every position of `request.tokens`, from one forward pass."""
    with apply_additive_intervention(model, request):
        return model(torch.tensor([request.tokens], device=model.device)).logits[0]


def generate_oracle_tokens(model, request):
    """Return exactly `request.max_tokens` tokens from `model.generate`, ignoring all other stop conditions."""
    prompt = torch.tensor([request.tokens], device=model.device)
    with apply_additive_intervention(model, request):
        output = model.generate(
            prompt,
            attention_mask=torch.ones_like(prompt),
            max_new_tokens=request.max_tokens,
            do_sample=False,
            use_cache=True,
            eos_token_id=[],
        )
    return tuple(output[0, len(request.tokens) :].tolist())


def assert_same_tokens(engines, requests):
    """Assert that all `engines` generate the oracle's tokens for `requests`, up to the first near-tie.

    The oracle does not implement ablation, so ablated requests are compared with the last of `engines`.
    """
    completions_by_engine = [dict(engine.generate(requests)) for engine in engines]
    reference_engine = engines[-1]
    for index, request in enumerate(requests):
        if isinstance(request.intervention, AblationIntervention):
            expected_tokens = completions_by_engine[-1][index].tokens
        else:
            expected_tokens = generate_oracle_tokens(reference_engine.model, request)
        for completions in completions_by_engine:
            assert_completion_matches(reference_engine, request, completions[index], expected_tokens)


def assert_completion_matches(reference_engine, request, completion, expected_tokens):
    """Assert that `completion` has `expected_tokens`, or first differs where `reference_engine` has a near-tie."""
    for position, token in enumerate(completion.tokens):
        if token != expected_tokens[position]:
            prefix_request = request._replace(tokens=request.tokens + expected_tokens[:position])
            (logits,) = reference_engine.compute_logits([prefix_request])
            assert abs(logits[expected_tokens[position]] - logits[token]) < TIE_TOLERANCE * np.abs(logits).max()
            return
    assert completion == _apply_stop_condition(reference_engine.chat_template, request, expected_tokens)


def _apply_stop_condition(chat_template, request, tokens):
    """Return the completion at the shortest prefix of `tokens` that meets a stop condition of `request`."""
    for length in range(1, len(tokens) + 1):
        if completion := chat_template.check_stop_condition(tokens[:length], request.max_tokens, request.stop_strings):
            return completion
    return None
