"""Several layers, clamp and cap, from a study's fields to the activations of both engines."""

import numpy as np
import pytest
import torch
from tiny_models import LAYER_COUNT, create_engines, create_model

from harness import read
from harness.engine.protocols import GenerationRequest
from harness.ledger.store import Ledger
from harness.runner.engine_cache import EngineCache
from harness.runner.exploration import prepare_single_study
from harness.runner.inputs import create_inputs
from harness.schema.cells import Cell

TOKENS = tuple(range(10, 40))
DOSE = 3
ENGINES = EngineCache()


@pytest.fixture
def resolve_study(project, tiny_study):
    def resolve(**changes):
        study, inputs = tiny_study.replace(**changes), create_inputs(project.root)
        return prepare_single_study(ENGINES, Ledger(project.root), study, project.root, 1, inputs).cells

    return resolve


def capture_activations(resolver, *directions, model=None):
    """Return the unsteered activations, then those under `directions`, after checking that both engines agree."""
    cells = [Cell("C0"), *(Cell("C0", name, resolver.study.first_layer, DOSE) for name in directions)]
    requests = [GenerationRequest(TOKENS, resolver.get_intervention(cell)) for cell in cells]
    fast, reference = (
        [activations for _, activations in sorted(engine.capture_activations(requests, range(LAYER_COUNT)))]
        for engine in create_engines(model or create_model())
    )
    np.testing.assert_allclose(fast, reference, atol=1e-3)
    return fast


def get_axis(resolver, layer):
    return resolver.directions.get_directions("real", [layer])[layer].unit_vector


def create_identity_model():
    """Return a model whose blocks add nothing, so that its activations show the interventions alone."""
    model = create_model()
    for block in model.model.layers:
        torch.nn.init.zeros_(block.self_attn.o_proj.weight)
        torch.nn.init.zeros_(block.mlp.down_proj.weight)
    return model


@pytest.mark.parametrize(("arm", "origin", "target"), [("induce", 0, 3), ("bypass", 0, -3), ("bypass", 4, 1)])
@pytest.mark.parametrize("kind", ["clamp", "cap"])
def test_projection_is_moved_to_target_and_nothing_else_changes(resolve_study, kind, arm, origin, target):
    resolver = resolve_study(intervention=kind, arm=arm, origin=origin)
    axis = get_axis(resolver, 1)

    unsteered, steered, control = capture_activations(resolver, "real", "random-1")

    shifts = target - unsteered[:, 1] @ axis
    assert shifts.min() < 0 < shifts.max()
    if kind == "cap":
        shifts = shifts.clip(min=0) if arm == "induce" else shifts.clip(max=0)
    np.testing.assert_allclose(steered[:, 0], unsteered[:, 0])
    np.testing.assert_allclose(steered[:, 1] - unsteered[:, 1], np.outer(shifts, axis), atol=1e-3)
    random_axis = resolver.get_intervention(Cell("C0", "random-1", 1, DOSE)).output_axis
    assert abs(random_axis @ axis) < 0.5
    np.testing.assert_allclose(control[:, 1] - unsteered[:, 1], np.outer(shifts, random_axis), atol=1e-3)


def test_each_of_several_layers_is_clamped_on_its_own_direction(resolve_study):
    resolver = resolve_study(intervention="clamp", layer=(2, 1))

    _, steered = capture_activations(resolver, "real")

    assert get_axis(resolver, 1) @ get_axis(resolver, 2) < 0.99
    for layer in (1, 2):
        np.testing.assert_allclose(steered[:, layer] @ get_axis(resolver, layer), DOSE, atol=1e-3)


@pytest.mark.parametrize("kind", ["add", "clamp", "cap"])
def test_random_control_has_real_displacement_norm_at_every_layer(resolve_study, kind):
    resolver = resolve_study(intervention=kind, layer=(1, 2))

    _, steered, control = capture_activations(resolver, "real", "random-2", model=create_identity_model())

    real_norms, control_norms = (np.linalg.norm(np.diff(each, axis=1), axis=-1) for each in (steered, control))
    assert real_norms.max(axis=0).min() > 0.1
    np.testing.assert_allclose(control_norms, real_norms, atol=1e-3)
    if kind == "add":
        np.testing.assert_allclose(real_norms, DOSE, atol=1e-3)


def test_clamp_at_zero_dose_probe_changes_nothing(resolve_study):
    intervention = resolve_study(intervention="clamp", layer=(1, 2)).get_intervention(Cell("C0", "real", 1, DOSE))
    engine, _ = create_engines(create_model())

    unsteered, probed = engine.compute_logits(
        [GenerationRequest(TOKENS), GenerationRequest(TOKENS, intervention.scale_to_zero())]
    )

    np.testing.assert_allclose(probed, unsteered, atol=1e-4)


def test_each_intervention_has_its_own_log(resolve_study):
    changes = [{}, {"layer": (1, 2)}, {"intervention": "clamp"}, {"intervention": "cap"}]
    resolvers = [resolve_study(**each) for each in (*changes, {"intervention": "cap", "origin": 1})]

    names = {
        resolver.compute_log_file_name(Cell("C0", direction, 1, DOSE), resolver.study.items.ids)
        for resolver in resolvers
        for direction in ("real", "random-1")
    }

    assert len(names) == 2 * len(resolvers)


def test_cap_that_never_applies_gives_unsteered_tokens(tiny_study):
    rollouts = read(tiny_study.replace(intervention="cap", origin=-1000), dose=(0, DOSE))

    assert [each["completions"] for each in rollouts[:8]] == [each["completions"] for each in rollouts[8:]]
