"""Passing requests from Inspect's event loop to an engine that runs in another thread."""

import asyncio
from concurrent.futures import Future
from contextlib import suppress
from itertools import count
from queue import Empty, SimpleQueue

from harness.engine.protocols import Engine, GenerationQueue, GenerationRequest
from harness.models.messages import Completion

# An idle engine starts once no request has arrived for this long, so that samples which start together share a batch.
GATHER_SECONDS = 0.05


class RequestBroker:
    """Any event loop may call `generate`. One thread calls `collect_requests` and `compute_results` in turn."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._queue: GenerationQueue | None = None
        self._inbox: SimpleQueue[tuple[GenerationRequest, Future[Completion]] | None] = SimpleQueue()
        self._arrivals: list[tuple[GenerationRequest, Future[Completion]]] = []
        self._futures: dict[int, Future[Completion]] = {}
        self._request_ids = count()

    @property
    def unfinished_count(self) -> int:
        return len(self._arrivals) + len(self._futures)

    async def generate(self, request: GenerationRequest) -> Completion:
        future: Future[Completion] = Future()
        self._inbox.put((request, future))
        return await asyncio.wrap_future(future)

    def wake_server(self) -> None:
        """Make `collect_requests` return, without a request."""
        self._inbox.put(None)

    def collect_requests(self, timeout_seconds: float | None) -> bool:
        """Take the requests that have arrived. If none is unfinished, first wait up to `timeout_seconds` for one.

        Returns:
            False if the timeout expired.
        """
        is_idle = not self.unfinished_count
        try:
            entries = [self._inbox.get(timeout=timeout_seconds)] if is_idle else []
        except Empty:
            return False
        with suppress(Empty):
            while len(entries) < self._engine.max_batch_size:
                entries.append(self._inbox.get(block=is_idle and any(entries), timeout=GATHER_SECONDS))
        self._arrivals += [entry for entry in entries if entry and entry[1].set_running_or_notify_cancel()]
        return True

    def compute_results(self) -> None:
        """Run the engine until at least one unfinished request has its result, if there is any such request."""
        if not self.unfinished_count:
            return
        self._queue = self._queue or self._engine.create_queue()
        while self._arrivals:
            request, future = self._arrivals.pop(0)
            request_id = next(self._request_ids)
            self._futures[request_id] = future
            self._queue.add_request(request_id, request)
        for request_id, completion in self._queue.wait_for_results():
            self._futures.pop(request_id).set_result(completion)

    def fail_requests(self, error: Exception) -> None:
        """Raise `error` in the caller of each unfinished request, and discard the engine's queue."""
        for future in (*self._futures.values(), *(future for _, future in self._arrivals)):
            future.set_exception(error)
        self._queue, self._arrivals, self._futures = None, [], {}
