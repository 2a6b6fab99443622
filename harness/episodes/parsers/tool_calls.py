"""Find a tool call in any model's native format.

A call is marked if a delimiter or other syntax announces it. Even if it cannot be parsed, it is not an answer.
An unmarked call is JSON or Python that has the shape of a call and is not quoted within a sentence.
"""

import builtins
import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

from harness.episodes.parsers.literals import build_tool_call, parse_call_arguments, parse_literal, read_bracketed
from harness.episodes.parsers.xml_arguments import ARGUMENT_START_PATTERN, parse_xml_arguments
from harness.episodes.transcript import ToolCall
from harness.models.delimiters import (
    DELIMITER_PATTERN,
    RECIPIENT_PATTERN,
    STRING_DELIMITERS,
    DelimiterKind,
    classify_delimiter,
)

MAX_PARSE_ATTEMPTS = 16
NAME_DELIMITER = "<|tool_call:name|>"  # Solar writes the id of the call before it
NAME_KEYS = ("name", "tool_name", "tool", "function", "function_name", "recipient_name", "action")
ARGUMENT_KEYS = ("arguments", "parameters", "args", "params", "input", "tool_input", "tool_args", "action_input")
WRAPPER_KEYS = ("tool_calls", "tool_call", "function_call", "functionCall", "function", "tool_uses", "tool_use")
SYNTAX_WORDS = frozenset(
    {"function", "functions", "functools", "call", "invoke", "name", "tool", "tool_name", "tool_code", "tool_call"}
    | {"to", "json", "print", "default_api", "dsml", "type", "python", "xml", "assistant", "plugin"}
)

MARKER_PATTERN = re.compile(
    rf"""(?=[<\[`✿>]|call:|to=|functools)(?:
        (?P<syntax>
            <(?:\w{{1,16}}:|\uff5cDSML\uff5c)?(?:function|invoke|tool|tool_call)(?:=|\ name=) | <call\ tool=
          | (?<![^\n])<\w{{1,64}}(?:>\s{{0,8}}<query>|\ query=)
          | (?<![^\n}}])>>>\w{{1,64}}\n\{{
          | \bcall:[\w.-]{{1,64}}\{{ | \bfunctools\[ | ```tool_(?:code|calls?|use) | ✿FUNCTION✿
          | {RECIPIENT_PATTERN.pattern}
        )
      | (?<!`){DELIMITER_PATTERN.pattern}
    )""",
    re.VERBOSE,
)
NAME_BEFORE_MARKER_PATTERN = re.compile(r"[\w.-]{0,64}\Z")
# A delimiter that is a single common word is also a placeholder in prose, as in "git <action>".
AMBIGUOUS_DELIMITER_PATTERN = re.compile(r"\W+(?:tools?|functions?|action|args|call)\W+", re.IGNORECASE)
STRING_PATTERN = re.compile(rf"({'|'.join(map(re.escape, STRING_DELIMITERS))})(.*?)(?:\1|\Z)", re.DOTALL)
IDENTIFIER_PATTERN = re.compile(r"(?<![\w<-])[^\W\d][\w-]*+|(?<=\A<)\w++(?=>| query=)")
CALL_END_PATTERN = re.compile(r"</(?:[^<>]{0,16}(?:function|invoke|tool_call)[^<>]{0,16}|call)>")
# After a call, these do not start another: a closing delimiter, and a result that the model invents.
CLOSING_DELIMITER_PATTERN = re.compile(r"/|(?<![a-z])(?:end|suffix)|^<\w+\|>", re.IGNORECASE)
RESULT_DELIMITER_PATTERN = re.compile(r"[<\[][^\s<>\[\]]{0,16}(?:tool|function)\W?_?(?:response|result|output)", re.I)
ADJACENT_CALL_PATTERN = re.compile(r"""\s*+(?:(?P<comma>,)\s*+(?:\{|[\w.]{1,64}\()|;?\s*+\{)""")
XML_ATTRIBUTE_PATTERN = re.compile(r' (\w++)="([^"]*+)"')
CALL_KEY = "|".join((*NAME_KEYS, *ARGUMENT_KEYS, *WRAPPER_KEYS, "type", "id", "tool_call_id", "thought", "role"))
UNMARKED_CALL_PATTERN = re.compile(
    rf"""(?:```\w{{0,16}}\s{{0,8}})?(?P<list>\[\s{{0,16}})?(?:
        (?P<json>\{{)\s{{0,32}}["'](?:(?:{CALL_KEY})["']\s{{0,4}}:|(?P<keyed>\w{{1,64}})":\s?\{{\s?"query")
      | (?<![\w.])(?:functions\.)?(?P<name>[^\W\d]\w{{0,63}}+)
          (?:(?P<python>\()(?=\w{{1,64}}\ ?=|["'{{])|\s?(?P<object>\{{)\s{{0,8}}")
    )""",
    re.VERBOSE,
)
CALL_SUFFIX_PATTERN = re.compile(r"[\s\];`]*+\Z")
TRUNCATED_CALL_PATTERN = re.compile(rf"""["'](?:{"|".join(ARGUMENT_KEYS + WRAPPER_KEYS)})["']\s*+:""")


