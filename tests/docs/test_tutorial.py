"""The tutorial runs as written, with the package installed from its wheel."""

import os
import subprocess
import sys
import tomllib
from pathlib import Path
from zipfile import ZipFile

from packaging.requirements import Requirement
from pages import find_code_blocks
from projects import CHECKOUT


def build_tutorial_script():
    script = ""
    for block in find_code_blocks("tutorial", "sh"):
        if block.startswith("pytest"):  # pytest exits with 1 when a prediction dies
            script += f"{block.strip()} || [ $? = 1 ]\n"
        else:
            script += block
    return script


def test_tutorial_runs_with_installed_wheel(project, tmp_path, monkeypatch):
    site_directory = tmp_path / "site"
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=CHECKOUT, check=True
    )
    (wheel_path,) = tmp_path.glob("*.whl")
    with ZipFile(wheel_path) as archive:
        assert {name.split("/")[0].split("-")[0] for name in archive.namelist()} == {"harness", "pytest_verdicts"}
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "--target", site_directory, wheel_path],
        check=True,
    )
    monkeypatch.setenv("PYTHONPATH", str(site_directory))
    monkeypatch.setenv("PATH", f"{site_directory / 'bin'}{os.pathsep}{Path(sys.executable).parent}", prepend=os.pathsep)
    script = build_tutorial_script() + "python -c 'import harness; print(harness.__file__)'"

    process = subprocess.run(["bash", "-e", "-c", script], cwd=tmp_path, capture_output=True, text=True)

    assert process.returncode == 0, process.stdout + process.stderr
    assert "80% chance of AMPLIFY" in process.stdout
    assert "colour/small: confirmatory" in process.stdout
    assert "clean: 1 registration, 1 with a verdict" in process.stdout
    assert "scored" in process.stdout
    assert str(site_directory) in process.stdout
    assert "colour/small" in (tmp_path / "study" / "runs" / "report.html").read_text()


def test_distribution_has_no_direct_url_requirement():
    metadata = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
    extras = metadata["optional-dependencies"].values()

    requirements = [*metadata["dependencies"], *(requirement for extra in extras for requirement in extra)]

    assert [requirement for requirement in requirements if Requirement(requirement).url] == []
