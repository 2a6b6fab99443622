"""The effect of each intervention on activations, in both engines."""

import numpy as np
import pytest
import torch
from oracle import compute_oracle_logits
from tiny_models import ARCHITECTURES, HIDDEN_SIZE, LAYER_COUNT, create_engines, create_model

from harness.directions.extraction import ExtractionPrompt, create_random_direction, extract_directions
from harness.engine.protocols import AblationIntervention, AdditiveIntervention, GenerationRequest
from harness.errors import VerdictsError
from harness.models.messages import Message

TOKENS = tuple(range(10, 22))
UNIT_VECTOR = create_random_direction(0, 1, HIDDEN_SIZE).astype(np.float32)
LAYERS = range(LAYER_COUNT)


@pytest.fixture(params=[0, 1], ids=["fast", "reference"])
def engine_factory(request):
    return lambda model: create_engines(model)[request.param]


@pytest.fixture
def engine(engine_factory):
    return engine_factory(create_model())


def capture_activations(engine, *interventions):
    """Return the activations of `TOKENS` at every layer, under each of `interventions`."""
    requests = [GenerationRequest(TOKENS, intervention) for intervention in interventions]
    return [activations for _, activations in sorted(engine.capture_activations(requests, LAYERS))]


@pytest.mark.parametrize("layer", LAYERS)
def test_additive_intervention_shifts_its_layer_and_no_lower_layer(engine, layer):
    vector = 5 * UNIT_VECTOR

    unsteered, positive, negative = capture_activations(
        engine, None, AdditiveIntervention(layer, vector), AdditiveIntervention(layer, -vector)
    )

    for steered, expected_shift in ((positive, vector), (negative, -vector)):
        np.testing.assert_allclose(steered[:, :layer], unsteered[:, :layer], atol=1e-4)
        shifts = steered[:, layer] - unsteered[:, layer]
        np.testing.assert_allclose(shifts, np.tile(expected_shift, (len(TOKENS), 1)), atol=1e-4)


def test_layer_zero_activations_are_token_embeddings(engine):
    embeddings = engine.model.get_input_embeddings().weight[list(TOKENS)].detach()

    (activations,) = capture_activations(engine, None)

    np.testing.assert_allclose(activations[:, 0], embeddings)


def test_each_request_in_batch_receives_only_its_own_intervention(engine):
    interventions = [AdditiveIntervention(1, 20 * create_random_direction(0, index, HIDDEN_SIZE)) for index in range(3)]
    requests = [GenerationRequest(TOKENS, intervention) for intervention in (*interventions, None)]
    expected = np.stack([compute_oracle_logits(engine.model, request)[-1] for request in requests])

    np.testing.assert_allclose(engine.compute_logits(requests), expected, atol=1e-3)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_ablation_removes_projection_in_proportion_to_strength(engine_factory, architecture):
    engine = engine_factory(create_model(architecture))

    unsteered, ablated, half_ablated = capture_activations(
        engine, None, AblationIntervention(UNIT_VECTOR, 1), AblationIntervention(UNIT_VECTOR, 0.5)
    )

    assert np.abs(unsteered @ UNIT_VECTOR).max() > 0.5
    assert np.abs(ablated @ UNIT_VECTOR).max() < 1e-4
    np.testing.assert_allclose(half_ablated[:, 0] @ UNIT_VECTOR, unsteered[:, 0] @ UNIT_VECTOR / 2, atol=1e-5)


@pytest.mark.parametrize(
    ("architecture", "is_pre_norm"), [("llama", True), ("qwen2", True), ("phi3", True), ("olmo2", False)]
)
def test_ablation_equals_rank_one_weight_edit_only_in_pre_norm_models(engine_factory, architecture, is_pre_norm):
    edited_model = create_model(architecture)
    projector = torch.eye(HIDDEN_SIZE) - torch.tensor(np.outer(UNIT_VECTOR, UNIT_VECTOR))
    for name, weight in edited_model.state_dict().items():
        if name.endswith(("o_proj.weight", "down_proj.weight")):
            weight.copy_(projector @ weight)
        elif name.endswith("embed_tokens.weight"):
            weight.copy_(weight @ projector)
    edited_logits = compute_oracle_logits(edited_model, GenerationRequest(TOKENS))[-1]
    engine = engine_factory(create_model(architecture))

    (ablated_logits,) = engine.compute_logits([GenerationRequest(TOKENS, AblationIntervention(UNIT_VECTOR, 1))])

    assert np.allclose(ablated_logits, edited_logits, atol=1e-3) == is_pre_norm


