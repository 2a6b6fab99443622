"""Changes to records, logs, models and git history are detected."""

import json
import shutil

import pytest
from projects import DOSE_DEPENDENT_REPLY

from harness.ledger import records
from harness.rollouts.log import RolloutLog

RECORD_KINDS = ["seal", "start", "choice", "finish"]


def forge_record(project, kind, mutate):
    """Apply `mutate` to the only record of `kind`, and rewrite it with a matching digest and file name."""
    (path,) = project.list_records(kind)
    record = json.loads(path.read_bytes())
    mutate(record)
    del record["format"], record["kind"]
    path.unlink()
    return records.write_record(project.root, records.RECORD_TYPES_BY_KIND[kind].model_validate(record))


def run_and_forge_calibration(project, mutate):
    """Run a study with a pilot, apply `mutate` to its recorded calibration, and commit."""
    project.enable_pilot()
    project.seal_and_commit()
    project.run_verdicts()
    choice = forge_record(project, "choice", lambda record: mutate(record["point"]))
    forge_record(project, "finish", lambda record: record.update(choices={"main": choice.digest}))
    project.commit_all()


def test_resumed_run_keeps_doses_chosen_before_agent_cells(project):
    project.enable_pilot()
    project.seal_and_commit()
    project.set_model_behavior(f"interrupt() if request.is_agent and request.item == 30 else {DOSE_DEPENDENT_REPLY}")
    project.run_verdicts()
    shutil.rmtree(project.root / "runs")
    # A new pilot would also choose dose 8 with this behavior.
    project.set_model_behavior("request.is_real and request.item % 100 < request.dose * 3")

    result = project.run_verdicts().results[0]

    assert [response["dose"] for response in result["doses"]] == [4, 6]


def test_audit_detects_doses_that_selector_did_not_choose(project):
    run_and_forge_calibration(project, lambda calibration: calibration.update(doses=[4]))

    assert "does not hold the layer and doses that the sealed selector picks" in project.run_audit().findings


def test_audit_detects_pilot_dose_outside_sealed_ladder(project):
    def add_pilot_cell(calibration):
        columns = calibration["seen"]["columns"]
        columns.append(columns[-1] | {"cell": columns[-1]["cell"] | {"dose": 5.5}})

    run_and_forge_calibration(project, add_pilot_cell)

    assert "beyond the sealed ladder and its one finer pass" in project.run_audit().findings


@pytest.mark.parametrize("kind", RECORD_KINDS)
@pytest.mark.parametrize("is_committed", [False, True], ids=["uncommitted", "committed"])
def test_deleted_record_is_violation(project, kind, is_committed):
    project.seal_run_and_commit()
    (path,) = project.list_records(kind)
    path.unlink()
    if is_committed:
        project.commit_all()

    audit = project.run_audit()

    assert audit.status == "violated"
    assert path.name in audit.findings
    assert audit.results[0]["verdict"] == "AMPLIFY"


@pytest.mark.parametrize("kind", RECORD_KINDS)
@pytest.mark.parametrize(
    "corrupt",
    [lambda text: text[:99], lambda text: "[]", lambda text: "", lambda text: text.replace("gain/one", "gain/two")],
    ids=["truncated", "list", "empty", "edited"],
)
def test_corrupt_record_is_reported_by_file_name(project, kind, corrupt):
    project.seal_and_commit()
    project.run_verdicts()
    (path,) = project.list_records(kind)
    path.write_text(corrupt(path.read_text()))
    project.commit_all()

    audit = project.run_audit()

    assert audit.status == "violated"
    assert path.name in audit.findings
    assert path.name in project.run_verdicts().output


def test_run_on_unmerged_branch_is_audited_and_blocks_resealing(project):
    project.seal_and_commit()
    project.run_git("switch", "--create", "side")
    project.run_verdicts()
    project.commit_all()

    project.run_git("switch", "main")

    assert project.run_audit().results[0]["verdict"] == "AMPLIFY"
    project.replace_text("live={AMPLIFY}", "live={BOUNDARY}")
    assert project.run_cli("seal").exit_code == 1


@pytest.mark.parametrize("removal", ["deleted_on_branch", "dropped_by_merge"])
def test_record_removed_through_merged_branch_is_detected(project, removal):
    project.seal_and_commit()
    project.run_git("switch", "--create", "side")
    project.run_verdicts()
    project.commit_all()
    if removal == "deleted_on_branch":
        project.list_records("finish")[0].unlink()
        project.commit_all()
        merge_options = ()
    else:
        merge_options = ("-s", "ours")

    project.run_git("switch", "main")
    project.run_git("merge", "--no-ff", "--no-edit", *merge_options, "side")
    project.run_git("branch", "-D", "side")

    assert "was deleted in commit" in project.run_audit().findings


