"""Distinguish the files of installed libraries from those of the user's project."""

import os
import sys
import sysconfig
from functools import cache
from importlib.metadata import distributions
from pathlib import Path

PACKAGE_PREFIX = str(Path(__file__).parents[1]) + os.sep
LIBRARY_PREFIXES = "<frozen", PACKAGE_PREFIX, *map(sysconfig.get_path, ("stdlib", "purelib", "platlib"))


def is_installed_file(filename: str) -> bool:
    """Return whether `filename` belongs to this package, the standard library or a distribution on `sys.path`."""
    return filename.startswith(LIBRARY_PREFIXES) or any(
        Path(filename).relative_to(directory).as_posix() in _list_installed_files(directory)
        for directory in sys.path
        if directory and Path(filename).is_relative_to(directory)
    )


@cache
def _list_installed_files(directory: str) -> set[str]:
    manifests = (distribution.read_text("RECORD") or "" for distribution in distributions(path=[directory]))
    return {line.partition(",")[0] for manifest in manifests for line in manifest.splitlines()}
