"""Detection of patches to this package, as from a conftest. The audit's recomputation exposes any that this misses."""

import inspect
import sys
from functools import partial
from typing import Any

from harness._utils.installed_packages import is_installed_file
from harness.errors import VerdictsError


def check_unpatched() -> None:
    """Raise if an attribute of a loaded `harness` module or class is a mock, or a function of the user's project."""
    for module_name, module in list(sys.modules.items()):
        if module_name.partition(".")[0] != "harness":
            continue
        owners: list[Any] = [module]
        owners += [
            value for value in vars(module).values() if isinstance(value, type) and value.__module__ == module_name
        ]
        for owner in owners:
            for attribute, value in vars(owner).items():
                if _is_patch(value):
                    raise VerdictsError(
                        f"{owner.__name__}.{attribute} has been replaced, so the sealed analysis is not what would "
                        "run. Remove the patch, which is probably in a conftest.py."
                    )


def _is_patch(value: Any) -> bool:
    if type(value).__module__ == "unittest.mock":
        return True
    if isinstance(value, partial | property | staticmethod | classmethod):
        return any(_is_patch(getattr(value, attribute, None)) for attribute in ("func", "fget", "__func__"))
    if inspect.isfunction(value):
        filename = value.__code__.co_filename
        return not (filename.startswith("<") or is_installed_file(filename))
    return False
