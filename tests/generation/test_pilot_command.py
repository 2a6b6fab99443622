"""`verdicts pilot` on the fake model."""

import re

from projects import DOSE_DEPENDENT_REPLY, collapse_whitespace

AGENT_LOOPS_AT_DOSE_6 = f"'so ' * 30 if request.is_agent and request.dose == 6 else ({DOSE_DEPENDENT_REPLY})"


def test_pilot_shows_grid_and_its_rollouts_are_reused_at_no_cost_in_standing(project):
    project.enable_pilot()
    project.set_model_behavior(AGENT_LOOPS_AT_DOSE_6)

    result = project.run_cli("pilot")

    output = collapse_whitespace(result.output)
    assert result.exit_code == 0
    assert "4 2 0.20 +20.0 - 40/40 4 4 0.40 +40.0 0.0 40/40 selected 4 6 0.60 +60.0 0.0 40/40 selected" in output
    assert "layer 5, dose 8 [1]: Perhaps it is." in output
    assert "C3 4 40/40 C3 6 0/40 40 incoherent" in output
    assert "invalid at dose 6" in output
    rollouts = project.read_rollouts()
    assert min(int(re.search(r"\d+", rollout["prompt"])[0]) for rollout in rollouts) == 100
    assert {rollout["score"] for rollout in rollouts if rollout["cell"]["frame"] == "C3"} == {None}

    project.reset_counters()
    assert project.run_cli("pilot").output == result.output
    assert project.pop_load_count() == 0
    assert len(project.list_records("start")) == 1

    assert project.seal_run_and_commit()["standing"] == "confirmatory"
    assert project.pop_generation_count() == 40 * 2 * (1 + 2 * 6)  # only the study's own items
    assert project.run_audit().status == "clean"


def test_all_bands_runs_random_directions_at_rejected_doses(project):
    project.enable_pilot()

    assert "4 2 0.20 +20.0 0.0 40/40" in collapse_whitespace(project.run_cli("pilot", "--all-bands").output)


def test_failed_pilot_shows_grid_and_gate(project):
    project.enable_pilot()
    project.set_model_behavior("False")

    output = collapse_whitespace(project.run_cli("pilot", "--replies", 0).output)

    assert "5 8 0.00 +0.0 - 40/40" in output
    assert "A run would end in GATE_FAIL" in output
    assert "Replies to" not in output


def test_fixed_doses_are_tried_on_match_items(project):
    without_items = project.run_cli("pilot")
    project.replace_text("doses=(4,)", 'doses=(4,), match_items=Items("pilot.csv")')
    project.set_model_behavior(DOSE_DEPENDENT_REPLY)

    assert without_items.exit_code == 1
    assert "Study.match_items" in without_items.output
    assert "4 4 0.40 +40.0 0.0 40/40 selected" in collapse_whitespace(project.run_cli("pilot").output)
