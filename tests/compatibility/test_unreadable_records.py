"""Method versions, sealed imports, and the findings for files that this version cannot read."""

import json
import subprocess
from pathlib import Path

import pytest
from format1_project import run_module

from harness import Session
from harness._utils.hashing import compute_digest
from harness.audit.auditor import AuditConfig, audit_project
from harness.datasets.prompt_store import PromptStore
from harness.ledger.diff import apply_sealed_defaults
from harness.ledger.records import CorruptRecordError, RunStartRecord, UnsupportedFormatError, parse_record
from harness.ledger.resolve import ResolvedInputs
from harness.ledger.sealing import get_matching_seal
from harness.ledger.store import Ledger
from harness.registration.model import CURRENT_METHOD

PUBLIC_IMPORT = "from harness import Session as Session"
FORMAT1_IMPORT = "from harness.episodes.tools import Session as Session"


def run_git(project, *args):
    identity = "-c", "user.name=test", "-c", "user.email=test@example.org"
    subprocess.run(["git", *identity, *args], cwd=project, check=True, capture_output=True)


def commit_records(project):
    run_git(project, "add", "--all", "prereg")
    run_git(project, "commit", "--message", "Change records")


def edit_spec(project, old, new):
    spec_path = project / "test_studies.py"
    assert old in spec_path.read_text()
    spec_path.write_text(spec_path.read_text().replace(old, new))


def find_record(project, spec_name, kind):
    (path,) = (project / "prereg" / spec_name / "small").glob(f"{kind}-*.json")
    return path


def read_record(project, spec_name, kind):
    return json.loads(find_record(project, spec_name, kind).read_bytes())


def write_stored_record(project, stored):
    """Write the JSON object `stored` with a valid digest and file name, as another release would."""
    digest = compute_digest({key: value for key, value in stored.items() if key not in ("digest", "hints")})
    path = project / "prereg" / stored["id"] / f"{stored['kind']}-{digest[:12]}.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(stored | {"digest": digest}))
    return path


def build_new_seal(project):
    """Return the JSON object of a seal for the registration `new/small`."""
    stored = read_record(project, "unrun", "seal") | {"format": 2, "id": "new/small"}
    stored["registration"]["name"] = "new"
    return stored


def run_audit(project):
    return audit_project(Ledger(project), AuditConfig(recompute=False))


def list_problems(report):
    """Return the findings of `report` that affect its status."""
    findings = [*report.findings, *(finding for result in report.results for finding in result.findings)]
    return [finding for finding in findings if finding.level != "note"]


def test_seal_without_method_has_method_1(released_project):
    seal = Ledger(released_project).get_current_seal("unrun/small")

    assert seal.registration.method == 1


def test_new_seal_has_format_2_and_implicit_current_method(released_project):
    edit_spec(released_project, 'register("unrun"', 'register("new"')

    run_module(released_project, "harness", "seal")

    stored = read_record(released_project, "new", "seal")
    assert stored["format"] == 2
    assert stored["registration"]["method"] == CURRENT_METHOD
    assert "method" not in stored["hints"]["written"]


def test_spec_takes_method_from_its_seal(released_project):
    seal = Ledger(released_project).get_current_seal("unrun/small")
    registration = seal.registration.model_copy(update={"method": CURRENT_METHOD + 1})

    assert apply_sealed_defaults(registration, seal).method == 1


@pytest.mark.parametrize(
    ("edit_seal", "expected_text"),
    [
        (lambda stored: stored.update(format=3), "has format 3"),
        (lambda stored: stored.update(kind="endorsement"), "unknown kind 'endorsement'"),
        (lambda stored: stored.update(signature=""), "fields that this version cannot read"),
        (lambda stored: stored["registration"].update(method=CURRENT_METHOD + 1), f"has method {CURRENT_METHOD + 1}"),
        (lambda stored: stored["registration"]["analysis"].update(kind="absent"), "Unknown instrument 'absent'"),
        (lambda stored: stored["registration"]["analysis"].update(frame="absent"), "Unknown frame 'absent'"),
    ],
    ids=["format", "kind", "field", "method", "instrument", "frame"],
)
def test_unsupported_record_is_unverifiable(released_project, edit_seal, expected_text):
    stored = build_new_seal(released_project)
    edit_seal(stored)
    path = write_stored_record(released_project, stored)
    commit_records(released_project)

    (finding,) = list_problems(run_audit(released_project))

    assert finding.level == "unverifiable"
    assert path.name in finding.text
    assert expected_text in finding.text


def test_references_to_unsupported_seal_are_not_violations(released_project):
    stored_seal = build_new_seal(released_project)
    stored_seal["registration"]["analysis"]["kind"] = "absent"
    seal_path = write_stored_record(released_project, stored_seal)
    seal_path.with_suffix(".md").write_text("# Preregistration")
    commit_records(released_project)
    seal_digest = json.loads(seal_path.read_bytes())["digest"]
    stored_start = read_record(released_project, "vector", "start")
    stored_start["seals"].append(seal_digest)
    write_stored_record(released_project, stored_start)
    write_stored_record(released_project, stored_start | {"id": "new/small", "seal": seal_digest, "exposure": []})
    commit_records(released_project)

    (finding,) = list_problems(run_audit(released_project))

    assert finding.level == "unverifiable"
    assert seal_path.name in finding.text


