"""A digest of the source code that turns rollouts into a verdict, with which the audit detects edits during a run."""

import ast
import hashlib
import json
from functools import cache
from pathlib import Path

import harness
from harness.ledger.function_source import normalize_syntax_tree

DECISION_CODE_GLOBS = (
    "instruments/*.py",
    "registration/*.py",
    "rollouts/outcome_table.py",
    "scoring/*.py",
    "spec/rule.py",
    "stats/*.py",
)


@cache
def compute_decision_code_digest() -> str:
    """Return a digest of `DECISION_CODE_GLOBS` that ignores file names, formatting, comments and docstrings."""
    syntax_trees = []
    for pattern in DECISION_CODE_GLOBS:
        if not (paths := list(Path(harness.__file__).parent.glob(pattern))):
            raise RuntimeError(f"DECISION_CODE_GLOBS: {pattern} matches no file.")
        syntax_trees += [_serialize_without_docstrings(path.read_text(encoding="utf-8")) for path in paths]
    return hashlib.sha256("\0".join(sorted(syntax_trees)).encode()).hexdigest()


def _serialize_without_docstrings(source: str) -> str:
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node) is not None:
            del node.body[0]
    return json.dumps(normalize_syntax_tree(tree), sort_keys=True)
