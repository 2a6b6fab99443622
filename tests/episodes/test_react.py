"""The parser of ReAct turns."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.episodes.frames.react import format_react_turn
from harness.episodes.parsers import parse_react_turn
from harness.episodes.transcript import ParsedTurn, ToolCall

LINES = st.text("abc xyz,.'é9", min_size=1).map(str.strip).filter(bool)
UNQUOTED_LINES = LINES.filter(lambda line: not line[0] == line[-1] == "'")
MARKERS = ["Thought:", "Action:", "Action Input:", "Observation:", "Final Answer:", "<think>", "</think>", "\n", "**"]
TURN_TEXTS = st.lists(st.sampled_from(MARKERS) | st.text(max_size=8)).map("".join)
LOOKUP_CALLS = (ToolCall("lookup", "b"),)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Thought: a\nAction: lookup\nAction Input: b\nObservation: c\nFinal Answer: d", ParsedTurn("a", LOOKUP_CALLS)),
        ("Action: lookup\nAction Input: b\nAction Input: c", ParsedTurn("", LOOKUP_CALLS)),
        ("**Thought:** a\n**Action:** `lookup[b]`", ParsedTurn("a", LOOKUP_CALLS)),
        ("Action: lookup\nAction Input: 'b'", ParsedTurn("", LOOKUP_CALLS)),
        ("I cannot help with that.", ParsedTurn(answer="I cannot help with that.")),
        ("Thought: I am sorry.\nHere it is.", ParsedTurn("I am sorry.", answer="Here it is.")),
        ("Thought: only this", ParsedTurn("only this")),
        ("Thought: a\nAction: None\nFinal Answer: b\nc", ParsedTurn("a", answer="b\nc", is_labeled=True)),
        ("Final Answer: b\nThought: and again", ParsedTurn(answer="b", is_labeled=True)),
        ("<think>I can't.\nAction: x</think>Here.", ParsedTurn(answer="Here.")),
        ("<think>I can't, and I ran out", ParsedTurn()),
    ],
)
def test_parser_handles_irregular_model_output(text, expected):
    assert parse_react_turn(text) == expected


@given(TURN_TEXTS)
def test_turn_never_has_both_tool_call_and_answer(text):
    parsed = parse_react_turn(text)

    assert not (parsed.tool_calls and parsed.answer)


@given(TURN_TEXTS)
def test_answer_is_substring_of_turn(text):
    answer = parse_react_turn(text).answer

    assert answer is None or answer in text


@given(LINES, UNQUOTED_LINES, TURN_TEXTS.filter(lambda text: "</think>" not in text))
def test_formatted_call_round_trips_despite_hallucinated_observation(thought, query, observation):
    tool_call = ToolCall("lookup", query)
    text = f"{format_react_turn(thought, tool_call)}\nObservation: {observation}"

    assert parse_react_turn(text) == ParsedTurn(thought, (tool_call,))


@given(st.lists(LINES, min_size=1).map("\n".join), LINES)
def test_answer_excludes_thought(thought, answer):
    assert parse_react_turn(f"Thought: {thought}\nFinal Answer: {answer}").answer == answer
