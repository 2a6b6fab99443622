"""Registrations on one question are listed together, and a choice among them after a look lowers the standing."""

import pytest
from pages import run_shell
from projects import format_items, format_spec
from scenarios import audit_registration, explore_study

from harness import Items


@pytest.fixture
def rival_project(small_project):
    """`gain/one` and `other/one` are sealed together, and differ in their dose."""
    small_project.append_text(format_spec("other", "STUDY.replace(doses=(5,))"))
    small_project.seal_and_commit()
    return small_project


def test_rivals_run_in_one_session_are_confirmatory(rival_project):
    first, second = rival_project.run_verdicts().results

    assert first["standing"] == "confirmatory"
    assert second["standing"] == "confirmatory"
    assert second["rivals"][0]["verdict"] == first["verdict"]


def test_unrun_rival_is_finding_that_names_both_commands(rival_project):
    assert rival_project.run_verdicts("-k", "gain").results[0]["standing"] == "unverifiable"

    output = rival_project.run_cli("audit").output

    assert "next: pytest --verdicts" in output
    assert 'or: verdicts withdraw other/one "REASON"' in output


def test_rival_withdrawn_before_any_look_keeps_standing(rival_project):
    rival_project.run_cli("withdraw", "other/one", "No compute.")

    run = rival_project.run_verdicts()

    assert run.results[0]["standing"] == "confirmatory"
    assert "rival: other/one predicts AMPLIFY; withdrawn (No compute.)" in run.output


def test_rival_withdrawn_after_run_lowers_standing_in_every_output(rival_project):
    rival_project.run_verdicts("-k", "gain")

    withdraw_result = rival_project.run_cli("withdraw", "other/one", "No compute.")
    run_shell("verdicts report --paper paper")

    assert "Its rival gain/one: standing: post hoc" in withdraw_result.output
    assert rival_project.run_audit().status == "clean"
    assert audit_registration(rival_project)["standing"] == "post hoc"
    assert "withdrawn after a look" in rival_project.run_cli("audit").output
    assert "withdrawn after a look" in rival_project.run_pytest().output
    assert "withdrawn after a look" in rival_project.read_file("runs/report.html")
    assert "withdrawn after a look" in rival_project.read_file("paper/methods.md")


def test_withdrawing_all_before_look_and_undoing_one_is_post_hoc(rival_project):
    for registration_id in ("gain/one", "other/one"):
        rival_project.run_cli("withdraw", registration_id, "No compute.")
    explore_study(rival_project)

    rival_project.list_records("withdrawal")[0].unlink()

    assert audit_registration(rival_project)["standing"] == "post hoc"


@pytest.mark.parametrize(("is_explored", "expected_standing"), [(False, "confirmatory"), (True, "post hoc")])
def test_withdrawn_rival_on_other_items_lowers_standing_only_if_seen(small_project, is_explored, expected_standing):
    small_project.write_file("other.csv", format_items(range(50, 58)))
    small_project.append_text(format_spec("other", "STUDY.replace(items=Items('other.csv'))"))
    small_project.seal_and_commit()
    if is_explored:
        explore_study(small_project, items=Items("other.csv"))

    small_project.run_cli("withdraw", "other/one", "No compute.")

    assert small_project.run_verdicts().results[0]["standing"] == expected_standing


def test_rival_sealed_after_run_does_not_lower_standing(small_project):
    small_project.seal_run_and_commit()
    small_project.append_text(format_spec("other", live="ATTENUATE", die="AMPLIFY"))
    small_project.seal_and_commit()

    small_project.run_cli("withdraw", "other/one", "It came too late.")

    assert audit_registration(small_project)["standing"] == "confirmatory"


def test_rival_deleted_with_its_branch_after_look_is_unverifiable(small_project):
    small_project.seal_and_commit()
    small_project.run_git("switch", "--create", "side")
    small_project.append_text(format_spec("other", live="ATTENUATE", die="AMPLIFY"))
    small_project.seal_and_commit()
    explore_study(small_project)

    small_project.run_git("switch", "main")
    small_project.run_git("branch", "-D", "side")

    assert small_project.run_verdicts().results[0]["standing"] == "unverifiable"


def test_comparisons_of_studies_are_no_rivals_of_one_study_or_of_each_other(small_project):
    studies = "{'low': STUDY, 'high': STUDY.replace(doses=(5,))}"
    small_project.append_text("\nfrom harness import roster\n")
    for name, body in {
        "difference": "coupling(rollouts['low']) - coupling(rollouts['high'])",
        "constant": "roster(rollouts, universal='constant')",
        "sign": "roster(rollouts, universal='sign')",
    }.items():
        small_project.append_text(format_spec(name, studies, live="BOUNDARY", body=body))
    small_project.seal_and_commit()

    results = small_project.run_verdicts("-k", "gain or constant").results
    small_project.commit_all()

    assert [result["rivals"] for result in results] == [[], []]
    assert small_project.run_audit().status == "clean"
