"""Call sealed code under the guards, and convert its exceptions to errors."""

from collections.abc import Callable
from os import environ
from typing import Any

from harness.errors import VerdictsError
from harness.sealed_code.call_state import AccessDeniedError, CallState, current_call
from harness.sealed_code.credentials import redact_credentials
from harness.sealed_code.environment_guard import GuardedEnviron
from harness.sealed_code.file_guard import install_file_guard

MAX_MESSAGE_LENGTH = 2000  # an exception can quote a whole response


class SealedCallError(VerdictsError):
    """Sealed code raised the exception `original`."""

    original: BaseException


def call_sealed(name: str, function: Callable[..., Any], *args: Any) -> Any:
    """Return `function(*args)`.

    Args:
        name: The subject of error messages, such as "Tool lookup".

    Raises:
        AccessDeniedError: `function` used an input that is not sealed.
        SealedCallError: `function` raised an exception.
    """
    install_file_guard()
    state = CallState()
    token = current_call.set(state)
    # Replacing the class also guards the references to `os.environ` that libraries already hold.
    environ_class = type(environ)
    environ.__class__ = GuardedEnviron
    failure = None
    try:
        result = function(*args)
    except (Exception, SystemExit) as error:
        failure = error
    finally:
        environ.__class__ = environ_class
        current_call.reset(token)
    if state.denial:
        raise AccessDeniedError(f"{name} {state.denial}", summary=f"{name} used an input that is not sealed.")
    if failure:
        raise _create_call_error(name, failure, args)
    return result


def format_value(value: Any) -> str:
    """Return the start of `repr(value)` for an error message, with credentials redacted."""
    return f"{redact_credentials(repr(value)):.200}"


def create_result_error(name: str, result: Any, expected: str) -> VerdictsError:
    """Return the error for the function `name`, which returned `result` instead of what `expected` describes."""
    return VerdictsError(
        f"{name} returned {format_value(result)}. Return {expected}.",
        summary=f"{name} returned a value of type {type(result).__name__}. Return {expected}.",
    )


def _create_call_error(name: str, original: BaseException, args: tuple[Any, ...]) -> SealedCallError:
    summary = f"{name} raised {type(original).__name__}"
    location = f" on {', '.join(map(format_value, args))}" if args else ""
    message = redact_credentials(str(original))[:MAX_MESSAGE_LENGTH]
    if not isinstance(original, VerdictsError):
        message = f"{summary}{location}: {message.rstrip('.')}. Fix the function, and seal it again."
    error = SealedCallError(message, summary=f"{summary}.")
    error.original = original  # not `__cause__`, because a traceback would print its message without redaction
    return error
