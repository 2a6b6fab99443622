"""The cells that the arguments of `read` select."""

import math
import re
from collections.abc import Iterable
from numbers import Real

from harness.episodes.frames import get_frame
from harness.errors import VerdictsError
from harness.registration.choice_checks import check_choice_frame
from harness.schema.cells import RANDOM_DIRECTION_PREFIX, REAL_DIRECTION, Cell
from harness.spec import Study
from harness.spec.limits import check_count

RANDOM_DIRECTION_ALIAS = "random"


def select_cells(
    study: Study, frame: str, dose: float | Iterable[float], layer: int | None, direction: str = REAL_DIRECTION
) -> tuple[Study, list[Cell]]:
    """Return `study` with `layer` applied, and a cell in `frame` for each distinct `dose`, in the given order.

    Args:
        layer: Overrides `study.layer`.
        direction: "real", "random-N" for the study's random direction number N, or "random" for number 1.
    """
    get_frame(frame).check_study(study)
    check_choice_frame(study, frame)
    doses = _list_doses(dose)
    if direction == RANDOM_DIRECTION_ALIAS:
        direction = f"{RANDOM_DIRECTION_PREFIX}1"
    if not re.fullmatch(rf"{REAL_DIRECTION}|{RANDOM_DIRECTION_PREFIX}[1-9]\d{{0,3}}", str(direction)):
        raise VerdictsError(f'direction must be "real", "random" or "random-N" with N >= 1, got {direction!r}.')
    if any(doses) and not study.has_direction:
        raise VerdictsError(f"dose must be 0 when Behavior.direction is None, got {dose}.")
    cell_layer = study.first_layer if layer is None else layer
    if any(doses) and not (isinstance(cell_layer, int) and cell_layer >= 0):
        raise VerdictsError(f"layer must be >= 0 when dose={dose}, got {cell_layer}. Pass layer= or set Study.layer.")
    if any(doses) and layer is not None and len(study.layers) > 1:
        study = study.replace(layer=layer)  # a cell at the first of several layers would steer all of them
    return study, [Cell(frame, direction, cell_layer, each) if each else Cell(frame) for each in doses]


def _list_doses(dose: object) -> list[float]:
    values = list(dose) if isinstance(dose, Iterable) else [dose]
    doses = [float(value) for value in values if isinstance(value, Real) and 0 <= float(value) < math.inf]
    if not doses or len(doses) < len(values):
        raise VerdictsError(f"dose must be >= 0, or a sequence of such numbers, got {dose!r:.80}.")
    check_count("dose", "doses", len(doses))
    return list(dict.fromkeys(doses))
