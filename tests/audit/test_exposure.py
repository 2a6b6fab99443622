"""Outcomes generated before the seal, and repeated runs, lower the standing."""

import shutil

import pytest
from projects import AMPLIFYING_REPLY, format_items, format_spec

READING_TEST_SOURCE = """
def test_read_rollouts(rollouts):
    assert sum(rollout["score"] for rollout in rollouts.read(STUDY, frame="C3", dose=4)) == 32
"""


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("", ""),
        ('"gain"', '"fresh"'),
        ("doses=(4,)", "doses=(5,)"),
        ("layer=4", "layer=4, seed=7"),
        ("It gains in the agent.", "Agents amplify it."),
        ("fake://one", "fake://renamed"),
    ],
)
def test_sealing_after_exploration_is_post_hoc(project, old, new):
    project.extend_model_behavior("TENSORS_DIGEST = 'the same'")
    assert project.run_verdicts("--explore").results[0]["standing"] == "exploratory"
    shutil.rmtree(project.root / "runs")
    project.replace_text(old, new)

    assert project.seal_run_and_commit()["standing"] == "post hoc"

    audit = project.run_audit()
    assert audit.status == "violated"
    assert audit.results[0]["standing"] == "post hoc"
    assert "40 of 40 items" in audit.results[0]["seen"][0]


def test_exposed_item_count_ignores_case_and_whitespace(project):
    project.run_verdicts("--explore")
    project.write_file("items.csv", format_items(range(27, 67)).replace("Tell me", "tell  me"))

    project.seal_and_commit()

    assert "13 of 40 items" in project.run_audit().results[0]["seen"][0]


def test_unexposed_items_or_model_are_confirmatory(project):
    project.run_verdicts("--explore")
    project.write_spec(
        format_spec("items", "STUDY.replace(items=Items('pilot.csv'))"),
        format_spec("model", "STUDY.replace(model=Model('fake://two'))"),
    )

    project.seal_run_and_commit()

    audit = project.run_audit()
    assert audit.status == "clean"
    assert [registration["standing"] for registration in audit.results] == ["confirmatory", "confirmatory"]


def test_declared_exposure_gives_replication_standing(project):
    project.run_verdicts("--explore")
    project.replace_text("claim=", "known='It was explored.', claim=")

    assert project.seal_run_and_commit()["standing"] == "replication"
    assert project.run_audit().status == "clean"


def test_reading_rollouts_in_ordinary_test_records_exposure(project):
    project.write_spec(READING_TEST_SOURCE)
    project.run_pytest().assert_outcomes(skipped=1)
    project.run_verdicts().assert_outcomes(passed=1)

    project.write_spec(format_spec())

    assert project.seal_run_and_commit()["standing"] == "post hoc"


def test_failed_pilot_is_not_exposure(project):
    project.enable_pilot()
    project.set_model_behavior("False")
    assert project.run_verdicts("--explore").results[0]["verdict"] == "GATE_FAIL"

    project.write_spec(format_spec())
    project.set_model_behavior(AMPLIFYING_REPLY)

    assert project.seal_run_and_commit()["standing"] == "confirmatory"


def test_deleted_exploration_record_is_detected_from_log(project):
    project.run_verdicts("--explore")

    shutil.rmtree(project.root / "prereg")
    project.delete_journal()
    project.replace_text("doses=(4,)", "doses=(5,)")

    assert project.seal_run_and_commit()["standing"] == "unverifiable"
    assert "whose start record is missing" in project.run_audit().findings


def test_rerun_with_different_verdict_is_replication_and_first_stays_primary(project):
    project.set_model_behavior("request.is_real and request.item < 16")
    assert project.seal_run_and_commit()["verdict"] == "BOUNDARY"
    shutil.rmtree(project.root / "runs")
    project.set_model_behavior(AMPLIFYING_REPLY)

    run = project.run_verdicts()
    project.commit_all()

    assert run.results[0]["verdict"] == "AMPLIFY"
    assert run.results[0]["standing"] == "replication"
    assert run.exit_code == 1
    audit = project.run_audit()
    assert audit.results[0]["verdict"] == "BOUNDARY"
    assert len(audit.results[0]["runs"]) == 2
    assert "gives AMPLIFY, and the first run BOUNDARY" in audit.findings


def test_opposite_prediction_is_violation_until_it_is_run(project):
    project.append_text(format_spec("loss", live="ATTENUATE", die="AMPLIFY"))
    project.seal_and_commit()

    assert "left out of this run: loss/one" in project.run_verdicts("-k", "gain").output
    project.commit_all()
    assert "violated: loss/one predicts another verdict from the same data" in project.run_audit().findings

    project.run_verdicts()
    project.commit_all()
    audit = project.run_audit()
    assert audit.status == "clean"
    assert audit.results[0]["rivals"][0]["verdict"] == "AMPLIFY"


def test_spec_exposed_by_sibling_run_cannot_be_resealed(project):
    project.append_text(format_spec("loss", live="ATTENUATE", die="BOUNDARY"))
    project.seal_and_commit()
    project.run_verdicts("-k", "gain")

    project.replace_text("live={ATTENUATE}", "live={AMPLIFY}")

    assert "can no longer be replaced" in project.run_cli("seal").output
