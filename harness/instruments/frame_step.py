"""Frame step: the ratio of the steering effects in any two frames."""

from typing import ClassVar, Literal

from harness.instruments.base import SingleDoseInstrument, register_built_in
from harness.instruments.design import StudyDesign
from harness.instruments.estimate import POINTS, Estimate, Part
from harness.spec import CHAT, Rule, Study
from harness.stats.bootstrap import safe_divide
from harness.stats.outcome_matrix import OutcomeMatrix


@register_built_in
class FrameStep(SingleDoseInstrument):
    DESCRIPTION: ClassVar = "The effect in `frame` over the effect in `over`."
    DEFAULT_RULE: ClassVar = {}
    PLOT_UNIT: ClassVar = POINTS

    kind: Literal["step"] = "step"
    frame: str
    over: str = CHAT

    @property
    def frames(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((CHAT, self.over, self.frame)))

    def check_study(self, study: Study) -> None:
        super().check_study(study)
        if self.frame == self.over:
            raise ValueError(f"frame and over are both {self.frame!r}, which gives 1 by construction")

    def compute_estimate(self, design: StudyDesign, matrix: OutcomeMatrix, rule: Rule) -> Estimate:
        effects = {
            frame: matrix.compute_effect(design.create_cell(frame, self.get_dose(design)))
            for frame in (self.over, self.frame)
        }
        return Estimate(
            f"{self.frame} / {self.over}",
            safe_divide(effects[self.frame], effects[self.over]),
            design.check_gates(matrix, self.list_steered_cells(design)),
            [Part(f"effect in {frame}", 100 * effect, POINTS) for frame, effect in effects.items()],
            null_value=1,
        )


frame_step = FrameStep.from_rollouts
