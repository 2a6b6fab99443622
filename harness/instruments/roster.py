"""Roster: whether the couplings of several studies share a value or a sign."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field

from harness.instruments.arithmetic import apply_operator
from harness.instruments.base import Analysis, Instrument, register_built_in
from harness.instruments.coupling import Coupling
from harness.instruments.decision import decide_verdict
from harness.instruments.estimate import Estimate, Part, create_undefined_draws
from harness.schema.measurements import GateFailure
from harness.spec import Rule, Verdict
from harness.stats.bootstrap import compute_interval
from harness.stats.decision_rule import Decision

QUANTITY = "spread of T"


@register_built_in
class Roster(Analysis):
    DESCRIPTION: ClassVar = (
        "Whether several studies' couplings share no `constant` (the extremes differ), or no `sign` (one "
        "amplifies and one attenuates, by the rule's limits)."
    )
    IS_RESAMPLED: ClassVar = False

    kind: Literal["roster"] = "roster"
    members: tuple[Coupling, ...] = Field(min_length=2)
    universal: Literal["constant", "sign"]

    @classmethod
    def from_rollouts(cls, rollouts: Iterable[str], **fields: Any) -> Self:
        """Create a roster of all studies that `rollouts` names."""
        __tracebackhide__ = True
        return cls(members=tuple(Coupling(study=name) for name in rollouts), **fields)

    def get_default_rule(self) -> Rule:
        if self.universal == "constant":
            return Rule(above=0, below=0, labels={Verdict.AMPLIFY: "DIFFER"})
        return Rule(labels={Verdict.AMPLIFY: "TWO_SIDED"})

    def iterate_instruments(self) -> Iterator[Instrument]:
        yield from self.members

    def combine_estimates(self, estimates: Mapping[Instrument, Estimate], rule: Rule, method: int) -> Estimate:
        members = {member.study: estimates[member] for member in self.members}
        passed = {name: member for name, member in members.items() if not member.failure}
        cautions = [f"{name} is left out: {m.failure.reason}" for name, m in members.items() if m.failure]
        if len(passed) < 2:
            reason = f"{len(passed)} of the {len(members)} studies passed their gates, and two are needed"
            failure = GateFailure(gate="instrument", reason=reason, advice="Look at each study's own coupling.")
            return Estimate(QUANTITY, create_undefined_draws(rule), failure, cautions=cautions)
        couplings = sorted(passed.values(), key=lambda coupling: coupling.draws[0])
        spread = replace(apply_operator(np.subtract, QUANTITY, couplings[-1], couplings[0]), cautions=cautions)
        spread.parts = [Part(f"T of {name}", member.draws) for name, member in passed.items()]
        # The data selected the extremes, so the interval is corrected for all pairs.
        confidence = _correct_confidence(rule, math.comb(len(couplings), 2))
        spread.interval = compute_interval(spread.draws, confidence)
        if self.universal == "sign":
            spread.decision = _decide_sign(
                couplings, rule, _correct_confidence(rule, len(couplings) if method > 1 else 1)
            )
        else:
            spread.decision = decide_verdict(spread, rule, confidence)
        return spread


roster = Roster.from_rollouts


def _correct_confidence(rule: Rule, comparison_count: int) -> float:
    """Return the confidence of `rule` with a Bonferroni correction for `comparison_count` comparisons."""
    return 1 - (1 - rule.confidence) / comparison_count


def _decide_sign(couplings: Sequence[Estimate], rule: Rule, confidence: float) -> Decision:
    verdicts = [decide_verdict(coupling, rule, confidence).verdict for coupling in couplings]
    amplify_count, attenuate_count = verdicts.count(Verdict.AMPLIFY), verdicts.count(Verdict.ATTENUATE)
    reason = f"of {len(couplings)} studies, {amplify_count} amplify and {attenuate_count} attenuate"
    return Decision(Verdict.AMPLIFY if amplify_count and attenuate_count else Verdict.BOUNDARY, reason)
