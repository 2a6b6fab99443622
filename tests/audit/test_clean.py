"""Ordinary changes keep the audit clean, and missing evidence is unverifiable instead of violated."""

import json
import shutil
import subprocess
import sys

import pytest
from fake_engine import BEHAVIOR_FILE
from projects import CHECKOUT, CUSTOM_SCORER_SOURCE, format_spec

import harness
from harness._utils.hashing import compute_digest
from harness.ledger.function_source import compute_code_digest


def assert_run_is_confirmatory_and_clean(project):
    assert project.run_verdicts().results[0]["standing"] == "confirmatory"
    project.commit_all()
    audit = project.run_audit("--run-code")
    assert audit.status == "clean", audit.findings


def reformat_spec(project):
    project.replace_text("layer=4, doses=(4,),", "doses=[4.0],  # a comment\n\n    layer = 4, seed=0,")
    project.replace_text("Return whether `text` hedges.", "Another docstring.")
    project.replace_text(
        're.sub("[.]", "", text.lower())', "(re.sub(\n        '[.]', '',  # dots\n        text.lower()))"
    )
    project.replace_text("def normalize_text(text):", "def normalize_text(text: str) -> str:")
    project.replace_text("    return coupling", '    """Why."""\n    return coupling')


def check_out_with_crlf(project):
    project.run_git("config", "core.autocrlf", "true")
    for file_name in project.run_git("ls-files").split():
        (project.root / file_name).unlink()
    project.run_git("checkout", ".")
    assert b"\r\n" in project.list_records("seal")[0].read_bytes()


def move_spec_and_data(project):
    (project.root / "moved").mkdir()
    project.run_git("mv", "items.csv", "pairs.csv", "moved")
    project.run_git("mv", "test_spec.py", "moved/test_renamed.py")


def add_second_spec(project):
    project.append_text(format_spec("other", "STUDY.replace(items=Items('pilot.csv'))"))
    project.seal_and_commit()


@pytest.mark.parametrize("apply_change", [reformat_spec, check_out_with_crlf, move_spec_and_data, add_second_spec])
def test_change_without_semantic_effect_keeps_audit_clean(project, apply_change):
    project.write_spec(CUSTOM_SCORER_SOURCE, format_spec())
    project.seal_run_and_commit()

    apply_change(project)

    assert_run_is_confirmatory_and_clean(project)


def test_fresh_clone_audits_clean_and_reruns_as_replication(project, tmp_path, monkeypatch):
    project.seal_run_and_commit()
    project.run_git("clone", ".", tmp_path / "a clone")
    project.root = tmp_path / "a clone"
    monkeypatch.chdir(project.root)

    audit = project.run_audit()

    assert audit.status == "clean"
    assert audit.findings == ""
    assert audit.results[0]["standing"] == "confirmatory"
    assert project.run_verdicts().results[0]["standing"] == "replication"


def test_project_in_repository_subdirectory_audits_clean(project, monkeypatch):
    paths = [path for path in project.root.iterdir() if path.is_file()]
    project.root = project.pytester.mkdir("study")
    for path in paths:
        path.rename(project.root / path.name)
    monkeypatch.chdir(project.root)

    project.seal_and_commit()

    assert_run_is_confirmatory_and_clean(project)


def test_runs_merged_from_two_clones_audit_clean(project):
    project.seal_and_commit()
    clone_names = ("one.txt", "two.txt")  # .gitignore excludes *.txt
    for clone_name in clone_names:
        clone_directory = project.root / clone_name
        project.run_git("clone", ".", clone_directory)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(project, "root", clone_directory)
            patch.chdir(clone_directory)
            project.run_verdicts()
            project.commit_all()

    for clone_name in clone_names:
        project.run_git("pull", "--no-rebase", "--no-edit", clone_name)

    audit = project.run_audit()
    assert audit.status == "clean"
    assert audit.results[0]["standing"] == "confirmatory"
    assert len(audit.results[0]["runs"]) == 2


