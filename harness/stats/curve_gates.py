"""The gates of a dose-response curve, which must rise and level off within the doses that were run."""

from collections.abc import Sequence
from itertools import combinations

from harness.schema.measurements import GateFailure
from harness.stats.bootstrap import FloatArray, compute_interval
from harness.stats.hill_curve import HillCurve

MIN_CURVE_DOSE_COUNT = 4  # one more than the curve's parameters
MIN_CHANGE = 0.05  # a smaller difference between two effects is neither a rise nor a fall
MIN_CHANGE_STANDARD_ERRORS = 3
MIN_TOP_FRACTION = 0.75  # of the top, that the curve must reach at the highest dose
RISING_FRACTIONS = (0.15, 0.85)  # of the top, between which one dose must lie
GATE_CONFIDENCE = 0.95  # independent of the rule, so that the gate is the same at every interim look
LADDER_ADVICE = "Register doses from well below the EC50 to the plateau, on new items, or let a Pilot place them."


def check_curve(frame_label: str, doses: Sequence[float], effects: FloatArray, curve: HillCurve) -> GateFailure | None:
    """Require `effects` [doses, draws] to determine `curve`, which was fitted to them."""
    if defect := _describe_shape_defect(doses, effects) or _describe_extrapolation(doses, curve):
        return GateFailure(gate="curve", reason=f"the curve in {frame_label} {defect}", advice=LADDER_ADVICE)
    return None


def is_clear_increase(difference: FloatArray) -> bool:
    """Return whether the draws `difference` exceed both `MIN_CHANGE` and their sampling error."""
    return bool(difference[0] > max(MIN_CHANGE, MIN_CHANGE_STANDARD_ERRORS * difference[1:].std()))


def _describe_shape_defect(doses: Sequence[float], effects: FloatArray) -> str | None:
    def describe_effect(index: int) -> str:
        return f"{100 * effects[index, 0]:.0f} points at dose {doses[index]:g}"

    pairs = list(combinations(range(len(doses)), 2))
    for low, high in sorted(pairs, key=lambda pair: effects[pair[1], 0] - effects[pair[0], 0]):
        if is_clear_increase(effects[low] - effects[high]):
            return f"falls, from {describe_effect(low)} to {describe_effect(high)}"
    if not any(is_clear_increase(effects[high] - effects[low]) for low, high in pairs):
        return f"is flat within its sampling error, from {describe_effect(0)} to {describe_effect(-1)}"
    if effects[-1, 0] <= 0:
        return f"has no positive effect to fit, and ends with {describe_effect(-1)}"
    return None


def _describe_extrapolation(doses: Sequence[float], curve: HillCurve) -> str | None:
    fractions = [1 / (1 + (curve.ec50[0] / dose) ** curve.slope[0]) for dose in doses]
    ec50 = compute_interval(curve.ec50, GATE_CONFIDENCE)
    if curve.top[0] <= 0 or fractions[-1] < MIN_TOP_FRACTION or ec50.upper is None or ec50.upper > doses[-1]:
        return f"has not levelled off by the highest valid dose, {doses[-1]:g}, so its top is undetermined"
    if curve.ec50[0] < doses[0] or ec50.lower is None or ec50.lower < doses[0] / 2:
        return f"may be past half of its top at the lowest valid dose, {doses[0]:g}, so its EC50 is undetermined"
    if not any(RISING_FRACTIONS[0] <= fraction <= RISING_FRACTIONS[1] for fraction in fractions):
        high = next(index for index, fraction in enumerate(fractions) if fraction > RISING_FRACTIONS[1])
        return f"rises wholly between doses {doses[high - 1]:g} and {doses[high]:g}, so its EC50 is undetermined"
    return None
