"""A run that is killed at any point resumes to the result of an uninterrupted run."""

import os
import random
import resource
import signal
import sys
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pytest
from fake_engine import ACTIVATION_COUNTER_FILE, GENERATION_COUNTER_FILE
from forks import run_forked
from projects import format_items

from harness.rollouts.log import RolloutLog

BATCH_SIZE = 64
ITEM_COUNT = 10


class ReferenceRun(NamedTuple):
    result: dict
    outcomes: dict
    generation_count: int


@pytest.fixture
def reference_run(project):
    """An uninterrupted run of a study with a pilot. The project is left sealed, without run records or logs."""
    project.enable_pilot()
    project.write_file("items.csv", format_items(range(ITEM_COUNT)))
    project.write_file("pilot.csv", format_items(range(100, 100 + ITEM_COUNT)))
    project.set_model_behavior(
        "request.is_real and request.item % 100 < request.dose * (1.4 if request.is_agent else 0.8)"
    )
    project.seal_and_commit()
    result = project.run_verdicts().results[0]
    reference = ReferenceRun(result, project.read_recorded_outcomes(), project.pop_generation_count())
    project.reset_to_head()
    return reference


def install_open_hook(predicate, open_count, action):
    """Call `action(path)` when this process makes its `open_count`th `open` for which `predicate(name, mode)` holds."""
    match_count = 0

    def handle_audit_event(event, arguments):
        nonlocal match_count
        if event == "open" and predicate(str(arguments[0]), str(arguments[1])):
            match_count += 1
            if match_count == open_count:
                action(Path(arguments[0]))

    sys.addaudithook(handle_audit_event)


def send_sigkill(*args):
    os.kill(os.getpid(), signal.SIGKILL)


def kill_during_write(byte_count, path):
    """Make this process receive SIGKILL once it has written `byte_count` more bytes to `path`."""
    signal.signal(signal.SIGXFSZ, send_sigkill)
    max_file_bytes = byte_count + (path.stat().st_size if path.exists() else 0)
    resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_bytes, max_file_bytes))


def has_calibration_record():
    return any(Path().glob("prereg/*/*/choice-*"))


def is_direction_extraction(file_name, mode):
    return file_name == ACTIVATION_COUNTER_FILE or ".direction_" in file_name


def is_pilot_generation(file_name, mode):
    return file_name == GENERATION_COUNTER_FILE and not has_calibration_record()


def is_study_generation(file_name, mode):
    return file_name == GENERATION_COUNTER_FILE and has_calibration_record()


def is_log_append(file_name, mode):
    return file_name.endswith(".jsonl") and "a" in mode


def is_finish_record_write(file_name, mode):
    return ".finish-" in file_name


def count_logged_rollouts(project):
    return sum(len(RolloutLog(path.parent, path.name).rollouts) for path in project.list_logs())


def assert_resumed_run_matches(project, reference_run):
    logged_count = count_logged_rollouts(project)

    result = project.run_verdicts().results[0]

    for key in ("verdict", "estimate", "lower", "upper", "n", "standing"):
        assert result[key] == reference_run.result[key], key
    assert project.read_recorded_outcomes() == reference_run.outcomes
    assert len(project.list_records("finish")) == 1
    assert project.pop_generation_count() == reference_run.generation_count - logged_count
    assert count_logged_rollouts(project) == reference_run.generation_count
    project.commit_all()
    assert project.run_audit().status == "clean"
    assert "partial" not in project.run_git("ls-files")


@pytest.mark.parametrize("seed", range(10))
def test_run_resumes_after_sigkill_in_each_stage(project, reference_run, seed):
    rng = random.Random(seed)
    kill_points = [
        (is_direction_extraction, rng.randint(1, 4), send_sigkill),
        (is_pilot_generation, rng.randint(1, 250), send_sigkill),
        (is_study_generation, rng.randint(1, 120), send_sigkill),
        (is_log_append, rng.randint(1, 120), partial(kill_during_write, rng.randint(1, 400))),
        (is_finish_record_write, 1, partial(kill_during_write, rng.randint(0, 9000))),
    ]

    for predicate, open_count, action in kill_points:
        previous_logged_count = count_logged_rollouts(project)
        run = run_forked(project, child_setup=partial(install_open_hook, predicate, open_count, action))
        assert run.exit_code == -signal.SIGKILL, predicate.__name__
        lost_count = project.pop_generation_count() - (count_logged_rollouts(project) - previous_logged_count)
        assert 0 <= lost_count <= BATCH_SIZE
        assert project.list_records("finish") == []

    assert_resumed_run_matches(project, reference_run)


@pytest.mark.parametrize(
    ("signal_number", "expected_exit_code"), [(signal.SIGTERM, -signal.SIGTERM), (signal.SIGINT, 2)]
)
def test_run_resumes_after_sigterm_or_sigint(project, reference_run, signal_number, expected_exit_code):
    def schedule_signal():
        signal.signal(signal.SIGINT, signal.default_int_handler)
        install_open_hook(is_study_generation, 150, lambda path: os.kill(os.getpid(), signal_number))

    run = run_forked(project, child_setup=schedule_signal)

    assert run.exit_code == expected_exit_code
    assert project.pop_generation_count() - count_logged_rollouts(project) <= BATCH_SIZE
    assert_resumed_run_matches(project, reference_run)
