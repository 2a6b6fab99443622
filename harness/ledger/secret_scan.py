"""Find credentials in the text that a record would store. A result says where one is, and never what it is."""

import ast
import base64
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise
from typing import Any

from harness.errors import VerdictsError
from harness.registration.model import Registration
from harness.sealed_code.credentials import MIN_CREDENTIAL_LENGTH, PLACEHOLDER_PATTERN, is_credential_name

EXAMPLE_MARKER = "EXAMPLE"  # marks an invented credential, as in a simulated environment
TOKEN = r"(?=[\w.+/=~%-]*\d)(?=[\w.+/=~%-]*[A-Za-z])[\w.+/=~%-]{12,}"  # has a digit and a letter
PATTERNS_BY_DESCRIPTION = {
    "an API key": re.compile(
        r"\b(?:sk|xai|glpat|xox[abprs]|pplx|nvapi)-(?=[\w-]*\d)[\w-]{20,}"
        r"|\b(?:hf|gh[opsur]|gsk|r8|[rs]k_live)_[A-Za-z0-9]{24,}|\bgithub_pat_\w{30,}|\bAIza[\w-]{35}"
        r"|\b(?:AKIA|ASIA)[A-Z0-9]{16}\b|\beyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]+"
        rf"|\bBearer {TOKEN}|\bBasic (?=\w*\d)[A-Za-z0-9+/]{{16,}}",
        re.ASCII,
    ),
    "a private key": re.compile(r"-----BEGIN [A-Z ]*PRIVATE KEY-----\s+[\w+/]{20,}"),
    "a URL with a password or token": re.compile(
        rf"(?<=\w)://(?:[\w.%+-]*:[^\s/@{{}}\[\]()\\]+|{TOKEN.replace('/', '')})@\w"
        rf"|[?&](?i:[\w-]*(?:token|key|secret|signature|password)|sig)={TOKEN}",
        re.ASCII,
    ),
}
TOKEN_PATTERN = re.compile(TOKEN, re.ASCII)
PASSWORD_PATTERN = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[^\s\\\[\]{}]{12,}")
RANDOM_TOKEN_PATTERN = re.compile(r"(?=.*\d)(?=.*[a-z])(?=.*[A-Z])[A-Za-z0-9_-]{24,128}")
MIN_CLASS_CHANGE_RATE = 0.3  # random base62 text changes between digits, lower and upper case at 62% of positions
WORD_PATTERN = re.compile("[A-Z]?(?=[a-z]{,2}[aeiou])[a-z]{2,}")
MAX_WORD_FRACTION = 0.5  # identifiers consist mostly of words
CODE_ADVICE = 'Keep it in an environment variable, and use `harness.get_credential("NAME")` in the function.'
TEXT_ADVICE = "Remove it. For private items, use a local file or an hf:// URL."


def check_no_secret(finding: str | None) -> None:
    """Raise `VerdictsError` if there is a `finding`."""
    if finding:
        raise VerdictsError(f"{finding} Nothing was written, because records are committed and published.")


def find_registration_secret(registration: Registration, code_by_digest: Mapping[str, str]) -> str | None:
    """Describe the first credential in the fields or functions of `registration`, or return None."""
    for study in registration.studies.values():
        for function in study.functions:
            for part_name, digest in function.parts.items():
                for text, names in _iterate_literals(ast.parse(code_by_digest[digest]), ()):
                    if description := _classify_literal(text, names):
                        return (
                            f"Function {function.name}: {part_name} contains {description}. {CODE_ADVICE} "
                            f"An invented credential may stay if it contains {EXAMPLE_MARKER}."
                        )
    return find_text_secret(registration.model_dump(mode="json"))


def find_text_secret(fields: Mapping[str, Any]) -> str | None:
    """Describe the first credential in the nested JSON `fields`, or return None."""
    environment_secrets = _get_environment_secrets()
    for path, text in _iterate_strings(fields, ""):
        if description := _classify_text(text, environment_secrets):
            return f"{path} contains {description}. {TEXT_ADVICE}"
    return None


