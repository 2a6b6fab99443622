"""Temporary projects, timed subprocesses, and a description of the machine."""

import os
import platform
import re
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from importlib.metadata import version
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

from benchmarks.workloads import write_requests

CHECKOUT = Path(__file__).parents[1]
SPEC_TEMPLATE = """
from benchmarks.workloads import WORKLOADS
from harness import *

study, frame = WORKLOADS[{workload_name!r}]

@preregistered("timing", claim="It is timed.", cases=[case("one", study, live={{BOUNDARY}}, die={{AMPLIFY}})])
def test_timing(rollouts):
    return coupling(rollouts, frame=frame)
"""
GIT_OPTIONS = ("-c", "user.name=benchmark", "-c", "user.email=benchmark@example.org", "-c", "commit.gpgsign=false")
# The harness enables huge pages itself, so they are enabled for the baseline too.
ENVIRONMENT = os.environ | {"PYTHONPATH": str(CHECKOUT), "THP_MEM_ALLOC_ENABLE": "1"}
VERDICT_EXIT_CODES = (0, 1)  # pytest exits with 1 if a prediction does not live
MAXRSS_UNIT_BYTES = 1 if sys.platform == "darwin" else 1024


class TimedRun(NamedTuple):
    seconds: float
    stdout: str


def run_module(root: Path, module: str, *arguments: str, exit_codes: tuple[int, ...] = (0,)) -> TimedRun:
    """Time `python -m module` in `root` from start to exit. Abort unless its exit code is in `exit_codes`."""
    start_time = time.perf_counter()
    command = [sys.executable, "-m", module, *arguments]
    process = subprocess.run(command, cwd=root, env=ENVIRONMENT, capture_output=True, text=True)
    if process.returncode not in exit_codes or "ERROR at" in process.stdout:
        sys.exit(process.stdout + process.stderr)
    return TimedRun(time.perf_counter() - start_time, process.stdout)


def measure_time_and_memory(root: Path, module: str, *arguments: str) -> tuple[float, int]:
    """Return the duration in seconds and the peak resident memory in bytes of `python -m module`.

    A new process launches the command, because `RUSAGE_CHILDREN` reports the maximum over all earlier children.
    """
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
        return pool.submit(_measure_child_process, root, ENVIRONMENT, module, arguments).result()


def _measure_child_process(
    root: Path, environment: dict[str, str], module: str, arguments: tuple[str, ...]
) -> tuple[float, int]:
    ENVIRONMENT.update(environment)
    seconds = run_module(root, module, *arguments).seconds
    return seconds, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * MAXRSS_UNIT_BYTES


def run_git(root: Path, *arguments: str | Path) -> None:
    subprocess.run(["git", *GIT_OPTIONS, *arguments], cwd=root, check=True)


def commit_all(root: Path) -> None:
    run_git(root, "add", ".")
    run_git(root, "commit", "--quiet", "--allow-empty", "--message", "Record")


@contextmanager
def create_project(workload_name: str | None = None) -> Iterator[Path]:
    """Yield the root of a temporary repository. If `workload_name` is set, its spec is sealed and committed."""
    with tempfile.TemporaryDirectory() as directory:
        root = Path(directory)
        run_git(root, "init", "--quiet", "--initial-branch=main")
        (root / "pytest.ini").touch()
        write_requests(root / "requests.csv")
        if workload_name:
            (root / "test_timing.py").write_text(SPEC_TEMPLATE.format(workload_name=workload_name))
            run_module(root, "harness", "seal")
        commit_all(root)
        yield root


def describe_machine() -> str:
    libraries = ", ".join(f"{name} {version(name)}" for name in ("torch", "transformers"))
    return f"{_describe_processor()}, {os.cpu_count()} cores, Python {platform.python_version()}, {libraries}"


def _describe_processor() -> str:
    try:
        cpu_info = Path("/proc/cpuinfo").read_text()
    except OSError:
        return platform.processor()
    match = re.search(r"model name\s*: (.*)", cpu_info)
    if match is None:
        return platform.processor()
    return f"{match[1]} with AVX-512" if "avx512f" in cpu_info else match[1]
