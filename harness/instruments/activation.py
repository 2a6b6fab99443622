"""The base class of instruments that read activations."""

from typing import ClassVar

from harness.instruments.base import SingleDoseInstrument
from harness.instruments.design import StudyDesign
from harness.spec import Study
from harness.spec.base import Layers


class ActivationInstrument(SingleDoseInstrument):
    """An instrument that replays rollouts and reads the residual stream at `layers`, by default the last layer."""

    NEEDS_SINGLE_ADDITION: ClassVar = True

    layers: Layers | None = None

    @property
    def named_layers(self) -> tuple[int, ...]:
        return self.layers or ()

    def check_study(self, study: Study) -> None:
        super().check_study(study)
        if self.layers and study.layers and self.layers[0] < study.layers[0]:
            raise ValueError(f"layers must be >= the steered layer {study.layer}, got {self.layers[0]}")

    def get_read_layers(self, design: StudyDesign) -> tuple[int, ...]:
        return self.layers or (design.calibration.layer_count - 1,)
