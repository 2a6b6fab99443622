"""A project's directories."""

from contextlib import AbstractContextManager
from pathlib import Path

from harness._utils.atomic_write import write_atomic
from harness._utils.file_lock import acquire_lock
from harness.errors import VerdictsError

PREREG_DIRECTORY = "prereg"
RUNS_DIRECTORY = "runs"
ROOT_MARKERS = (PREREG_DIRECTORY, ".git", "pytest.ini", "pyproject.toml")
IGNORE_ALL = b"*\n"


def find_project_root(directory: Path) -> Path:
    """Return the nearest ancestor of `directory` that contains one of `ROOT_MARKERS`, or else `directory`."""
    directory = directory.resolve()
    if not directory.is_dir():
        raise VerdictsError(f"{directory} is not a directory.")
    for candidate in (directory, *directory.parents):
        if any((candidate / marker).exists() for marker in ROOT_MARKERS):
            return candidate
    return directory


def create_runs_directory(root: Path) -> Path:
    """Create and return `runs/` under `root`, with a `.gitignore` that keeps prompts and replies out of git."""
    gitignore_path = root / RUNS_DIRECTORY / ".gitignore"
    if not gitignore_path.is_file() or gitignore_path.read_bytes() != IGNORE_ALL:
        write_atomic(gitignore_path, IGNORE_ALL)
    return gitignore_path.parent


def lock_model_directory(directory: Path, model_id: str) -> AbstractContextManager[None]:
    """Lock a model's logs and directions in `directory`, so that cells shared by two runs are generated once."""
    return acquire_lock(directory / ".lock", model_id)
