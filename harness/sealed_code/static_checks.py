"""Find unsealed inputs in the source of a function, including in branches that a sample input does not reach."""

import ast
import os
from types import ModuleType
from typing import Any

from harness.sealed_code.call_state import SOURCES_KEY, deny_access
from harness.sealed_code.file_guard import check_file_read

INTROSPECTION_ATTRIBUTES = {"__builtins__", "__closure__", "__getattr__", "__globals__", "__subclasses__", "f_globals"}
CLOCK_FUNCTIONS = {"now", "today", "utcnow"}
DATE_PARSERS = {"Period", "Timestamp", "date_range", "datetime64", "to_datetime"}  # these accept "now" and "today"
FILE_METHODS = {"from_file", "load", "load_model", "open", "read"}


def check_sources(namespace: dict[str, Any]) -> None:
    """Deny access if the sources that defined `namespace` refer to the clock, a file or an impure module."""
    for source in namespace[SOURCES_KEY]:
        nodes = list(ast.walk(ast.parse(source)))
        local_names = {node.arg for node in nodes if isinstance(node, ast.arg)}
        local_names |= {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
        global_values = {name: value for name, value in namespace.items() if name not in local_names}
        for node in nodes:
            if isinstance(node, ast.Attribute):
                if node.attr in INTROSPECTION_ATTRIBUTES:
                    deny_access(f"uses {node.attr}, which cannot be sealed. Refer to functions and constants by name.")
                _evaluate_reference(node, global_values)
            elif isinstance(node, ast.Call):
                _check_call(node, global_values)


def _evaluate_reference(node: ast.expr, global_values: dict[str, Any]) -> Any:
    """Return the value of a literal, a global or a dotted name, or None. `GuardedModule` checks each attribute."""
    if isinstance(node, ast.Constant):
        return node.value
    if isinstance(node, ast.Name):
        return global_values.get(node.id)
    if isinstance(node, ast.Attribute):
        owner = _evaluate_reference(node.value, global_values)
        return getattr(owner, node.attr, None) if isinstance(owner, ModuleType | type) else None
    return None


def _check_call(call: ast.Call, global_values: dict[str, Any]) -> None:
    function = _evaluate_reference(call.func, global_values)
    if function is None or getattr(function, "__module__", None) == global_values["__name__"]:
        return
    name = getattr(function, "__name__", "")
    arguments = [_evaluate_reference(node, global_values) for node in (*call.args, *(k.value for k in call.keywords))]
    strings = [argument for argument in arguments if isinstance(argument, str)]
    if name in CLOCK_FUNCTIONS or (name in DATE_PARSERS and CLOCK_FUNCTIONS.intersection(strings)):
        deny_access(f"reads the clock with {ast.unparse(call.func)}, which cannot be sealed. Use a fixed date.")
    if name in FILE_METHODS or name.startswith(("read_", "load", "scan_")):
        for path in filter(os.path.isfile, strings):
            check_file_read(path)