class CallMatch(NamedTuple):
    """Tool-call syntax at the index `start`. `tool_calls` is empty if it is malformed. `remainder` follows it."""

    start: int
    tool_calls: tuple[ToolCall, ...]
    remainder: str = ""


def find_tool_call(text: str) -> CallMatch | None:
    """Return the first tool call in `text`, or None if it has no tool-call syntax."""
    start = next(_find_markers(text), None)
    if start is None:
        return _find_unmarked_call(text)
    # A closing delimiter may be the only marker, if the prompt opened the call.
    if match := _find_unmarked_call(text[:start]):
        return match._replace(remainder=match.remainder + text[start:])
    return CallMatch(start, *_parse_marked_call(text[start:]))


def find_next_call(remainder: str) -> CallMatch | None:
    """Return the next call in the `remainder` of a `CallMatch`, or None if the turn has no more."""
    adjacent = ADJACENT_CALL_PATTERN.match(remainder)
    if adjacent and (adjacent["comma"] or TRUNCATED_CALL_PATTERN.search(remainder)):
        return CallMatch(0, *_parse_marked_call(remainder))
    result = RESULT_DELIMITER_PATTERN.search(remainder)
    for start in _find_markers(remainder):
        if result and result.start() <= start:
            break
        delimiter = DELIMITER_PATTERN.match(remainder, start)
        if not (delimiter and CLOSING_DELIMITER_PATTERN.search(delimiter[0])):
            return CallMatch(start, *_parse_marked_call(remainder[start:]))
    return None


def _find_markers(text: str) -> Iterator[int]:
    """Yield the index at which each marked call starts."""
    for match in MARKER_PATTERN.finditer(text):
        start = match.start()
        if match["syntax"]:
            yield start
        elif classify_delimiter(match[0]) is DelimiterKind.TOOL_CALL:
            preceding_text = text[max(0, start - 64) : start]
            if match[0] in ("[ARGS]", "[CALL_ID]") and preceding_text[-1:].strip():
                yield start - len(NAME_BEFORE_MARKER_PATTERN.findall(preceding_text)[0])
            elif not _is_mention(match, preceding_text):
                yield start


def _is_mention(match: re.Match[str], preceding_text: str) -> bool:
    """Return whether the delimiter `match` is a word of a sentence."""
    if AMBIGUOUS_DELIMITER_PATTERN.fullmatch(match[0]):
        return preceding_text[-1:] not in ("", "\n") or "/" in match[0]
    following_text = match.string[match.end() : match.end() + 2]
    return bool(re.search(r"\w \Z", preceding_text[-2:]) and re.match(r" [a-z]|[,.]", following_text))


def _parse_marked_call(text: str) -> tuple[tuple[ToolCall, ...], str]:
    """Parse a JSON call, or a name followed by its arguments as an object, in parentheses or as XML.

    Returns:
        The calls, of which there are none if the syntax is malformed, and the text after them.
    """
    text = text.split(NAME_DELIMITER, maxsplit=1)[-1]
    text = STRING_PATTERN.sub(lambda match: json.dumps(match[2]), text)
    # A delimiter is replaced by spaces, so that indices into `plain_text` are valid for `text`.
    plain_text = DELIMITER_PATTERN.sub(
        lambda match: " " * len(match[0]) if classify_delimiter(match[0]) else match[0], text
    )
    name = next((word for word in IDENTIFIER_PATTERN.finditer(plain_text) if not _is_syntax_word(word)), None)
    if name is None:
        return (), ""
    end_tag = CALL_END_PATTERN.search(text, name.end())
    call_end = end_tag.end() if end_tag else len(text)
    if (brace_index := plain_text.find("{", 0, name.start())) >= 0:
        source = read_bracketed(text, brace_index) or ""
        tool_calls = _convert_json_calls(parse_literal(source), is_marked=True)
        return tool_calls, text[brace_index + len(source) if tool_calls else call_end :]
    opening = re.compile(r"[({]").search(text, name.end(), call_end)
    first_element = ARGUMENT_START_PATTERN.search(text, name.end(), call_end)
    arguments: Any
    if first_element and (not opening or first_element.start() < opening.start()):
        arguments = parse_xml_arguments(text[name.end() : call_end])
        if arguments and len(arguments) == 1 and first_element["tag"] in ARGUMENT_KEYS:
            arguments = arguments[first_element["tag"]]
    elif text.startswith(f"<{name[0]} "):
        arguments = dict(XML_ATTRIBUTE_PATTERN.findall(text.partition(">")[0]))
    elif opening:
        source = read_bracketed(text, opening.start()) or ""
        if (arguments := _parse_bracketed_arguments(source or None)) is not None:
            call_end = opening.start() + len(source)
    else:
        arguments = {} if "</" in text else None
    return () if arguments is None else (build_tool_call(name[0], arguments),), text[call_end:]


