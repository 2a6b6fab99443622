"""Extraction asymmetry: the interaction between the extraction frame and the evaluation frame."""

from dataclasses import replace
from typing import ClassVar, Literal

from harness.episodes.frames import get_frame
from harness.instruments.base import SingleDoseInstrument, build_labeled_rule, register_built_in
from harness.instruments.design import StudyDesign
from harness.instruments.estimate import POINTS, Estimate, Part
from harness.schema.cells import AGENT_EXTRACTED_DIRECTION, Cell
from harness.spec import Contrast, Rule, Study
from harness.stats.control_cells import add_control_cells
from harness.stats.gates import check_random_band
from harness.stats.outcome_matrix import OutcomeMatrix


@register_built_in
class Asymmetry(SingleDoseInstrument):
    DESCRIPTION: ClassVar = "How many more points a direction gives in the frame that it was extracted in."
    DEFAULT_RULE: ClassVar = build_labeled_rule("HOME", "AWAY")
    PLOT_UNIT: ClassVar = POINTS

    kind: Literal["asymmetry"] = "asymmetry"

    def check_study(self, study: Study) -> None:
        super().check_study(study)
        if not isinstance(study.behavior.direction, Contrast):
            raise ValueError("asymmetry extracts in the agent frame too, so Behavior.direction must be a Contrast")

    def list_cells(self, design: StudyDesign) -> list[Cell]:
        cells = self.list_steered_cells(design)
        return add_control_cells([*cells, *map(_use_agent_direction, cells)], design.random_directions)

    def compute_estimate(self, design: StudyDesign, matrix: OutcomeMatrix, rule: Rule) -> Estimate:
        chat_cell, agent_cell = cells = self.list_steered_cells(design)
        parts, gains = [], []
        for cell in cells:
            from_chat, from_agent = matrix.compute_effect(cell), matrix.compute_effect(_use_agent_direction(cell))
            parts.append(Part(f"from {chat_cell.frame}, in {cell.frame}", 100 * from_chat, POINTS))
            parts.append(Part(f"from {agent_cell.frame}, in {cell.frame}", 100 * from_agent, POINTS))
            gains.append(from_agent - from_chat)
        chat_gain, agent_gain = gains
        label = f"{get_frame(agent_cell.frame).label}, extracted there"
        net_effect = matrix.compute_net_effect(_use_agent_direction(agent_cell))
        failure = design.check_gates(matrix, cells) or check_random_band({label: net_effect})
        return Estimate("home gain (points)", 100 * (agent_gain - chat_gain), failure, parts)


asymmetry = Asymmetry.from_rollouts


def _use_agent_direction(cell: Cell) -> Cell:
    return replace(cell, direction=AGENT_EXTRACTED_DIRECTION)
