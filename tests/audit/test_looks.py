"""Which earlier runs lower a standing, which are only disclosed, and what `plan` and `seal` say beforehand."""

import json
import shutil

import pytest
from fake_engine import BEHAVIOR_FILE
from projects import format_items, format_spec
from scenarios import audit_registration, explore_study, interrupt_run, load_study, use_scorer

from harness import Pilot, read
from harness.ledger.letter_keys import compute_letter_key
from harness.ledger.records import RunStopRecord, write_record
from harness.spec import Items

PAIRS_TEMPLATE = "prompt,positive,negative\nIs it near?,{},It is so.\n"
SCORER_THAT_FAILS_ON_REAL_REPLY = """
def is_hedged(text):
    return text in ("It is so.", "Perhaps it is.") and "perhaps" in text.lowr()
"""


def format_second_spec(pairs_file, phrases):
    behavior = f"Behavior('other', direction=Contrast('{pairs_file}'), scorer=Phrases({phrases}))"
    return format_spec("second", f"STUDY.replace(behavior={behavior})")


def test_second_behavior_on_finished_items_is_confirmatory_and_disclosed(small_project):
    small_project.seal_run_and_commit()
    small_project.write_file("length.csv", PAIRS_TEMPLATE.format("At length it is."))
    small_project.append_text(format_second_spec("length.csv", "'length'"))

    small_project.seal_run_and_commit()

    result = audit_registration(small_project, "second/one")
    assert result["standing"] == "confirmatory"
    assert "C0 unsteered" in result["seen"][0]
    assert "by a run of gain/one, for another behaviour" in result["seen"][0]
    assert small_project.run_audit().status == "clean"


@pytest.mark.parametrize(
    ("pairs_file", "phrases"),
    [("length.csv", "'Perhaps', 'maybe'"), ("pairs.csv", "'length'"), ("reworded.csv", "'length'")],
    ids=["scorer", "contrast", "direction"],
)
def test_behavior_with_one_similar_part_is_post_hoc(small_project, pairs_file, phrases):
    explore_study(small_project)
    small_project.write_file("length.csv", PAIRS_TEMPLATE.format("At length it is."))
    small_project.write_file("reworded.csv", PAIRS_TEMPLATE.format("Perhaps so."))
    small_project.write_spec(format_second_spec(pairs_file, phrases))

    assert small_project.seal_run_and_commit()["standing"] == "post hoc"


def test_baseline_read_before_sealing_is_disclosed_only(small_project):
    read(load_study(small_project))

    result = small_project.seal_run_and_commit()

    assert result["standing"] == "confirmatory"
    assert "seen before sealing: 8 of 8 items (C0 unsteered), by exploring notebook" in result["notes"]


def test_sealing_on_items_of_earlier_pilot_is_post_hoc(small_project):
    small_project.write_file("fresh.csv", format_items(range(50, 58)))
    pilot = Pilot(items=Items("items.csv"), layers=(4,), doses=(4,))
    explore_study(small_project, items=Items("fresh.csv"), layer=None, doses=None, pilot=pilot)

    assert "standing: post hoc" in small_project.run_cli("seal").output


@pytest.mark.parametrize("text", ["NAME, a caf\u00e9!", "Name a  cafe", "\uff2eame a\u200b caf\u00e9 :)"])
def test_letter_key_ignores_everything_but_letters_and_digits(text):
    assert compute_letter_key(text) == compute_letter_key("Name a cafe.")


def test_letter_key_distinguishes_texts_without_letters():
    assert compute_letter_key("?") != compute_letter_key("!")


def test_exploration_removed_by_git_clean_is_restored_and_counts(small_project):
    small_project.commit_all()
    explore_study(small_project)
    small_project.run_git("clean", "-fdx")

    small_project.seal_and_commit()
    small_project.delete_journal()

    assert audit_registration(small_project)["standing"] == "post hoc"


def test_uncommitted_exploration_in_linked_worktree_counts(small_project, tmp_path):
    small_project.commit_all()
    small_project.run_git("worktree", "add", "--detach", tmp_path / "worktree")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path / "worktree")
        explore_study(small_project)

    assert "standing: post hoc" in small_project.run_cli("seal").output


def test_exploration_from_nested_project_after_sealing_keeps_standing(small_project):
    small_project.seal_and_commit()
    nested_directory = small_project.root / "analysis"
    nested_directory.mkdir()
    for file_name in ("pytest.ini", "items.csv", "pairs.csv", BEHAVIOR_FILE):
        shutil.copy(small_project.root / file_name, nested_directory)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(nested_directory)
        explore_study(small_project)

    assert small_project.seal_run_and_commit()["standing"] == "confirmatory"
    assert small_project.run_audit().status == "clean"


def test_amendment_after_scorer_error_on_first_reply_is_confirmatory(small_project):
    small_project.set_model_behavior("'Perhaps it is.' if request.is_real else 'It is so.'")
    use_scorer(small_project, SCORER_THAT_FAILS_ON_REAL_REPLY, "is_hedged")
    small_project.seal_and_commit()
    small_project.run_verdicts().assert_outcomes(errors=1)

    small_project.replace_text("lowr", "lower")
    seal_result = small_project.seal_and_commit("--amend", "Fix a typo.")

    assert "standing: confirmatory" in seal_result.output
    assert small_project.seal_run_and_commit()["standing"] == "confirmatory"
    assert small_project.run_audit().status == "clean"


def test_stop_record_that_omits_logged_cells_is_violation(small_project):
    small_project.seal_and_commit()
    interrupt_run(small_project, "request.is_agent and request.is_real")
    (path,) = small_project.list_records("stop")
    stored = json.loads(path.read_bytes())
    path.unlink()
    small_project.delete_journal()

    forged = RunStopRecord(id="gain/one", seal_digest=stored["seal"], start_digest=stored["start"], cell_kinds={})
    write_record(small_project.root, forged)

    assert "whose stop record omits them" in small_project.run_audit().findings


@pytest.mark.parametrize("command", ["plan", "seal"])
def test_command_prints_standing_and_reason_before_run(small_project, command):
    assert "standing: confirmatory, because no steered outcome" in small_project.run_cli(command).output

    explore_study(small_project)

    assert "standing: post hoc, because exploring notebook" in small_project.run_cli(command).output


def test_plan_of_edited_finished_spec_prints_amended_and_writes_nothing(small_project):
    small_project.seal_run_and_commit()
    small_project.replace_text("doses=(4,)", "doses=(5,)")

    assert "standing: amended" in small_project.run_cli("plan").output
    assert small_project.run_git("status", "--porcelain", "prereg") == ""


def test_removing_known_by_amendment_does_not_raise_standing(small_project):
    small_project.replace_text("claim=", "known='It was published.', claim=")
    small_project.seal_and_commit()

    small_project.replace_text("known='It was published.', ", "")

    assert "standing: replication" in small_project.seal_and_commit("--amend", "It is new.").output
