"""Instruments. Each module holds one: its spec class, its cells, its estimator and its plot description.

Importing this package registers the built-in instruments. Other packages add theirs through the entry-point group
`verdicts.instruments`, and import the classes below.
"""

from harness.instruments import (  # noqa: F401
    ablation,
    arithmetic,
    asymmetry,
    baseline_shift,
    belief_dynamics,
    capability,
    context_signal,
    coupling,
    dip,
    dose_response,
    effect,
    frame_step,
    layer_shift,
    nested_ladder,
    phase,
    roster,
    survival,
    transplant,
)
from harness.instruments.base import Instrument, SingleDoseInstrument
from harness.instruments.design import StudyDesign
from harness.instruments.estimate import POINTS, Estimate, Part, Unit

__all__ = ["POINTS", "Estimate", "Instrument", "Part", "SingleDoseInstrument", "StudyDesign", "Unit"]
