"""A pool of Ray actors that reschedules the tasks of failed workers."""

import logging
import os
import re
import signal
import socket
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

from harness.engine.ray.worker import EngineWorker
from harness.errors import VerdictsError

try:
    import ray
except ImportError:
    raise VerdictsError("--verdicts-ray needs Ray. Run `pip install ray` on this machine and on every node.") from None

CONNECT_TIMEOUT_SECONDS = 20
MAX_CAUSE_LENGTH = 300


class WorkerLostError(Exception):
    """A worker failed and was removed from the pool. At least one other worker remains."""


class WorkerPool:
    def __init__(self, workers: Sequence[Any]) -> None:
        self.workers = list(workers)
        self.initial_worker_count = len(workers)

    def broadcast(self, method_name: str, *args: Any) -> list[Any]:
        """Call `method_name` with `args` on every worker, and return the results of the workers that do not fail."""
        self.check_has_workers()
        calls = [(worker, getattr(worker, method_name).remote(*args)) for worker in self.workers]
        results = []
        for worker, object_ref in calls:
            with suppress(WorkerLostError):
                results.append(self.get_result(worker, object_ref))
        return results

    def map_unordered(self, method_name: str, tasks: Sequence[tuple[Any, ...]]) -> Iterator[tuple[int, Any]]:
        """Call `method_name` once per argument tuple in `tasks`, and yield (task index, result) as calls finish.

        If a worker fails, its task is rescheduled on another worker.
        """
        pending_indices = deque(range(len(tasks)))
        running_calls: dict[Any, tuple[Any, int]] = {}
        while pending_indices or running_calls:
            self.check_has_workers()
            busy_workers = [worker for worker, _ in running_calls.values()]
            idle_workers = [worker for worker in self.workers if worker not in busy_workers]
            for worker in idle_workers[: len(pending_indices)]:
                task_index = pending_indices.popleft()
                object_ref = getattr(worker, method_name).remote(*tasks[task_index])
                running_calls[object_ref] = worker, task_index
            object_ref = self.wait_for_any(running_calls)
            worker, task_index = running_calls.pop(object_ref)
            try:
                result = self.get_result(worker, object_ref)
            except WorkerLostError:
                pending_indices.append(task_index)
            else:
                yield task_index, result

    def wait_for_any(self, object_refs: Iterable[Any]) -> Any:
        """Return the first of `object_refs` whose call finishes or fails."""
        (object_ref,), _ = ray.wait(list(object_refs))
        return object_ref

    def get_result(self, worker: Any, object_ref: Any) -> Any:
        """Return the value of `object_ref`. If `worker` has failed, remove it and raise `WorkerLostError`."""
        try:
            return ray.get(object_ref)
        except ray.exceptions.RayTaskError as error:
            if isinstance(error.cause, VerdictsError | OSError):
                raise VerdictsError(f"On a Ray worker: {error.cause}") from None
            raise
        except ray.exceptions.RayError as error:
            self.workers.remove(worker)
            ray.kill(worker)  # an unreachable worker may still be running and holding its device
            self.check_has_workers(cause=" ".join(str(error).split())[-MAX_CAUSE_LENGTH:])
            raise WorkerLostError from error

    def check_has_workers(self, cause: str = "") -> None:
        if not self.workers:
            details = f" ({cause})" if cause else ""
            raise VerdictsError(
                f"Every Ray worker has died{details}. Completed rollouts are logged: run again to resume."
            )


@cache
def get_worker_pool(address: str) -> WorkerPool:
    """Return the pool for the cluster at `address`. The first call connects and starts the workers."""
    _connect_to_cluster(address)
    resource_requests = _list_worker_resources()
    if not resource_requests:
        raise VerdictsError(
            f"--verdicts-ray: the cluster at {address} has no free worker. Add one, or wait for other jobs to finish."
        )
    actor_class: Any = ray.remote(EngineWorker)
    return WorkerPool([actor_class.options(**resources).remote() for resources in resource_requests])


def _connect_to_cluster(address: str) -> None:
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    # Ray's SIGTERM handler raises SystemExit, which pytest reports as one test's error before it continues.
    previous_handler = signal.getsignal(signal.SIGTERM)
    try:
        # Test the connection first, because ray.init retries an unreachable address for minutes.
        if address_match := re.fullmatch(r"([\w.-]+):(\d+)", address):
            host, port = address_match[1], int(address_match[2])
            socket.create_connection((host, port), timeout=CONNECT_TIMEOUT_SECONDS).close()
        ray.init(address, ignore_reinit_error=True, log_to_driver=False, logging_level=logging.ERROR)
    except (OSError, ValueError, RuntimeError) as error:
        raise VerdictsError(
            f"--verdicts-ray: cannot connect to a cluster at {address} ({error}). Check `ray status`."
        ) from None
    finally:
        signal.signal(signal.SIGTERM, previous_handler)


def _list_worker_resources() -> list[dict[str, Any]]:
    """Return the resources of each worker to start: one free GPU, or in an idle CPU-only cluster one node's CPUs."""
    available, total = ray.available_resources(), ray.cluster_resources()
    if not total.get("GPU") and available.get("CPU") == total.get("CPU"):
        cpu_counts = [node["Resources"].get("CPU", 0) for node in ray.nodes() if node["Alive"]]
        return [{"num_cpus": cpu_count} for cpu_count in sorted(cpu_counts, reverse=True) if cpu_count]
    return [{"num_gpus": 1, "num_cpus": 0} for _ in range(int(available.get("GPU", 0)))]
