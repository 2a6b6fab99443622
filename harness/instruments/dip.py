"""Dip: how the injected direction's alignment changes across a tool observation."""

from dataclasses import replace
from typing import ClassVar, Literal

import numpy as np

from harness.instruments.activation import ActivationInstrument
from harness.instruments.base import build_labeled_rule, register_built_in
from harness.instruments.design import StudyDesign
from harness.instruments.estimate import Estimate, Part, Unit
from harness.schema.cells import Cell, ReadoutConfig
from harness.schema.measurements import GateFailure
from harness.schema.outcomes import format_alignment_key
from harness.spec import Rule
from harness.spec.base import Count
from harness.stats.bootstrap import FloatArray, safe_divide
from harness.stats.control_cells import add_control_cells
from harness.stats.gates import to_fraction
from harness.stats.outcome_matrix import OutcomeMatrix

PROJECTION = Unit("{}, projection", "induced projection")
SITE_LABELS = {
    "first turn": "first turn",
    "before": "before the observation",
    "after": "after it",
    "answer": "last turn",
}


@register_built_in
class Dip(ActivationInstrument):
    DESCRIPTION: ClassVar = (
        "Induced alignment across the observation, over `window` tokens on each side; or its `retention` from "
        "the first turn to the last; or the `correlation` of the dip with the effect that an item loses."
    )
    PLOT_UNIT: ClassVar = PROJECTION

    kind: Literal["dip"] = "dip"
    measure: Literal["dip", "retention", "correlation"] = "dip"
    window: Count = 4

    def get_default_rule(self) -> Rule:
        if self.measure == "retention":
            return Rule(**build_labeled_rule("RISES", "FALLS", above=1, below=1))
        return Rule(**build_labeled_rule("POSITIVE", "NEGATIVE"))

    def list_cells(self, design: StudyDesign) -> list[Cell]:
        return [*add_control_cells(self.list_steered_cells(design), ()), self._get_readout_cell(design)]

    def compute_estimate(self, design: StudyDesign, matrix: OutcomeMatrix, rule: Rule) -> Estimate:
        alignments = {site: self._get_alignments(design, matrix, site) for site in SITE_LABELS}
        dips = alignments["after"] - alignments["before"]
        has_no_observation = np.isnan(dips)
        means = {
            site: matrix.compute_mean(np.where(has_no_observation, np.nan, values))
            for site, values in alignments.items()
        }
        chat_effects, agent_effects = (
            matrix.get_hits(cell) - matrix.get_hits(Cell(cell.frame)) for cell in self.list_steered_cells(design)
        )
        lost_effects = np.where(has_no_observation, np.nan, chat_effects - agent_effects)
        measures = {
            "dip": matrix.compute_mean(dips),
            "retention": safe_divide(means["answer"], means["first turn"]),
            # Positive if items with a deeper dip lose more of their chat effect, as the dilution account predicts.
            "correlation": _compute_correlation(matrix, -dips, lost_effects),
        }
        failure = None
        missing_count = int(has_no_observation.sum())
        if missing_count > to_fraction(design.gates.unscorable) * matrix.item_count:
            failure = GateFailure(
                gate="instrument",
                reason=f"{missing_count} of {matrix.item_count} episodes reached no observation",
                advice='An Example or ReAct(labels="prefilled") makes the model call its tool.',
            )
        parts = [Part(name, draws) for name, draws in measures.items()]
        parts += [Part(SITE_LABELS[site], draws, PROJECTION) for site, draws in means.items()]
        return Estimate(self.measure, measures[self.measure], failure, parts)

    def _get_readout_cell(self, design: StudyDesign) -> Cell:
        _, agent_cell = self.list_steered_cells(design)
        readout = ReadoutConfig("alignment", self.get_read_layers(design), window_length=self.window)
        return replace(agent_cell, readout=readout)

    def _get_alignments(self, design: StudyDesign, matrix: OutcomeMatrix, site: str) -> FloatArray:
        """Return each item's induced projection at `site`, averaged over the read layers."""
        cell = self._get_readout_cell(design)
        keys = [format_alignment_key(site, layer) for layer in self.get_read_layers(design)]
        alignments: FloatArray = np.mean([matrix.get_values(cell, key) for key in keys], axis=0)
        return alignments


dip = Dip.from_rollouts


def _compute_correlation(matrix: OutcomeMatrix, x: FloatArray, y: FloatArray) -> FloatArray:
    def compute_covariance(first: FloatArray, second: FloatArray) -> FloatArray:
        return matrix.compute_mean(first * second) - matrix.compute_mean(first) * matrix.compute_mean(second)

    variance_product = (compute_covariance(x, x) * compute_covariance(y, y)).round(20).clip(0)
    return safe_divide(compute_covariance(x, y), np.sqrt(variance_product))
