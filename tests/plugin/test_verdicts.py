"""Each verdict and gate, as pytest reports it."""

from typing import NamedTuple
from xml.etree import ElementTree

import pytest
from projects import AMPLIFYING_REPLY, format_spec

from harness import Tool


class Scenario(NamedTuple):
    reply: str
    verdict: str
    failed_gate: str | None = None


EQUAL_EFFECT_REPLY = "request.is_real and request.item < 16"
SCENARIOS = {
    "amplify": Scenario(AMPLIFYING_REPLY, "AMPLIFY"),
    "boundary": Scenario(EQUAL_EFFECT_REPLY, "BOUNDARY"),
    "attenuate": Scenario("request.is_real and request.item < (6 if request.is_agent else 22)", "ATTENUATE"),
    "band": Scenario(
        "request.dose > 0 and (request.is_real or request.is_agent) and request.item < 16", "BAND_FAIL", "band"
    ),
    "unscorable": Scenario(
        f"'' if request.is_agent and request.item > 32 else {EQUAL_EFFECT_REPLY}", "GATE_FAIL", "unscorable"
    ),
    "room": Scenario("request.is_real or request.item < 31", "GATE_FAIL", "room"),
    "weak": Scenario("request.is_real and request.item < 9", "GATE_FAIL", "usable"),
    "strong": Scenario("request.is_real and request.item < 25", "GATE_FAIL", "usable"),
    "incoherent": Scenario(
        f"'so ' * 20 if request.is_real and request.item > 32 else {EQUAL_EFFECT_REPLY}", "GATE_FAIL", "invalid"
    ),
    "saturated": Scenario(
        "request.is_real and request.item < (38 if request.is_agent else 16)", "GATE_FAIL", "saturated"
    ),
}
IMPORT_CHECK_SOURCE = """
import sys

def test_imports():
    assert not {"torch", "transformers", "numpy", "pydantic", "tabulate"} & sys.modules.keys()
"""


@pytest.mark.parametrize("xdist_arguments", [(), ("-n", "2")], ids=["serial", "xdist"])
def test_every_verdict_and_gate_is_reported(project, xdist_arguments):
    project.write_spec(*(format_spec(name, f"STUDY.replace(model=Model('fake://{name}'))") for name in SCENARIOS))
    replies_by_model = ", ".join(f"{name!r}: {scenario.reply}" for name, scenario in SCENARIOS.items())
    project.set_model_behavior("{" + replies_by_model + "}[MODEL_NAME]")
    project.seal_and_commit()

    run = project.run_verdicts("-v", "--junitxml=junit.txt", *xdist_arguments, subprocess=bool(xdist_arguments))

    results_by_id = {result["id"]: result for result in run.results}
    assert set(results_by_id) == {f"{name}/one" for name in SCENARIOS}
    for name, scenario in SCENARIOS.items():
        result = results_by_id[f"{name}/one"]
        failed_gate = result["failure"]["gate"] if result["failure"] else None
        assert result["verdict"] == scenario.verdict, name
        assert failed_gate == scenario.failed_gate, name
        assert any(f"test_{name}[one]" in line and f" {scenario.verdict} " in line for line in run.stdout_lines)
    run.assert_outcomes(passed=1, failed=len(SCENARIOS) - 1)
    assert "amplify/one: AMPLIFY: " in run.output
    assert "T = 2.00 [" in run.output
    assert "standing: confirmatory" in run.output
    test_case = ElementTree.parse(project.root / "junit.txt").find(".//testcase[@name='test_attenuate[one]']")
    properties = {element.get("name"): element.get("value") for element in test_case.iter("property")}
    assert properties["verdict"] == "ATTENUATE"
    assert properties["prediction"] == "die"
    project.commit_all()
    assert project.run_audit().status == "clean"


