"""File writes that a crash cannot leave incomplete."""

import os
from pathlib import Path


def write_atomic(path: Path, content: bytes) -> None:
    """Write `content` to a temporary file and rename it to `path`, creating parent directories."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial_path = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial_path.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial_path.replace(path)
    finally:
        partial_path.unlink(missing_ok=True)


def remove_partial_files(directory: Path) -> None:
    """Delete the temporary files that killed writers left in `directory`. No other writer may be active there."""
    for partial_path in directory.glob(".*.partial"):
        partial_path.unlink()
