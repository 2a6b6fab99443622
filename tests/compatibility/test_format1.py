"""A project written in format 1 audits, shows its transcripts and reruns as it did in that release."""

import json
import shutil

import pytest
from format1_project import FIXTURE_DIRECTORY, run_module

from harness.rollouts.log import RolloutLog

FINISHED_SPECS = ("function", "pilot", "ablation", "environment", "readout", "vector", "amended")


def read_fixture(name):
    return (FIXTURE_DIRECTORY / name).read_text(encoding="utf-8")


def read_stored_files(directory):
    paths = [*directory.glob("prereg/**/*.*"), *directory.glob("runs/*/*.json*")]
    return {path: path.read_bytes() for path in paths}


def select_keys(actual, expected):
    """Return `actual` with only the keys that `expected` has, at every depth. A later release may add keys."""
    if isinstance(actual, dict) and isinstance(expected, dict):
        return {key: select_keys(actual[key], expected[key]) for key in expected if key in actual}
    if isinstance(actual, list) and isinstance(expected, list) and len(actual) == len(expected):
        return list(map(select_keys, actual, expected))
    return actual


def test_audit_json_keeps_every_value(released_project):
    expected = json.loads(read_fixture("audit.json"))
    del expected["limit"]
    for registration in expected["results"]:
        registration["findings"] = []  # the only one was a note on a scorer, which an earlier method does not run

    result = run_module(released_project, "harness", "audit", "--json")

    assert result.returncode == 0, result.stderr
    assert select_keys(json.loads(result.stdout), expected) == expected


def test_transcripts_are_unchanged(released_project):
    results = [run_module(released_project, "harness", "show", f"{s}/small", "--item", "1") for s in FINISHED_SPECS]

    transcripts = (result.stdout.partition("Today's gates")[0] for result in results)
    assert "".join(transcripts) == read_fixture("transcripts.txt")


@pytest.mark.parametrize("has_log", [True, False], ids=["with log", "without log"])
def test_rerun_reports_recorded_results_without_loading_model(released_project, has_log):
    if not has_log:
        shutil.rmtree(released_project / "runs")
    files_before = read_stored_files(released_project)
    expected = json.loads(read_fixture("results.json"))
    for registration in expected["results"]:
        del registration["notes"]

    result = run_module(released_project, "pytest", "--verdicts", "-k", "not unrun", "--verdicts-json=results.json")

    assert "ERROR" not in result.stdout
    assert select_keys(json.loads((released_project / "results.json").read_bytes()), expected) == expected
    assert read_stored_files(released_project) == files_before


def test_edited_log_fails_its_recorded_digest(released_project):
    (result_path,) = released_project.glob("prereg/vector/small/finish-*.json")
    log_name = json.loads(result_path.read_bytes())["tables"]["main"]["columns"][0]["trace"]["log"]
    log = RolloutLog(released_project / "runs", log_name)
    log.path.unlink()
    log.append(*(rollout | {"answer": "Edited."} for rollout in log.rollouts))

    result = run_module(released_project, "harness", "audit")

    assert result.returncode == 10
    assert "was edited" in result.stdout


def test_specs_still_match_their_seals(released_project):
    files_before = read_stored_files(released_project)

    result = run_module(released_project, "harness", "seal")

    assert result.stdout.count(": unchanged") == 9
    assert read_stored_files(released_project) == files_before