def test_steering_position_range_equals_transplanting_steered_cache(engine):
    """Steering only the prompt gives the logits of an unsteered model that receives the steered key-value cache."""
    intervention = AdditiveIntervention(1, 20 * UNIT_VECTOR)
    later_tokens = (40, 41, 42)
    block = engine.model.model.layers[1]
    with torch.no_grad():
        with block.register_forward_pre_hook(lambda _, args: (args[0] + torch.tensor(intervention.vector),)):
            steered_cache = engine.model(torch.tensor([TOKENS]), use_cache=True).cache
        transplanted_logits = engine.model(torch.tensor([later_tokens]), cache=steered_cache).logits[0, -1]
    requests = [
        GenerationRequest(TOKENS + later_tokens, intervention, steered_positions)
        for steered_positions in (range(len(TOKENS)), range(99))
    ]

    prompt_steered_logits, fully_steered_logits = engine.compute_logits(requests)

    np.testing.assert_allclose(prompt_steered_logits, transplanted_logits, atol=1e-3)
    assert np.abs(fully_steered_logits - prompt_steered_logits).max() > 0.1


@pytest.mark.parametrize("max_batch_size", [1, 64])
def test_extracted_direction_is_difference_of_means(engine, max_batch_size):
    completions = {"Hi": "Perhaps so.", "A much longer prompt than that": "No", "Middling": "It may well be the case."}
    positive = [ExtractionPrompt([Message("user", text)], "", completion) for text, completion in completions.items()]
    negative = [ExtractionPrompt([Message("user", text * 2)]) for text in completions]

    def pool_activations(prompt):
        tokens = engine.template.encode_prompt(prompt.messages, prompt.completion)
        hidden_states = engine.model(torch.tensor([tokens]), output_hidden_states=True).hidden_states[2]
        pooled_count = len(prompt.completion) or 1  # the tokenizer has one token per byte
        return hidden_states[0, -pooled_count:].mean(dim=0).detach().numpy()

    positive_mean = np.mean([pool_activations(prompt) for prompt in positive], axis=0)
    negative_mean = np.mean([pool_activations(prompt) for prompt in negative], axis=0)
    difference = positive_mean - negative_mean
    engine.max_batch_size = max_batch_size

    directions = extract_directions(engine, positive, negative, layers=[2])

    np.testing.assert_allclose(directions[2].unit_vector, difference / np.linalg.norm(difference), atol=1e-4)


def test_loss_is_mean_cross_entropy_of_continuation(engine):
    request = GenerationRequest(TOKENS, AdditiveIntervention(1, 9 * UNIT_VECTOR))
    prompt, continuation = TOKENS[:8], TOKENS[8:]
    logits = compute_oracle_logits(engine.model, request)[len(prompt) - 1 : -1]
    expected = float(torch.nn.functional.cross_entropy(logits, torch.tensor(continuation)))

    losses = engine.compute_losses([request._replace(tokens=prompt)], [continuation])

    assert losses == pytest.approx([expected], abs=1e-4)


@pytest.mark.parametrize("failing_method", ["register_forward_hook", "forward"])
def test_exception_removes_engine_hooks_and_preserves_other_hooks(engine, failing_method, monkeypatch):
    model = engine.model
    hook_calls = []
    model.model.layers[1].register_forward_pre_hook(lambda module, _: hook_calls.append(module))
    expected_logits = compute_oracle_logits(model, GenerationRequest(TOKENS))
    requests = [
        GenerationRequest(TOKENS, AdditiveIntervention(1, 9 * UNIT_VECTOR)),
        GenerationRequest(TOKENS, AblationIntervention(UNIT_VECTOR, 1)),
    ]

    def raise_error(*args):
        raise ValueError("injected failure")

    with monkeypatch.context() as patch:
        patch.setattr(model.model.layers[2].mlp, failing_method, raise_error)
        with pytest.raises(ValueError, match="injected failure"):
            list(engine.generate(requests))

    hook_calls.clear()
    assert torch.equal(compute_oracle_logits(model, GenerationRequest(TOKENS)), expected_logits)
    assert len(hook_calls) == 1


def test_overflow_raises_error(engine_factory):
    engine = engine_factory(create_model().half())
    requests = [GenerationRequest(TOKENS), GenerationRequest(TOKENS, AdditiveIntervention(1, 1e6 * UNIT_VECTOR))]

    with pytest.raises(VerdictsError, match=r"not finite in torch\.float16"):
        list(engine.generate(requests))
