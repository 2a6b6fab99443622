"""Read a git repository. Only plumbing commands run, so git starts no configured program."""

import os
import subprocess
from io import BytesIO
from pathlib import Path

from harness.errors import VerdictsError

# Git exports these to its hooks. They describe the hook's directory, and would override discovery from another one.
LOCATION_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_INDEX_FILE", "GIT_PREFIX")
# Replacement refs and grafts would show a different history from the one that the commits contain.
HISTORY_VARIABLES = {"GIT_NO_REPLACE_OBJECTS": "1", "GIT_GRAFT_FILE": os.devnull}


class GitError(VerdictsError):
    """Git could not be started, or exited with an error. The message contains git's own."""


def is_in_repository(directory: Path) -> bool:
    """Return whether `directory` or an ancestor has a `.git`. Git is not asked, so its failure cannot mean "no"."""
    directory = directory.resolve()
    return any((candidate / ".git").exists() for candidate in (directory, *directory.parents))


def run_git(directory: Path, *args: str, input_lines: list[str] | None = None) -> bytes:
    """Run git with `args` in `directory`, and return its standard output, or raise `GitError`."""
    environment = {name: value for name, value in os.environ.items() if name not in LOCATION_VARIABLES}
    try:
        process = subprocess.run(
            ["git", "-c", "core.fsmonitor=false", *args],
            cwd=directory,
            env=environment | HISTORY_VARIABLES,
            input=os.fsencode("".join(f"{line}\n" for line in input_lines or ())),
            capture_output=True,
        )
    except OSError as error:
        raise GitError(f"git cannot be started: {error}") from None
    if process.returncode:
        message = process.stderr.decode(errors="replace").strip() or f"exit code {process.returncode}"
        raise GitError(f"git failed: {message}")
    return process.stdout


def read_blobs(directory: Path, names: list[str]) -> dict[str, bytes]:
    """Return the content of each of `names`, which are blob ids or `COMMIT:PATH`. That of a missing blob is empty."""
    stream = BytesIO(run_git(directory, "cat-file", "--batch", input_lines=names) if names else b"")
    content_by_name = {}
    for name in names:
        size = stream.readline().split()[-1]
        content_by_name[name] = stream.read(int(size) + 1).removesuffix(b"\n") if size.isdigit() else b""
    return content_by_name
