"""Deny sealed code every file that belongs neither to an installed library nor to the operating system."""

import os
import re
import sys
from functools import cache
from pathlib import Path
from types import FrameType
from typing import Any

from harness._utils.installed_packages import LIBRARY_PREFIXES, is_installed_file
from harness.sealed_code.call_state import (
    SEALED_FILE_NAME,
    SampleInterrupt,
    current_call,
    deny_access,
    is_sample_run,
    suspend_guards,
)

NETWORK_EVENTS = frozenset({"socket.connect", "socket.getaddrinfo", "socket.gethostbyname"})
GUARDED_EVENTS = NETWORK_EVENTS | {"open", "sqlite3.connect"}
SYSTEM_PATH_PATTERN = re.compile(
    r"/(etc|sys|usr(/local)?/(lib|lib64|share)|private/etc|System|Library)/|/proc/(?!.*/environ$)"
)
# The variables and default locations of certificates, logins and downloaded library data.
LIBRARY_PATH_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "NETRC", "NLTK_DATA", "TIKTOKEN_CACHE_DIR")
LIBRARY_PATHS = ("~/.netrc", "~/nltk_data")
MODEL_CACHE_VARIABLES = ("HF_HOME", "HF_HUB_CACHE")
MODEL_CACHE_PATHS = ("~/.cache/huggingface",)

_created_paths: set[Path] = set()  # the files that sealed code created in this process


@cache
def install_file_guard() -> None:
    """Add the audit hook. Python cannot remove one, so it is added only in a process that calls sealed code."""
    sys.addaudithook(_handle_audit_event)


def check_file_read(file: str | bytes | os.PathLike[str]) -> None:
    """Deny access if `file` exists, and is neither library data nor a file that sealed code created."""
    if not os.path.exists(file):  # noqa: PTH110 (`Path.exists` raises for a name that is too long)
        return
    path = Path(os.fsdecode(file))
    real_path = path.resolve()
    with suspend_guards():  # these checks read package manifests and environment variables
        if real_path in _created_paths or _is_library_file(real_path) or _is_inside_library_import():
            return
        is_model_file = _is_under_any(real_path, MODEL_CACHE_VARIABLES, MODEL_CACHE_PATHS)
    if not is_model_file:
        deny_access(
            f"reads the file {path}, whose content is not sealed. Read it at module level into a constant, as in "
            "`WORDS = Path(...).read_text().split()`, which is sealed with the function."
        )
    if is_sample_run.get():
        raise SampleInterrupt("it loads a model")


def _handle_audit_event(event: str, args: tuple[Any, ...]) -> None:
    if event not in GUARDED_EVENTS or current_call.get() is None:
        return
    if event in NETWORK_EVENTS:
        if is_sample_run.get():
            raise SampleInterrupt("it uses the network")
        return
    if isinstance(args[0], int):  # a file descriptor, which was checked when it was opened
        return
    path = Path(os.fsdecode(args[0]))
    flags = args[2] if event == "open" else os.O_RDWR | os.O_CREAT
    if flags & os.O_TRUNC or (flags & os.O_CREAT and not path.exists()):
        _created_paths.add(path.resolve())
    elif not flags & os.O_WRONLY and path.is_file():
        check_file_read(path)


def _is_library_file(real_path: Path) -> bool:
    return (
        is_installed_file(str(real_path))
        or SYSTEM_PATH_PATTERN.match(str(real_path)) is not None
        or _is_under_any(real_path, LIBRARY_PATH_VARIABLES, (*LIBRARY_PATHS, *LIBRARY_PREFIXES, sys.executable))
        or _is_installed_bytecode(real_path)
        or real_path.parent.suffix in (".dist-info", ".egg-info")
    )


def _is_installed_bytecode(path: Path) -> bool:
    source_path = path.parent.parent / f"{path.name.partition('.')[0]}.py"
    return path.parent.name == "__pycache__" and is_installed_file(str(source_path))


def _is_under_any(real_path: Path, variables: tuple[str, ...], paths: tuple[str, ...]) -> bool:
    """Return whether `real_path` is under one of `paths`, or under the value of one of the environment `variables`."""
    roots = filter(None, (*map(os.environ.get, variables), *paths))
    return any(real_path.is_relative_to(Path(root).expanduser().resolve()) for root in roots)


def _is_inside_library_import() -> bool:
    """Return whether the innermost module body above sealed code is a library's, which may read its settings."""
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_code.co_filename != SEALED_FILE_NAME and frame.f_code.co_name != "call_sealed":
        if frame.f_code.co_name == "<module>":
            return is_installed_file(frame.f_code.co_filename)
        frame = frame.f_back
    return False
