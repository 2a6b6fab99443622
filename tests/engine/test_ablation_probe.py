"""A model is ablated only if its activations show that the direction is removed."""

import pytest
import torch
from tiny_models import HIDDEN_SIZE, VOCAB_SIZE, create_model, create_tokenizer

from harness.directions.extraction import create_random_direction
from harness.engine.factory import create_engine
from harness.engine.intervention_hooks import InterventionHooks, probe_ablation
from harness.engine.protocols import AblationIntervention, GenerationRequest
from harness.errors import VerdictsError
from harness.models.runtime import RuntimeConfig

UNIT_VECTOR = create_random_direction(0, 0, HIDDEN_SIZE).astype("float32")
REQUEST = GenerationRequest((10, 11, 12), AblationIntervention(UNIT_VECTOR, 1))
GEMMA4_CONFIG = {"head_dim": 8, "hidden_size_per_layer_input": 8, "vocab_size_per_layer_input": VOCAB_SIZE}


def create_leaking_engine(layer, dtype):
    """Return an engine for a model whose block `layer` has a residual write that no submodule produces."""
    model = create_model().to(dtype)
    model.model.layers[layer].register_forward_hook(lambda _, args, output: output + output.flip(-1) / 2)
    return create_engine(model, create_tokenizer(), RuntimeConfig(use_reference_engine=True))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(
    ("architecture", "config"), [("llama", {}), ("glm4", {"head_dim": 8}), ("gemma4_text", GEMMA4_CONFIG)]
)
def test_supported_architecture_passes_ablation_probe(architecture, config, dtype):
    model = create_model(architecture, **config).to(dtype)

    probe_ablation(model)

    assert InterventionHooks(model, [REQUEST]).lowest_layer == 0


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("layer", [0, 2], ids=["first_block", "last_block"])
def test_model_with_unhooked_residual_write_refuses_ablation(layer, dtype):
    engine = create_leaking_engine(layer, dtype)

    with pytest.raises(VerdictsError, match=rf"after {layer + 1} block\(s\)"):
        engine.compute_logits([REQUEST])


def test_model_that_refuses_ablation_runs_other_requests():
    engine = create_leaking_engine(0, torch.float32)

    assert engine.compute_logits([REQUEST._replace(intervention=None)]).shape == (1, VOCAB_SIZE)
