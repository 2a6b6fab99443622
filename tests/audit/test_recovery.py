"""`verdicts acknowledge` and `verdicts restore` lead to exit 0, and never raise a standing."""

import shutil

import pytest
from pages import run_shell
from scenarios import audit_registration, explore_study, move_to_subdirectory

REASON = "The limit was mistyped."


@pytest.fixture
def amended_project(small_project):
    """`gain/one` has run, and was then amended and acknowledged."""
    small_project.seal_run_and_commit()
    small_project.replace_text("resamples=1000", "resamples=1000, above=1.2")
    small_project.seal_and_commit("--amend", "A higher limit.")
    small_project.run_cli("acknowledge", "gain/one", REASON)
    small_project.commit_all()
    return small_project


def test_acknowledged_amendment_is_clean_and_shown_in_every_output(amended_project):
    run = amended_project.run_verdicts("--junitxml=junit.txt")
    report_output = run_shell("verdicts report --paper paper")
    audit = amended_project.run_audit()

    assert audit.status == "clean"
    assert audit.results[0]["standing"] == "amended"
    assert audit.results[0]["acknowledgements"][0]["reason"] == REASON
    assert run.results[0]["standing"] == "amended"
    assert REASON in run.output
    assert REASON in report_output
    assert REASON in amended_project.run_cli("audit").output
    for file_name in ("junit.txt", "runs/report.html", "paper/methods.md"):
        assert REASON in amended_project.read_file(file_name)


def test_acknowledgement_does_not_cover_later_deviation(amended_project):
    amended_project.replace_text("above=1.2", "above=1.3")

    amended_project.seal_and_commit("--amend", "A still higher limit.")

    assert amended_project.run_audit().status == "violated"


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (("gain/one", REASON), "no deviation to acknowledge"),
        (("gain/two", REASON), "There is no registration gain/two"),
        (("gain/one", " "), "needs a reason"),
        (("gain/one", "REASON"), "needs a reason"),
    ],
)
def test_invalid_acknowledgement_is_rejected(small_project, arguments, expected_message):
    small_project.seal_and_commit()

    assert expected_message in small_project.run_cli("acknowledge", *arguments).output
    assert small_project.list_records("acknowledgement") == []


def test_acknowledged_squash_is_clean_and_unverifiable(small_project):
    small_project.commit_all()
    small_project.seal_run_and_commit()
    small_project.run_git("reset", "--soft", "HEAD~2")
    small_project.commit_all()

    small_project.run_cli("acknowledge", "gain/one", "The branch was squashed.")

    assert small_project.run_audit().status == "clean"
    assert audit_registration(small_project)["standing"] == "unverifiable"


def test_acknowledged_unrecorded_look_stays_lowered_without_its_log(small_project):
    explore_study(small_project)
    shutil.rmtree(small_project.root / "prereg")
    small_project.delete_journal()
    small_project.seal_and_commit()

    for registration_id in ("gain/one", "_project"):
        small_project.run_cli("acknowledge", registration_id, "A record was lost.")

    assert small_project.run_audit().status == "clean"
    shutil.rmtree(small_project.root / "runs")
    assert audit_registration(small_project)["standing"] == "unverifiable"


@pytest.mark.parametrize("is_moved", [False, True], ids=["unmoved", "moved"])
def test_restore_repairs_deleted_and_damaged_records(small_project, monkeypatch, is_moved):
    small_project.seal_run_and_commit()
    small_project.list_records("finish")[0].unlink()
    small_project.list_records("choice")[0].write_text("{}")
    if is_moved:
        move_to_subdirectory(small_project, monkeypatch, "study")
    small_project.commit_all()
    assert small_project.run_audit().status == "violated"

    small_project.run_cli("restore")

    assert small_project.run_audit().status == "clean"
    assert audit_registration(small_project)["standing"] == "confirmatory"


def test_unreadable_repository_is_unverifiable_and_blocks_writing(small_project):
    small_project.seal_and_commit()
    small_project.write_file(".git/config", "[broken")

    assert "bad config" in small_project.run_audit().findings
    assert small_project.run_audit().status == "unverifiable"
    assert "bad config" in small_project.run_cli("seal").output
    assert "bad config" in small_project.run_verdicts("--explore").output
    assert small_project.list_records("start") == []


def test_run_from_copy_in_another_directory_is_audited_and_not_reported_as_deleted(small_project):
    small_project.seal_and_commit()
    small_project.run_verdicts()
    shutil.copytree(small_project.root / "prereg", small_project.root / "copy" / "prereg")
    small_project.run_git("clean", "-fd", "prereg")
    small_project.delete_journal()

    small_project.commit_all()

    assert small_project.run_audit().status == "clean"
    assert audit_registration(small_project)["verdict"] is not None
