"""Execute the sources of a sealed function."""

from collections.abc import Sequence
from functools import lru_cache
from types import CodeType
from typing import Any

from harness.errors import VerdictsError
from harness.sealed_code.call_state import SEALED_FILE_NAME, SOURCES_KEY
from harness.sealed_code.calls import call_sealed
from harness.sealed_code.credentials import register_placeholders
from harness.sealed_code.module_guard import guard_value


def load_namespace(name: str, sources: Sequence[str]) -> dict[str, Any]:
    """Execute `sources`, which define the function `name`, and return their global variables.

    The guards apply, because a default argument can read a file too.
    """
    namespace: dict[str, Any] = {"__name__": "sealed", SOURCES_KEY: sources}
    register_placeholders("\n".join(sources))
    errors = call_sealed(f"Function {name}", lambda: _execute_sources(sources, namespace))
    if errors:
        raise VerdictsError(f"The sealed code of {name} cannot be loaded: {errors[0]}.")
    return namespace


def _execute_sources(pending: Sequence[str], namespace: dict[str, Any]) -> list[Exception]:
    """Execute the `pending` sources in dependency order, and return the errors of those that cannot be executed."""
    while pending:  # a default value or a decorator may refer to a part that is defined later
        errors = {source: error for source in pending if (error := _execute_source(source, namespace))}
        if len(errors) == len(pending):
            return list(errors.values())
        pending = list(errors)
    return []


def _execute_source(source: str, namespace: dict[str, Any]) -> Exception | None:
    bindings: dict[str, Any] = {}
    try:
        exec(_compile_source(source), namespace, bindings)
    except (NameError, ImportError) as error:
        return error
    namespace.update({name: guard_value(value) for name, value in bindings.items()})
    return None


@lru_cache(maxsize=1024)
def _compile_source(source: str) -> CodeType:
    return compile(source, SEALED_FILE_NAME, "exec")
