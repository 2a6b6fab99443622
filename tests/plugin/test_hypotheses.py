"""Curves, effects, means, fractional scores and interim looks, from the seal to the audit and the report."""

import json

import pytest
from projects import ITEM_COUNT, ROLLOUT_COUNT, collapse_whitespace, format_items, format_spec

from harness.audit.recompute_checks import check_run_inputs, recompute_measurement
from harness.ledger.records import RunResultRecord, Seal
from harness.ledger.store import Ledger

# The EC50 is 4 in chat and 2 in the agent, and both curves reach 32 of the 40 items.
CURVE_REPLY = "request.is_real and request.item % 100 < 32 / (1 + ((2 if request.is_agent else 4) / request.dose) ** 3)"
CURVE_PILOT = 'pilot=Pilot(items=Items("pilot.csv"), layers=(4, 5), doses=({doses}))'
GRADED_SCORER_SOURCE = """
def grade_hedging(answer):
    return 0.625 if "Perhaps" in answer else 0.125

STUDY = STUDY.replace(behavior=STUDY.behavior.replace(scorer=grade_hedging))
"""
UNSTEERED_STUDY = "STUDY.replace(behavior=STUDY.behavior.replace(direction=None), layer=None, doses=None)"
ALL_ITEMS_REPLY = "request.is_real and request.item % 4 > 0"


def write_interim_spec(project, interim="(20, 30)", **spec_arguments):
    project.write_spec(format_spec(**spec_arguments).replace("resamples=1000", f"resamples=1000, interim={interim}"))


def load_first_run(project):
    ledger = Ledger(project.root)
    return ledger, ledger.list_records(Seal)[0], ledger.list_records(RunResultRecord)[0]


@pytest.mark.parametrize("pilot_doses", ["1, 2", "8, 16, 32"])
def test_pilot_ladder_spans_curve_and_potency_is_audited(project, pilot_doses):
    project.write_spec(format_spec(body="potency(rollouts)"))
    project.replace_text("layer=4, doses=(4,)", CURVE_PILOT.format(doses=pilot_doses))
    project.set_model_behavior(f"request.layer == 5 and {CURVE_REPLY}")

    result = project.seal_run_and_commit()

    assert result["verdict"] == "AMPLIFY"
    assert result["estimate"] == pytest.approx(2, rel=0.05)
    assert len(result["doses"]) == 7
    assert result["doses"][0]["chat"] < 0.1
    assert result["doses"][-1]["chat"] > 0.75
    assert project.run_audit().status == "clean"


def test_pilot_without_effect_closes_curve_study(project):
    project.write_spec(format_spec(body="efficacy(rollouts)"))
    project.replace_text("layer=4, doses=(4,)", CURVE_PILOT.format(doses="2, 4"))
    project.set_model_behavior("False")

    result = project.seal_run_and_commit()

    assert "in the pilot, no valid dose has a chat effect of 25 points" in result["reason"]
    assert project.run_audit().status == "clean"


def test_exported_curve_gives_same_potency_in_analyze(project):
    project.write_spec(format_spec(study="STUDY.replace(doses=(1, 2, 4, 8, 16))", body="potency(rollouts)"))
    project.set_model_behavior(CURVE_REPLY)
    result = project.seal_run_and_commit()
    assert project.run_cli("report", "--paper", "paper").exit_code == 0
    arguments = ("analyze", "paper/outcomes/gain--one.csv", "--arm", "induce", "--instrument")

    analyzed = json.loads(project.run_cli(*arguments, "potency", "--json", "--plot", "curves.svg").output)

    assert analyzed["estimate"] == result["estimate"]
    assert "the agent (C3): EC50" in project.read_file("curves.svg")
    assert "the agent (C3): EC50" in project.read_file("paper/figures/gain--one.svg")
    assert "LOWER" in project.run_cli(*arguments, "equivalent-dose", "--dose", 4).output
    assert "effect (points) = 72.5" in project.run_cli(*arguments, "effect", "--frame", "C3").output
    assert "needs --dose" in project.run_cli(*arguments, "equivalent-dose").output
    assert "--frame is valid only" in project.run_cli(*arguments, "potency", "--frame", "C0").output


def test_chat_effect_with_fractional_scores_runs_only_chat(project):
    project.write_spec(GRADED_SCORER_SOURCE, format_spec(body="effect(rollouts)"))

    result = project.seal_run_and_commit()

    assert result["estimate"] == 20
    assert {rollout["cell"]["frame"] for rollout in project.read_rollouts()} == {"C0"}
    assert project.pop_generation_count() == ROLLOUT_COUNT // 2
    assert project.run_audit("--run-code").status == "clean"
    assert project.run_cli("report", "--paper", "paper").exit_code == 0
    assert ",0.625," in project.read_file("paper/outcomes/gain--one.csv")


def test_looking_at_unsteered_study_lowers_its_standing(project):
    project.write_spec(format_spec(study=UNSTEERED_STUDY, body="mean(rollouts)"))
    project.set_model_behavior("request.item < 36")
    assert project.run_verdicts("--explore").results[0]["estimate"] == 0.9
    assert project.pop_generation_count() == ITEM_COUNT

    assert project.seal_run_and_commit()["standing"] == "post hoc"


