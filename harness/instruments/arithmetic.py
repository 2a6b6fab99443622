"""Arithmetic between estimates and numbers. A seal stores the expression as a tree, so no user code evaluates it."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from itertools import product, starmap
from typing import ClassVar, Literal, Self

import numpy as np
from pydantic import model_validator

from harness.instruments.base import Analysis, Instrument, RegisteredAnalysis, register_built_in
from harness.instruments.estimate import Estimate, Part
from harness.schema.measurements import GateFailure
from harness.spec import Rule
from harness.stats.bootstrap import FloatArray, safe_divide
from harness.stats.worst_case import WorstCase

Operator = Callable[[FloatArray, FloatArray], FloatArray]


@register_built_in
class Number(Analysis):
    DESCRIPTION: ClassVar = "A constant."

    kind: Literal["number"] = "number"
    value: float

    def iterate_instruments(self) -> Iterator[Instrument]:
        yield from ()

    def combine_estimates(self, estimates: Mapping[Instrument, Estimate], rule: Rule, method: int) -> Estimate:
        return Estimate("number", np.full(1 + rule.resamples, self.value), None)

    def format_expression(self) -> str:
        return f"{self.value:g}"


class Operation(Analysis):
    """`left` and `right` combined in each bootstrap draw."""

    SYMBOL: ClassVar[str]
    OPERATOR: ClassVar[Operator]

    left: RegisteredAnalysis
    right: RegisteredAnalysis

    @model_validator(mode="after")
    def _check_operands(self) -> Self:
        for operand in (self.left, self.right):
            if not operand.IS_RESAMPLED:
                raise ValueError(
                    f"{type(operand).__name__} has no resampled estimate, so it cannot be an operand of {self.SYMBOL}"
                )
        return self

    def get_null_value(self) -> float:
        return 0

    def get_default_rule(self) -> Rule:
        return Rule(above=self.get_null_value(), below=self.get_null_value())

    def get_description(self, method: int) -> str:
        descriptions = dict.fromkeys(instrument.get_description(method) for instrument in self.iterate_instruments())
        return " ".join([f"The estimate is {self.format_expression()}, computed in each resample.", *descriptions])

    def format_expression(self) -> str:
        return f" {self.SYMBOL} ".join(
            f"({operand.format_expression()})" if isinstance(operand, Operation) else operand.format_expression()
            for operand in (self.left, self.right)
        )

    def iterate_instruments(self) -> Iterator[Instrument]:
        for operand in (self.left, self.right):
            yield from operand.iterate_instruments()

    def combine_estimates(self, estimates: Mapping[Instrument, Estimate], rule: Rule, method: int) -> Estimate:
        left, right = (operand.combine_estimates(estimates, rule, method) for operand in (self.left, self.right))
        result = apply_operator(type(self).OPERATOR, self.kind, left, right)
        instruments = list(dict.fromkeys(self.iterate_instruments()))
        operands = dict(zip(_name_operands(instruments), (estimates[each] for each in instruments), strict=True))
        # An operand that lies within its contrast band is negligible, which does not prevent computing with it.
        failures = [
            operand.failure.model_copy(update={"reason": f"for {name}, {operand.failure.reason}"})
            for name, operand in operands.items()
            if operand.failure and operand.failure.gate != "contrast"
        ]
        failures.sort(key=lambda failure: failure.gate == "band")  # GATE_FAIL takes precedence over BAND_FAIL
        if method > 1 and np.isnan(result.draws[0]):
            reason = f"{self.format_expression()} is undefined on the full sample, as after a division by 0"
            failures.append(GateFailure(gate="instrument", reason=reason, advice="Register a difference instead."))
        parts = [Part(f"{operand.quantity} of {name}", operand.draws) for name, operand in operands.items()]
        return replace(result, failure=next(iter(failures), None), parts=parts, null_value=self.get_null_value())


@register_built_in
class Sum(Operation):
    SYMBOL: ClassVar = "+"
    OPERATOR: ClassVar[Operator] = np.add

    kind: Literal["sum"] = "sum"


@register_built_in
class Difference(Operation):
    DESCRIPTION: ClassVar = "One estimate less another, written `a - b`."
    SYMBOL: ClassVar = "-"
    OPERATOR: ClassVar[Operator] = np.subtract

    kind: Literal["difference"] = "difference"

    def get_description(self, method: int) -> str:
        # The pages of existing seals have `DESCRIPTION`, and all of their operands have dose gates.
        if all(isinstance(operand, Instrument) and operand.HAS_DOSE_GATES for operand in (self.left, self.right)):
            return self.DESCRIPTION
        return self.DESCRIPTION if method == 1 else super().get_description(method)


@register_built_in
class Product(Operation):
    SYMBOL: ClassVar = "*"
    OPERATOR: ClassVar[Operator] = np.multiply

    kind: Literal["product"] = "product"


def _divide_draws(numerator: FloatArray, denominator: FloatArray) -> FloatArray:
    """Divide, with NaN where `denominator` is 0 or has another sign than on the full sample."""
    sign = np.sign(denominator[0])
    return safe_divide(sign * numerator, sign * denominator)


@register_built_in
class Quotient(Operation):
    SYMBOL: ClassVar = "/"
    OPERATOR: ClassVar[Operator] = _divide_draws

    kind: Literal["quotient"] = "quotient"

    @model_validator(mode="after")
    def _check_denominator(self) -> Self:
        if isinstance(self.right, Number) and not self.right.value:
            raise ValueError("right is 0, and an estimate cannot be divided by 0")
        return self

    def get_null_value(self) -> float:
        return 0 if isinstance(self.right, Number) else 1


def apply_operator(operator: Operator, quantity: str, left: Estimate, right: Estimate) -> Estimate:
    """Return `operator` applied to the draws, the raw draws and the worst cases of `left` and `right`."""
    with np.errstate(invalid="ignore"):  # an equivalent dose is infinite in a resample that never reaches it
        estimate = Estimate(quantity, operator(left.draws, right.draws), None)
        if left.raw_draws is not None or right.raw_draws is not None:
            estimate.raw_draws = operator(left.get_raw_draws(), right.get_raw_draws())
        if left.worst_case or right.worst_case:
            extremes = np.array(list(starmap(operator, product(left.get_worst_case(), right.get_worst_case()))))
            if operator is _divide_draws:  # a denominator whose range holds 0 leaves the quotient unbounded
                extremes[:, np.prod(right.get_worst_case(), axis=0) <= 0] = np.nan
            estimate.worst_case = WorstCase(extremes.min(axis=0), extremes.max(axis=0))
    return estimate


def _name_operands(instruments: list[Instrument]) -> list[str]:
    """Name each of `instruments` by its study, or by its expression if it shares the study with another."""
    counts = Counter(instrument.study for instrument in instruments)
    return [each.study if counts[each.study] == 1 else each.format_expression() for each in instruments]
