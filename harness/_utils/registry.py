"""A table of named extensions: built-in ones, and those that installed packages declare as entry points."""

from collections.abc import Mapping
from importlib.metadata import entry_points
from typing import Generic, TypeVar

from harness.errors import VerdictsError

Extension = TypeVar("Extension")


class UnknownExtensionError(VerdictsError):
    """Neither this package nor an entry point provides the requested name."""


class Registry(Generic[Extension]):
    """Extensions by name. Third parties register through `entry_point_group` only, so that the audit, which imports
    no code from the audited project, resolves the same names as a run."""

    def __init__(
        self, extension_type: str, entry_point_group: str, built_ins: Mapping[str, Extension] | None = None
    ) -> None:
        self.extension_type = extension_type
        self.entry_point_group = entry_point_group
        self._built_ins = dict(built_ins or {})

    def add_built_in(self, name: str, extension: Extension) -> None:
        self._built_ins[name] = extension

    def get(self, name: str) -> Extension:
        """Return the built-in extension `name`, or else load the entry point `name`."""
        if name in self._built_ins:
            return self._built_ins[name]
        for entry_point in entry_points(group=self.entry_point_group, name=name):
            extension: Extension = entry_point.load()
            return extension
        raise UnknownExtensionError(
            f"Unknown {self.extension_type} {name!r}. Use one of {', '.join(self._built_ins)}, or install the package "
            f"that declares it in the entry-point group {self.entry_point_group}."
        )
