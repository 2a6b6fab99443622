"""The decision rule, which maps an interval to a verdict."""

import math
from typing import NamedTuple

from harness.schema.intervals import IntervalEstimate
from harness.schema.measurements import GateFailure
from harness.spec import Rule, Verdict


class Decision(NamedTuple):
    verdict: Verdict
    reason: str
    failure: GateFailure | None = None


def apply_rule(rule: Rule, interval: IntervalEstimate, failure: GateFailure | None = None) -> Decision:
    """Return the first verdict of `rule` that matches `failure` or `interval`."""
    lower = -math.inf if interval.lower is None else interval.lower
    upper = math.inf if interval.upper is None else interval.upper
    is_flat = rule.inside is not None and rule.inside[0] < lower and upper < rule.inside[1]
    # A difference that is shown to be negligible does not have to exceed those of random directions.
    if failure and not (is_flat and failure.gate == "contrast"):
        verdict = Verdict.BAND_FAIL if failure.gate in ("band", "contrast") else Verdict.GATE_FAIL
        return Decision(verdict, failure.reason, failure)
    if rule.inside and is_flat:
        return Decision(Verdict.FLAT, f"the interval lies inside {rule.inside[0]:g} to {rule.inside[1]:g}")
    if lower > rule.above:
        return Decision(Verdict.AMPLIFY, f"the lower limit, {lower:.3f}, is above {rule.above:g}")
    if upper < rule.below:
        return Decision(Verdict.ATTENUATE, f"the upper limit, {upper:.3f}, is below {rule.below:g}")
    return Decision(
        Verdict.BOUNDARY, f"the interval is neither wholly above {rule.above:g} nor wholly below {rule.below:g}"
    )
