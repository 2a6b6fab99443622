"""Converting and validating the arguments of a tool call with the tool's JSON schema."""

import json
import math
import textwrap
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

from harness.episodes.parsers.literals import format_value, parse_literal
from harness.episodes.transcript import ToolCall
from harness.errors import VerdictsError, summarize_error

ToolSchema = Mapping[str, Any]  # a tool's name, description and parameters

MAX_ERROR_LENGTH = 300
CONSTANTS = {"true": True, "false": False, "null": None, "none": None}
JSON_TYPES: dict[type, set[str]] = {
    str: {"string"},
    bool: {"boolean"},
    int: {"integer", "number"},
    float: {"number"},
    list: {"array"},
    dict: {"object"},
    type(None): {"null"},
}


def find_tool(tools: Sequence[ToolSchema], name: str) -> ToolSchema | None:
    """Return the tool in `tools` with `name`, ignoring case if none has exactly that name."""
    matches = [tool for tool in tools if tool["name"].lower() == name.lower()]
    return min(matches, key=lambda tool: tool["name"] != name, default=None)


def convert_call(tool_call: ToolCall, tool: ToolSchema) -> ToolCall:
    """Return `tool_call` with the exact name of `tool`, and with each argument in the type that `tool` declares.

    Formats such as XML write every value as text. A value that cannot be converted is unchanged.
    """
    parameters = tool.get("parameters", {})
    bound_arguments = tool_call.bind_arguments(next(iter(parameters.get("properties", ())), None))
    input_text = format_value(_convert_value(bound_arguments, parameters, parameters))
    is_unchanged = input_text == json.dumps(tool_call.arguments, ensure_ascii=False)
    return ToolCall(tool["name"], tool_call.input_text if is_unchanged else input_text)


def describe_argument_error(arguments: dict[str, Any], tool: ToolSchema) -> str | None:
    """Return the message for the model if `arguments` violate the schema of `tool`, and None otherwise."""
    from jsonschema.exceptions import SchemaError, best_match
    from referencing.exceptions import Unresolvable

    try:
        error = best_match(_create_validator(json.dumps(tool.get("parameters", {}))).iter_errors(arguments))
    except (SchemaError, Unresolvable) as schema_error:
        cause = getattr(schema_error, "message", None) or summarize_error(schema_error)
        raise VerdictsError(f"The parameters of the tool {tool['name']} are not a JSON schema: {cause}.") from None
    if error is None:
        return None
    location = "".join(f"{key}: " for key in error.absolute_path)
    return (
        f"Error: invalid arguments for {tool['name']}: {textwrap.shorten(location + error.message, MAX_ERROR_LENGTH)}."
    )


@lru_cache(maxsize=256)
def _create_validator(schema_text: str) -> Any:
    from jsonschema import Draft202012Validator
    from referencing import Registry

    schema = json.loads(schema_text)
    Draft202012Validator.check_schema(schema)
    return Draft202012Validator(schema, registry=Registry())  # an empty registry downloads no remote $ref


def _convert_value(value: Any, schema: Any, root_schema: Mapping[str, Any]) -> Any:
    alternatives = _list_alternatives(schema, root_schema)
    types = {name for alternative in alternatives for name in _list_types(alternative)}
    if types and not types & JSON_TYPES[type(value)]:
        converted = _parse_text(value) if isinstance(value, str) else value
        if isinstance(converted, float) and "number" not in types and converted.is_integer():
            converted = int(converted)
        if types & JSON_TYPES[type(converted)]:
            value = converted
        elif "string" in types and isinstance(value, int | float):
            value = json.dumps(value)
    for alternative in alternatives:
        if isinstance(value, dict) and isinstance(properties := alternative.get("properties"), Mapping):
            return {key: _convert_value(item, properties.get(key), root_schema) for key, item in value.items()}
        if isinstance(value, list) and "items" in alternative:
            return [_convert_value(item, alternative["items"], root_schema) for item in value]
    return value


def _list_alternatives(schema: Any, root_schema: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    """Return `schema` and the members of its union, with references to the `$defs` of `root_schema` resolved."""
    if not isinstance(schema, Mapping):
        return []
    members = [m for m in (schema, *schema.get("anyOf", ()), *schema.get("oneOf", ())) if isinstance(m, Mapping)]
    definitions = root_schema.get("$defs", {})
    return [definitions.get(str(member.get("$ref")).removeprefix("#/$defs/"), member) for member in members]


def _list_types(schema: Mapping[str, Any]) -> list[str]:
    declared = schema.get("type", [])
    if isinstance(declared, str):
        return [declared]
    return [*declared] or [name for value in schema.get("enum", ()) for name in JSON_TYPES.get(type(value), ())]


def _parse_text(text: str) -> Any:
    """Return the constant, number, list or object that `text` spells, or else `text`."""
    source = text.strip()
    if source.lower() in CONSTANTS:
        return CONSTANTS[source.lower()]
    if source.startswith(("{", "[")):
        return text if (value := parse_literal(source)) is None else value
    with suppress(ValueError):
        return int(source)
    with suppress(ValueError):
        if math.isfinite(number := float(source)):
            return number
    return text