def test_changed_number_in_expression_breaks_seal(project):
    project.write_spec(format_spec(body="effect(rollouts, frame='C3') - 1.5 * effect(rollouts)"))
    assert project.seal_run_and_commit()["estimate"] == 20

    project.replace_text("1.5 *", "1.25 *")

    assert "analysis.right.left.value: 1.5 -> 1.25" in project.run_verdicts().output


def test_run_resumes_and_generates_only_up_to_stopping_look(project):
    write_interim_spec(project, body="effect(rollouts)")
    project.set_model_behavior(f"interrupt() if request.is_real and request.item > 20 else {ALL_ITEMS_REPLY}")
    project.seal_and_commit()
    assert project.run_verdicts().results == []
    project.set_model_behavior(ALL_ITEMS_REPLY)

    (result,) = project.run_verdicts().results

    assert result["verdict"] == "AMPLIFY"
    assert result["n"] == 20
    assert [look["items"] for look in result["looks"]] == [20]
    assert len(project.read_rollouts()) == 7 * 20
    project.commit_all()
    project.reset_counters()
    assert project.run_verdicts().results[0]["standing"] == "confirmatory"
    assert project.pop_load_count() == 0
    assert project.run_audit().status == "clean"
    assert project.run_cli("report", "--html", "report.html").exit_code == 0
    assert "<td>20 items</td>" in project.read_file("report.html")


def test_interrupted_look_records_steered_rollouts_of_every_study(project):
    studies = "{'first': STUDY, 'second': STUDY.replace(layer=5)}"
    write_interim_spec(project, study=studies, body="effect(rollouts['first']) - effect(rollouts['second'])")
    project.set_model_behavior("interrupt() if request.layer == 5 and not request.is_real else False")
    project.seal_and_commit()

    project.run_verdicts()

    assert "C0 steered" in project.read_records("stop")[0]["kinds"]["second"]


def test_audit_rejects_stop_that_rule_does_not_give(project):
    write_interim_spec(project)
    project.set_model_behavior("request.is_real and request.item % 2")
    assert [look["items"] for look in project.seal_run_and_commit()["looks"]] == [20, 30, 40]
    ledger, seal, result = load_first_run(project)
    assert recompute_measurement(ledger, seal, result).verdict == "BOUNDARY"

    shortened = result.model_copy(update={"tables": {"main": result.tables["main"].select_rows(range(30))}})

    assert recompute_measurement(ledger, seal, shortened) is None
    assert "does not have the items" in next(check_run_inputs(ledger, seal, shortened)).text


def test_samples_and_clusters_reach_record_and_audit(project):
    rows = format_items(range(ITEM_COUNT)).splitlines()
    project.write_file("items.csv", "prompt,topic\n" + "".join(f"{row},{i // 2}\n" for i, row in enumerate(rows[1:])))
    study = "STUDY.replace(items=Items('items.csv', cluster='topic'), sampling=Sampling(samples=2))"
    write_interim_spec(project, "(10, 21)", study=study, body="effect(rollouts)")
    project.set_model_behavior(ALL_ITEMS_REPLY)

    result = project.seal_run_and_commit()

    assert result["n"] == 22  # the first look has too few clusters to stop, and the second completes its last one
    assert project.run_audit().status == "clean"
    ledger, seal, record = load_first_run(project)
    table = record.tables["main"]
    unclustered = record.model_copy(update={"tables": {"main": table.model_copy(update={"clusters": table.items})}})
    assert "does not have the items" in next(check_run_inputs(ledger, seal, unclustered)).text


@pytest.mark.parametrize(
    ("spec_arguments", "expected_message"),
    [
        ({"body": "potency(rollouts)"}, "Study.doses needs at least 4 doses, got 1"),
        ({"body": "effect(rollouts, dose=5)"}, "dose 5 is not among Study.doses"),
        ({"body": "effect(rollouts, dose=0)"}, "dose 0 is not among Study.doses"),
        ({"body": "mean(rollouts, frame='C9')"}, "C9"),
        ({"body": "effect(rollouts)", "study": UNSTEERED_STUDY}, "Behavior.direction is None"),
        ({"body": "survival(rollouts)", "study": "STUDY.replace(layer=(4, 5))"}, "needs one Study.layer"),
        (
            {"body": "equivalent_dose(rollouts, dose=9)", "study": "STUDY.replace(doses=(1, 2, 4, 8))"},
            "dose must lie within Study.doses",
        ),
        ({"interim": "(20, 40)"}, "Rule.interim must be below the 40 items"),
        ({"interim": "(30, 20)"}, "Rule.interim: must be item counts in ascending order"),
        ({"interim": "(20,)", "body": "layer_shift(rollouts, layers=(4, 5))"}, "Rule.interim needs a resampled"),
    ],
)
def test_bad_combination_is_rejected_before_sealing(project, spec_arguments, expected_message):
    write_interim_spec(project, **{"interim": "()"} | spec_arguments)

    result = project.run_cli("seal")

    assert result.exit_code == 1
    assert expected_message in collapse_whitespace(result.output)
    assert not (project.root / "prereg").exists()


def test_power_reports_effect_and_rollouts_saved(project):
    write_interim_spec(project, "(20,)", body="effect(rollouts)")

    output = collapse_whitespace(project.run_cli("plan", "--power", "--effect", 90, "--ratio", 1).output)

    assert "lives dies rollouts saved" in output
    assert "90 100% 0% 0% 0% 0% 100% 0% 50%" in output
    assert "At effect = 90, an 80% chance of AMPLIFY takes N = 8" in output
