"""Importing the libraries of this package's extras."""

from importlib import import_module
from types import ModuleType

from harness.errors import VerdictsError


def import_extra(module_name: str, extra: str) -> ModuleType:
    """Return the module `module_name`, or raise `VerdictsError` that names the `extra` which installs it."""
    try:
        return import_module(module_name)
    except ImportError as error:
        raise VerdictsError(
            f"{module_name} cannot be imported ({error}). "
            f'In the checkout of pytest-verdicts, run `pip install ".[{extra}]"`.'
        ) from None
