"""The control cells that accompany a steered cell."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from harness.schema.cells import RANDOM_DIRECTION_PREFIX, Cell
from harness.spec import Study


def list_random_directions(study: Study) -> tuple[str, ...]:
    return tuple(f"{RANDOM_DIRECTION_PREFIX}{index}" for index in range(1, study.random_directions + 1))


def add_control_cells(cells: Iterable[Cell], random_directions: Sequence[str]) -> list[Cell]:
    """Return `cells`, each preceded by its frame's unsteered cell and followed by a cell per random direction."""
    all_cells = []
    for cell in cells:
        all_cells += [Cell(cell.frame), cell, *(replace(cell, direction=name) for name in random_directions)]
    return all_cells
