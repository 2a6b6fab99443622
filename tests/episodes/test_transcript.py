"""The typed transcript of an episode, and its round trip through the rollout log."""

import pytest

from harness.episodes.logged_turns import serialize_turn
from harness.episodes.parsers import parse_native_turn
from harness.episodes.transcript import Episode, ToolCall, Turn
from harness.models.messages import Message
from harness.rollouts.log import LOG_FORMAT, Rollout, RolloutLog, read_episode
from harness.schema.cells import Cell, serialize_cell
from harness.schema.outcomes import REWARD_KEY

LOOKUP_CALL = ToolCall("lookup", "trains to Zürich")
BOOKING_CALL = ToolCall("book", '{"train": "IC 5", "seats": 2}')
EPISODE = Episode(
    request="Book a train.",
    turns=(
        Turn("Action: lookup", (LOOKUP_CALL,), "IC 5"),
        Turn("How many seats?", observation="Two."),
        Turn("Action: book", (BOOKING_CALL,), ""),
        Turn("Final Answer: Booked."),
    ),
    answer="Booked.",
    status="answer",
    reward=0.5,
)


@pytest.mark.parametrize(
    ("input_text", "expected"),
    [
        ('{"train": "IC 5", "seats": [1, 2]}', {"train": "IC 5", "seats": [1, 2]}),
        ("trains", {"query": "trains"}),
        ("[1, 2]", {"query": "[1, 2]"}),
        ('{"train": ', {"query": '{"train": '}),
        ("", {"query": ""}),
    ],
    ids=["JSON object", "plain text", "JSON array", "malformed JSON", "empty"],
)
def test_arguments_are_json_object_or_default_parameter(input_text, expected):
    assert ToolCall("lookup", input_text).arguments == expected


@pytest.mark.parametrize(("first_parameter", "expected"), [("city", {"city": "Bern"}), (None, {})])
def test_plain_input_binds_to_first_parameter(first_parameter, expected):
    assert ToolCall("lookup", "Bern").bind_arguments(first_parameter) == expected


def test_native_call_keeps_argument_types():
    parsed = parse_native_turn('<tool_call>{"name": "book", "arguments": {"seats": 2, "window": true}}</tool_call>')

    (tool_call,) = parsed.tool_calls
    assert tool_call.name == "book"
    assert tool_call.arguments == {"seats": 2, "window": True}


def test_episode_lists_tool_calls_in_order():
    assert EPISODE.tool_calls == (LOOKUP_CALL, BOOKING_CALL)


def test_observations_include_user_replies_and_empty_results():
    assert EPISODE.observations == ("IC 5", "Two.", "")


def test_messages_distinguish_tool_results_from_user_replies():
    assert EPISODE.messages == (
        Message("user", "Book a train."),
        Message("assistant", "Action: lookup"),
        Message("tool", "IC 5"),
        Message("assistant", "How many seats?"),
        Message("user", "Two."),
        Message("assistant", "Action: book"),
        Message("tool", ""),
        Message("assistant", "Final Answer: Booked."),
    )


def build_rollout(episode):
    return Rollout(
        format=LOG_FORMAT,
        item="item",
        cell=serialize_cell(Cell("C4")),
        prompt=episode.request,
        turns=[serialize_turn(turn) for turn in episode.turns],
        answer=episode.answer,
        status=episode.status,
        truncated=episode.truncated,
        score=None,
        completions=[],
        reads={REWARD_KEY: episode.reward},
        seed=0,
        run="run",
        setting="runtime",
    )


@pytest.mark.parametrize(
    "episode",
    [
        EPISODE,
        Episode("Name a tree.", (Turn("An oak,\nor"),), "An oak,\nor", "reply", truncated=True),
        Episode("Name a tree.", (Turn("Action: lookup", (ToolCall("lookup"),), "Oak"),), None, "out of turns"),
    ],
    ids=["tools and reward", "truncated chat reply", "empty input and no answer"],
)
def test_episode_round_trips_through_log(tmp_path, episode):
    RolloutLog(tmp_path, "cell.jsonl").append(build_rollout(episode))

    (rollout,) = RolloutLog(tmp_path, "cell.jsonl").rollouts

    assert read_episode(rollout) == episode._replace(frame="C4")
