"""An instrument and a frame from another package, as the architecture page defines them."""

import os
import re
import tomllib

import pytest
from pages import find_code_blocks, run_shell


@pytest.fixture
def site_directory(project, tmp_path, monkeypatch):
    """Install the page's `my_steering` module with its entry points, and write the page's spec."""
    instrument_source, frame_source, spec_source = find_code_blocks("architecture", "python")
    groups = tomllib.loads(find_code_blocks("architecture", "toml")[0])["project"]["entry-points"]
    metadata_directory = tmp_path / "site" / "my_steering-1.dist-info"
    metadata_directory.mkdir(parents=True)
    (metadata_directory / "METADATA").write_text("Metadata-Version: 2.1\nName: my-steering\nVersion: 1\n")
    sections = (f"[{group}]\n{name} = {target}\n" for group in groups for name, target in groups[group].items())
    (metadata_directory / "entry_points.txt").write_text("".join(sections))
    (tmp_path / "site" / "my_steering.py").write_text(instrument_source + frame_source)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"), prepend=os.pathsep)
    project.write_spec(spec_source)
    project.set_model_behavior("request.is_real and request.item < (32 if 'patient tutor' in request.prompt else 16)")
    return tmp_path / "site"


def test_external_instrument_and_frame_seal_run_audit_and_report(project, site_directory):
    run_shell("verdicts seal")
    project.commit_all()

    (result,) = project.run_verdicts(subprocess=True).results
    project.commit_all()

    assert result["verdict"] == "AMPLIFY"
    assert result["estimate"] == 40
    assert result["parts"]["tutor (points)"]["estimate"] == 80
    audit_output = run_shell("verdicts audit -v --run-code --replay 10")
    assert "tutor/small: confirmatory" in audit_output
    assert re.search(r"recomputed: AMPLIFY 40\.00", audit_output)
    run_shell("verdicts report --paper paper")
    assert "minus the effect in chat" in project.read_file("paper/methods.md")
    assert ">tutor</text>" in project.read_file("paper/figures/tutor--small.svg")


def test_audit_without_external_package_is_unverifiable(project, site_directory):
    run_shell("verdicts seal")
    project.commit_all()

    audit = project.run_audit()  # this process does not have `site_directory` on its path

    assert audit.status == "unverifiable"
    assert "verdicts.instruments" in audit.findings


def test_instrument_without_entry_point_is_not_sealed(project, site_directory):
    (site_directory / "my_steering-1.dist-info" / "entry_points.txt").write_text("")

    output = run_shell("verdicts seal || true")

    assert "Unknown instrument 'gain'" in output
    assert project.list_records("seal") == []
