"""Survival: whether the injected direction is still present in the agent's activations."""

from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar, Literal

import numpy as np

from harness.instruments.activation import ActivationInstrument
from harness.instruments.base import build_labeled_rule, register_built_in
from harness.instruments.design import StudyDesign
from harness.instruments.estimate import UNITLESS, Estimate, Part, Unit, group_curve_points
from harness.schema.cells import Cell, ReadoutConfig
from harness.schema.measurements import GateFailure, Measurement
from harness.schema.outcomes import format_alignment_key
from harness.schema.plots import Curve, CurvePlot, Plot
from harness.spec import AGENT, CHAT, Rule
from harness.spec.base import Count
from harness.stats.bootstrap import safe_divide
from harness.stats.outcome_matrix import OutcomeMatrix

PROJECTION = Unit("{}", "induced projection")
FRAME_LABELS = {CHAT: "chat", AGENT: "the agent"}


@register_built_in
class Survival(ActivationInstrument):
    DESCRIPTION: ClassVar = (
        "Induced alignment in the agent over that in chat, at the layer where it is least. It is read on the "
        'first `prefix` tokens of the prompt, or with `site="answer"` on the answer.'
    )
    DEFAULT_RULE: ClassVar = build_labeled_rule("SURVIVES", "COLLAPSES", above=0.5, below=0.5)

    kind: Literal["survival"] = "survival"
    site: Literal["prefix", "answer"] = "prefix"
    prefix: Count = 16

    def list_cells(self, design: StudyDesign) -> list[Cell]:
        prefix_length = self.prefix if self.site == "prefix" else 0
        readout = ReadoutConfig("alignment", self.get_read_layers(design), prefix_length=prefix_length)
        return [replace(cell, readout=readout) for cell in self.list_steered_cells(design)]

    def compute_estimate(self, design: StudyDesign, matrix: OutcomeMatrix, rule: Rule) -> Estimate:
        chat_cell, agent_cell = self.list_cells(design)
        layers = self.get_read_layers(design)
        coordinates = {
            format_alignment_key(site, layer, cosine=cosine): (UNITLESS if cosine else PROJECTION, layer, site)
            for site in dict.fromkeys(("answer", self.site))
            for cosine in (False, True)
            for layer in layers
        }
        means = {
            (cell, key): matrix.compute_mean(matrix.get_values(cell, key))
            for cell in (chat_cell, agent_cell)
            for key in coordinates
        }
        ratios = {key: safe_divide(means[agent_cell, key], means[chat_cell, key]) for key in coordinates}
        min_ratio = np.min([ratios[format_alignment_key(self.site, layer)] for layer in layers], axis=0)
        failure = None
        if np.isnan(min_ratio[0]):
            failure = GateFailure(
                gate="instrument",
                reason=f"steering induces no alignment on the {self.site} in chat, so there is no ratio",
                advice='Read at or above the steered layer. With positions="generated", use site="answer".',
            )
        parts = [Part(f"{key}, agent / chat", draws) for key, draws in ratios.items()]
        for (cell, key), draws in means.items():
            unit, layer, site = coordinates[key]
            parts.append(Part(f"{key}, in {FRAME_LABELS[cell.frame]}", draws, unit, cell.frame, layer, site))
        return Estimate("survival", min_ratio, failure, parts)

    def describe_plot(self, measurement: Measurement, parts: Sequence[Part]) -> Plot | None:
        curves = tuple(
            Curve(
                label=f"{FRAME_LABELS[frame]}, {site}", points=points, is_chat=frame == CHAT, is_dashed=site == "prefix"
            )
            for (frame, site), points in group_curve_points(parts, PROJECTION).items()
        )
        return CurvePlot(curves=curves, x_label="read layer", y_label=PROJECTION.axis_label) if curves else None


survival = Survival.from_rollouts