def test_unsupported_record_blocks_sealing_with_upgrade_advice(released_project):
    write_stored_record(released_project, {"format": 2, "kind": "endorsement", "id": "unrun/small"})

    result = run_module(released_project, "harness", "seal", "-k", "unrun")

    assert result.returncode == 1
    assert "Upgrade pytest-verdicts" in result.stdout + result.stderr
    assert "Restore it from git" not in result.stdout + result.stderr


def test_python_field_name_is_not_accepted_as_stored_key(released_project):
    stored = read_record(released_project, "function", "start")
    stored["seal_digest"] = stored.pop("seal")
    assert "seal_digest" in RunStartRecord.model_fields
    path = write_stored_record(released_project, stored)

    with pytest.raises(UnsupportedFormatError):
        parse_record(path.relative_to(released_project).as_posix(), path.read_bytes())


def test_record_under_another_path_is_corrupt(released_project):
    content = find_record(released_project, "function", "start").read_bytes()

    with pytest.raises(CorruptRecordError, match="was moved"):
        parse_record("prereg/other/small/start-000000000000.json", content)


def test_new_seal_imports_public_name_from_package(released_project):
    edit_spec(released_project, 'register("environment"', 'register("new"')

    run_module(released_project, "harness", "seal")

    assert PUBLIC_IMPORT in read_record(released_project, "new", "seal")["hints"]["code"].values()


def test_format1_function_loads_from_sealed_source(released_project):
    ledger = Ledger(released_project)
    registration = ledger.get_current_seal("environment/small").registration
    inputs = ResolvedInputs(PromptStore(Path()))

    seal = get_matching_seal(ledger, registration, inputs)
    open_session = registration.studies["main"].environment.open.load(seal.metadata.code_by_digest)

    assert FORMAT1_IMPORT in inputs.code_by_digest.values()
    assert isinstance(open_session("A request."), Session)


def test_amendment_keeps_format1_import(released_project):
    edit_spec(released_project, "Environment(open_shop)))", "Environment(open_shop)), die=GATE_FAIL)")

    result = run_module(released_project, "harness", "seal", "--amend", "A typo.")

    amendment = Ledger(released_project).get_current_seal("environment/small")
    assert amendment.reason == "A typo."
    assert FORMAT1_IMPORT in amendment.metadata.code_by_digest.values()
    assert "code of Session" not in result.stdout


def test_edit_of_format1_function_is_reported_without_its_import(released_project):
    edit_spec(released_project, '"Added."', '"Removed."')

    result = run_module(released_project, "harness", "seal")

    assert "code of open_shop" in result.stdout + result.stderr
    assert "code of Session" not in result.stdout + result.stderr


@pytest.mark.parametrize(
    "path",
    ["notes.txt", "unrun/small/notes.json", "unrun/small/seal-000000000000.md", "other/small/result-0a.json"],
)
def test_unknown_file_is_unverifiable_until_removed(released_project, path):
    file = released_project / "prereg" / path
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text("{}")
    commit_records(released_project)

    (finding,) = list_problems(run_audit(released_project))
    file.unlink()
    commit_records(released_project)

    assert finding.level == "unverifiable"
    assert f"prereg/{path}" in finding.text
    assert "Move it out of prereg/" in finding.text
    assert run_audit(released_project).status == "clean"


def test_temporary_files_metadata_files_and_timestamps_are_not_unknown(released_project):
    seal_path = find_record(released_project, "unrun", "seal")
    for name in (".DS_Store", ".gitattributes", f".{seal_path.name}.123.partial", f"{seal_path.stem}.tsr"):
        seal_path.with_name(name).write_text("")

    assert run_audit(released_project).status == "clean"


@pytest.mark.parametrize("location", ["history", "branch"])
@pytest.mark.parametrize(("is_corrupt", "expected_level"), [(False, "unverifiable"), (True, "violated")])
def test_unreadable_record_outside_working_tree_is_reported(released_project, location, is_corrupt, expected_level):
    if location == "branch":
        run_git(released_project, "switch", "--create", "side")
    path = write_stored_record(released_project, read_record(released_project, "vector", "finish") | {"format": 3})
    if is_corrupt:
        path.write_text(path.read_text()[:100])
    commit_records(released_project)
    if location == "branch":
        run_git(released_project, "switch", "-")
    else:
        path.unlink()
        commit_records(released_project)

    (finding,) = list_problems(run_audit(released_project))

    assert finding.level == expected_level
    assert path.name in finding.text
    assert "not in the working tree" in finding.text


def test_records_that_were_moved_and_restored_are_clean(released_project):
    directory = released_project / "prereg" / "vector"
    moved_directory = directory.rename(directory.with_name("moved"))
    commit_records(released_project)
    moved_directory.rename(directory)
    commit_records(released_project)

    assert run_audit(released_project).status == "clean"
