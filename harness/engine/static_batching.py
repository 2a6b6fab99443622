"""A `GenerationQueue` for an engine that cannot add requests to a running batch."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from harness.engine.protocols import GenerationRequest
from harness.models.messages import Completion

GenerateFunction = Callable[[Sequence[GenerationRequest]], Iterable[tuple[int, Completion]]]


class StaticBatchQueue:
    """Passes all waiting requests to `generate` whenever its previous call has finished.

    Args:
        generate: Yields the index and completion of each of its requests, in any order.
    """

    def __init__(self, generate: GenerateFunction) -> None:
        self._generate = generate
        self._waiting: dict[int, GenerationRequest] = {}
        self._results: Iterator[tuple[int, Completion]] = iter(())

    def add_request(self, episode_id: int, request: GenerationRequest) -> None:
        self._waiting[episode_id] = request

    def wait_for_results(self) -> list[tuple[int, Completion]]:
        if result := next(self._results, None):
            return [result]
        episode_ids, requests = zip(*self._waiting.items(), strict=True)
        self._waiting = {}
        self._results = ((episode_ids[index], completion) for index, completion in self._generate(requests))
        return [next(self._results)]
