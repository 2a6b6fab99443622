"""Seals of method 1 under a release with method 2."""

import json
import shutil

import pytest
from format1_project import run_module
from projects import AMPLIFYING_REPLY, format_spec

from harness._utils.hashing import compute_digest

EXAMPLE = 'Example(request="Capital?", thought="Look.", query="France", answer="It is Paris.")'
IS_LATE_STEERED_REQUEST = "request.is_agent and request.is_real and request.item == 30"  # after some are logged


def rewrite_seal_as_method_1(project):
    """Seal the project, and rewrite the seal as the format-1 release would have written it."""
    project.run_cli("seal")
    (path,) = project.list_records("seal")
    seal = json.loads(path.read_bytes()) | {"format": 1}
    del seal["registration"]["method"]
    agent = seal["registration"]["studies"]["main"]["agent"]
    for tool in (agent["tool"], *agent["more_tools"]):
        tool["result"] = "No further information was found."
    seal["digest"] = compute_digest({key: value for key, value in seal.items() if key not in ("digest", "hints")})
    shutil.rmtree(path.parent)
    path.parent.mkdir()
    path.with_name(f"seal-{seal['digest'][:12]}.json").write_text(json.dumps(seal))
    project.commit_all()


def run_under_method_1(project):
    """Run the project's seal as the earlier release did, which the current one refuses to do."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("harness.plugin.runner.CURRENT_METHOD", 1)
        run = project.run_verdicts()
    project.commit_all()
    return run


def test_outdated_seal_generates_nothing_and_names_upgrade(project):
    rewrite_seal_as_method_1(project)

    run = project.run_verdicts()

    run.assert_outcomes(errors=1)
    assert "verdicts seal --upgrade" in run.output
    assert project.pop_load_count() == 0
    assert project.list_records("start") == []


def test_upgrade_before_data_moves_defaults_and_stays_confirmatory(project):
    project.replace_text('labels="prefilled"', 'labels="prefilled", more_tools=[Tool("clock")]')
    rewrite_seal_as_method_1(project)

    output = project.seal_and_commit("--upgrade").output
    (result,) = project.run_verdicts().results
    project.commit_all()

    assert "method: 1 -> 2" in output
    assert 'agent.tool.result: "No further information was found." -> "Lookup complete.' in output
    assert result["standing"] == "confirmatory"
    assert project.run_audit().status == "clean"


def test_upgrade_after_start_is_amended_without_violation(project):
    rewrite_seal_as_method_1(project)
    project.set_model_behavior(f"interrupt() if {IS_LATE_STEERED_REQUEST} else {AMPLIFYING_REPLY}")
    run_under_method_1(project)
    project.set_model_behavior(AMPLIFYING_REPLY)

    project.seal_and_commit("--upgrade")
    (result,) = project.run_verdicts().results
    project.commit_all()

    assert result["standing"] == "amended"
    assert project.run_audit().status == "clean"


def test_upgrade_does_not_hide_edit_after_start(project):
    rewrite_seal_as_method_1(project)
    project.set_model_behavior(f"interrupt() if {IS_LATE_STEERED_REQUEST} else {AMPLIFYING_REPLY}")
    run_under_method_1(project)
    project.replace_text("resamples=1000", "resamples=1000, above=3")

    assert project.run_cli("seal", "--upgrade").exit_code == 1
    project.seal_and_commit("--upgrade", "--amend", "A higher threshold.")
    assert project.run_audit().status == "violated"


@pytest.mark.parametrize("has_log", [True, False], ids=["from the log", "from the validity record"])
def test_every_output_marks_verdict_that_current_gates_would_void(project, has_log):
    project.write_spec(format_spec(study=f"STUDY.replace(example={EXAMPLE})", live="ATTENUATE", die="AMPLIFY"))
    project.set_model_behavior("'It is Paris.' if request.is_agent and request.item > 1 else " + AMPLIFYING_REPLY)
    rewrite_seal_as_method_1(project)
    run_under_method_1(project)
    if not has_log:
        assert "keeps method 1" in project.seal_and_commit("--upgrade").output
        shutil.rmtree(project.root / "runs")
    project.reset_counters()

    run = project.run_verdicts("--junitxml=junit.txt")
    outputs = [run.output, project.read_file("junit.txt"), project.run_pytest().output]
    outputs += [project.run_cli(*command).output for command in (["audit"], ["report", "--paper", "paper"])]
    outputs += map(project.read_file, ["runs/report.html", "paper/methods.md", "paper/table.csv"])

    assert run.results[0]["verdict"] == "ATTENUATE"
    assert run.results[0]["standing"] == "confirmatory"
    assert project.pop_load_count() == 0
    for output in outputs:
        assert "would void this verdict" in " ".join(output.split())
        assert "38 copied from the example" in " ".join(output.split())
    assert "would void" in project.read_file("paper/figures/forest.svg")
    assert "ATTENUATE (void)" in project.read_file("paper/table.md")
    assert project.run_audit().status == "clean"


def test_upgrade_of_released_project_changes_only_unrun_seal(released_project):
    result = run_module(released_project, "harness", "seal", "--upgrade")

    assert result.stdout.count("keeps method 1") == 8
    assert result.stdout.count(": upgraded") == 1
