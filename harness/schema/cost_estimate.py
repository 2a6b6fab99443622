"""The result of `verdicts plan`."""

from harness.spec import FrozenModel


class CostEstimate(FrozenModel):
    """The resources that one study needs. A value is None if it is unknown, and `error` may say why.

    Attributes:
        seconds: The time to generate the rollouts that are not cached.
    """

    id: str
    cell_count: int
    rollout_count: int | None
    is_pilot_pending: bool
    can_stop_early: bool
    cached_rollout_count: int
    download_bytes: float | None
    memory_bytes: float | None
    seconds: float | None
    error: str | None
