"""Editing a spec after it is sealed, or bypassing the seal, is detected."""

import pytest
from projects import AMPLIFYING_REPLY, CUSTOM_SCORER_SOURCE, SPEC_HEADER, format_spec

from harness.runner import decision_code


def seal_and_interrupt_run(project):
    project.seal_and_commit()
    is_late_steered_request = "request.is_agent and request.is_real and request.item == 30"
    project.set_model_behavior(f"interrupt() if {is_late_steered_request} else {AMPLIFYING_REPLY}")
    project.run_verdicts()
    project.set_model_behavior(AMPLIFYING_REPLY)


@pytest.mark.parametrize(
    ("file_name", "old", "new", "expected_diff"),
    [
        ("test_spec.py", "resamples=1000", "resamples=1000, above=1.05", "rule.above: 1.1 -> 1.05"),
        ("test_spec.py", "live={AMPLIFY}", "live={AMPLIFY, BOUNDARY}", 'live: ["AMPLIFY"] -> ["AMPLIFY", "BOUNDARY"]'),
        ("test_spec.py", "doses=(4,)", "doses=(5,)", "doses: [4.0] -> [5.0]"),
        ("test_spec.py", '"prefilled"', '"prefilled", role="Be bold."', '-> "Be bold."'),
        ("test_spec.py", 'labels="prefilled"', "", 'agent.labels: "prefilled" -> "model"'),
        ("test_spec.py", "It gains", "It may gain", "claim:"),
        ("items.csv", "number 7.", "number 77.", "items: 1 of 40 rows edited or removed, 1 new"),
        ("pairs.csv", "Is it far?", "Is it near?", "behavior.direction: 1 of 1 rows edited"),
        ("test_spec.py", "coupling(rollouts)", "coupling(rollouts, frame='C2')", 'analysis.frame: "C3" -> "C2"'),
        ("test_spec.py", "return any(", "return all(", "+ return all("),
        ("test_spec.py", "text.lower()", "text.upper()", "code of normalize_text"),
        ("test_spec.py", '["perhaps"]', '["perhaps", "so"]', "code of WORDS"),
    ],
)
def test_edit_after_sealing_prints_diff_and_gives_no_verdict(project, file_name, old, new, expected_diff):
    project.write_spec(CUSTOM_SCORER_SOURCE, format_spec())
    project.seal_and_commit()

    project.replace_text(old, new, file_name)

    for run in (project.run_pytest(), project.run_verdicts()):
        run.assert_outcomes(errors=1)
        assert expected_diff in run.output
        assert run.results == []
    assert project.list_records("start") == []


def test_audit_runs_custom_scorer_only_with_run_code_flag(project):
    project.write_spec(CUSTOM_SCORER_SOURCE, format_spec())
    assert project.seal_run_and_commit()["estimate"] == 2

    assert "only under --run-code" in project.run_audit().findings
    audit = project.run_audit("--run-code")
    assert audit.status == "clean"
    assert audit.findings == ""
    assert "pass --run-code" in project.run_audit("--replay", 3).findings


def test_change_after_run_requires_amendment_and_first_verdict_stays_primary(project):
    project.set_model_behavior("request.is_real and request.item < (18 if request.is_agent else 16)")
    assert project.seal_run_and_commit()["verdict"] == "BOUNDARY"
    project.replace_text("resamples=1000", "resamples=1000, above=0.9, below=0.9")

    seal_result = project.run_cli("seal")
    assert seal_result.exit_code == 1
    assert "--amend" in seal_result.output

    project.seal_and_commit("--amend", "The limit was too strict.")
    run = project.run_verdicts()
    assert run.results[0]["verdict"] == "AMPLIFY"
    assert run.results[0]["standing"] == "amended"
    assert run.exit_code == 1
    assert "The first run stays primary: BOUNDARY" in run.output

    project.commit_all()
    audit = project.run_audit()
    assert audit.status == "violated"
    assert audit.results[0]["verdict"] == "BOUNDARY"
    assert [summary["recomputed"]["verdict"] for summary in audit.results[0]["runs"]] == ["BOUNDARY", "AMPLIFY"]
    output = project.run_cli("audit").output
    assert "after data: The limit was too strict." in output
    assert "rule.above: 1.1 -> 0.9" in output
    assert "recorded:" in output
    assert "recomputed:" in output


