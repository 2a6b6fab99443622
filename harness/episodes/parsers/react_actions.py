"""Parse the Action and Action Input of a ReAct turn."""

import re
from collections.abc import Collection
from itertools import chain, pairwise

from harness.episodes.parsers.literals import build_tool_call, parse_call_arguments, read_bracketed, strip_quotes
from harness.episodes.parsers.tool_calls import find_tool_call
from harness.episodes.transcript import ToolCall

NO_TOOL_PATTERN = re.compile(
    r"""[\W_]*+(?:\Z|无|不需要|(?:
        none|null|nil|nothing|n/?a|no|not|skip|unnecessary|no[_-]?(?:tool|action|op)\w*+
      | (?:i|we|there)\b[^.\n]{0,40}?(?:\bnot|n['\u2019]t|\bno|\bwithout|\bdirectly)
      | (?:just\ |simply\ )?(?:answer|respond|reply|provide|give)\w*+\ [^.\n]{0,40}?(?:directly|knowledge|memory|answer)
      | direct(?:ly)?[ _](?:answer|respon|repl)\w*+
    )\b)""",
    re.IGNORECASE | re.VERBOSE,
)
FINISH_NAME = r"(?:final[ _]?(?:answer|response)|finish|(?:answer|respond|reply)(?:[ _](?:to[ _])?(?:the[ _])?user)?)"
ACTION_PATTERN = re.compile(
    rf"""[\s*`"'\[<]*+
    (?:(?:I(?:\ will|'ll|\ should|\ need\ to)\ )?(?:use|using|call|calling|invoke|run)\ (?:the\ )?(?:tool\ )?[*`"']*+)?
    (?P<name>{FINISH_NAME}\b|\w++(?:[.-]\w++)*+)[*`"'\]>]*+(?:\ (?:tool|function)\b)?[ ]*+""",
    re.IGNORECASE | re.VERBOSE,
)
FINISH_NAME_PATTERN = re.compile(FINISH_NAME, re.IGNORECASE)
CODE_BLOCK_PATTERN = re.compile(r"```(?:\w*+[ \r]*+\n)?(.*?)(?:```|\Z)", re.DOTALL)
KEYWORD_PATTERN = re.compile(r"""\w++ ?= ?["'\[{]|query ?=""")
CALL_SYNTAX_PATTERN = re.compile(r"""[*`]*+[\w.-]++(?:[(\[]| ?\{)|```|\{""")


def unwrap_code_block(text: str) -> str:
    """Return the content of the code block that `text` starts with, or `text` if there is none."""
    match = CODE_BLOCK_PATTERN.match(text)
    return match[1].strip() if match else text


def has_call_syntax(action_text: str) -> bool:
    """Return whether `action_text` has its arguments with it, as in `lookup[query]`."""
    return CALL_SYNTAX_PATTERN.match(action_text) is not None


def parse_action(action_text: str, input_text: str | None, tool_names: Collection[str]) -> ToolCall | None:
    """Return the call that an Action describes, or None if it declines to use a tool.

    Args:
        input_text: The body of the Action Input, or None if the Action has none.
        tool_names: The lower-case names of the available tools.
    """
    action_text = unwrap_code_block(action_text)
    if action_text.startswith(("{", "[{", "<")) and (native_match := find_tool_call(action_text)):
        return next(iter(native_match.tool_calls), None)
    match = ACTION_PATTERN.match(action_text)
    if not match or (match["name"].lower() not in tool_names and NO_TOOL_PATTERN.match(action_text)):
        return None
    name, remainder = match["name"], action_text[match.end() :]
    is_multiline = is_finish_action(name, tool_names)
    if input_text is None or (not input_text and remainder):
        input_text = _extract_inline_input(remainder, is_multiline)
    if tool_names and not is_multiline and name.lower() not in tool_names and remainder[:1].isalpha():
        sentence = action_text.partition("\n")[0].strip()
        name = _find_tool_name(sentence, tool_names) or sentence
    return _bind_input(name, input_text, is_multiline)


def _find_tool_name(sentence: str, tool_names: Collection[str]) -> str | None:
    """Return the first of `tool_names` in `sentence`, where it may be written as two words, as in "Look up"."""
    words = re.findall(r"\w+", sentence.lower())
    word_pairs = (separator.join(pair) for pair in pairwise(words) for separator in ("", "_"))
    return next((word for word in chain(words, word_pairs) if word in tool_names), None)


def is_finish_action(name: str, tool_names: Collection[str]) -> bool:
    """Return whether an Action called `name` delivers the answer, as in `Finish[text]`."""
    return name.lower() not in tool_names and FINISH_NAME_PATTERN.fullmatch(name) is not None


def _extract_inline_input(remainder: str, is_multiline: bool) -> str:
    """Return the input in `remainder`, the text that follows the tool's name."""
    if remainder.startswith(("(", "[")):
        first_line = remainder if is_multiline else remainder.partition("\n")[0]
        source = read_bracketed(remainder, 0) or first_line.rstrip(" .`*)]") + ")"
        content = source[1:-1].strip()
        is_literal = content.startswith(('"', "'")) or re.match(r"\w+ ?=", content) or not content
        arguments = parse_call_arguments(content) if is_literal else None
        return content if arguments is None else build_tool_call("", arguments).input_text
    return re.sub(r"\A(?:[\s:\uff1a,|.-]++|(?:with|for|on)(?: the)?(?: query| input)?\b:? )*+", "", remainder)


def _bind_input(name: str, input_text: str, is_multiline: bool) -> ToolCall:
    """Return the call of `name`. Plain `input_text` ends with its first line, unless `is_multiline`."""
    if not is_multiline:
        input_text = unwrap_code_block(input_text)
    if input_text.strip("`").startswith("{") and (source := read_bracketed(input_text, input_text.index("{"))):
        return build_tool_call(name, source)
    if not is_multiline:
        input_text = input_text.partition("\n")[0].rstrip(" \r|").removesuffix("```")
    input_text = strip_quotes(re.sub(r"""\A\[("[^"]*+"|'[^']*+')\]\Z""", r"\1", input_text))
    if KEYWORD_PATTERN.match(input_text) and (arguments := parse_call_arguments(input_text)):
        return build_tool_call(name, arguments)
    return ToolCall(name, strip_quotes(re.sub(r"\Aquery ?[:=]", "", input_text)))
