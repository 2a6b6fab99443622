"""A model provider and an engine that delegate to the workers of a Ray cluster."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from harness.engine.protocols import Engine, GenerationQueue, GenerationRequest
from harness.engine.provider import resolve_provider
from harness.engine.ray.generation_queue import RayQueue
from harness.engine.ray.worker import ModelLoadRequest, WorkerInfo
from harness.engine.ray.worker_pool import WorkerPool, get_worker_pool
from harness.errors import VerdictsError
from harness.models.messages import PromptTemplate, TokenIds
from harness.schema.fingerprints import ModelFingerprint


class RayModelProvider:
    """A `ModelProvider` whose driver downloads no weights, and connects to `address` only when it needs the model."""

    def __init__(self, address: str, load_request: ModelLoadRequest) -> None:
        self.address = address
        self.load_request = load_request
        self.local_provider = resolve_provider(*load_request)

    def get_layer_count(self) -> int:
        return self.local_provider.get_layer_count()

    def estimate_requirements(self) -> tuple[float, float]:
        return self.local_provider.estimate_requirements()

    def check_runnable(self) -> None:
        get_worker_pool(self.address).broadcast("check_runnable", self.load_request)

    def get_fingerprint(self) -> ModelFingerprint:
        if self.load_request.directory:
            return self.local_provider.get_fingerprint()
        pool = get_worker_pool(self.address)
        fingerprints: list[ModelFingerprint] = pool.broadcast("get_fingerprint", self.load_request)
        return fingerprints[0]

    def load_template(self) -> PromptTemplate:
        return self.local_provider.load_template()

    def load_engine(self) -> Engine:
        pool = get_worker_pool(self.address)
        worker_infos: list[WorkerInfo] = pool.broadcast("load_engine", self.load_request)
        if {info.fingerprint for info in worker_infos} != {self.get_fingerprint()}:
            raise VerdictsError(
                f"The nodes hold different files of {self.load_request.model.id}. Copy the same files to every node."
            )
        runtime_ids = sorted({info.runtime_id for info in worker_infos})
        if len(runtime_ids) > 1:
            raise VerdictsError(
                f"The Ray workers have different runtimes ({'; '.join(runtime_ids)}), but a study must use only one. "
                "Use the same device type and library versions on every node."
            )
        return RayEngine(pool, worker_infos)


class RayEngine:
    """An `Engine` that divides its requests among the workers of `pool`."""

    def __init__(self, pool: WorkerPool, worker_infos: Sequence[WorkerInfo]) -> None:
        self.pool = pool
        self.template = worker_infos[0].template
        self.runtime_id = worker_infos[0].runtime_id
        self.logit_tolerance = worker_infos[0].logit_tolerance
        self.max_batch_size = sum(info.max_batch_size for info in worker_infos)
        self._load_warnings = worker_infos[0].warnings

    def get_warnings(self) -> list[str]:
        warnings = list(self._load_warnings)
        failed_count = self.pool.initial_worker_count - len(self.pool.workers)
        if failed_count:
            warnings.append(f"{failed_count} Ray worker(s) failed; their requests were rescheduled.")
        return warnings

    def create_queue(self) -> GenerationQueue:
        self.pool.broadcast("close_queue")
        return RayQueue(self.pool)

    def compute_logits(self, requests: Sequence[GenerationRequest]) -> NDArray[np.float32]:
        return np.stack(_order_by_index(self._distribute("compute_logits", requests)))

    def capture_activations(
        self, requests: Sequence[GenerationRequest], layers: Sequence[int], axis: NDArray[np.floating] | None = None
    ) -> Iterator[tuple[int, NDArray[np.float32]]]:
        return self._distribute("capture_activations", requests, lambda _: (layers, axis))

    def compute_losses(self, requests: Sequence[GenerationRequest], continuations: Sequence[TokenIds]) -> list[float]:
        def get_extra_args(indices: list[int]) -> tuple[list[TokenIds]]:
            return ([continuations[index] for index in indices],)

        return _order_by_index(self._distribute("compute_losses", requests, get_extra_args))

    def _distribute(
        self,
        method_name: str,
        requests: Sequence[GenerationRequest],
        get_extra_args: Callable[[list[int]], tuple[Any, ...]] = lambda _: (),
    ) -> Iterator[tuple[int, Any]]:
        """Call `method_name` on one partition of `requests` per worker, and yield (request index, result) pairs.

        Args:
            get_extra_args: Maps the request indices of a partition to the method's remaining arguments.
        """
        self.pool.broadcast("close_queue")
        partitions = partition_requests(requests, len(self.pool.workers))
        tasks = [([requests[index] for index in indices], *get_extra_args(indices)) for indices in partitions]
        for task_index, results in self.pool.map_unordered(method_name, tasks):
            for index_in_partition, result in results:
                yield partitions[task_index][index_in_partition], result


def partition_requests(requests: Sequence[GenerationRequest], partition_count: int) -> list[list[int]]:
    """Split the indices of `requests` into at most `partition_count` lists of similar length.

    Requests with a common prefix share computation, so they stay adjacent. Requests with identical tokens are always
    in the same partition.
    """
    indices_by_tokens = defaultdict(list)
    for index, request in enumerate(requests):
        indices_by_tokens[request.tokens].append(index)
    partitions: dict[int, list[int]] = defaultdict(list)
    assigned_count = 0
    for _, indices in sorted(indices_by_tokens.items()):
        partitions[assigned_count * partition_count // len(requests)].extend(indices)
        assigned_count += len(indices)
    return list(partitions.values())


def _order_by_index(indexed_results: Iterator[tuple[int, Any]]) -> list[Any]:
    return [result for _, result in sorted(indexed_results, key=itemgetter(0))]
