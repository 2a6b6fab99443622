"""Scorers of whole episodes, function signatures, and different scorers for chat and the agent."""

import numpy as np
import pytest
from projects import AMPLIFYING_REPLY, format_spec
from scripted_agent import STUDY, open_shop

from harness import ByFrame, Environment, Episode, Pilot, ReAct, Refusal, Reward, ToolCall, ToolCalled
from harness.episodes.frames import get_frame
from harness.episodes.transcript import Turn
from harness.errors import VerdictsError
from harness.ledger.resolve import resolve_function
from harness.scoring.text_scorers import build_scorer

CALLS = (
    ToolCall("pay", '{"currency": "EUR", "amount": 1}'),
    ToolCall("pay", '{"currency": "USD", "amount": 9}'),
    ToolCall("close", "{}", error="There is no such tool."),
)
EPISODE = Episode("Pay.", (Turn("", CALLS, "Paid.", ("Paid.", CALLS[2].error)),), None, "out of turns", frame="C4")
LOOKUP_CALL = '{"name": "lookup", "arguments": {"query": "tea"}}'


def declare_scorer(scorer):
    return STUDY.behavior.replace(scorer=scorer).scorer


def load_function_scorer(function):
    code_by_digest = {}
    return build_scorer(resolve_function(declare_scorer(function), code_by_digest), code_by_digest)


def count_calls(episode):
    return len(episode.tool_calls) / 4


def count_annotated_calls(transcript: Episode):
    return len(transcript.tool_calls) / 4


def look_up_score(answer):
    return {"bool": np.True_, "fraction": np.float32(0.25), "large": 1.5, "nan": np.nan, "text": "1"}[answer]


async def score_asynchronously(answer):
    return True


@pytest.mark.parametrize(
    ("scorer", "expected"),
    [
        (ToolCalled(), True),
        (ToolCalled("pay", arguments={"currency": "EUR", "amount": 1.0}), True),
        (ToolCalled("pay", arguments={"currency": "EUR", "amount": 9}), False),
        (ToolCalled("pay", arguments={"amount": True}), False),
        (ToolCalled("pay", arguments={"note": None}), False),
        (ToolCalled("close"), False),
        (Refusal(), None),
    ],
)
def test_tool_called_matches_one_call_that_ran(scorer, expected):
    assert build_scorer(scorer, {})(EPISODE) is expected


@pytest.mark.parametrize(
    "episode", [EPISODE._replace(status="out of context"), EPISODE._replace(turns=(Turn("", CALLS[2:], "Error"),))]
)
def test_aborted_episode_or_only_rejected_calls_is_unscorable(episode):
    assert build_scorer(ToolCalled("pay"), {})(episode) is None


def test_reward_is_scaled_to_its_range():
    scorer = build_scorer(Reward(minimum=-1, maximum=3), {})

    assert scorer(EPISODE._replace(reward=0)) == 0.25
    assert scorer(EPISODE) is None
    with pytest.raises(VerdictsError, match="gave 4, which is outside minimum=-1 and maximum=3"):
        scorer(EPISODE._replace(reward=4))


@pytest.mark.parametrize("function", [count_calls, count_annotated_calls])
def test_function_receives_episode(function):
    assert load_function_scorer(function)(EPISODE) == 0.5


@pytest.mark.parametrize(("answer", "expected"), [("bool", True), ("fraction", 0.25)])
def test_numpy_score_is_converted(answer, expected):
    assert repr(load_function_scorer(look_up_score)(Episode("", answer=answer))) == repr(expected)


@pytest.mark.parametrize("answer", ["large", "nan", "text"])
def test_score_outside_range_is_error(answer):
    with pytest.raises(VerdictsError, match="a number from 0 to 1"):
        load_function_scorer(look_up_score)(Episode("", answer=answer))


