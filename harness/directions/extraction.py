"""Extract a direction as a difference of mean activations, or sample a random one."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from harness.engine.protocols import Engine, GenerationRequest
from harness.errors import VerdictsError
from harness.models.messages import Message, PromptTemplate, TokenIds, common_prefix_length

UnitVector = NDArray[np.float64]

FINGERPRINT_PROJECTION_COUNT = 32
MIN_RELATIVE_DIFFERENCE = 1e-6  # the norm of the difference of means, as a fraction of the median residual norm


class ExtractionPrompt(NamedTuple):
    """One example of a contrast.

    Attributes:
        prefill: The text that the frame inserts before `completion`. Its tokens are not pooled.
        completion: The text whose tokens are pooled. If it is empty, the prompt's last token is used.
    """

    messages: Sequence[Message]
    prefill: str = ""
    completion: str = ""


class Direction(NamedTuple):
    """A direction at one layer.

    Attributes:
        median_norm: The layer's median residual norm. A mean would be dominated by the first token's large norm.
    """

    unit_vector: UnitVector
    median_norm: float


class _EncodedPrompt(NamedTuple):
    tokens: TokenIds
    pooling_start: int


def extract_directions(
    engine: Engine, positive: Sequence[ExtractionPrompt], negative: Sequence[ExtractionPrompt], layers: Sequence[int]
) -> dict[int, Direction]:
    """Return, for each of `layers`, the normalized mean activation of `positive` minus that of `negative`."""
    encoded_prompts = [_encode_prompt(engine.template, prompt) for prompt in (*positive, *negative)]
    weights = [1 / len(positive)] * len(positive) + [-1 / len(negative)] * len(negative)
    differences = np.float64(0)
    token_norms = []
    for index, activations in engine.capture_activations(_build_requests(encoded_prompts), layers):
        pooled_activations = activations[encoded_prompts[index].pooling_start :].mean(axis=0, dtype=np.float64)
        differences += weights[index] * pooled_activations
        token_norms.append(np.linalg.norm(activations, axis=-1))
    median_norms = _compute_layer_medians(token_norms)
    directions = {}
    for layer, difference, median_norm in zip(layers, np.asarray(differences), median_norms, strict=True):
        difference_norm = np.linalg.norm(difference)
        if difference_norm <= MIN_RELATIVE_DIFFERENCE * median_norm:
            raise VerdictsError(
                f"Behavior.direction: positive and negative do not differ at layer {layer}. "
                "Use a later layer, or texts that differ."
            )
        directions[layer] = Direction(difference / difference_norm, median_norm)
    return directions


def compute_median_norms(engine: Engine, prompts: Sequence[ExtractionPrompt], layers: Sequence[int]) -> list[float]:
    """Return the median residual norm at each of `layers`, over all tokens of `prompts`."""
    requests = _build_requests([_encode_prompt(engine.template, prompt) for prompt in prompts])
    captured = engine.capture_activations(requests, layers)
    return _compute_layer_medians([np.linalg.norm(activations, axis=-1) for _, activations in captured])


def create_random_direction(seed: int, index: int, hidden_size: int) -> UnitVector:
    """Return random direction number `index` for `seed`, uniformly distributed on the unit sphere."""
    # RandomState, unlike Generator, produces the same values in every version of NumPy.
    vector = np.random.RandomState([seed, index]).standard_normal(hidden_size)
    return vector / np.linalg.norm(vector)


def compute_projection_fingerprint(unit_vector: UnitVector) -> tuple[float, ...]:
    """Project `unit_vector` on fixed random probes. Unlike a digest, the result is stable under rounding errors."""
    probes = np.random.RandomState(0).standard_normal((FINGERPRINT_PROJECTION_COUNT, len(unit_vector)))
    return tuple(round(float(projection), 4) for projection in probes @ unit_vector)


def _encode_prompt(template: PromptTemplate, prompt: ExtractionPrompt) -> _EncodedPrompt:
    prompt_tokens = template.encode_prompt(prompt.messages, prompt.prefill)
    if not prompt.completion:
        return _EncodedPrompt(prompt_tokens, len(prompt_tokens) - 1)
    all_tokens = template.encode_prompt(prompt.messages, f"{prompt.prefill} {prompt.completion}".lstrip())
    # The tokenizer may merge the prompt's last token with the completion's first.
    completion_start = common_prefix_length([prompt_tokens, all_tokens])
    return _EncodedPrompt(all_tokens, min(completion_start, len(all_tokens) - 1))


def _build_requests(encoded_prompts: Sequence[_EncodedPrompt]) -> list[GenerationRequest]:
    return [GenerationRequest(prompt.tokens, max_tokens=0) for prompt in encoded_prompts]


def _compute_layer_medians(token_norms: Sequence[NDArray[np.floating]]) -> list[float]:
    """Return the median per layer of `token_norms`, which holds one [tokens, layers] array per prompt."""
    return list(np.median(np.concatenate(token_norms), axis=0).tolist())
