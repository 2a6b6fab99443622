"""Read the documentation's pages and code blocks, and run shell scripts from them."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from projects import CHECKOUT

PAGE_PATHS = {path.stem: path for path in (CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/*.md")))}


def read_page(page_name):
    return PAGE_PATHS[page_name].read_text(encoding="utf-8")


def find_code_blocks(page_name, language, containing=""):
    blocks = re.findall(rf"```{language}\n(.*?)```", read_page(page_name), re.DOTALL)
    return [block for block in blocks if containing in block]


def start_shell(script, **popen_kwargs):
    """Start `script` in bash with this environment's executables on PATH, and return the `Popen`."""
    search_path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    return subprocess.Popen(
        ["bash", "-e", "-c", script],
        env=os.environ | {"PATH": search_path},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        **popen_kwargs,
    )


def run_shell(script):
    """Run `script` and return its stdout and stderr. A nonzero exit code fails the test."""
    with start_shell(script) as process:
        output = process.stdout.read()
    if process.returncode != 0:
        pytest.fail(f"The script exited with {process.returncode}:\n{output}")
    return output
