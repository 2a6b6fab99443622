"""Context signal: whether the content of the tool's observation changes the steering effect."""

from itertools import starmap
from typing import ClassVar, Literal

from harness.instruments.base import SingleDoseInstrument, register_built_in
from harness.instruments.design import StudyDesign
from harness.instruments.estimate import Estimate, Part
from harness.schema.cells import Cell
from harness.spec import AGENT, CHAT, Rule
from harness.stats.bootstrap import FloatArray, safe_divide
from harness.stats.gates import check_contrast, check_observations
from harness.stats.outcome_matrix import OutcomeMatrix


@register_built_in
class ContextSignal(SingleDoseInstrument):
    DESCRIPTION: ClassVar = (
        "What an `observation` adds to the agent effect, against an irrelevant one, over the chat effect. "
        '"contrast" is confirming less opposing. `responders` keeps only the items that steering flips in chat.'
    )
    ALLOWS_INTERIM: ClassVar = False  # the name of a log depends on the observations of all of its items

    kind: Literal["context"] = "context"
    observation: Literal["confirming", "opposing", "contrast"] = "confirming"
    responders: bool = True

    @property
    def frames(self) -> tuple[str, ...]:
        return CHAT, AGENT, "C3-opposing", "C3-confirming"

    def compute_estimate(self, design: StudyDesign, matrix: OutcomeMatrix, rule: Rule) -> Estimate:
        chat_cell, irrelevant_cell, opposing_cell, confirming_cell = self.list_steered_cells(design)
        subset = matrix
        if self.responders:
            subset = matrix.select_items(matrix.get_hits(chat_cell) > matrix.get_hits(Cell(CHAT)))
        comparisons = {
            "confirming": (confirming_cell, irrelevant_cell),
            "opposing": (opposing_cell, irrelevant_cell),
            "contrast": (confirming_cell, opposing_cell),
        }

        def compute_signal(cell: Cell, reference_cell: Cell) -> FloatArray:
            difference = subset.compute_effect(cell) - subset.compute_effect(reference_cell)
            return safe_divide(difference, subset.compute_effect(chat_cell))

        cell, reference_cell = comparisons[self.observation]
        signal = compute_signal(cell, reference_cell)
        random_signals = starmap(compute_signal, matrix.list_band_pairs(cell, reference_cell))
        failure = (
            check_observations(matrix, [cell, reference_cell], design.gates)
            or design.check_gates(matrix, [chat_cell, irrelevant_cell])
            or check_contrast(signal, random_signals)
        )
        parts = [Part(name, compute_signal(*cells)) for name, cells in comparisons.items()]
        parts.append(Part("items counted", subset.item_count))
        return Estimate(f"{self.observation} signal", signal, failure, parts)


context_signal = ContextSignal.from_rollouts
