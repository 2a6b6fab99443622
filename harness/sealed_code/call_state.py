"""The state of the sealed call in progress, which every guard shares."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import NoReturn

from harness.errors import VerdictsError

SEALED_FILE_NAME = "<sealed>"  # the `co_filename` of sealed code
SOURCES_KEY = "__sources__"  # the global variable of sealed code that holds its sources


class AccessDeniedError(VerdictsError):
    """Sealed code used an input that is not sealed. The message completes a sentence that starts with its name."""


class SampleInterrupt(BaseException):
    """A call on a sample input needs the network or a model. `except Exception` in a client does not catch this."""


@dataclass(slots=True)
class CallState:
    """`denial` keeps the first denied access, so that the call fails even if sealed code catches the exception."""

    denial: AccessDeniedError | None = None


current_call: ContextVar[CallState | None] = ContextVar("current_call", default=None)
is_sample_run: ContextVar[bool] = ContextVar("is_sample_run", default=False)


def deny_access(message: str) -> NoReturn:
    """Raise `AccessDeniedError` with `message`, and make the call in progress fail."""
    error = AccessDeniedError(message)
    if state := current_call.get():
        state.denial = state.denial or error
    raise error


@contextmanager
def suspend_guards() -> Iterator[None]:
    """Allow file and environment reads in the block, which must run no user code."""
    token = current_call.set(None)
    try:
        yield
    finally:
        current_call.reset(token)
