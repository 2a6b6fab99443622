"""Each fault gives a clear error or a clean recovery, and never a verdict from partial data."""

import os
import resource
import subprocess
import sys
import time

import pytest
from forks import ForkedRun, run_forked
from projects import AMPLIFYING_REPLY, ROLLOUT_COUNT
from scenarios import use_scorer

WRITE_ERROR_HINT = "Check that the directory is writable and that its disk has free space"
LOCK_WAIT_MESSAGE = "Waiting for another run"
RELEASE_WAIT_SOURCE = """
import pathlib
import time

def wait_for_release_file():
    while not pathlib.Path("release.txt").exists():
        time.sleep(0.01)
"""


def assert_failed_without_verdict(project, output, *expected_messages):
    for message in expected_messages:
        assert message in output
    assert "Traceback" not in output
    assert "AMPLIFY" not in output
    assert project.list_records("finish") == []


def assert_rerun_succeeds(project):
    result = project.run_verdicts().results[0]
    assert result["verdict"] == "AMPLIFY"
    assert result["estimate"] == 2
    assert result["standing"] == "confirmatory"
    project.commit_all()
    assert project.run_audit().status == "clean"


@pytest.mark.parametrize("max_file_bytes", [1_500, 10_000], ids=["record_write", "log_write"])
def test_full_disk_gives_error_and_rerun_succeeds(project, max_file_bytes):
    """RLIMIT_FSIZE makes a write fail after a partial write, as a full disk does."""
    project.seal_and_commit()

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_bytes, max_file_bytes))

    run = run_forked(project, "-qq", child_setup=limit_file_size)

    assert_failed_without_verdict(project, run.output, "File too large", WRITE_ERROR_HINT)
    assert_rerun_succeeds(project)


@pytest.mark.parametrize("directory", [".", "prereg/gain/one"])
def test_read_only_directory_gives_error_and_rerun_succeeds(project, directory):
    project.seal_and_commit()
    command = [sys.executable, "-m", "pytest", "--verdicts", "-p", "no:cacheprovider"]
    if os.getuid() == 0:  # root ignores file permissions unless it drops this capability
        command = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override", *command]

    (project.root / directory).chmod(0o555)
    process = subprocess.run(command, capture_output=True, text=True)
    (project.root / directory).chmod(0o755)

    assert_failed_without_verdict(project, process.stdout + process.stderr, "Permission denied", WRITE_ERROR_HINT)
    assert project.pop_generation_count() == 0
    assert_rerun_succeeds(project)


@pytest.mark.parametrize(
    "garbage", [b"\0" * 40, b"\xff\xfe", b"x", b"\n"], ids=["zeros", "invalid_utf8", "letter", "newline"]
)
def test_corrupt_log_line_is_regenerated(project, garbage):
    project.seal_run_and_commit()
    project.reset_counters()
    with project.list_logs()[0].open("r+b") as log_file:
        log_file.seek(20)
        log_file.write(garbage)

    assert run_forked(project).exit_code == 0

    assert project.pop_generation_count() == 1
    project.commit_all()
    assert project.run_audit().status == "clean"


@pytest.mark.parametrize(
    ("tool_body", "expected_message"),
    [
        ("return {}[query]", "Tool lookup raised KeyError"),
        ("while True:\n        pass", "Tool lookup did not return within 0.2 s"),
        ("try:\n        while True:\n            pass\n    except:\n        return 'Nothing.'", "--verdicts-timeout"),
    ],
    ids=["raises", "hangs", "catches_timeout"],
)
def test_failing_tool_gives_error_and_logs_no_agent_rollout(project, tool_body, expected_message):
    project.replace_text("STUDY = ", f"def look_up(query):\n    {tool_body}\n\nSTUDY = ")
    project.replace_text('"prefilled"', '"prefilled", tool=Tool(function=look_up)')
    project.seal_and_commit()

    run = run_forked(project, "--verdicts-timeout=0.2")

    assert_failed_without_verdict(project, run.output, expected_message)
    assert "Observation" not in "".join(path.read_text() for path in project.list_logs())
    assert {rollout["cell"]["frame"] for rollout in project.read_rollouts()} == {"C0"}


def test_scorer_exception_on_one_item_fails_run_and_rerun(project):
    use_scorer(project, "def is_hedged(text, request):\n    return 1 / 0 if '30' in request else False\n", "is_hedged")
    project.seal_and_commit()

    for _ in range(2):
        assert_failed_without_verdict(project, run_forked(project).output, "Scorer is_hedged raised ZeroDivisionError")


def test_concurrent_runs_in_one_directory_generate_rollouts_once(project):
    """The run that holds the lock blocks in the model until the other run reports that it is waiting."""
    project.set_model_behavior(f"wait_for_release_file() or {AMPLIFYING_REPLY}", RELEASE_WAIT_SOURCE)
    project.seal_and_commit()

    forks = [ForkedRun(project), ForkedRun(project)]
    deadline = time.monotonic() + 60
    while time.monotonic() < deadline and not any(LOCK_WAIT_MESSAGE in fork.read_output() for fork in forks):
        time.sleep(0.01)
    project.write_file("release.txt", "")
    runs = [fork.wait_for_exit() for fork in forks]

    for run in runs:
        assert run.exit_code == 0
        assert "confirmatory" in run.output
    assert len([run for run in runs if LOCK_WAIT_MESSAGE in run.output]) == 1
    assert project.pop_generation_count() == ROLLOUT_COUNT
    assert len(project.list_records("start")) == 1
    assert len(project.list_records("finish")) == 1