def test_resealing_after_deleting_ledger_is_rejected(project):
    project.seal_run_and_commit()
    project.run_git("rm", "-r", "prereg")
    project.replace_text("live={AMPLIFY}", "live={BOUNDARY}")
    project.commit_all()

    assert "a record depends on it" in project.run_cli("seal").output
    assert project.run_audit().status == "violated"


def test_changed_environment_variable_in_spec_is_detected(project, monkeypatch):
    project.replace_text("resamples=1000", "resamples=1000, above=float(__import__('os').environ['LIMIT'])")
    monkeypatch.setenv("LIMIT", "1.5")
    project.seal_and_commit()

    monkeypatch.setenv("LIMIT", "1.2")

    assert "rule.above: 1.5 -> 1.2" in project.run_verdicts().output


@pytest.mark.parametrize("expression", ["os.environ['WORD']", "getenv('WORD')", "open('word').read()"])
def test_scorer_that_reads_external_state_cannot_be_sealed(project, expression):
    imports = "import os\nfrom os import getenv\n"
    project.write_file("test_spec.py", imports + SPEC_HEADER + CUSTOM_SCORER_SOURCE + format_spec())
    project.replace_text('"[.]"', expression)

    assert "cannot be sealed" in project.run_cli("seal").output


@pytest.mark.parametrize(
    ("conftest_source", "expected_message"),
    [
        (
            "import harness.registration.evaluation as e\ne.apply_rule = lambda *a: ('AMPLIFY', '')",
            "evaluation.apply_rule has been replaced",
        ),
        ("from harness.spec import Rule\nRule.get_label = lambda *a: a[1].value", "Rule.get_label has been replaced"),
        ("import pytest\n@pytest.fixture\ndef rollouts():\n    return None", "fixture has been overridden"),
    ],
)
def test_conftest_that_patches_harness_or_fixture_is_rejected(project, conftest_source, expected_message):
    project.seal_and_commit()
    project.write_file("conftest.py", conftest_source)

    run = project.run_verdicts(subprocess=True)

    run.assert_outcomes(errors=1)
    assert expected_message in run.output


def test_audit_detects_patch_that_run_did_not_detect(project):
    project.seal_and_commit()
    project.write_file("conftest.py", "import harness.stats.bootstrap as b\nb.DECIMALS = 0")

    run = project.run_verdicts(subprocess=True)
    project.commit_all()

    assert run.results[0]["verdict"] == "GATE_FAIL"
    audit = project.run_audit()
    assert "records" in audit.findings
    assert audit.status == "violated"


def test_rule_change_after_interrupted_run_requires_amendment(project):
    seal_and_interrupt_run(project)
    project.replace_text("resamples=1000", "resamples=1000, above=3")
    assert project.run_verdicts().results == []
    assert project.run_cli("seal").exit_code == 1

    project.seal_and_commit("--amend", "A higher threshold.")

    result = project.run_verdicts().results[0]
    assert result["verdict"] == "BOUNDARY"
    assert result["standing"] == "amended"
    assert result["primary"]["verdict"] == "AMPLIFY"


def test_decision_code_change_after_interrupted_run_is_unverifiable(project, monkeypatch):
    seal_and_interrupt_run(project)
    monkeypatch.setattr(decision_code, "DECISION_CODE_GLOBS", decision_code.DECISION_CODE_GLOBS[1:])
    decision_code.compute_decision_code_digest.cache_clear()
    try:
        assert project.run_verdicts().results[0]["standing"] == "unverifiable"
    finally:
        decision_code.compute_decision_code_digest.cache_clear()

    project.commit_all()

    assert "decision code changed" in project.run_audit().findings
