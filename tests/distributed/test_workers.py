"""Under `pytest -n`, each model runs on one worker, and the workers divide the threads and GPUs."""

from collections import Counter
from unittest import mock

import pytest
import torch
from projects import ITEM_COUNT, format_spec

from harness.errors import VerdictsError
from harness.models import devices as devices
from harness.models.runtime import RuntimeConfig
from harness.plugin.xdist import WORKER_INDEX_KEY, WorkerIndexAllocator

# Logs each load with its process id and the number of other engines that the process still holds.
LOAD_LOGGER_SOURCE = """
import gc, os

def on_load(engine):
    other_engine_count = sum(type(instance) is type(engine) for instance in gc.get_objects()) - 1
    with open("load_log.txt", "a") as file:
        print(MODEL_NAME, os.getpid(), other_engine_count, file=file)
"""


def format_study(model_name):
    return f"STUDY.replace(model=Model('fake://{model_name}'))"


def get_gpu_indices_by_worker(worker_count):
    return [
        [
            device.index
            for device in devices.select_devices(RuntimeConfig(worker_index=worker_index, worker_count=worker_count))
        ]
        for worker_index in range(worker_count)
    ]


@pytest.mark.parametrize(("xdist_arguments", "worker_count"), [((), 1), (("-n", "2"), 2)], ids=["serial", "xdist"])
def test_each_model_is_loaded_once_after_previous_is_freed(project, xdist_arguments, worker_count):
    """Consecutive specs use different models, and each spec has cells that no other spec generates."""
    specs = [
        format_spec(f"{model_name}{dose}", f"{format_study(model_name)}.replace(doses=({dose},))")
        for dose in (4, 5, 6)
        for model_name in "abcd"
    ]
    project.write_spec(*specs)
    project.extend_model_behavior(LOAD_LOGGER_SOURCE)
    project.seal_and_commit()

    run = project.run_verdicts(*xdist_arguments, subprocess=True)

    assert len(run.results) == 12
    loads = [line.split() for line in project.read_file("load_log.txt").splitlines()]
    model_names, process_ids, other_engine_counts = zip(*loads, strict=True)
    assert Counter(model_names) == dict.fromkeys("abcd", 1)
    assert len(set(process_ids)) == worker_count
    assert set(other_engine_counts) == {"0"}
    assert project.pop_generation_count() == 4 * (2 + 3 * 12) * ITEM_COUNT


def test_multi_model_spec_shares_cells_with_single_model_specs(project):
    studies = f"dict(a={format_study('a')}, b={format_study('b')})"
    project.write_spec(
        format_spec("both", studies, body="coupling(rollouts['a']) - coupling(rollouts['b'])"),
        format_spec("a", format_study("a")),
        format_spec("b", format_study("b")),
    )
    project.seal_and_commit()

    run = project.run_verdicts("-n", "2", subprocess=True)

    assert len(run.results) == 3
    assert project.pop_generation_count() == 2 * 14 * ITEM_COUNT


def test_workers_divide_cpu_threads(monkeypatch):
    thread_counts = []
    monkeypatch.setattr(devices, "_get_initial_thread_count", lambda: 16)
    monkeypatch.setattr(torch, "set_num_threads", thread_counts.append)

    for worker_count in (1, 2, 5, 32):
        devices.select_devices(RuntimeConfig(device="cpu", worker_count=worker_count))

    assert thread_counts == [8, 3, 1]  # a single worker leaves the thread count unchanged


def test_workers_divide_gpus(monkeypatch):
    monkeypatch.setattr(torch, "set_num_threads", lambda count: None)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "init", lambda: None)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)

    assert get_gpu_indices_by_worker(1) == [[0, 1, 2, 3]]
    assert get_gpu_indices_by_worker(2) == [[0, 2], [1, 3]]
    assert get_gpu_indices_by_worker(4) == [[0], [1], [2], [3]]
    with pytest.raises(VerdictsError, match="Use -n 4"):
        get_gpu_indices_by_worker(5)


def test_replacement_worker_reuses_index_of_crashed_worker():
    allocator = WorkerIndexAllocator()
    nodes = [mock.Mock(workerinput={}) for _ in range(4)]
    for node in nodes[:3]:
        allocator.pytest_configure_node(node)

    allocator.pytest_testnodedown(nodes[1])
    allocator.pytest_configure_node(nodes[3])

    assert [node.workerinput[WORKER_INDEX_KEY] for node in nodes] == [0, 1, 2, 1]
