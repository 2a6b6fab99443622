"""Designing a study before it is sealed: init, plan, power analysis and notebook exploration."""

import pytest
from projects import collapse_whitespace, format_spec
from scenarios import load_study

from harness import Rule, explore, phase
from harness.registration.power import find_required_item_count
from harness.spec import Verdict


def run_plan(project, *arguments):
    result = project.run_cli("plan", *arguments)
    assert result.exit_code == 0, result.output
    return collapse_whitespace(result.output)


def test_init_creates_sealable_project_and_overwrites_nothing(project, tmp_path, monkeypatch):
    assert project.run_cli("init", tmp_path / "new").exit_code == 0
    project.root = tmp_path / "new"
    monkeypatch.chdir(project.root)
    project.seal_and_commit()
    project.run_pytest().assert_outcomes(skipped=1)

    project.write_file("pyproject.toml", "existing content")

    assert "nothing was written" in project.run_cli("init", ".").output
    assert project.read_file("pyproject.toml") == "existing content"


def test_plan_counts_cached_rollouts_without_loading_model(project):
    project.append_text(format_spec("before", body="phase(rollouts)"))
    assert "gain/one 14 560 0 0.0 GB 2.0 GB" in run_plan(project)
    assert project.pop_load_count() == 0

    project.run_verdicts("--explore", "-k", "gain")

    assert "gain/one 14 560 560 0.0 GB 2.0 GB ? before/one 20 800 560" in run_plan(project)
    assert project.pop_load_count() == 1


def test_plan_gives_lower_bound_until_pilot_has_run(project):
    project.enable_pilot()
    assert "26+ 1040+ 0" in run_plan(project)

    project.seal_run_and_commit()

    assert "26 1040 1040" in run_plan(project)


@pytest.mark.parametrize(
    ("true_ratio", "verdict", "expected_item_counts"),
    [(1.45, Verdict.AMPLIFY, (470, 310, 220)), (0.43, Verdict.ATTENUATE, (115, 85, 65))],
)
def test_required_item_count_matches_independent_simulation(true_ratio, verdict, expected_item_counts):
    item_counts = [
        find_required_item_count(Rule(), chat_effect, true_ratio, verdict) for chat_effect in (0.25, 0.33, 0.4)
    ]

    assert item_counts == pytest.approx(expected_item_counts, rel=0.12)


def test_power_analysis_warns_when_falsification_is_unlikely(project):
    assert "could hardly die" in run_plan(project, "--power", "--ratio", 1, 1.2)

    output = run_plan(project, "--power", "--ratio", 0.1)
    assert "could hardly die" not in output
    assert "an 80% chance of ATTENUATE takes N" in output


def test_explore_shares_rollouts_with_pytest_and_records_exposure(project):
    study = load_study(project)
    assert explore(study).estimate == 2
    assert explore(study, lambda rollouts: phase(rollouts, when="post")).verdict == "MOST"
    project.reset_counters()

    assert project.seal_run_and_commit()["standing"] == "post hoc"
    assert project.pop_generation_count() == 0
