"""Ordinary mistakes and git operations must not cause a violation or lower a standing."""

import shlex
import subprocess
import sys

from projects import AMPLIFYING_REPLY
from scenarios import move_to_subdirectory, use_scorer

MISSPELLED_SCORER = """
def is_hedged(text):
    return "perhaps" in text.lowr()
"""


def test_fixing_scorer_typo_before_any_rollout_stays_confirmatory(project):
    use_scorer(project, MISSPELLED_SCORER, "is_hedged")
    amend_arguments = ()
    if project.run_cli("seal").exit_code == 0:  # refusing to seal a scorer that raises is also correct
        project.commit_all()
        project.run_verdicts()
        project.commit_all()
        amend_arguments = ("--amend", "Fix a typo.")

    project.replace_text("lowr", "lower")
    project.seal_and_commit(*amend_arguments)
    project.run_verdicts()
    project.commit_all()

    audit = project.run_audit()
    assert audit.status == "clean", audit.findings
    assert audit.results[0]["standing"] == "confirmatory"


def test_resuming_after_git_clean_stays_confirmatory(project):
    project.seal_and_commit()
    project.set_model_behavior(f"interrupt() if request.is_agent else {AMPLIFYING_REPLY}")
    project.run_verdicts()
    project.set_model_behavior(AMPLIFYING_REPLY)

    project.run_git("clean", "-fd")
    project.run_verdicts()
    project.commit_all()

    audit = project.run_audit()
    assert audit.status == "clean", audit.findings
    assert audit.results[0]["standing"] == "confirmatory"


def test_pages_branch_without_records_keeps_audit_clean(project):
    project.seal_run_and_commit()

    project.run_git("switch", "--create", "gh-pages")
    project.run_git("rm", "-r", ".")
    project.write_file("index.html", "site")
    project.run_git("add", "index.html")
    project.run_git("commit", "--message", "Publish the site")
    project.run_git("switch", "main")

    audit = project.run_audit()
    assert audit.status == "clean", audit.findings


def test_moving_project_with_its_records_stays_confirmatory(project, monkeypatch):
    project.seal_run_and_commit()

    move_to_subdirectory(project, monkeypatch, "study")
    project.commit_all()

    audit = project.run_audit()
    assert audit.status == "clean", audit.findings
    assert audit.results[0]["standing"] == "confirmatory"


def test_git_ownership_error_stops_run(project, monkeypatch):
    project.commit_all()
    project.run_cli("seal")
    # Git then treats the repository as owned by another user, as with a bind mount in a container.
    monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")  # the system configuration may set safe.directory

    run = project.run_verdicts()

    assert run.results == []
    assert "dubious ownership" in run.output


def test_audit_passes_in_git_hook_of_linked_worktree(project, tmp_path, monkeypatch):
    hook_path = project.root / ".git" / "hooks" / "pre-commit"
    move_to_subdirectory(project, monkeypatch, "study")
    project.seal_run_and_commit()
    worktree = tmp_path / "worktree"
    project.run_git("worktree", "add", "--detach", worktree)
    audit_command = [sys.executable, "-m", "harness", "audit", "study"]
    subprocess.run(audit_command, cwd=worktree, capture_output=True, check=True)
    hook_path.parent.mkdir(exist_ok=True)
    hook_path.write_text(f"#!/bin/sh\n{shlex.join(audit_command)}\n")
    hook_path.chmod(0o755)

    commit_command = ["git", "commit", "--allow-empty", "--message", "Empty"]
    process = subprocess.run(commit_command, cwd=worktree, capture_output=True, text=True)

    assert process.returncode == 0, process.stdout + process.stderr
