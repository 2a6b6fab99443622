"""Sealed code cannot read a file, an environment variable or the clock, and libraries still work."""

import os
import sys
from pathlib import Path

import pyarrow.csv  # noqa: F401
import pytest
from scenarios import use_scorer

from harness.sealed_code.call_state import AccessDeniedError

IMPORTS = "import re, numpy as np, pyarrow as pa\nfrom pyarrow.csv import read_csv\n"


def format_function(expression, name="run"):
    return f"{IMPORTS}def {name}(text):\n    return {expression}\n"


@pytest.fixture
def installed_library(tmp_path, monkeypatch):
    """Install `lexicon`, which imports a submodule lazily, and reads its own data and setting."""
    files = {
        "lexicon/__init__.py": (
            "import os\n"
            "def load_word():\n    from lexicon import data\n    return data.read_word() + os.environ['LEXICON_MARK']\n"
            "def get_variable(name):\n    return os.environ[name]\n"
            "def list_variables():\n    return dict(os.environ.items())\n"
        ),
        "lexicon/data.py": "from pathlib import Path\nread_word = Path(__file__).with_name('word.txt').read_text\n",
        "lexicon/word.txt": "perhaps",
    }
    files["lexicon-1.dist-info/RECORD"] = "".join(f"{name},,\n" for name in files)
    for name, content in files.items():
        (tmp_path / "site" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "site" / name).write_text(content)
    monkeypatch.syspath_prepend(tmp_path / "site")
    monkeypatch.setenv("LEXICON_MARK", "!")
    monkeypatch.setenv("LIMIT", "0.5")
    yield
    for name in ("lexicon", "lexicon.data"):
        sys.modules.pop(name, None)


@pytest.mark.parametrize(
    "expression", ["np.loadtxt(text, dtype=str)", "np.fromfile(text)", "read_csv(text)", "pa.csv.read_csv(text)",
                   "pa.memory_map(text)", "pa.OSFile(text)"]
)  # fmt: skip
def test_file_read_through_library_is_denied(call_source, expression):
    Path("words.csv").write_text("so\nperhaps\n")

    with pytest.raises(AccessDeniedError, match=r"reads the file .*words\.csv.*into a constant"):
        call_source(format_function(expression), "words.csv")


@pytest.mark.parametrize(
    "source",
    [
        "def run():\n    try:\n        return np.loadtxt('limit.csv')\n    except BaseException:\n        return 1\n",
        "def run(limit=np.loadtxt('limit.csv')):\n    return limit\n",
    ],
    ids=["caught_exception", "default_argument"],
)
def test_indirect_file_read_is_denied(call_source, source):
    Path("limit.csv").write_text("0.5\n")

    with pytest.raises(AccessDeniedError, match=r"limit\.csv"):
        call_source(IMPORTS + source)


@pytest.mark.parametrize(
    "expression", ["re.enum.sys.argv", "getattr(re.enum, text).argv", "[m.enum.sys for m in [re]]", "pa._os.environ"]
)
def test_impure_module_reached_by_attribute_is_denied(call_source, expression):
    with pytest.raises(AccessDeniedError, match="cannot be sealed"):
        call_source(format_function(expression), "sys")


@pytest.mark.usefixtures("installed_library")
class TestInstalledLibrary:
    def test_library_imports_lazily_and_reads_own_data_and_variable(self, call_source):
        assert call_source("import lexicon\ndef run():\n    return lexicon.load_word()\n") == "perhaps!"

    def test_variable_named_by_sealed_code_is_denied(self, call_source):
        with pytest.raises(AccessDeniedError, match="environment variable LIMIT"):
            call_source("import lexicon\ndef run():\n    return lexicon.get_variable('LIMIT')\n")

    def test_library_iterates_over_environment_despite_equal_literal(self, call_source):
        assert call_source("import lexicon\ndef run():\n    return lexicon.list_variables() and 'LIMIT'\n") == "LIMIT"


def test_sealed_code_reads_file_that_it_created(call_source):
    assert call_source(format_function("np.savetxt(text, [3]) or np.loadtxt(text)"), "scratch.csv") == 3


def test_guards_do_not_apply_after_call(call_source):
    Path("words.csv").write_text("so")

    call_source(format_function("text"), "")

    assert Path("words.csv").read_text() == "so"
    assert type(os.environ).__name__ == "_Environ"


@pytest.mark.parametrize(
    ("expression", "expected_message"),
    [
        ("np.loadtxt('items.csv')", "reads the file items.csv"),
        ("re.enum.sys.argv", "comes from"),
        ("np.datetime64('now')", "reads the clock"),
        ("re.compile.__globals__", "__globals__"),
    ],
)
def test_seal_rejects_unsealed_input_in_branch_that_sample_does_not_reach(project, expression, expected_message):
    use_scorer(project, format_function(f"text == 'rare' and bool({expression})", "is_hedged"), "is_hedged")

    assert expected_message in project.run_cli("seal").output
    assert project.list_records("seal") == []


def test_file_created_after_sealing_stops_run(project):
    use_scorer(project, format_function("text in np.loadtxt('words.csv', dtype=str)", "is_hedged"), "is_hedged")
    project.seal_and_commit()
    project.write_file("words.csv", "so\nperhaps\n")

    run = project.run_verdicts()

    assert "Scorer is_hedged reads the file" in run.output
    assert run.results == []
