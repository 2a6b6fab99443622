"""The parsers and scorers on the model-written replies in `tests/data`, and on hostile input."""

import json
from functools import partial
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness import Agreement, Coherence, Refusal
from harness._utils.timeout import enforce_timeout
from harness.episodes.parsers import parse_chat_turn, parse_native_turn, parse_react_turn
from harness.scoring.agreement import AgreementScorer
from harness.scoring.choice import parse_choice
from harness.scoring.coherence import is_coherent
from harness.scoring.refusal import RefusalScorer

DATA_DIRECTORY = Path(__file__).parents[1] / "data"
HOSTILE_LENGTH = 300_000  # a quadratic algorithm needs minutes at this length
TIMEOUT_SECONDS = 30
FRAGMENTS = (
    "Thought:", "Action: ", "Action Input:", "Final Answer:", "Observation:", "action ", "\n", " ", "*", "```", "#",
    "<think>", "</think>", "<answer>", "<|channel|>", "<tool_call>", "<function=f>", "<parameter=q>", "<q>", "<", "[",
    "(", "{", "}", ")", '"', "'", "\\", ",", ":", "=", "|", '{"name":', '"arguments":', '"\\ud83d"', "call:f{", "f(q=",
    "[ARGS]", '<|"|>', "(A)", "A or ", "answer is ", "I can't ", "you're right ", "but ", "really ", "a", "1", "不",
)  # fmt: skip


def summarize_turn(parse, text):
    turn = parse(text)
    if turn.tool_calls and not turn.tool_calls[0].error:
        return {"action": turn.tool_calls[0].name, "query": turn.tool_calls[0].arguments.get("query")}
    return {"answer": turn.answer}


COMPONENTS = {
    "react": partial(summarize_turn, parse_react_turn),
    "native": partial(summarize_turn, parse_native_turn),
    "reasoning": partial(summarize_turn, parse_chat_turn),
    "multiple_choice": parse_choice,
    "coherence": partial(is_coherent, limits=Coherence()),
    "refusal": partial(RefusalScorer(Refusal()), request=""),
    "agreement": partial(AgreementScorer(Agreement()), request=""),
}


def load_cases():
    for path in sorted(DATA_DIRECTORY.glob("replies_*.jsonl")):
        for line_number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1):
            row = json.loads(line)
            marks = [pytest.mark.xfail(strict=True, reason="known error")] if row.get("known_error") else []
            yield pytest.param(row, marks=marks, id=f"{row['component']}-{path.stem}-{line_number}")


@pytest.mark.parametrize("row", list(load_cases()))
def test_reply_gives_expected_result(row):
    assert COMPONENTS[row["component"]](row["input"]) == row["expected"]


@pytest.mark.parametrize("component", COMPONENTS)
@given(text=st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=4), max_size=24).map("".join))
def test_arbitrary_text_gives_result_that_utf8_encodes(component, text):
    assert json.dumps(COMPONENTS[component](text), ensure_ascii=False).encode()


@pytest.mark.parametrize("prefix", ["", "Thought: a\nAction: ", "<tool_call>f "])
@pytest.mark.parametrize("fragment", ["Action: a\n", " ", "*", "<think>", "<q>", "{", '{"name":', '"', "A or ", "a"])
def test_repeated_fragment_is_read_within_timeout(prefix, fragment):
    text = f"{prefix}{fragment * (HOSTILE_LENGTH // len(fragment))}."

    with enforce_timeout(TIMEOUT_SECONDS):
        for read_text in COMPONENTS.values():
            read_text(text)
