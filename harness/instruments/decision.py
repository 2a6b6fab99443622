"""From an estimate to its verdict: the rule, and then the checks that a conclusive verdict must survive."""

import math

from harness.instruments.estimate import Estimate
from harness.schema.measurements import GateFailure
from harness.spec import Rule, Verdict
from harness.stats.bootstrap import compute_interval
from harness.stats.decision_rule import Decision, apply_rule

CONCLUSIVE_VERDICTS = (Verdict.AMPLIFY, Verdict.ATTENUATE, Verdict.FLAT)


def decide_verdict(estimate: Estimate, rule: Rule, confidence: float) -> Decision:
    """Apply `rule` to the interval of `estimate` at `confidence`.

    A conclusive verdict becomes BOUNDARY unless the estimate without the random band gives it too, and GATE_FAIL
    unless it survives the worst case of the invalid answers.
    """
    if estimate.decision and not estimate.failure:
        return estimate.decision
    decision = apply_rule(rule, estimate.interval or compute_interval(estimate.draws, confidence), estimate.failure)
    if decision.verdict not in CONCLUSIVE_VERDICTS:
        return decision
    if estimate.raw_draws is not None:
        raw_verdict = apply_rule(rule, compute_interval(estimate.raw_draws, confidence)).verdict
        if raw_verdict != decision.verdict:
            return Decision(
                Verdict.BOUNDARY,
                f"the estimate gives {rule.get_label(decision.verdict)} only after the random bands are subtracted, "
                f"and the raw ratio gives {rule.get_label(raw_verdict)}",
            )
    if description := _describe_worst_case_breach(estimate, rule, decision.verdict, confidence):
        failure = GateFailure(
            gate="worst case",
            reason=f"{rule.get_label(decision.verdict)} depends on invalid answers: with the outcomes that most oppose "
            f"it, {description}",
            advice="Read the invalid answers with `verdicts show --only invalid`. Remove their cause, or use more "
            "items, in a new registration.",
        )
        return Decision(Verdict.GATE_FAIL, failure.reason, failure)
    return decision


def _describe_worst_case_breach(estimate: Estimate, rule: Rule, verdict: Verdict, confidence: float) -> str | None:
    """Say which one-sided limit of `estimate.worst_case` contradicts `verdict`, or return None if none does."""
    if estimate.worst_case is None:
        return None
    lower = compute_interval(estimate.worst_case.lowest, 2 * confidence - 1).lower
    upper = compute_interval(estimate.worst_case.highest, 2 * confidence - 1).upper
    lower, upper = -math.inf if lower is None else lower, math.inf if upper is None else upper
    null_value = min(max(estimate.null_value, rule.below), rule.above)
    minimum, maximum = rule.inside if rule.inside and verdict == Verdict.FLAT else (null_value, null_value)
    if verdict != Verdict.ATTENUATE and lower <= minimum:
        return f"the one-sided lower limit is {lower:.3g}, not above {minimum:g}"
    if verdict != Verdict.AMPLIFY and upper >= maximum:
        return f"the one-sided upper limit is {upper:.3g}, not below {maximum:g}"
    return None
