"""Extract the source of a user-defined function, and of every module-level name that it refers to."""

import ast
import builtins
import inspect
import re
import symtable
import sys
import textwrap
from collections.abc import Iterator
from types import FunctionType, ModuleType
from typing import Any

import harness
from harness._utils.hashing import compute_digest
from harness._utils.installed_packages import is_installed_file
from harness.errors import VerdictsError
from harness.sealed_code.module_guard import is_impure_stdlib_module

IMPURE_BUILTINS = {"__import__", "compile", "eval", "exec", "globals", "hash", "id", "input", "locals", "open", "vars"}

PUBLIC_MODULE = "harness"
SUBMODULE_IMPORT_PATTERN = re.compile(rf"from {PUBLIC_MODULE}(?:\.\w+)+ import (\w+) as (\w+)")


def compute_code_digest(source: str) -> str:
    """Return a digest of the syntax tree of `source`, which formatting and comments do not affect."""
    return compute_digest(normalize_syntax_tree(ast.parse(source)))


def normalize_syntax_tree(node: Any) -> Any:
    """Convert `node` to JSON data without positions and empty fields, which is equal in every Python version."""
    if isinstance(node, ast.Constant):
        return ascii(node.value)
    if isinstance(node, ast.JoinedStr):
        return {"f": [normalize_syntax_tree(part) for part in node.values if getattr(part, "value", None) != ""]}
    if isinstance(node, ast.AST):
        fields = {name: value for name, value in ast.iter_fields(node) if value not in (None, [])}
        return {"": type(node).__name__, **{name: normalize_syntax_tree(value) for name, value in fields.items()}}
    if isinstance(node, list):
        return [normalize_syntax_tree(child) for child in node]
    return node


def collect_sources(function: Any) -> dict[str, str]:
    """Return the statements that define `function` and everything that it refers to, by the name that each binds."""
    sources: dict[str, str] = {}
    name = getattr(function, "__name__", repr(function))
    try:
        _add_source(name, function, sources)
    except VerdictsError as error:
        raise VerdictsError(f"Function {name}: {error}") from None
    return sources


def convert_to_public_import(source: str) -> str | None:
    """If `source` imports a name from a submodule of this package, return the same import from the package itself.

    Seals of format 1 import a public name from the submodule that defines it.
    """
    match = SUBMODULE_IMPORT_PATTERN.fullmatch(source)
    return _format_import(PUBLIC_MODULE, match[1], match[2]) if match else None


def _add_source(name: str, value: Any, sources: dict[str, str]) -> None:
    """Add the statement that binds `name` to `value` to `sources`, and recurse into a user-defined function."""
    is_user_function = isinstance(value, FunctionType) and not is_installed_file(value.__code__.co_filename)
    source = _format_definition(name, value) if is_user_function else _format_binding(name, value)
    if name in sources:
        if sources[name] != source:
            raise VerdictsError(f"it refers to two different objects named {name}. Rename one.")
        return
    sources[name] = source
    if not is_user_function:
        return
    for global_name in sorted(set(_iterate_global_names(symtable.symtable(source, name, "exec")))):
        if global_name in value.__globals__ and not global_name.startswith("__"):
            _add_source(global_name, value.__globals__[global_name], sources)
        elif global_name in IMPURE_BUILTINS or not hasattr(builtins, global_name):
            raise _create_unsealable_error(f"{name} uses {global_name}")


def _iterate_global_names(table: symtable.SymbolTable) -> Iterator[str]:
    yield from (symbol.get_name() for symbol in table.get_symbols() if symbol.is_global() and symbol.is_referenced())
    for child_table in table.get_children():
        yield from _iterate_global_names(child_table)


def _format_definition(name: str, function: FunctionType) -> str:
    """Return the `def` statement of `function`, renamed to `name`, without signature annotations and docstrings."""
    if function.__name__ == "<lambda>" or function.__closure__ or hasattr(function, "__wrapped__"):
        raise VerdictsError(
            f"{name} is a lambda, a closure or a decorated function, which cannot be sealed. "
            "Write it as an undecorated def at module level."
        )
    try:
        (definition,) = ast.parse(textwrap.dedent(inspect.getsource(function))).body
    except (OSError, SyntaxError):
        raise VerdictsError(f"the source of {name} cannot be read. Define it in a file.") from None
    for node in ast.walk(definition):
        if isinstance(node, ast.Import | ast.ImportFrom | ast.Global):
            raise VerdictsError(
                f"{name} contains `{ast.unparse(node)}`. Import at module level, and do not modify global variables."
            )
        if isinstance(node, ast.arg):
            node.annotation = None
        if isinstance(node, ast.FunctionDef):
            node.returns = None
            if node is definition:
                node.name = name
            if ast.get_docstring(node) is not None:
                node.body = node.body[1:] or [ast.Pass()]
    return ast.unparse(definition)


def _format_binding(name: str, value: Any) -> str:
    """Return the import or assignment that binds `name` to `value`."""
    if isinstance(value, ModuleType):
        _check_module_is_sealable(value.__name__, name)
        return f"import {value.__name__} as {name}"
    module_name = getattr(value, "__module__", None)
    attribute_name = getattr(value, "__name__", "")
    if module_name and getattr(sys.modules.get(module_name), attribute_name, None) is value:
        _check_module_is_sealable(module_name, name)
        if attribute_name in harness.__all__ and getattr(harness, attribute_name) is value:
            module_name = PUBLIC_MODULE  # the digest must not depend on this package's internal layout
        return _format_import(module_name, attribute_name, name)
    return f"{name} = {_format_literal(value, name)}"


def _format_import(module_name: str, attribute_name: str, alias: str) -> str:
    return f"from {module_name} import {attribute_name} as {alias}"


def _check_module_is_sealable(module_name: str, name: str) -> None:
    """Raise unless `module_name`, from which `name` is imported, is an installed package or a pure standard module."""
    package_name = module_name.partition(".")[0]
    if is_impure_stdlib_module(package_name):
        raise _create_unsealable_error(f"{name} comes from {package_name}")
    is_stdlib = package_name in sys.stdlib_module_names
    if not is_stdlib and not is_installed_file(getattr(sys.modules[package_name], "__file__", None) or ""):
        raise VerdictsError(
            f"{name} is a module, class or wrapped function defined in the project, which cannot be sealed. "
            "Use undecorated functions and constants, imported by name: `from helpers import clean`."
        )


def _format_literal(value: Any, name: str) -> str:
    """Return an expression that evaluates to `value`, which is all or part of the constant `name`."""
    value_type = type(value)
    if value_type is float:
        return f"float({str(value)!r})"
    if value_type in (str, bytes, int, bool, type(None)):
        return repr(value)
    if value_type is re.Pattern:
        return f"__import__('re').compile({value.pattern!r}, {int(value.flags)})"
    if value_type is dict:
        entries = [f"{_format_literal(key, name)}: {_format_literal(entry, name)}" for key, entry in value.items()]
        return "{" + ", ".join(entries) + "}"
    if value_type in (list, tuple, set, frozenset):
        elements = [_format_literal(element, name) for element in value]
        if value_type in (set, frozenset):
            elements.sort()
        return f"{value_type.__name__}([{', '.join(elements)}])"
    raise _create_unsealable_error(f"{name} contains a value of type {value_type.__name__}")


def _create_unsealable_error(cause: str) -> VerdictsError:
    return VerdictsError(
        f"{cause}, which cannot be sealed. A sealed function may use its arguments, undecorated functions, constants "
        "(strings, numbers, regular expressions and collections of them) and libraries without side effects."
    )
