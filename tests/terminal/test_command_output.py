"""`verdicts audit`, `report` and `plan` lead with findings and results, and count the unrun registrations."""

import os
import subprocess
import sys

import pytest
from projects import format_spec

UNRUN_COUNT = 11


@pytest.fixture
def large_project(project):
    """A project in which `gain/one` has run, and `UNRUN_COUNT` registrations on another model have not."""
    study = 'STUDY.replace(model=Model("fake://two"))'
    project.write_spec(format_spec(), *(format_spec(f"pending_{index}", study=study) for index in range(UNRUN_COUNT)))
    project.seal_and_commit()
    project.run_verdicts("-k", "gain")
    project.commit_all()
    return project


def test_unrun_registrations_take_one_line_unless_verbose(large_project):
    for command in ("audit", "report", "plan"):
        output = large_project.run_cli(command).output

        assert output.index("AMPLIFY") < output.index(f"{UNRUN_COUNT} not run ({UNRUN_COUNT} confirmatory)"), command
        assert "pending_" not in output, command
        assert "pending_10/one" in large_project.run_cli(command, "-v").output, command
    assert f"two {14 * UNRUN_COUNT} {560 * UNRUN_COUNT} 0" in " ".join(output.split())


def test_violation_comes_first_and_keyword_limits_audit(project):
    project.append_text(format_spec("other", study='STUDY.replace(model=Model("fake://two"))'))
    project.seal_run_and_commit()
    next(project.root.glob("prereg/other/one/finish-*.json")).unlink()
    project.commit_all()

    for command in ("audit", "report"):
        output = project.run_cli(command).output

        assert output.startswith("violated: 2 registrations"), command
        assert output.index("in: other/one") < output.index("AMPLIFY"), command
    selected = project.run_cli("audit", "-k", "gain")
    assert selected.exit_code == 0
    assert "Only registrations whose id contains 'gain'" in selected.output
    assert project.run_cli("audit", "-k", "other").exit_code == 10
    assert project.run_cli("audit", "-k", "absent").exit_code == 1


def test_plan_prints_shared_error_once(project):
    project.append_text(format_spec("other"))
    (project.root / "items.csv").unlink()

    result = project.run_cli("plan")

    assert result.exit_code == 1
    assert result.output.count("error:") == 1
    assert "The same holds for other/one." in result.output


def test_closed_pipe_ends_audit_quietly_without_success(project):
    read_descriptor, write_descriptor = os.pipe()
    os.close(read_descriptor)

    with os.fdopen(write_descriptor) as pipe:
        process = subprocess.run([sys.executable, "-m", "harness", "audit"], stdout=pipe, stderr=subprocess.PIPE)

    assert process.stderr == b""
    assert process.returncode == 141


def test_estimate_of_failed_gate_is_void_in_every_output(project):
    project.set_model_behavior("request.is_real and request.item < 9")
    project.seal_and_commit()

    run = project.run_verdicts()

    assert "That estimate is void." in run.output
    assert "GATE_FAIL: the estimate is void" in project.run_cli("audit").output
    assert "GATE_FAIL void - 40" in " ".join(project.run_cli("report").output.split())
