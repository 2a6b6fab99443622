"""Each xdist worker's index, which determines its devices."""

from itertools import count
from typing import Any

import pytest

WORKER_INDEX_KEY = "verdicts_worker_index"


class WorkerIndexAllocator:
    """Gives each worker the lowest free index, so that the replacement of a crashed worker takes over its devices."""

    def __init__(self) -> None:
        self.index_by_node: dict[Any, int] = {}

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        index = next(index for index in count() if index not in self.index_by_node.values())
        self.index_by_node[node] = node.workerinput[WORKER_INDEX_KEY] = index

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        self.index_by_node.pop(node, None)


def get_worker_index(config: pytest.Config) -> int:
    return int(getattr(config, "workerinput", {}).get(WORKER_INDEX_KEY, 0))


def get_worker_count(config: pytest.Config) -> int:
    return int(getattr(config, "workerinput", {}).get("workercount", 1))
