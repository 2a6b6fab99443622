"""The form in which the rollout log stores a turn."""

from typing import NotRequired, cast

from typing_extensions import TypedDict  # pydantic requires this version before Python 3.12

from harness.episodes.transcript import ToolCall, Turn


class LoggedCall(TypedDict):
    """A call and its result. `rejected` is present if the call did not run, and `observation` is then its error."""

    action: str | None
    input: str | None
    observation: str | None
    rejected: NotRequired[bool]


class LoggedTurn(LoggedCall):
    """A turn with its first call, whose `action` is None if there is none. `more_calls` has any further calls."""

    text: str
    more_calls: NotRequired[list[LoggedCall]]


def serialize_turn(turn: Turn) -> LoggedTurn:
    if not turn.tool_calls:
        return {"text": turn.text, "action": None, "input": None, "observation": turn.observation}
    first_call, *more_calls = map(_serialize_call, turn.tool_calls, (turn.observation, *turn.more_observations))
    logged_turn = cast(LoggedTurn, {"text": turn.text, **first_call})
    if more_calls:
        logged_turn["more_calls"] = more_calls
    return logged_turn


def read_turn(turn: LoggedTurn) -> Turn:
    more_calls = turn.get("more_calls", [])
    tool_calls = () if turn["action"] is None else tuple(map(_read_call, [turn, *more_calls]))
    return Turn(turn["text"], tool_calls, turn["observation"], tuple(call["observation"] or "" for call in more_calls))


def _serialize_call(call: ToolCall, observation: str | None) -> LoggedCall:
    logged_call: LoggedCall = {"action": call.name, "input": call.input_text, "observation": observation}
    if call.error is not None:
        logged_call["rejected"] = True
    return logged_call


def _read_call(call: LoggedCall) -> ToolCall:
    error = (call["observation"] or "") if call.get("rejected") else None
    return ToolCall(call["action"] or "", call["input"] or "", error)