@pytest.mark.parametrize(("decorator", "pytest_arguments"), [("@pytest.mark.skip", ()), ("", ("-k", "nothing"))])
def test_skipped_or_deselected_spec_stays_listed(project, decorator, pytest_arguments):
    project.seal_and_commit()
    project.replace_text("@preregistered", f"import pytest\n{decorator}\n@preregistered")

    assert "left out of this run: gain/one" in project.run_verdicts(*pytest_arguments).output
    audit = project.run_audit()
    assert audit.status == "clean"
    assert audit.results[0]["id"] == "gain/one"
    assert audit.results[0]["verdict"] is None


def test_xfail_marker_on_spec_is_rejected(project):
    project.seal_and_commit()
    project.replace_text("@preregistered", "import pytest\n@pytest.mark.xfail\n@preregistered")

    run = project.run_verdicts()

    assert run.exit_code == 1
    assert "may not be marked xfail" in run.output


def test_withdrawn_registration_is_skipped_and_stays_listed(project):
    project.seal_and_commit()

    assert project.run_cli("withdraw", "gain/one", "The model was retired.").exit_code == 0
    project.commit_all()

    project.run_verdicts().assert_outcomes(skipped=1)
    audit = project.run_audit()
    assert audit.status == "clean"
    assert audit.results[0]["withdrawn"] == "The model was retired."


def test_audit_detects_edited_log(project):
    project.seal_run_and_commit()
    log_path = project.list_logs()[0]

    log_path.write_text(log_path.read_text().replace("It is so.", "Perhaps."))

    assert f"{log_path.name} was edited" in project.run_audit().findings


def test_audit_detects_log_rewritten_with_valid_checksums(project):
    project.seal_run_and_commit()
    log_path = project.list_logs()[0]
    log = RolloutLog(log_path.parent, log_path.name)

    log_path.unlink()
    log.append(*(rollout | {"answer": "Perhaps."} for rollout in log.rollouts))

    assert "it is not the log that" in project.run_audit().findings


def test_audit_detects_forged_verdict(project):
    project.seal_and_commit()
    project.run_verdicts()

    forge_record(project, "finish", lambda record: record["measurement"].update(verdict="BOUNDARY"))
    project.commit_all()

    assert "records BOUNDARY, but its outcomes give AMPLIFY" in project.run_audit().findings


def test_audit_detects_forged_outcomes(project):
    project.seal_and_commit()
    project.run_verdicts()

    outcomes = "1" + "0" * 39
    forge_record(project, "finish", lambda record: record["tables"]["main"]["columns"][2].update(outcomes=outcomes))
    project.commit_all()

    assert "does not hold the outcomes that" in project.run_audit().findings


def test_replay_detects_outcomes_that_model_does_not_reproduce(project):
    project.seal_run_and_commit()
    shutil.rmtree(project.root / "runs")
    audit = project.run_audit("--replay", 200)
    assert audit.status == "clean"
    assert "0 of 200 replayed rollouts differ" in audit.findings

    project.set_model_behavior("False")

    assert project.run_audit().status == "clean"
    assert project.run_audit("--replay", 560).status == "violated"
    assert project.list_logs() == []


@pytest.mark.parametrize(
    ("model_change", "expected_message"),
    [
        ("TENSORS_DIGEST = 'x'", "other weights"),
        ("CONFIG_DIGEST = 'x'", "chat template"),
        ("DIRECTION_AXIS = 5", "not the one that gain/one"),
    ],
)
def test_changed_model_or_direction_under_same_name_is_rejected(project, model_change, expected_message):
    project.seal_run_and_commit()
    shutil.rmtree(project.root / "runs")
    project.extend_model_behavior(model_change)

    run = project.run_verdicts()

    assert expected_message in run.output
    assert run.results == []


def test_replaced_direction_file_is_rejected(project):
    project.run_verdicts("--explore")
    (path,) = project.root.glob("runs/*/direction_*.json")
    direction = json.loads(path.read_bytes())
    path.write_text(json.dumps(direction | {"unit": direction["unit"][::-1]}))
    project.seal_and_commit()

    assert "is not the direction that the study extracts" in project.run_verdicts().output


def test_backdated_seal_commit_stays_post_hoc(project):
    project.run_verdicts("--explore")
    project.commit_all()
    project.run_cli("seal")
    project.commit_all("--date=2001-01-01T00:00:00")
    project.run_verdicts()
    project.commit_all()

    audit = project.run_audit()

    assert audit.results[0]["standing"] == "post hoc"
    assert "dated before its parent" in audit.findings


def test_uncommitted_seal_does_not_run(project):
    project.run_cli("seal")

    assert "is not committed" in project.run_verdicts().output
    assert project.list_records("start") == []
    assert project.run_audit().status == "unverifiable"
