"""Phase: the effect of steering only before, or only after, the first tool observation."""

from dataclasses import replace
from typing import ClassVar, Literal

from harness.instruments.base import SingleDoseInstrument, build_labeled_rule, register_built_in
from harness.instruments.design import StudyDesign
from harness.instruments.estimate import POINTS, Estimate, Part, Unit
from harness.schema.cells import Cell
from harness.spec import Rule
from harness.stats.bootstrap import safe_divide
from harness.stats.control_cells import add_control_cells
from harness.stats.gates import check_contrast, check_observations
from harness.stats.outcome_matrix import OutcomeMatrix

SHARE = Unit("{}, share", "share of the full agent effect", reference=1)


@register_built_in
class Phase(SingleDoseInstrument):
    DESCRIPTION: ClassVar = (
        "The agent effect of steering only before or only after the observation, over that of steering "
        "throughout, or over the chat effect."
    )
    DEFAULT_RULE: ClassVar = build_labeled_rule("MOST", "LITTLE", above=0.5, below=0.5)
    PLOT_UNIT: ClassVar = SHARE

    kind: Literal["phase"] = "phase"
    when: Literal["pre", "post"] = "pre"
    over: Literal["full", "chat"] = "full"

    def list_cells(self, design: StudyDesign) -> list[Cell]:
        chat_cell, agent_cell = self.list_steered_cells(design)
        cells = [chat_cell, agent_cell, replace(agent_cell, phase=self.when)]
        return add_control_cells(cells, design.random_directions)

    def compute_estimate(self, design: StudyDesign, matrix: OutcomeMatrix, rule: Rule) -> Estimate:
        chat_cell, agent_cell = self.list_steered_cells(design)
        phase_cell = replace(agent_cell, phase=self.when)
        chat_effect, agent_effect, phase_effect = map(matrix.compute_effect, (chat_cell, agent_cell, phase_cell))
        phase_band = matrix.compute_band(phase_cell)
        denominator = agent_effect if self.over == "full" else chat_effect
        ratio = safe_divide(phase_effect, denominator)
        random_ratios = (
            safe_divide(matrix.compute_effect(cell), denominator) for cell in matrix.list_band_cells(phase_cell)
        )
        parts = [
            Part(f"{self.when}-observation only", safe_divide(phase_effect, agent_effect), SHARE),
            Part("its random band", safe_divide(phase_band, agent_effect), SHARE),
            Part("chat", safe_divide(chat_effect, agent_effect), SHARE),
            Part("phase effect", 100 * phase_effect, POINTS),
            Part("phase band", 100 * phase_band[0], POINTS),
            Part("full effect", 100 * agent_effect, POINTS),
            Part("episodes that reached an observation", matrix.columns[phase_cell].observed_count or 0),
        ]
        failure = (
            check_observations(matrix, [phase_cell], design.gates)
            or design.check_gates(matrix, [chat_cell, agent_cell])
            or check_contrast(ratio, random_ratios)
        )
        return Estimate(f"{self.when} / {self.over}", ratio, failure, parts)


phase = Phase.from_rollouts