def _get_environment_secrets() -> dict[str, str]:
    """Return the environment variables that are named like credentials, except those whose value is a plain word."""
    return {
        name: value.strip()
        for name, value in os.environ.items()
        if is_credential_name(name) and len(value.strip()) >= MIN_CREDENTIAL_LENGTH and not _is_word(value)
    }


def _is_word(text: str) -> bool:
    return re.fullmatch("[A-Za-z][a-z]{,15}", text) is not None


def _classify_text(text: str, environment_secrets: Mapping[str, str]) -> str | None:
    for name, value in environment_secrets.items():
        if value in text:
            return f"the value of the environment variable {name}"
    for description, pattern in PATTERNS_BY_DESCRIPTION.items():
        if any(_is_real(match[0]) for match in pattern.finditer(text)):
            return description
    return None


def _classify_literal(text: str, names: Iterable[str]) -> str | None:
    """Classify a string in code. `names` are the variable, parameters and dictionary keys that it is bound to."""
    if description := _classify_text(text, _get_environment_secrets()):
        return description
    if not _is_real(text):
        return None
    for name in filter(is_credential_name, names):
        if (PASSWORD_PATTERN if "passw" in name.lower() else TOKEN_PATTERN).fullmatch(text.strip()):
            return "a credential, to judge by its name and form"
    return "a random token, such as an API key" if _is_random_token(text) else None


def _is_real(candidate: str) -> bool:
    return EXAMPLE_MARKER not in candidate and not PLACEHOLDER_PATTERN.search(candidate)


def _is_random_token(text: str) -> bool:
    """Return whether `text` looks random. Hex digests, identifiers and base64-encoded text do not."""
    if not RANDOM_TOKEN_PATTERN.fullmatch(text):
        return False
    classes = [(character.isdigit(), character.isupper()) for character in text if character.isalnum()]
    change_count = sum(first != second for first, second in pairwise(classes))
    is_encoded_text = base64.urlsafe_b64decode(text[: len(text) // 4 * 4]).isascii()
    is_identifier = sum(map(len, WORD_PATTERN.findall(text))) > MAX_WORD_FRACTION * len(text)
    return change_count >= MIN_CLASS_CHANGE_RATE * len(text) and not is_encoded_text and not is_identifier


def _iterate_strings(value: Any, path: str) -> Iterator[tuple[str, str]]:
    """Yield the dotted path and text of each string in the JSON `value`."""
    if isinstance(value, str):
        yield path, value
    elif isinstance(value, Mapping):
        for key, child in value.items():
            yield path, key
            yield from _iterate_strings(child, f"{path}.{key}" if path else key)
    elif isinstance(value, list):
        for child in value:
            yield from _iterate_strings(child, path)


def _iterate_literals(node: ast.AST, names: tuple[str, ...]) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Yield each string or bytes literal under `node`, with `names` and the further names that it is bound to."""
    if isinstance(node, ast.Constant) and isinstance(node.value, str | bytes):
        yield (node.value if isinstance(node.value, str) else node.value.decode("latin-1")), names
    names_by_child = _map_bound_names(node)
    for child in ast.iter_child_nodes(node):
        yield from _iterate_literals(child, (*names, names_by_child[child]) if child in names_by_child else names)


def _map_bound_names(node: ast.AST) -> dict[ast.AST | None, str]:
    """Return the name that `node` binds each of its children to."""
    match node:
        case ast.Assign(targets=[target, *_]) | ast.AnnAssign(target=target):
            return {node.value: ast.unparse(target).rstrip("']")}
        case ast.keyword(arg=str(name)):
            return {node.value: name}
        case ast.Dict():
            entries = zip(node.keys, node.values, strict=True)
            return {value: str(key.value) for key, value in entries if isinstance(key, ast.Constant)}
        case ast.arguments():
            parameters = [*node.posonlyargs, *node.args, *node.kwonlyargs]
            defaults = [*node.defaults, *node.kw_defaults]  # these belong to the last parameters
            return {default: arg.arg for default, arg in zip(defaults[::-1], parameters[::-1], strict=False)}
    return {}
