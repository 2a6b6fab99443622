"""Restrict what sealed code can reach through the attributes of a module."""

import os
import re
import sys
from collections.abc import Callable
from functools import wraps
from types import ModuleType
from typing import Any

from harness.sealed_code.call_state import deny_access
from harness.sealed_code.file_guard import check_file_read

# The other standard library modules can read the clock, the file system or environment variables.
PURE_STDLIB_MODULES = {
    "ast", "bisect", "cmath", "collections", "decimal", "difflib", "fractions", "functools", "hashlib", "heapq",
    "html", "itertools", "json", "math", "operator", "re", "statistics", "string", "textwrap", "unicodedata",
}  # fmt: skip
# A library may re-export harmless names from other standard modules, such as `urllib.parse.quote`, but not from these.
STATEFUL_STDLIB_MODULES = {
    "datetime", "genericpath", "glob", "importlib", "nt", "ntpath", "os", "pathlib", "posix", "posixpath", "random",
    "subprocess", "sys", "time",
}  # fmt: skip
# These packages open files in native code, which raises no audit event.
NATIVE_READER_PACKAGES = {"duckdb", "h5py", "pandas", "polars", "pyarrow", "safetensors"}
READER_NAME_PATTERN = re.compile(r"^(read|scan|load)_|open|(File|Dataset)$|^(dataset|memory_map|input_stream)$")


class GuardedModule(ModuleType):
    """A view of `module` whose attributes pass through `guard_value`. Each is checked once, and then cached."""

    def __init__(self, module: ModuleType) -> None:
        super().__init__(module.__name__)

        def get_attribute(name: str) -> Any:
            value = getattr(module, name)
            check_reachable(value, f"{module.__name__}.{name}")
            return vars(self).setdefault(name, guard_value(value, module.__name__))

        vars(self)["__getattr__"] = get_attribute


def guard_value(value: Any, module_name: str = "") -> Any:
    """Return what sealed code gets in place of `value`, which is a global or an attribute of `module_name`."""
    if isinstance(value, ModuleType):
        return value if isinstance(value, GuardedModule) else GuardedModule(value)
    package_names = {module_name.partition(".")[0], _get_package_name(value)}
    if package_names & NATIVE_READER_PACKAGES and READER_NAME_PATTERN.search(str(getattr(value, "__name__", ""))):
        return _guard_reader(value)
    return value


def check_reachable(value: Any, expression: str) -> None:
    """Deny access if `value`, the result of `expression`, reads the clock, the file system or the environment."""
    package_name = _get_package_name(value)
    if isinstance(value, ModuleType):
        is_denied = is_impure_stdlib_module(package_name)
    else:
        is_denied = package_name in STATEFUL_STDLIB_MODULES
    if is_denied:
        deny_access(
            f"uses {expression}, which comes from {package_name} and cannot be sealed. Compute the value at module "
            "level into a constant, which is sealed with the function."
        )


def is_impure_stdlib_module(package_name: str) -> bool:
    return package_name in sys.stdlib_module_names and package_name.lstrip("_") not in PURE_STDLIB_MODULES


def _get_package_name(value: Any) -> str:
    module_name = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", "")
    return str(module_name).partition(".")[0]


def _guard_reader(reader: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(reader, updated=())
    def read_checked(*args: Any, **kwargs: Any) -> Any:
        for argument in (*args, *kwargs.values()):
            for candidate in argument if isinstance(argument, list | tuple) else [argument]:
                if isinstance(candidate, str | os.PathLike):
                    check_file_read(candidate)
        return reader(*args, **kwargs)

    return read_checked
