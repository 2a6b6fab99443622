import subprocess
import tarfile

import pytest
from format1_project import FIXTURE_DIRECTORY


@pytest.fixture
def released_project(tmp_path, monkeypatch):
    """Check out the fixture project. The Hub cache is empty and offline, so an attempt to load the model fails."""
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "empty_cache"))
    directory = tmp_path / "project"
    subprocess.run(["git", "clone", "--quiet", FIXTURE_DIRECTORY / "project.bundle", directory], check=True)
    with tarfile.open(FIXTURE_DIRECTORY / "runs.tar.gz") as archive:
        archive.extractall(directory, filter="data")
    return directory
