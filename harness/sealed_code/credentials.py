"""Credentials for sealed code, which holds only a placeholder. The HTTP layer substitutes the value when it sends."""

import os
import re
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from harness.errors import VerdictsError
from harness.sealed_code.call_state import deny_access, suspend_guards

PLACEHOLDER_TEMPLATE = "verdicts-credential.{}.placeholder"
PLACEHOLDER_PATTERN = re.compile(r"verdicts-credential\.(\w+)\.placeholder", re.ASCII)
CREDENTIAL_HEADER_PATTERN = re.compile("auth|key|token|secret|cookie", re.IGNORECASE)
CREDENTIAL_NAME_PATTERN = re.compile(
    r"(?<!answer_)(?<!cache_)(?<!public_)(?<![a-z])"
    r"((api|access|auth|secret)?(key|token)|secret|passw(or)?d|credential|authorization)s?(_\d+)?$",
    re.IGNORECASE,
)
MIN_CREDENTIAL_LENGTH = 8  # a shorter value can occur in ordinary text
REDACTED = "[redacted]"

_requested_names: set[str] = set()
_used_values: set[str] = set()


def get_credential(name: str) -> str:
    """Return a placeholder for the environment variable `name`, to pass as an API key or in an HTTP header.

    The variable's value replaces the placeholder in the authentication headers of HTTP/1.1 requests that are sent with
    requests, urllib3, httpx or a client that is built on them. The caller never has the value.
    """
    placeholder = PLACEHOLDER_TEMPLATE.format(name)
    if not PLACEHOLDER_PATTERN.fullmatch(placeholder):
        raise VerdictsError("get_credential: name must be the name of an environment variable, not its value.")
    register_placeholders(placeholder)
    return placeholder


def register_placeholders(text: str) -> None:
    """Enable the substitution of each placeholder in `text`."""
    if names := PLACEHOLDER_PATTERN.findall(text):
        _requested_names.update(names)
        _patch_http_client(import_module("http.client").HTTPConnection)
        if find_spec("h11"):
            _patch_h11(import_module("h11").Connection)


def is_credential_name(name: str) -> bool:
    """Return whether the variable, parameter or header `name` ends in a word such as "key" or "password"."""
    return CREDENTIAL_NAME_PATTERN.search(name) is not None


def register_credential_value(value: str) -> None:
    """Make `redact_credentials` remove `value`."""
    if len(value) >= MIN_CREDENTIAL_LENGTH:
        _used_values.add(value)


def redact_credentials(text: str) -> str:
    """Return `text` without the credentials that sealed calls have used, which a server may repeat in a response."""
    for value in _used_values:
        text = text.replace(value, REDACTED)
    return text


def _substitute_header(header_name: str | bytes, value: Any) -> Any:
    """Return `value` with its placeholders replaced, if `header_name` is an authentication header."""
    if isinstance(value, bytes):
        return _substitute_header(header_name, value.decode("latin-1")).encode("latin-1")
    if isinstance(value, str) and CREDENTIAL_HEADER_PATTERN.search(os.fsdecode(header_name)):
        return PLACEHOLDER_PATTERN.sub(_read_credential, value)
    return value


def _read_credential(match: re.Match[str]) -> str:
    name = match[1]
    if name not in _requested_names:
        return match[0]
    with suspend_guards():
        value = os.environ.get(name, "").strip()
    if not (value and value.isascii() and value.isprintable()):
        deny_access(f"needs a credential. Set the environment variable {name} to one line of ASCII text.")
    register_credential_value(value)
    return value


@cache
def _patch_http_client(connection_class: Any) -> None:
    """Substitute placeholders in `http.client`, which requests and urllib3 send with."""
    put_header = connection_class.putheader

    def put_substituted_header(connection: Any, header: str | bytes, *values: Any) -> None:
        put_header(connection, header, *(_substitute_header(header, value) for value in values))

    connection_class.putheader = put_substituted_header


@cache
def _patch_h11(connection_class: Any) -> None:
    """Substitute placeholders in h11, which httpx sends with."""
    send_event = connection_class.send

    def send_substituted_event(connection: Any, event: Any) -> Any:
        if hasattr(event, "target"):  # a request
            headers = [(name, _substitute_header(name, value)) for name, value in event.headers.raw_items()]
            event = type(event)(
                method=event.method, target=event.target, headers=headers, http_version=event.http_version
            )
        return send_event(connection, event)

    connection_class.send = send_substituted_event
