"""Deny sealed code the environment variables that it selects. A library may still read its own, such as a proxy."""

import os
import sys
from collections.abc import Iterator
from types import FrameType
from typing import TYPE_CHECKING

from harness.sealed_code.call_state import SEALED_FILE_NAME, SOURCES_KEY, current_call, deny_access
from harness.sealed_code.credentials import is_credential_name, register_credential_value

if TYPE_CHECKING:
    Environ = os._Environ[str]
else:
    Environ = os._Environ

ITERATING_METHODS = ("__iter__", "copy")  # these read every variable, whatever its name


class GuardedEnviron(Environ):
    """The class of `os.environ` during a sealed call."""

    def __getitem__(self, name: str) -> str:
        if current_call.get() is None:
            return super().__getitem__(name)
        if _is_selected_by_sealed_code(name):
            deny_access(
                f"reads the environment variable {name}, whose value is not sealed. Read a setting at module level "
                "into a constant, which is sealed with the function. For an API key, use harness.get_credential."
            )
        value = super().__getitem__(name)
        if is_credential_name(name):
            register_credential_value(value)
        return value


def _is_selected_by_sealed_code(name: str) -> bool:
    """Return whether sealed code reads `name` through the standard library alone, or passes it to another library."""
    has_library_frame = is_iteration = False
    for frame in _iterate_frames(sys._getframe(2)):
        if frame.f_code.co_filename == SEALED_FILE_NAME:
            is_literal = any(repr(name) in source for source in frame.f_globals.get(SOURCES_KEY, ()))
            return not has_library_frame or (is_literal and not is_iteration and not is_credential_name(name))
        package_name = frame.f_globals.get("__name__", "").partition(".")[0]
        if frame.f_code.co_name == "<module>":  # a lazy import
            return False
        if package_name not in sys.stdlib_module_names:
            has_library_frame = True
        elif frame.f_code.co_name in ITERATING_METHODS:
            is_iteration = True
    return False


def _iterate_frames(frame: FrameType | None) -> Iterator[FrameType]:
    while frame:
        yield frame
        frame = frame.f_back
