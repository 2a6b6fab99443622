"""The commands, the hook and the CI recipe on the audit's page run as written."""

import yaml
from pages import find_code_blocks, run_shell
from projects import CHECKOUT


def load_yaml_block(containing):
    return yaml.safe_load(find_code_blocks("audit", "yaml", containing)[0])


def test_researcher_commands_reach_clean_audit(project):
    output = run_shell(find_code_blocks("audit", "sh", "verdicts plan")[0])
    assert "gain/one: confirmatory" in output

    project.replace_text("resamples=1000", "resamples=1000, above=1.2")
    output = run_shell(find_code_blocks("audit", "sh", "acknowledge")[0])

    assert "gain/one: amended" in output
    assert "clean: 1 registration" in output


def test_hook_accepts_new_seal_and_rejects_deleted_record(project):
    (shipped_hook,) = yaml.safe_load((CHECKOUT / ".pre-commit-hooks.yaml").read_text())
    (documented_hook,) = load_yaml_block("repos:")["repos"][0]["hooks"]
    assert documented_hook["entry"] == shipped_hook["entry"]
    hook_path = project.root / ".git" / "hooks" / "pre-commit"
    hook_path.parent.mkdir(exist_ok=True)
    hook_path.write_text(f"#!/bin/sh\n{shipped_hook['entry']}\n")
    hook_path.chmod(0o755)
    project.run_cli("seal")

    run_shell("git add --all && git commit --message Seal")
    project.run_verdicts()
    project.list_records("seal")[0].unlink()

    assert "next: verdicts restore" in run_shell("! git commit --all --message Delete")


def test_ci_recipe_audits_detached_clone(project, tmp_path):
    checkout_step, *_, audit_step = load_yaml_block("jobs:")["jobs"]["audit"]["steps"]
    project.seal_run_and_commit()
    project.run_git("clone", ".", tmp_path / "clone")

    output = run_shell(f"cd '{tmp_path / 'clone'}' && git switch --detach && {audit_step['run']}")

    assert checkout_step["with"]["fetch-depth"] == 0
    assert "gain/one: confirmatory" in output
