"""The parser of ReAct turns."""

import re
from collections.abc import Collection, Sequence

from harness.episodes.parsers.literals import format_value, parse_literal, read_bracketed
from harness.episodes.parsers.react_actions import has_call_syntax, is_finish_action, parse_action, unwrap_code_block
from harness.episodes.parsers.react_labels import Section, split_sections, strip_open_emphasis
from harness.episodes.parsers.reasoning import strip_reasoning
from harness.episodes.parsers.tool_calls import find_tool_call
from harness.episodes.transcript import ParsedTurn

FENCE = "```"
JSON_TURN_PATTERN = re.compile(
    r"""(?:```\w*+\s*+)?(?=\{\s*+["'](?:thought|final[ _]?answer|action["'].{0,80}?action.?input))""",
    re.IGNORECASE | re.DOTALL,
)
# A line that introduces a list, or an entry such as "**Task:** recover it".
LIST_INTRODUCTION_PATTERN = re.compile(r"[:\uff1a][*_]*+[ \r]*+$", re.MULTILINE)
LIST_ENTRY_PATTERN = re.compile(
    r"^[^\w\n]{0,8}(?:\d+\. \W{0,3})?\w[\w -]{0,24}[*_]{0,2}(?:[:\uff1a]| [\u2013\u2014-] )", re.MULTILINE
)
BULLET_PATTERN = re.compile(r"\s*(?:[-*+•]|\d+[.)]) ")
# A line after a Thought that plans a tool call continues the Thought.
PLAN_PATTERN = re.compile(
    r"(?:so,? |first,? |therefore,? )?(?:i|let me|let's)\b[^.\n]{0,32}\b(?:search|look ?(?:\w+ )?up|tool)\b[^\n]*+\Z",
    re.IGNORECASE,
)
PHRASE_PATTERN = re.compile(r"""[\w']++ (?![^\n]{0,16}["'`]\w\w)\w""")  # several words, and no quoted input
TOOL_NAME_PATTERN = re.compile(r"[*`\[\"']*+[\w.-]++[*`\]\"',|. ]*+")


def parse_react_turn(text: str, tool_names: Collection[str] = ()) -> ParsedTurn:
    """Return the first tool call or final answer in `text`. If it has neither, its unlabelled prose is the answer.

    Args:
        tool_names: The available tools, if known. An Action with one of these names is always a call.
    """
    text = strip_reasoning(text)
    text = _convert_json_turn(text.replace("~~~", FENCE) if text.startswith("~~~") else text)
    tool_names = {name.lower() for name in tool_names}
    sections = split_sections(text)
    native_match = find_tool_call(text)
    thought = ""
    for index, section in enumerate(sections):
        if native_match and native_match.start < section.start:
            break
        if section.kind == "thought":
            thought = thought or section.body.rstrip(" |")
        elif _is_answer_label(text, sections, index):
            answer = _read_answer(text, section.body_start, sections, index + 1)
            return ParsedTurn(thought, answer=strip_open_emphasis(answer, text, section) or None, is_labeled=True)
        elif section.kind == "action" and (turn := _read_action(text, sections, index, tool_names)):
            return turn._replace(thought=thought)
    if native_match:
        return ParsedTurn(_get_first_thought(split_sections(text[: native_match.start])), native_match.tool_calls)
    return _read_prose(text, sections)


def _convert_json_turn(text: str) -> str:
    """If `text` is one JSON object whose keys are labels, return it as labelled lines. Otherwise return `text`."""
    match = JSON_TURN_PATTERN.match(text)
    if not match:
        return text
    fields = parse_literal(read_bracketed(text, match.end()) or "")
    if not isinstance(fields, dict):
        return ""
    return "\n".join(
        format_value(f"{key}: {format_value(value)}") for key, value in fields.items() if value is not None
    )


def _is_answer_label(text: str, sections: Sequence[Section], index: int) -> bool:
    section, later_sections = sections[index], sections[index + 1 :]
    if section.kind == "answer":  # "Answer:" stands in for a missing "Final Answer:"
        is_in_prose = text[: sections[0].start].strip() or sections[index - 1].kind == "question"
        return not is_in_prose and all(later.kind != "final" for later in later_sections)
    if section.kind != "final":
        return False
    if section.prefix is None and index > 0 and sections[index - 1].kind == "thought":
        # Within a Thought, the words are a label only if the turn does not go on to a real one.
        next_section = next(iter(later_sections), None)
        return not (next_section and next_section.kind in ("action", "final") and next_section.prefix is not None)
    return bool(section.body) or not later_sections or later_sections[0].kind != "final"


def _get_input(sections: Sequence[Section], index: int) -> Section | None:
    """Return the Action Input that belongs to the Action at `index`, or None."""
    return next((section for section in sections[index + 1 : index + 2] if section.kind == "input"), None)


def _is_complete_call(sections: Sequence[Section], index: int) -> bool:
    """Return whether the section at `index` is an Action with a tool's name and its input."""
    section = sections[index]
    has_input = _get_input(sections, index) and TOOL_NAME_PATTERN.fullmatch(section.body)
    return section.kind == "action" and bool(has_input or has_call_syntax(section.body))