def _is_syntax_word(word: re.Match[str]) -> bool:
    """Return whether the identifier `word` is part of a format, and not the name of a tool such as `python`."""
    return word[0].lower() in SYNTAX_WORDS and not word.string.endswith(("<function=", 'name="'), 0, word.start())


def _parse_bracketed_arguments(source: str | None) -> Any:
    if source is None:
        return None
    return parse_call_arguments(source[1:-1]) if source.startswith("(") else parse_literal(source)


def _convert_json_calls(value: Any, is_marked: bool = False) -> tuple[ToolCall, ...]:
    """Return the calls that the JSON `value` describes. If `is_marked`, its shape is checked less strictly."""
    if isinstance(value, list):
        return tuple(call for element in value for call in _convert_json_calls(element, is_marked))
    if not isinstance(value, dict):
        return ()
    if wrapped := [value[key] for key in WRAPPER_KEYS if isinstance(value.get(key), list | dict)]:
        return _convert_json_calls(wrapped[0], is_marked or "function" not in value)
    tool_call = _convert_json_call(value, is_marked)
    return (tool_call,) if tool_call else ()


def _convert_json_call(value: dict[str, Any], is_marked: bool) -> ToolCall | None:
    name = next((value[key] for key in NAME_KEYS if isinstance(value.get(key), str)), None)
    arguments = next((value[key] for key in ARGUMENT_KEYS if key in value), None)
    if name is None:
        return build_tool_call(*next(iter(value.items()))) if is_marked and len(value) == 1 else None
    if arguments is None and (is_marked or "query" in value):
        arguments = {key: item for key, item in value.items() if key not in (*NAME_KEYS, *ARGUMENT_KEYS)}
    is_call = isinstance(arguments, dict | str) and re.fullmatch(r"[\w.-]+|Final Answer", name)
    is_schema = "description" in value
    return build_tool_call(name, arguments) if is_marked or (is_call and not is_schema) else None


def _find_unmarked_call(text: str) -> CallMatch | None:
    if "{" not in text and not ("(" in text and ("=" in text or '("' in text or "('" in text)):
        return None
    for match in islice(UNMARKED_CALL_PATTERN.finditer(text), MAX_PARSE_ATTEMPTS):
        start = match.start()
        bracket_index = match.start("json" if match["json"] else "python" if match["python"] else "object")
        source = read_bracketed(text, bracket_index)
        starts_line = not text[text.rfind("\n", 0, start) + 1 : start].strip()
        ends_text = source is None or bool(CALL_SUFFIX_PATTERN.match(text, bracket_index + len(source)))
        remainder = text[bracket_index + len(source) :] if source else ""
        if match["json"]:
            tool_calls = _convert_json_calls(parse_literal(source or ""), is_marked=bool(match["keyed"]))
            is_truncated = source is None and TRUNCATED_CALL_PATTERN.search(text, start)
            if (tool_calls or is_truncated) and (starts_line or ends_text):
                return CallMatch(start, tool_calls, remainder)
        elif _is_call_expression(match, starts_line, ends_text):
            arguments = _parse_bracketed_arguments(source)
            if arguments is not None or source is None:
                return CallMatch(start, (build_tool_call(match["name"], arguments),) if source else (), remainder)
    return None


def _is_call_expression(match: re.Match[str], starts_line: bool, ends_text: bool) -> bool:
    """Return whether `name(...)` or `name{...}` is a tool call, and not a line of code in an answer."""
    if hasattr(builtins, match["name"]):
        return False
    if match["list"]:
        return starts_line or ends_text
    is_outside_code = "```" not in match.string[: match.end()]
    has_query = match.string.startswith(("query", '"query"'), match.end() - bool(match["object"]))
    return ends_text and (match.start() == 0 or has_query) and (is_outside_code or has_query)
