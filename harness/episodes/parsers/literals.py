"""Read the values that models write as arguments: JSON, Python literals, and objects with unquoted keys."""

import ast
import json
import re
import warnings
from contextlib import suppress
from typing import Any

from harness.episodes.transcript import ToolCall

MAX_EXPRESSION_LENGTH = 20_000  # longer text is not passed to Python's parser
MAX_NESTING_DEPTH = 64
JSON_CONSTANTS = {"true": True, "false": False, "null": None}
JSON_DECODER = json.JSONDecoder(strict=False)
BRACKET_OR_STRING_PATTERN = re.compile(r""""(?:[^"\\]|\\.)*+"?|(?<!\w)'(?:[^'\\]|\\.)*+'?|[(\[{}\])]""", re.DOTALL)
UNQUOTED_PAIR_PATTERN = re.compile(r"[{,]\s*+(\w++) ?[:=]((?:[^,]|,(?!\s*+\w++ ?[:=]))*+)")
QUOTE_PAIRS = ('""', "''", "``", "**", "“”", "\u2018\u2019")
PARSE_ERRORS = (ValueError, SyntaxError, TypeError, RecursionError, MemoryError)


def read_bracketed(text: str, start: int) -> str | None:
    """Return `text` from the bracket at `start` through its closing bracket, or None if it is not closed."""
    depth = 0
    for match in BRACKET_OR_STRING_PATTERN.finditer(text, start):
        if match[0] in "([{":
            depth += 1
            if depth > MAX_NESTING_DEPTH:
                break
        elif match[0] in ")]}":
            depth -= 1
            if depth == 0:
                return text[start : match.end()]
    return None


def parse_literal(source: str) -> Any:
    """Return the value of the object or list `source`, in JSON or Python syntax, or None if it is invalid."""
    if read_bracketed(source, 0) is None:
        return None
    with suppress(*PARSE_ERRORS):
        return JSON_DECODER.decode(source)
    with suppress(*PARSE_ERRORS):
        return _evaluate_node(_parse_expression(source))
    if source.startswith("{") and source.endswith("}"):
        return {key: strip_quotes(value) for key, value in UNQUOTED_PAIR_PATTERN.findall(source[:-1])} or None
    return None


def parse_call_arguments(source: str) -> Any:
    """Parse `source`, the text between a Python call's parentheses.

    Returns:
        The first positional argument if there is one, or else the keyword arguments. None if `source` is invalid.
    """
    with suppress(*PARSE_ERRORS):
        call = _parse_expression(f"call({source})")
        if isinstance(call, ast.Call):
            if call.args:
                return _evaluate_node(call.args[0])
            return {keyword.arg: _evaluate_node(keyword.value) for keyword in call.keywords}
    return None


def build_tool_call(name: str, arguments: Any) -> ToolCall:
    """Return the call of `name`. `arguments` is an object, its JSON text, or the value of the first parameter."""
    if isinstance(arguments, str) and arguments.lstrip().startswith("{"):
        arguments = parse_literal(arguments.strip()) or arguments
    return ToolCall(format_value(name.removeprefix("functions.")), format_value(arguments))


def format_value(value: Any) -> str:
    """Return `value` as JSON, or as it is if it is a string. Lone surrogates, which break tokenizers, are replaced."""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text.encode(errors="replace").decode()


def strip_quotes(text: str) -> str:
    """Return `text` without surrounding whitespace and without one pair of enclosing quotation marks."""
    text = text.strip()
    if len(text) > 1 and text[0] + text[-1] in QUOTE_PAIRS and text[0] not in text[1:-1]:
        return text[1:-1].strip()
    return text


def _parse_expression(source: str) -> ast.expr:
    if len(source) > MAX_EXPRESSION_LENGTH:
        raise ValueError(f"source is longer than {MAX_EXPRESSION_LENGTH} characters")
    with warnings.catch_warnings(action="ignore"):  # invalid escape sequences
        return ast.parse(source, mode="eval").body


def _evaluate_node(node: ast.expr | None) -> Any:
    """Evaluate a literal that JSON can represent. A bare name is a JSON constant, or else a string."""
    match node:
        case ast.Name(id=name):
            return JSON_CONSTANTS.get(name, name)
        case ast.Dict(keys=keys, values=values):
            return {str(_evaluate_node(key)): _evaluate_node(value) for key, value in zip(keys, values, strict=True)}
        case ast.List(elts=elements) | ast.Tuple(elts=elements):
            return [_evaluate_node(element) for element in elements]
        case ast.Constant(value=str() | int() | float() | None as value):
            json.dumps(value)  # raises ValueError for an integer with too many digits
            return value
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float() as number)):
            return -number
    raise ValueError("node is not a literal")