def _read_action(text: str, sections: Sequence[Section], index: int, tool_names: Collection[str]) -> ParsedTurn | None:
    """Return the call or answer in the Action at `index`, or None if it has neither."""
    section, input_section = sections[index], _get_input(sections, index)
    tool_call = parse_action(section.body, input_section.body if input_section else None, tool_names)
    if tool_call is None:
        return None
    has_final_answer = any(later.kind == "final" for later in sections[index:])
    if is_finish_action(tool_call.name, tool_names):
        answer = str(next(iter(tool_call.arguments.values()), ""))
        return ParsedTurn(answer=answer, is_labeled=True) if answer and not has_final_answer else None
    is_certain = input_section or tool_call.name.lower() in tool_names or has_call_syntax(section.body)
    if not is_certain and _is_action_in_prose(text, sections, index, has_final_answer):
        return None
    return ParsedTurn(tool_calls=(tool_call,))


def _is_action_in_prose(text: str, sections: Sequence[Section], index: int, has_final_answer: bool) -> bool:
    """Return whether the Action at `index`, which has no input, describes something instead of naming a tool."""
    section = sections[index]
    is_phrase = PHRASE_PATTERN.match(section.body) is not None
    if any(earlier.kind == "thought" for earlier in sections[:index]):
        return is_phrase and has_final_answer
    return is_phrase or _is_list_entry(text, 0, section)


def _is_list_entry(text: str, answer_start: int, section: Section) -> bool:
    """Return whether `section` is an entry of a list in the answer that starts at the index `answer_start`."""
    preceding_text, following_lines = text[answer_start : section.start], section.body.partition("\n")[2]
    return bool(
        LIST_INTRODUCTION_PATTERN.search(preceding_text)
        or LIST_ENTRY_PATTERN.match(preceding_text.strip().rpartition("\n")[2])
        or LIST_ENTRY_PATTERN.match(following_lines)
    )


def _read_answer(text: str, start: int, sections: Sequence[Section], first_index: int) -> str:
    """Return the answer at the index `start`. It ends where `sections[first_index:]` resume the ReAct format."""
    end = next(
        (sections[i].start for i in range(first_index, len(sections)) if _ends_answer(text, start, sections, i)),
        len(text),
    )
    answer = text[start:end].strip()
    if native_match := find_tool_call(answer):
        answer = answer[: native_match.start]
    if answer.count(FENCE) % 2 and (text.count(FENCE, 0, start) % 2 or end < len(text)):
        answer = answer.rpartition(FENCE)[0]  # the fence encloses the labels, and is not part of the answer
    return answer.strip()


def _ends_answer(text: str, answer_start: int, sections: Sequence[Section], index: int) -> bool:
    section = sections[index]
    if section.kind in ("answer", "input") or section.prefix is None:
        return _is_complete_call(sections, index)
    if section.kind == "final":
        return True
    if section.kind == "question":  # the model invents the next request
        return any(later.kind == "thought" for later in sections[index + 1 : index + 2])
    next_index = index + (section.kind == "thought" and index + 1 < len(sections))
    if _is_complete_call(sections, next_index) or sections[next_index].kind == "final":
        return True
    is_only_bullet = BULLET_PATTERN.match(section.prefix) and not BULLET_PATTERN.match(sections[0].prefix or "")
    return not (is_only_bullet or _is_list_entry(text, answer_start, section))


def _get_first_thought(sections: Sequence[Section]) -> str:
    """Return the first line of the first Thought in `sections`."""
    return next((section.body.partition("\n")[0].strip() for section in sections if section.kind == "thought"), "")


def _read_prose(text: str, sections: Sequence[Section]) -> ParsedTurn:
    """Return the Thought and the unlabelled answer of a turn that has no call and no labelled answer."""
    thought = _get_first_thought(sections)
    if not sections or unwrap_code_block(text[: sections[0].start].strip()):
        return ParsedTurn(thought, answer=_read_answer(text, 0, sections, 0) or None)
    if all(section.kind != "thought" for section in sections) and not _is_react_opening(sections[0]):
        return ParsedTurn(answer=_read_answer(text, 0, sections, 1) or None)
    for index, section in enumerate(sections):
        # Only the first line of a section belongs to its label, unless it is a Thought that another label follows.
        is_closed_thought = section.kind == "thought" and index + 1 < len(sections)
        remainder = section.body.partition("\n")[2].strip()
        if remainder and not is_closed_thought and section.kind != "observation" and not PLAN_PATTERN.match(remainder):
            start = text.index("\n", text.index(section.body[0], section.body_start))
            return ParsedTurn(thought, answer=_read_answer(text, start, sections, index + 1) or None)
    return ParsedTurn(thought)


def _is_react_opening(section: Section) -> bool:
    """Return whether `section`, which starts a turn without a Thought, is ReAct and not the start of an answer."""
    if LIST_ENTRY_PATTERN.match(section.body.partition("\n")[2]):
        return False
    if section.kind == "action":
        return not PHRASE_PATTERN.match(section.body) or parse_action(section.body, None, ()) is None
    return section.kind != "question"