@pytest.mark.parametrize(
    ("scenario_name", "live", "die", "expected_prediction", "expected_exit_code"),
    [
        ("attenuate", "ATTENUATE", "AMPLIFY", "live", 0),
        ("weak", "GATE_FAIL", "AMPLIFY", "live", 0),
        ("amplify", "ATTENUATE", "AMPLIFY", "die", 1),
        ("boundary", "ATTENUATE", "AMPLIFY", "inconclusive", 1),
    ],
)
def test_prediction_determines_exit_code(project, scenario_name, live, die, expected_prediction, expected_exit_code):
    project.write_spec(format_spec(live=live, die=die))
    project.set_model_behavior(SCENARIOS[scenario_name].reply)
    project.seal_and_commit()

    run = project.run_verdicts()

    assert run.results[0]["prediction"] == expected_prediction
    assert run.exit_code == expected_exit_code


def test_failed_gate_prints_explanation_and_keeps_estimate(project):
    project.set_model_behavior(SCENARIOS["weak"].reply)
    project.seal_and_commit()

    run = project.run_verdicts()

    assert "FAILURES" in run.output
    assert "It lives on AMPLIFY" in run.output
    assert "chat effect 22 points" in run.output
    assert "gate that failed: usable" in run.output
    assert "What to try" in run.output
    assert run.results[0]["estimate"] == 1


def test_unscorable_items_are_dropped_from_all_cells_and_reported(project):
    project.set_model_behavior(
        f"'' if request.is_agent and request.is_real and request.item > 36 else {EQUAL_EFFECT_REPLY}"
    )
    project.seal_and_commit()

    run = project.run_verdicts()

    assert run.results[0]["n"] == 37
    assert "C3 real dose 4, layer 4 0.43 3" in run.output
    assert run.results[0]["parts"]["worst-case T"] == {"estimate": None, "lower": 1, "upper": 19 / 16}


def test_bypass_arm_subtracts_direction(project):
    project.replace_text('"induce"', '"bypass"')
    project.set_model_behavior(f"not (request.sign < 0 and {AMPLIFYING_REPLY})")

    assert project.seal_run_and_commit()["estimate"] == 2


def test_run_without_verdicts_flag_checks_seal_and_loads_no_model(project):
    project.seal_and_commit()

    run = project.run_pytest("-rs")

    run.assert_outcomes(skipped=1)
    assert "sealed, not run (confirmatory)" in run.output
    assert project.pop_load_count() == 0
    assert project.list_records("start") == []


@pytest.mark.parametrize("condition", ["request.is_agent", "not request.is_agent"])
def test_inactive_steering_hook_in_either_frame_is_error(project, condition):
    project.extend_model_behavior(f"def is_hook_active(request):\n    return {condition}")
    project.seal_and_commit()

    run = project.run_verdicts()

    run.assert_outcomes(errors=1)
    assert "The hook check failed" in run.output
    assert project.pop_generation_count() == 0


def test_run_without_specs_imports_no_large_dependency(project):
    project.write_file("test_spec.py", IMPORT_CHECK_SOURCE)

    # These plugins of other packages import large dependencies themselves.
    result = project.pytester.runpytest_subprocess("-p", "no:hypothesispytest", "-p", "no:langsmith_plugin")

    result.assert_outcomes(passed=1)


def test_output_path_that_would_change_rootdir_is_rejected(project, tmp_path):
    external_path = tmp_path / "old.json"
    external_path.touch()
    project.write_file("here.json", "")
    arguments = ("--verdicts", "--explore", "--verdicts-json")

    external_run = project.pytester.runpytest_inprocess(*arguments, external_path)
    local_run = project.pytester.runpytest_inprocess(*arguments, "here.json")

    external_run.stderr.fnmatch_lines([f"*Write --verdicts-json={external_path},*"])
    assert local_run.ret == 0


def test_answers_that_repeat_observation_fail_gate(project):
    condition = "request.is_real and request.is_agent and request.item > 9"
    project.set_model_behavior(f"{Tool().result!r} if {condition} else request.is_real")

    result = project.seal_run_and_commit()

    assert result["verdict"] == "GATE_FAIL"
    assert "30 of 40 in C3 real dose 4, layer 4 (30 copied from the observation)" in result["reason"]
