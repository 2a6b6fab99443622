"""The decorator that makes a test function a spec."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import pytest

from harness.errors import VerdictsError
from harness.plugin import MARKER
from harness.registration.case import Case
from harness.spec import Rule

SpecBody = TypeVar("SpecBody", bound=Callable[..., Any])


def preregistered(
    name: str,
    *,
    claim: str,
    cases: Sequence[Case],
    rule: Rule | None = None,
    known: str | None = None,
    prior: str | None = None,
) -> Callable[[SpecBody], SpecBody]:
    """Make the decorated test a spec, with one registration `name/CASE` for each of `cases`.

    Args:
        rule: Overrides fields of the instrument's default rule.
        known: Declares that the outcome was seen or published, which makes the run a replication.
        prior: Declares other prior knowledge, such as results on other items. It does not affect the standing.
    """
    __tracebackhide__ = True
    if not cases or not all(isinstance(case, Case) for case in cases):
        raise VerdictsError(f"preregistered {name!r}: cases must be a list of one or more case(...).")
    if not isinstance(rule, Rule | None):
        raise VerdictsError(f"preregistered {name!r}: rule must be a Rule(...), got {rule!r:.80}.")
    params = [
        pytest.param(
            replace(case, spec_name=name, claim=claim, rule=rule, prior=prior, known=case.known or known),
            id=str(case.name),
            marks=pytest.mark.xdist_group(" ".join(case.model_ids)),
        )
        for case in cases
    ]

    def apply_marks(body: SpecBody) -> SpecBody:
        __tracebackhide__ = True
        if list(inspect.signature(body).parameters) != ["rollouts"]:
            raise VerdictsError(f"{body.__name__} must take `rollouts` alone: other fixtures cannot be sealed.")
        parametrized = pytest.mark.parametrize("rollouts", params, indirect=True)(body)
        marked: SpecBody = getattr(pytest.mark, MARKER)(parametrized)
        return marked

    return apply_marks
