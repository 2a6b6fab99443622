"""A `GenerationQueue` that keeps each episode on one Ray worker, whose cache holds the episode's earlier turns."""

from collections import defaultdict
from typing import Any

from harness.engine.protocols import GenerationRequest
from harness.engine.ray.worker_pool import WorkerLostError, WorkerPool
from harness.models.messages import Completion, TokenIds


class RayQueue:
    def __init__(self, pool: WorkerPool) -> None:
        self._pool = pool
        self._workers_by_episode: dict[int, Any] = {}
        self._last_assignment: tuple[TokenIds, Any] = (), None
        # These map a worker to its requests by episode id. The unsent requests are a subset of the unfinished ones.
        self._unfinished: dict[Any, dict[int, GenerationRequest]] = defaultdict(dict)
        self._unsent: dict[Any, dict[int, GenerationRequest]] = defaultdict(dict)
        self._workers_by_call: dict[Any, Any] = {}

    def add_request(self, episode_id: int, request: GenerationRequest) -> None:
        worker = self._workers_by_episode.get(episode_id)
        if worker not in self._pool.workers:
            worker = self._workers_by_episode[episode_id] = self._select_worker(request.tokens)
        self._unfinished[worker][episode_id] = self._unsent[worker][episode_id] = request

    def wait_for_results(self) -> list[tuple[int, Completion]]:
        while True:
            for worker in self._pool.workers:
                if self._unfinished[worker] and worker not in self._workers_by_call.values():
                    self._workers_by_call[worker.advance_queue.remote(self._unsent.pop(worker, {}))] = worker
            call = self._pool.wait_for_any(self._workers_by_call)
            worker = self._workers_by_call.pop(call)
            try:
                results: list[tuple[int, Completion]] = self._pool.get_result(worker, call)
            except WorkerLostError:
                for episode_id, request in self._unfinished.pop(worker).items():
                    self.add_request(episode_id, request)
            else:
                for episode_id, _ in results:
                    del self._unfinished[worker][episode_id]
                return results

    def _select_worker(self, prompt: TokenIds) -> Any:
        """Return the least loaded worker. Consecutive episodes with the same `prompt` stay together, to share it."""
        self._pool.check_has_workers()
        last_prompt, worker = self._last_assignment
        if prompt != last_prompt or worker not in self._pool.workers:
            worker = min(self._pool.workers, key=lambda candidate: len(self._unfinished[candidate]))
        self._last_assignment = prompt, worker
        return worker
