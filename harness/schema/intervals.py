"""An estimate with its confidence interval."""

from typing import Annotated

from harness.schema.base import StoredModel, json_key


class IntervalEstimate(StoredModel):
    """An undefined `estimate` and an unbounded limit are None."""

    estimate: Annotated[float | None, json_key("estimate")] = None
    lower: Annotated[float | None, json_key("lower")] = None
    upper: Annotated[float | None, json_key("upper")] = None

    def get_interval(self) -> "IntervalEstimate":
        """Return the estimate and its limits, without the fields of a subclass."""
        return IntervalEstimate(estimate=self.estimate, lower=self.lower, upper=self.upper)
