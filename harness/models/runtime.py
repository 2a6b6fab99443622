"""Runtime settings, which are never sealed."""

from dataclasses import dataclass


@dataclass(frozen=True)
class RuntimeConfig:
    """Where and how a model runs.

    Attributes:
        device: A torch device name, or None to select one automatically.
        max_batch_size: The maximum number of requests in a batch, or None for the device's default.
        use_reference_engine: Whether to use the reference engine even if the fast engine supports the model.
        tool_timeout_seconds: The timeout for one call of a user-defined tool.
        judge_concurrency: The maximum number of simultaneous requests to a judge's endpoint.
        ray_address: The address of a Ray cluster, or None to run in this process.
        worker_index: The index of this process among the `worker_count` processes that share the machine.
    """

    device: str | None = None
    max_batch_size: int | None = None
    use_reference_engine: bool = False
    tool_timeout_seconds: float = 300
    judge_concurrency: int = 8
    ray_address: str | None = None
    worker_index: int = 0
    worker_count: int = 1
