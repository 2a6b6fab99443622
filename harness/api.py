"""Running studies outside pytest, as in a notebook. `explore` and `read` are recorded as explorations."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from harness.directions.vector_files import write_vector_file
from harness.errors import VerdictsError
from harness.instruments.coupling import coupling
from harness.ledger.resolve import resolve_registration
from harness.ledger.store import Ledger
from harness.models.runtime import RuntimeConfig
from harness.project import find_project_root
from harness.registration.case import case
from harness.rollouts.log import Rollout
from harness.runner.engine_cache import EngineCache
from harness.runner.exploration import explore_registration, prepare_single_study, read_cell_rollouts
from harness.runner.inputs import create_inputs
from harness.schema.cells import REAL_DIRECTION
from harness.schema.measurements import Measurement
from harness.spec import BOUNDARY, CHAT, GATE_FAIL, Rule, Study

PathLike = str | os.PathLike[str]

EXPLORATION_NAME = "notebook"


@lru_cache(maxsize=1)
def _get_engine_cache(device: str | None) -> EngineCache:
    """Return the cache that keeps the model loaded between calls."""
    return EngineCache(RuntimeConfig(device=device))


def explore(
    study: Study | Mapping[str, Study],
    body: Callable[..., Any] = coupling,
    *,
    rule: Rule | None = None,
    folder: PathLike = ".",
    device: str | None = None,
) -> Measurement:
    """Run `study` without a seal, and return the verdict of the analysis that `body` builds.

    Args:
        body: A function like the body of a spec, which takes `rollouts` and returns an instrument.
        folder: A directory in the project. Paths in `study` are relative to it.
        device: cuda, cuda:N, mps or cpu. The default is the fastest available.
    """
    root = find_project_root(Path(folder))
    # A registration needs a prediction, which an exploration does not report.
    placeholder_case = case(EXPLORATION_NAME, study, live=BOUNDARY, die=GATE_FAIL)
    placeholder_case = replace(placeholder_case, spec_name=EXPLORATION_NAME, claim="None.", rule=rule)
    registration = placeholder_case.build_registration(lambda rollouts: body(rollouts))
    inputs = create_inputs(root)
    registration = resolve_registration(registration, Path(folder), inputs)
    result = explore_registration(_get_engine_cache(device), Ledger(root), registration, inputs)
    return Measurement(**{name: getattr(result, name) for name in Measurement.model_fields})


def read(
    study: Study,
    *,
    frame: str = CHAT,
    dose: float | Iterable[float] = 0,
    layer: int | None = None,
    direction: str = REAL_DIRECTION,
    folder: PathLike = ".",
    device: str | None = None,
) -> list[Rollout]:
    """Return one rollout for each dose, item and sample of `study` in `frame`, in that order.

    `folder` and `device` are as for `explore`.

    Args:
        dose: One dose or several. Dose 0 is unsteered.
        layer: The default is `study.layer`.
        direction: "real", "random-N" for the study's random direction number N, or "random" for number 1.
    """
    engines, root = _get_engine_cache(device), find_project_root(Path(folder))
    return read_cell_rollouts(engines, root, EXPLORATION_NAME, study, Path(folder), frame, dose, layer, direction)


def load_rollouts(registration_id: str, *, folder: PathLike = ".") -> list[dict[str, Any]]:
    """Return the rollouts of the recorded run of `registration_id`, as flat dicts for `pandas.DataFrame`.

    Nothing is generated or recorded.

    Args:
        registration_id: "SPEC/CASE".
        folder: A directory in the project.
    """
    from harness.report.flat_rollouts import list_flat_rollouts

    return list_flat_rollouts(Ledger(find_project_root(Path(folder))), registration_id)


def export(
    study: Study,
    file: PathLike,
    *,
    layer: int | None = None,
    dose: float = 1,
    folder: PathLike = ".",
    device: str | None = None,
) -> None:
    """Write the direction of `study`, scaled to the norm `dose`, to a .safetensors or .gguf `file`. No item is run.

    `layer` defaults to `study.layer`. `folder` and `device` are as for `explore`.
    """
    if not study.has_direction:
        raise VerdictsError("export: Behavior.direction is None, so there is nothing to write.")
    layers = study.layers if layer is None else (layer,)
    if not layers:
        raise VerdictsError("export: Study.layer is None because a pilot selects it, so pass layer=.")
    root = find_project_root(Path(folder))
    engines, inputs = _get_engine_cache(device), create_inputs(root)
    prepared = prepare_single_study(engines, Ledger(root), study, Path(folder), max(layers), inputs)
    directions = prepared.cells.directions.get_directions(REAL_DIRECTION, layers)
    write_vector_file(Path(file), {key: dose * each.unit_vector for key, each in directions.items()}, study.model.id)
