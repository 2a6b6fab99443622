"""Helpers for tests on the fixture project that the format-1 release wrote."""

import subprocess
import sys
from pathlib import Path

FIXTURE_DIRECTORY = Path(__file__).parents[1] / "compatibility" / "format1"


def run_module(directory, *args):
    return subprocess.run([sys.executable, "-m", *args], cwd=directory, capture_output=True, text=True)
