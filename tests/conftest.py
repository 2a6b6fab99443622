import gc
import importlib
import os
import pkgutil
import sys

import fontTools.subset  # noqa: F401
import matplotlib.backends.backend_pdf  # noqa: F401
import pytest
import scipy.stats  # noqa: F401
import torch
from huggingface_hub.constants import HF_HOME
from hypothesis import HealthCheck, settings
from projects import CHECKOUT, Project

import harness

settings.register_profile("seeded", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow])
settings.load_profile("seeded")

# pytester removes an inner run's imports from sys.modules, and extension modules cannot be imported twice.
for module in pkgutil.walk_packages(harness.__path__, "harness."):
    if module.name != "harness.__main__":
        importlib.import_module(module.name)

if "PYTEST_XDIST_WORKER" in os.environ:  # one thread per worker avoids oversubscribing the cores
    os.environ["OMP_NUM_THREADS"] = "1"
    torch.set_num_threads(1)


def pytest_collection_finish():
    gc.freeze()  # each inner pytest run ends with gc.collect(), which would otherwise traverse torch's objects


@pytest.fixture
def project(pytester, monkeypatch):
    for role in ("AUTHOR", "COMMITTER"):
        monkeypatch.setenv(f"GIT_{role}_NAME", "test")
        monkeypatch.setenv(f"GIT_{role}_EMAIL", "test@example.org")
    monkeypatch.setenv("HF_HOME", HF_HOME)
    monkeypatch.setenv("PYTHONPATH", str(CHECKOUT / "tests" / "support"), prepend=os.pathsep)
    # Cached bytecode is keyed on file size and mtime in seconds, and tests edit a file twice within one second.
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    return Project(pytester)