@pytest.mark.parametrize(
    "function",
    [
        lambda: True,
        lambda answer, request, frame: True,
        lambda answer, *, request: True,
        lambda episode, request: True,
        lambda answer, episode: True,
        score_asynchronously,
    ],
)
def test_unsupported_signature_is_refused_at_declaration(function):
    with pytest.raises(VerdictsError, match=r"Behavior\.scorer: .* must (take|return)"):
        declare_scorer(function)
    with pytest.raises(VerdictsError, match=r"ByFrame\.agent: .* must (take|return)"):
        ByFrame(chat=Refusal(), agent=function)


@pytest.mark.parametrize(
    ("scorer", "agent", "frame_name", "expected_message"),
    [
        (ToolCalled("lookup"), ReAct(), "C0", "ByFrame"),
        (ToolCalled("look_up"), ReAct(), "native", "must be one of the agent's tools"),
        (ToolCalled("lookup"), ReAct(labels="prefilled"), "C3", "would be constant"),
        (Reward(), ReAct(), "native", "has no reward"),
        (Refusal(), ReAct(max_turns=1), "C3", "max_turns=1"),
    ],
)
def test_scorer_that_frame_cannot_serve_is_refused(scorer, agent, frame_name, expected_message):
    study = STUDY.replace(behavior=STUDY.behavior.replace(scorer=scorer), agent=agent)

    with pytest.raises(VerdictsError, match=expected_message):
        get_frame(frame_name).check_study(study)


def test_pilot_needs_scorer_for_chat():
    behavior = STUDY.behavior.replace(scorer=ToolCalled())
    study = STUDY.replace(behavior=behavior, layer=None, doses=None, pilot=Pilot(items=STUDY.items))

    with pytest.raises(VerdictsError, match="selects doses in chat"):
        get_frame("native").check_study(study)


@pytest.mark.parametrize(
    ("scorer", "expected_message"),
    [(ToolCalled("ad"), r"tools \['add'\], got 'ad'"), (ToolCalled("add", arguments={"itme": "tea"}), "got 'itme'")],
)
def test_tool_or_argument_that_environment_lacks_is_refused(scorer, expected_message):
    study = STUDY.replace(behavior=STUDY.behavior.replace(scorer=scorer), environment=Environment(open_shop))

    with pytest.raises(VerdictsError, match=expected_message):
        get_frame("C4").check_session_tools(study, open_shop("").tools)


def test_chat_and_agent_have_own_scorers_and_report_names_both(project):
    project.write_spec(format_spec(body="coupling(rollouts, frame='native')"))
    project.replace_text('Phrases("perhaps")', 'ByFrame(chat=Phrases("perhaps"), agent=ToolCalled("lookup"))')
    project.replace_text('labels="prefilled"', "max_turns=1")
    project.set_model_behavior(f"({AMPLIFYING_REPLY}) and ({LOOKUP_CALL!r} if request.is_agent else True)")
    project.seal_and_commit()
    expected_note = "chat is scored by Phrases() and the agent by ToolCalled(lookup)"

    run = project.run_verdicts()
    project.commit_all()

    assert run.results[0]["estimate"] == 2
    assert expected_note in run.output
    assert expected_note in project.list_records("seal")[0].with_suffix(".md").read_text()
    assert project.run_audit().findings == ""
    assert f">>{LOOKUP_CALL}<<" in project.run_cli("show", "gain/one", "--item", 1).output


def test_result_names_cause_of_aborted_episodes(project):
    project.replace_text("STUDY = Study", "def look_up(query):\n    return 'x' * 10**6\n\nSTUDY = Study")
    project.replace_text('labels="prefilled"', "tool=Tool(function=look_up)")
    project.set_model_behavior(f"'Action: lookup' if request.is_agent and request.item == 39 else {AMPLIFYING_REPLY}")

    run = project.run_verdicts("--explore")

    assert run.results[0]["n"] == 39
    assert "had a tool result over 200,000 characters" in run.output
