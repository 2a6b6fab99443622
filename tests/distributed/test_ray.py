"""A real Ray cluster on loopback, compared with a serial run and with xdist, on a tiny model in float32."""

import json
import socket
import subprocess
import sys
import time
from typing import NamedTuple

import psutil
import pytest
import tiny_models
from pages import find_code_blocks, start_shell
from projects import CHECKOUT, format_spec

from harness.engine.protocols import GenerationRequest
from harness.engine.ray.engine import partition_requests
from harness.engine.ray.generation_queue import RayQueue
from harness.engine.ray.worker_pool import WorkerPool
from harness.models.messages import Completion

TINY_STUDY_SOURCE = """
def has_even_length(text):
    return len(text.encode()) % 2 == 0

STUDY = STUDY.replace(
    model=Model("tiny"), layer=1, max_tokens=4, agent=ReAct(labels="prefilled", thought_tokens=2, input_tokens=1),
    behavior=STUDY.behavior.replace(scorer=has_even_length), items=Items("items.csv", n=8),
    control=Contrast("other.csv"), match_items=Items("pilot.csv", n=8), gates=Gates(unscorable=1),
)
"""
SAMPLED_STUDY_SOURCE = 'STUDY.replace(sampling=Sampling(top_p=0.9, samples=2), intervention="clamp", layer=(1, 2))'


class RunSnapshot(NamedTuple):
    rollouts: list[str]
    outcomes: dict
    verdicts: list[str]
    estimates: list[float]


@pytest.fixture
def cluster(project, monkeypatch):
    """The address of a running cluster, and the process that launched it."""
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # restricts Ray to the loopback interface
    command = [sys.executable, CHECKOUT / "tests" / "support" / "cluster.py"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as launcher:
        yield launcher.stdout.readline().strip(), psutil.Process(launcher.pid)


def take_snapshot_and_reset(project):
    """Return what the last run logged and recorded, and delete its logs and records."""
    measurements = [record["measurement"] for record in project.read_records("finish")]
    rollouts = [[rollout[key] for key in ("cell", "item", "completions")] for rollout in project.read_rollouts()]
    snapshot = RunSnapshot(
        rollouts=sorted(map(json.dumps, rollouts)),
        outcomes=project.read_recorded_outcomes(),
        verdicts=[measurement["verdict"] for measurement in measurements],
        estimates=[round(measurement["estimate"] or 0, 3) for measurement in measurements],
    )
    project.reset_to_head()
    return snapshot


def get_listening_addresses(processes):
    return {
        connection.laddr.ip.removeprefix("::ffff:")
        for process in processes
        for connection in process.net_connections()
        if connection.status == "LISTEN"
    }


def test_xdist_and_ray_with_killed_worker_match_serial_run(project, cluster, monkeypatch):
    address, launcher = cluster
    tiny_models.save_model(project.root / "tiny")
    project.write_file("other.csv", "prompt,positive,negative\nIs it near?,At length it is.,Yes.\n")
    project.write_spec(
        TINY_STUDY_SOURCE,
        format_spec(),
        format_spec("survival", body="survival(rollouts)"),
        format_spec("capability", body="capability(rollouts, tolerance=0.5)"),
        format_spec("sampled", study=SAMPLED_STUDY_SOURCE, body='effect(rollouts, frame="C0")'),
    )
    project.seal_and_commit()

    project.run_verdicts()
    serial_snapshot = take_snapshot_and_reset(project)
    assert len(serial_snapshot.verdicts) == 4
    assert len(set(serial_snapshot.outcomes.values())) > 5

    project.run_verdicts("-n", "2", subprocess=True)
    assert take_snapshot_and_reset(project) == serial_snapshot

    monkeypatch.setenv("RAY_ADDRESS", address)
    monkeypatch.setenv("PYTEST_ADDOPTS", "--verdicts-batch=8")
    with start_shell(find_code_blocks("scale", "sh", "--verdicts-ray")[0].replace("experiments/", ".")) as driver:
        while driver.poll() is None and not project.list_logs():
            time.sleep(0.01)
        cluster_processes = launcher.children(recursive=True)
        actors = [process for process in cluster_processes if process.name().startswith("ray::Engine")]
        listening_addresses = get_listening_addresses(cluster_processes)
        actors[0].kill()
        output = driver.stdout.read()
    assert len(actors) == 2
    assert listening_addresses == {"127.0.0.1"}
    assert "1 Ray worker(s) failed" in output
    assert take_snapshot_and_reset(project) == serial_snapshot


def test_requests_with_same_prompt_go_to_same_worker():
    requests = [GenerationRequest((1, item, 2), max_tokens=condition) for condition in range(7) for item in range(10)]

    partitions = partition_requests(requests, 3)

    assert sorted(index for partition in partitions for index in partition) == list(range(70))
    items_by_worker = [sorted({requests[index].tokens[1] for index in partition}) for partition in partitions]
    assert items_by_worker == [[0, 1, 2, 3], [4, 5, 6], [7, 8, 9]]


class InlineWorker:
    """Stands in for a Ray actor. It records its requests, and finishes all of them in each call."""

    def __init__(self):
        self.received = []
        self.advance_queue = self

    def remote(self, requests):
        self.received += requests.items()
        return tuple((episode_id, Completion((0,), "", "end")) for episode_id in requests)


def test_every_turn_of_episode_goes_to_same_worker():
    workers = [InlineWorker(), InlineWorker()]
    pool = WorkerPool(workers)
    pool.wait_for_any = lambda calls: next(iter(calls))
    pool.get_result = lambda worker, call: list(call)
    queue = RayQueue(pool)

    for turn, episode_ids in enumerate([range(6), reversed(range(6))]):
        for episode_id in episode_ids:
            queue.add_request(episode_id, GenerationRequest((episode_id // 2, *[episode_id] * turn)))
        assert sum(len(queue.wait_for_results()) for _ in workers) == 6

    episode_ids_by_worker = [sorted(episode_id for episode_id, _ in worker.received) for worker in workers]
    assert episode_ids_by_worker == [[0, 0, 1, 1, 4, 4, 5, 5], [2, 2, 3, 3]]


def test_combining_ray_and_xdist_is_rejected(project):
    assert "cannot be combined with -n" in project.run_verdicts("--verdicts-ray=127.0.0.1:1", "-n", "2").output


def test_unreachable_ray_address_fails_before_run_starts(project):
    project.seal_and_commit()

    with socket.socket() as non_listening_socket:
        non_listening_socket.bind(("127.0.0.1", 0))
        run = project.run_verdicts(f"--verdicts-ray=127.0.0.1:{non_listening_socket.getsockname()[1]}")

    assert "cannot connect to a cluster at" in run.output
    assert project.list_records("start") == []
