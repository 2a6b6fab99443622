import runpy

import pytest

from harness.ledger.resolve import resolve_function
from harness.sealed_code.calls import call_sealed
from harness.spec.function import wrap_callable


@pytest.fixture
def call_source(tmp_path, monkeypatch):
    """Return a function that seals `run` from the given source and calls it, without the checks of `verdicts seal`."""
    monkeypatch.chdir(tmp_path)

    def call(source, *args):
        path = tmp_path / f"module_{len(list(tmp_path.iterdir()))}.py"
        path.write_text(source)
        code_by_digest = {}
        function = resolve_function(wrap_callable(runpy.run_path(str(path))["run"]), code_by_digest)
        return call_sealed("Function run", function.load(code_by_digest), *args)

    return call
