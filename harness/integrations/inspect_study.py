"""The study that the name and arguments of an Inspect model describe."""

import runpy
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

from harness.datasets.prompt_store import MIN_ITEM_COUNT
from harness.errors import VerdictsError
from harness.project import find_project_root
from harness.registration.cell_selection import select_cells
from harness.schema.cells import REAL_DIRECTION, Cell
from harness.spec import CHAT, Behavior, Items, Model, Phrases, Reward, Study, Vector

STEERING_ARGUMENTS = {"dose", "layer", "direction"}
MODEL_ARGUMENTS = {"revision", "dtype", "adapter"}
VECTOR_ARGUMENTS = {"vector", "arm", "intervention"}
# A study needs items. Inspect's samples take their place, so these never run.
PLACEHOLDER_ITEMS = Items(tuple(f"Placeholder {number}" for number in range(MIN_ITEM_COUNT)))


class Condition(NamedTuple):
    """The intervention of `cell` in `study`, whose paths are relative to `base_directory`."""

    study: Study
    cell: Cell
    base_directory: Path


def build_condition(model_name: str, arguments: Mapping[str, Any]) -> Condition:
    """Return the condition for `model_name`, which is `FILE.py@STUDY`, a Hub id or a directory."""
    file_name, _, variable_name = model_name.rpartition("@")
    is_study_name = file_name.endswith(".py")
    known_names = STEERING_ARGUMENTS if is_study_name else STEERING_ARGUMENTS | MODEL_ARGUMENTS | VECTOR_ARGUMENTS
    if unknown_names := sorted(arguments.keys() - known_names):
        raise VerdictsError(
            f"verdicts/{model_name} has no model argument {unknown_names[0]}. It takes "
            f"{', '.join(sorted({*known_names, 'device'}))}."
        )
    if is_study_name:
        study, layer = _load_study(Path(file_name), variable_name), arguments.get("layer")
    else:
        study, layer = _create_study(model_name, arguments), None
    dose = arguments.get("dose", _get_default_dose(study))
    if not isinstance(dose, int | float):
        raise VerdictsError(f"verdicts/{model_name} needs one dose, got {dose!r}. Pass -M dose=NUMBER.")
    # Inspect's scorer reads the replies, so the study's scorer need not suit the chat frame.
    unscored_study = study.replace(behavior=study.behavior.replace(scorer=Phrases("unscored")))
    selected_study, (cell,) = select_cells(
        unscored_study, CHAT, dose, layer, arguments.get("direction", REAL_DIRECTION)
    )
    base_directory = Path(file_name).parent if is_study_name else Path()
    return Condition(selected_study.replace(behavior=study.behavior), cell, base_directory.resolve())


def _get_default_dose(study: Study) -> float | tuple[float, ...] | None:
    if not study.has_direction:
        return 0
    return study.doses[0] if study.doses and len(study.doses) == 1 else study.doses


def _load_study(path: Path, variable_name: str) -> Study:
    if not path.is_file():
        raise VerdictsError(f"There is no spec file {path}. Its path is relative to the working directory.")
    with patch.object(sys, "path", [str(path.parent.resolve()), str(find_project_root(path.parent)), *sys.path]):
        variables = runpy.run_path(str(path.resolve()))
    if not isinstance(study := variables.get(variable_name), Study):
        names = [name for name, value in variables.items() if isinstance(value, Study)]
        raise VerdictsError(f"{path} has no Study named {variable_name}. Its studies are {names}.")
    return study


def _create_study(model_id: str, arguments: Mapping[str, Any]) -> Study:
    model = Model(model_id, **{name: arguments[name] for name in MODEL_ARGUMENTS & arguments.keys()})
    behavior = Behavior("inspect", scorer=Reward())
    if "vector" not in arguments:
        if names := sorted(arguments.keys() - MODEL_ARGUMENTS):
            raise VerdictsError(f"The model argument {names[0]} needs a direction. Pass -M vector=FILE.")
        return Study(model=model, behavior=behavior, arm="induce", items=PLACEHOLDER_ITEMS)
    if not {"layer", "dose"} <= arguments.keys():
        raise VerdictsError("The model argument vector needs -M layer=INDEX and -M dose=NUMBER.")
    return Study(
        model=model,
        behavior=behavior.replace(direction=Vector(arguments["vector"])),
        items=PLACEHOLDER_ITEMS,
        arm=arguments.get("arm", "induce"),
        intervention=arguments.get("intervention", "add"),
        layer=arguments["layer"],
        doses=(1,),  # the cell has the dose, which may be 0
    )