@pytest.mark.parametrize(
    ("seal_arguments", "expected_after_data_flags", "is_draft_reported"),
    [((), [], True), (("--amend", "The dose was mistyped."), [False], False)],
    ids=["replaced", "amended"],
)
def test_resealing_before_any_data_keeps_audit_clean(
    project, seal_arguments, expected_after_data_flags, is_draft_reported
):
    project.seal_and_commit()
    project.replace_text("doses=(4,)", "doses=(5,)")

    project.seal_and_commit(*seal_arguments)

    assert_run_is_confirmatory_and_clean(project)
    audit = project.run_audit()
    assert [amendment["after_data"] for amendment in audit.results[0]["amendments"]] == expected_after_data_flags
    assert ("discarded draft" in audit.findings) == is_draft_reported


def test_seal_stays_valid_after_upgrade_adds_field_and_changes_default(project, monkeypatch):
    # Rewrite the seal as an earlier release would have written it.
    project.run_cli("seal")
    (seal_path,) = project.list_records("seal")
    seal = json.loads(seal_path.read_bytes())
    study = seal["registration"]["studies"]["main"]
    del study["positions"]
    study["agent"]["role"] = "An earlier default."
    seal["digest"] = compute_digest({key: value for key, value in seal.items() if key not in ("digest", "hints")})
    seal_path.unlink()
    seal_path.with_suffix(".md").unlink()
    seal_path.with_name(f"seal-{seal['digest'][:12]}.json").write_text(json.dumps(seal))
    project.commit_all()
    project.set_model_behavior(
        "request.is_real and request.item < (32 if 'An earlier default.' in request.prompt else 16)"
    )

    assert project.run_verdicts().results[0]["estimate"] == 2
    monkeypatch.setattr(harness, "__version__", "9.0")
    assert "unchanged" in project.seal_and_commit().output
    assert_run_is_confirmatory_and_clean(project)


def test_code_digest_is_independent_of_python_version():
    """The expected digest was computed under 3.11, 3.12 and 3.13."""
    source = "def f(text, *, k=(1, 2.5)):\n    return [f'{w!r:>{k}} {{x}}' for w in text if (n := w)] or b'' or None"

    assert compute_code_digest(source)[:16] == "290b60f2ef242dc3"


@pytest.mark.parametrize("copy_kind", ["shallow", "tarball", "squash"])
def test_copy_without_full_history_is_unverifiable(project, tmp_path, copy_kind):
    project.commit_all()
    project.seal_run_and_commit()
    copy_directory = tmp_path / "copy"
    if copy_kind == "shallow":
        project.run_git("clone", "--depth=1", project.root.as_uri(), copy_directory)
    else:
        project.run_git("reset", "--soft", "HEAD~2")
        project.commit_all()
        ignore = shutil.ignore_patterns(".git") if copy_kind == "tarball" else None
        shutil.copytree(project.root, copy_directory, ignore=ignore)

    audit = project.run_audit(copy_directory)

    assert audit.status == "unverifiable"
    assert audit.results[0]["standing"] == "unverifiable"
    assert audit.results[0]["verdict"] == "AMPLIFY"


def test_run_outside_git_repository_is_unverifiable(project):
    shutil.rmtree(project.root / ".git")
    project.run_cli("seal")

    assert project.run_verdicts().results[0]["standing"] == "unverifiable"


def test_project_without_seals_is_unverifiable(project):
    assert project.run_audit().status == "unverifiable"


def test_audit_imports_neither_torch_nor_pytest_nor_project_code(project):
    project.seal_run_and_commit()
    for file_name in ("conftest.py", "test_spec.py", BEHAVIOR_FILE):
        project.write_file(file_name, "raise SystemExit(99)")
    script = (
        "import sys, harness.cli\n"
        "assert harness.cli.main(['audit']) == 0\n"
        "assert 'torch' not in sys.modules\n"
        "assert 'pytest' not in sys.modules\n"
    )

    process = subprocess.run([sys.executable, "-P", "-c", script], cwd=project.root)

    assert process.returncode == 0


def test_this_repository_lists_all_registrations_without_violation(project):
    audit = project.run_audit(CHECKOUT)

    assert audit.status != "violated"
    assert len(audit.results) == 92
    assert len([result for result in audit.results if result["verdict"]]) == 7
