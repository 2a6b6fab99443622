"""The check that decides whether the fast engine may run a model."""

import numpy as np

from harness.engine.fast.engine import FastEngine
from harness.engine.fast.inspection import UnsupportedModelError
from harness.engine.padded_batch import get_rope_switch_length
from harness.engine.protocols import AdditiveIntervention, GenerationRequest
from harness.engine.reference import ReferenceEngine
from harness.errors import VerdictsError

PREFIX_LENGTH = 17  # long enough to be attended to as a shared prefix


def get_unsupported_reason(fast_engine: FastEngine, reference_engine: ReferenceEngine) -> str | None:
    """Return why `fast_engine` may not run its model, or None if it gives the logits of `reference_engine`."""
    try:
        _check_model(fast_engine, reference_engine)
    except UnsupportedModelError as error:
        return f"the fast engine does not support {fast_engine.model_config.model_type}, because {error}"
    return None


def _check_model(fast_engine: FastEngine, reference_engine: ReferenceEngine) -> None:
    if not type(fast_engine.model).__module__.startswith("transformers."):
        raise UnsupportedModelError("its code is not part of transformers")
    if get_rope_switch_length(fast_engine.model):
        raise UnsupportedModelError("its rotary frequencies depend on the length of the sequence")
    requests = _create_probe_requests(fast_engine)
    try:
        # The last request alone has the deepest trunk, which fails if a block reads another block's keys.
        logits = np.concatenate([fast_engine.compute_logits(requests), fast_engine.compute_logits(requests[-1:])])
        expected_logits = reference_engine.compute_logits(requests + requests[-1:])
    except (RuntimeError, TypeError, ValueError, LookupError, AttributeError, VerdictsError) as error:
        raise UnsupportedModelError(f"its self-check raised {error!r:.200}") from error
    relative_error = np.abs(logits - expected_logits).max() / np.abs(expected_logits).max()
    if relative_error > fast_engine.logit_tolerance:
        raise UnsupportedModelError(f"its logits differed by {relative_error:.2g} of the largest logit")


def _create_probe_requests(engine: FastEngine) -> list[GenerationRequest]:
    """Return requests with a shared prefix, suffixes of several lengths, and two interventions."""
    config, rng = engine.model_config, np.random.RandomState(0)
    prefix, *suffixes = (tuple(rng.randint(config.vocab_size, size=n).tolist()) for n in (PREFIX_LENGTH, 1, 1, 2, 3))
    middle, top = (
        AdditiveIntervention(layer, rng.standard_normal(config.hidden_size) / 8)
        for layer in (config.num_hidden_layers // 2, config.num_hidden_layers - 1)
    )
    return [
        *(GenerationRequest(prefix + suffix) for suffix in suffixes),
        GenerationRequest(prefix[:4], middle),
        GenerationRequest(prefix[:4], top, range(2, 4)),
    ]
