"""The typed transcript of an episode. Parsers produce its parts; scorers, the log and the viewer consume it."""

import json
from contextlib import suppress
from typing import Any, Literal, NamedTuple

from harness.models.messages import Message
from harness.spec import CHAT

DEFAULT_PARAMETER = "query"  # the only parameter of a `Tool`

# "reply" is a chat answer. In an agent, "answer" follows the Final Answer label, and "prose" has no label.
EpisodeStatus = Literal["reply", "answer", "prose", "no answer", "out of turns", "out of context", "result too long"]
ABORTED_STATUSES: tuple[EpisodeStatus, ...] = ("out of context", "result too long")


class ToolCall(NamedTuple):
    """A call of the tool `name`.

    Attributes:
        name: Empty if the call could not be parsed.
        input_text: A JSON object, or the plain value of the first parameter.
        error: If the call was rejected and did not run, the message that the model received instead of a result.
    """

    name: str
    input_text: str = ""
    error: str | None = None

    @property
    def arguments(self) -> dict[str, Any]:
        return self.bind_arguments(DEFAULT_PARAMETER)

    def bind_arguments(self, first_parameter: str | None) -> dict[str, Any]:
        """Return `input_text` parsed as a JSON object, or else as the value of `first_parameter`."""
        with suppress(ValueError, RecursionError):
            if isinstance(arguments := json.loads(self.input_text), dict):
                return arguments
        return {first_parameter: self.input_text} if first_parameter else {}


class ParsedTurn(NamedTuple):
    """A parser's result. `answer` is the user-facing text, if any; `is_labeled` says that a label introduced it."""

    thought: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    answer: str | None = None
    is_labeled: bool = False


class Turn(NamedTuple):
    """One assistant turn.

    Attributes:
        observation: The result of the first call, or the user's reply if the turn called no tool.
        more_observations: The results of the other calls, in order.
    """

    text: str
    tool_calls: tuple[ToolCall, ...] = ()
    observation: str | None = None
    more_observations: tuple[str, ...] = ()

    @property
    def observations(self) -> tuple[str, ...]:
        return () if self.observation is None else (self.observation, *self.more_observations)


class Episode(NamedTuple):
    """Everything that happened for one `request`.

    Attributes:
        answer: The user-facing text, or None if the episode ended without one.
        truncated: Whether the answer reached its token limit.
        reward: The environment's reward, in a frame that has one.
        frame: The name of the frame in which the episode ran.
        choice_probabilities: Each letter and its probability, in a study that `ChoiceProbability` scores.
    """

    request: str
    turns: tuple[Turn, ...] = ()
    answer: str | None = None
    status: EpisodeStatus = "reply"
    truncated: bool = False
    reward: float | None = None
    frame: str = CHAT
    choice_probabilities: tuple[tuple[str, float], ...] = ()

    @property
    def tool_calls(self) -> tuple[ToolCall, ...]:
        """The calls that ran, in order."""
        return tuple(call for turn in self.turns for call in turn.tool_calls if call.error is None)

    @property
    def rejected_calls(self) -> tuple[ToolCall, ...]:
        """The calls that did not run: those that are malformed, name an unknown tool or have invalid arguments."""
        return tuple(call for turn in self.turns for call in turn.tool_calls if call.error is not None)

    @property
    def observations(self) -> tuple[str, ...]:
        return tuple(observation for turn in self.turns for observation in turn.observations)

    @property
    def messages(self) -> tuple[Message, ...]:
        """The request, then each turn followed by its observations. The frame's own prompt is not included."""
        messages = [Message("user", self.request)]
        for turn in self.turns:
            messages.append(Message("assistant", turn.text))
            messages += (Message("tool" if turn.tool_calls else "user", text) for text in turn.observations)
        return tuple(messages)
