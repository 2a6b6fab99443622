"""Group cells so that a transcript viewer can show one item across frames, unsteered and steered."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, get_args

from harness.schema.cells import Cell
from harness.schema.outcomes import UNSCORABLE, VALID, CellOutcomes, OutcomeTable

ItemFlag = Literal["flipped", "unscorable", "incoherent", "invalid"]
ITEM_FLAGS: tuple[ItemFlag, ...] = get_args(ItemFlag)

CellKey = tuple[str, Cell]  # a study's name and one of its cells


@dataclass(frozen=True)
class Comparison:
    """One intervention in every frame that it ran in.

    Attributes:
        cells_by_frame: For each frame, chat first, the unsteered cell (if it is logged) and then the steered cell.
    """

    name: str
    study_name: str
    cells_by_frame: list[list[Cell]]
    flags_by_item: list[list[ItemFlag]]


def list_comparisons(tables: Mapping[str, OutcomeTable], logged_cells: Container[CellKey]) -> list[Comparison]:
    """Return one comparison per intervention in `logged_cells`, with each study's random directions last.

    Args:
        tables: The outcomes of each study, by name.
    """
    comparisons = []
    for study_name, table in tables.items():
        columns = {column.cell: column for column in table.columns if (study_name, column.cell) in logged_cells}
        has_steered_cells = any(cell.is_steered for cell in columns)  # a failed gate can stop a run before them
        cells_by_intervention: dict[Cell, list[Cell]] = {}
        for cell in sorted(columns, key=lambda cell: (cell.is_random, not cell.is_chat)):
            if cell.is_steered or not has_steered_cells:
                cells_by_intervention.setdefault(replace(cell, frame=""), []).append(cell)
        for intervention, steered_cells in cells_by_intervention.items():
            cells_by_frame = [
                [cell for cell in dict.fromkeys((Cell(steered_cell.frame), steered_cell)) if cell in columns]
                for steered_cell in steered_cells
            ]
            columns_by_frame = [[columns[cell] for cell in cells] for cells in cells_by_frame]
            flags_by_item = [_compute_item_flags(columns_by_frame, index) for index in range(len(table.items))]
            name = str(intervention).strip()
            if len(tables) > 1:
                name = f"{study_name}: {name}"
            comparisons.append(Comparison(name, study_name, cells_by_frame, flags_by_item))
    return comparisons


def _compute_item_flags(columns_by_frame: Sequence[Sequence[CellOutcomes]], item_index: int) -> list[ItemFlag]:
    outcomes_by_frame = [{column.outcomes[item_index] for column in columns} for columns in columns_by_frame]
    flags: list[ItemFlag] = []
    if {"0", "1"} in outcomes_by_frame:
        flags.append("flipped")
    if any(UNSCORABLE in outcomes for outcomes in outcomes_by_frame):
        flags.append("unscorable")
    if any(column.coherent[item_index] == "0" for columns in columns_by_frame for column in columns):
        flags.append("incoherent")
    if any(
        column.validity and column.validity[item_index] != VALID for columns in columns_by_frame for column in columns
    ):
        flags.append("invalid")
    return flags
