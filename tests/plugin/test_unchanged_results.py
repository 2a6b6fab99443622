"""A finished run is repeated from its record only while its logs are unchanged."""

import shutil
from unittest import mock

import pytest
from scenarios import use_short_item_list

from harness.rollouts.log import ROLLOUT_ADAPTER


@pytest.fixture
def finished_project(project):
    use_short_item_list(project)
    project.seal_run_and_commit()
    project.reset_counters()
    return project


def test_repeat_parses_no_log_and_equals_repeat_that_scores(finished_project):
    with mock.patch.object(ROLLOUT_ADAPTER, "validate_json", wraps=ROLLOUT_ADAPTER.validate_json) as parse_line:
        repeated = finished_project.run_verdicts().results
        assert parse_line.call_count == 0

        shutil.rmtree(finished_project.root / "runs" / "scored")
        rescored = finished_project.run_verdicts().results
        assert parse_line.call_count > 0

    assert len(repeated) == 1
    assert repeated == rescored


def test_edit_that_keeps_log_size_regenerates_rollout(finished_project):
    log_path = finished_project.list_logs()[0]
    log_path.write_bytes(log_path.read_bytes().replace(b"number", b"NUMBER", 1))

    finished_project.run_verdicts()

    assert finished_project.pop_generation_count() == 1
