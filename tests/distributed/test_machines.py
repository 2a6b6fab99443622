"""Logs from several machines and from several runtimes (the device and library versions that affect arithmetic)."""

import shutil

from projects import AMPLIFYING_REPLY, DOSE_DEPENDENT_REPLY, ROLLOUT_COUNT

INTERRUPTING_REPLY = f"interrupt() if request.is_agent and request.item == 20 else {AMPLIFYING_REPLY}"


def get_runtime_ids(outcome_table):
    return {column["trace"]["setting"] for column in outcome_table["columns"]}


def read_study_runtime_ids(project):
    return get_runtime_ids(project.read_records("finish")[0]["tables"]["main"])


def read_pilot_runtime_ids(project):
    return get_runtime_ids(project.read_records("choice")[0]["point"]["seen"])


def interrupt_and_resume_in_new_runtime(project, interrupt_condition):
    """Run a study with a pilot in runtime "old" until `interrupt_condition`, and return its result in "new"."""
    project.enable_pilot()
    project.seal_and_commit()
    project.set_model_behavior(
        f"interrupt() if {interrupt_condition} else {DOSE_DEPENDENT_REPLY}", "RUNTIME_ID = 'old'"
    )
    project.run_verdicts()
    project.set_model_behavior(DOSE_DEPENDENT_REPLY, "RUNTIME_ID = 'new'")
    return project.run_verdicts().results[0]


def move_runs_directory(project, destination):
    """Move the project's logs to `destination`, which represents another machine, and return it."""
    shutil.move(project.root / "runs", destination)
    return destination


def test_resuming_in_new_runtime_regenerates_all_rollouts_with_note(project):
    project.seal_and_commit()
    project.set_model_behavior(INTERRUPTING_REPLY, "RUNTIME_ID = 'old'")
    project.run_verdicts()
    project.reset_counters()
    project.set_model_behavior("request.is_real and request.item < 16", "RUNTIME_ID = 'new'")

    result = project.run_verdicts().results[0]

    assert project.pop_generation_count() == ROLLOUT_COUNT
    assert result["estimate"] == 1
    assert read_study_runtime_ids(project) == {"new"}
    assert "logged on (old) are generated again on (new)" in " ".join(result["notes"])
    project.commit_all()
    assert project.run_audit().status == "clean"


def test_returning_to_earlier_runtime_reuses_its_rollouts(project):
    project.seal_and_commit()
    for runtime_id in ("old", "new"):
        project.set_model_behavior(INTERRUPTING_REPLY, f"RUNTIME_ID = {runtime_id!r}")
        project.run_verdicts()
    logged_count_per_runtime = project.pop_generation_count() // 2 - 1  # the interrupted request is not logged
    project.set_model_behavior(AMPLIFYING_REPLY, "RUNTIME_ID = 'old'")

    project.run_verdicts()

    assert project.pop_generation_count() == ROLLOUT_COUNT - logged_count_per_runtime
    assert read_study_runtime_ids(project) == {"old"}


def test_finished_study_loads_no_model_in_new_runtime(project):
    project.seal_run_and_commit()
    project.reset_counters()
    project.set_model_behavior("interrupt()", "RUNTIME_ID = 'new'")

    assert project.run_verdicts().results[0]["standing"] == "confirmatory"
    assert project.pop_load_count() == 0


def test_interrupted_pilot_uses_single_runtime(project):
    interrupt_and_resume_in_new_runtime(project, "request.direction == 'random'")

    assert read_pilot_runtime_ids(project) == {"new"}
    assert read_study_runtime_ids(project) == {"new"}


def test_doses_chosen_in_earlier_runtime_are_kept_with_note(project):
    result = interrupt_and_resume_in_new_runtime(project, "request.is_agent")

    assert "the doses were chosen in another numeric setting: old" in result["notes"]
    assert read_pilot_runtime_ids(project) == {"old"}
    assert read_study_runtime_ids(project) == {"new"}


def test_merging_two_partial_logs_completes_study_without_model(project, tmp_path):
    project.seal_and_commit()
    project.set_model_behavior(INTERRUPTING_REPLY)
    project.run_verdicts()
    first_directory = move_runs_directory(project, tmp_path / "first")
    shutil.copytree(first_directory, project.root / "runs")
    project.set_model_behavior(AMPLIFYING_REPLY)
    project.run_verdicts()
    project.commit_all()
    second_directory = move_runs_directory(project, tmp_path / "second")
    for first_log in first_directory.glob("*/*.jsonl"):  # leave only the second run's rollouts in its logs
        second_log = second_directory / first_log.relative_to(first_directory)
        second_log.write_bytes(second_log.read_bytes().removeprefix(first_log.read_bytes()))
    project.reset_counters()

    output = project.run_cli("merge", first_directory, second_directory).output

    assert output.count(" added, 0 already here") == 2
    assert "0 rollouts added" in project.run_cli("merge", second_directory).output
    assert len(project.read_rollouts()) == ROLLOUT_COUNT
    assert project.run_verdicts().results[0]["standing"] == "confirmatory"
    assert project.pop_load_count() == 0
    assert project.run_git("status", "--porcelain") == ""


def test_merged_remote_run_is_shown_reported_and_audited(project, tmp_path):
    project.set_model_behavior(AMPLIFYING_REPLY, "RUNTIME_ID = 'cluster'")
    project.seal_run_and_commit()
    cluster_directory = move_runs_directory(project, tmp_path / "cluster")
    project.set_model_behavior("request.is_real", "RUNTIME_ID = 'laptop'")
    project.run_verdicts()  # a replication with different outcomes
    project.commit_all()
    assert "No log" in project.run_cli("show", "gain/one").output

    project.run_cli("merge", cluster_directory)

    assert "It is so." in project.run_cli("show", "gain/one", "--item", "40").output.rpartition("C3 real")[2]
    assert project.run_cli("report", "--transcripts").exit_code == 0
    assert "computed on cluster" in project.read_file("runs/report.html")
    audit = project.run_audit()
    assert audit.status == "clean"
    assert audit.results[0]["verdict"] == "AMPLIFY"
    assert len(audit.results[0]["runs"]) == 2


def test_merge_reports_corrupt_lines_missing_records_and_missing_logs(project, tmp_path):
    project.seal_and_commit()
    project.run_verdicts()
    remote_directory = move_runs_directory(project, tmp_path / "remote")
    project.reset_to_head()
    log_path = next(remote_directory.glob("*/*.jsonl"))
    log_path.write_text(log_path.read_text().replace("number 3.", "number 0.", 1))

    output = project.run_cli("merge", remote_directory).output

    assert f"{ROLLOUT_COUNT - 1} rollouts added" in output
    assert "left out: 1" in output
    assert "no record here: 1" in output
    assert "contains no log" in project.run_cli("merge", tmp_path / "missing").output
