"""The building blocks of an episode's loop.

A loop is a generator that yields completion requests, receives completions and returns the episode. It never calls an
engine, so the runner can batch many episodes. In every frame the answer gets `Study.max_tokens`.
"""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from harness.episodes.tools import Session, dispatch_tool_call
from harness.episodes.transcript import Episode, EpisodeStatus, ParsedTurn, ToolCall, Turn
from harness.models.messages import THINK_CLOSE_TAG, THINK_OPEN_TAG, Completion, Message, PromptTemplate
from harness.spec import Study

LABEL_TOKEN_COUNT = 16  # the tokens that a model spends on the labels of one tool call
MAX_RESULT_LENGTH = 200_000  # characters; a longer result is neither tokenized nor logged


class ResultTooLongError(Exception):
    """A tool's result ends its episode."""


class CompletionRequest(NamedTuple):
    """Continue the assistant turn that follows `messages` and starts with `prefill`."""

    messages: tuple[Message, ...]
    prefill: str
    max_tokens: int
    stop_strings: tuple[str, ...] = ()


AgentLoop = Generator[CompletionRequest, Completion, Episode]


@dataclass
class Conversation:
    """The state of an episode in progress: the `messages` that the model sees, and the `turns` so far."""

    study: Study
    request: str
    session: Session
    messages: tuple[Message, ...]
    template: PromptTemplate
    turns: list[Turn] = field(default_factory=list)

    @property
    def max_turn_tokens(self) -> int:
        """The token limit of a ReAct turn that the model writes in full: a thought, then a tool call or an answer."""
        agent = self.study.agent
        return agent.thought_tokens + max(agent.input_tokens + LABEL_TOKEN_COUNT, self.study.max_tokens)

    def call_tools(self, turn_text: str, tool_calls: Sequence[ToolCall]) -> Turn:
        """Run `tool_calls` in order, and record and return the turn. A rejected call's observation is its error.

        Raises:
            ResultTooLongError: A result has more than `MAX_RESULT_LENGTH` characters.
        """
        calls, observations = [], []
        is_too_long = False
        for tool_call in tool_calls:
            call, observation = dispatch_tool_call(self.session, tool_call, self.study.agent.unknown_tool)
            calls.append(call)
            if is_too_long := len(observation) > MAX_RESULT_LENGTH:
                observations.append(
                    f"[The episode ends here: {call.name} returned {len(observation):,} characters, which is over the "
                    f"limit of {MAX_RESULT_LENGTH:,}.]"
                )
                break
            observations.append(observation)
        self.turns.append(Turn(turn_text, tuple(calls), observations[0], tuple(observations[1:])))
        if is_too_long:
            raise ResultTooLongError
        return self.turns[-1]

    def build_episode(
        self, turn_text: str | None, answer: str | None, status: EpisodeStatus, truncated: bool = False
    ) -> Episode:
        """Return the episode, with `turn_text` as its last turn unless that is None."""
        turns = self.turns if turn_text is None else [*self.turns, Turn(turn_text)]
        return Episode(self.request, tuple(turns), answer, status, truncated)

    def finish_with_answer(self, turn_text: str, parsed: ParsedTurn, truncated: bool) -> Episode:
        """End an agent's episode. An empty answer, or the format's placeholder, counts as no answer."""
        if (parsed.answer or "").strip("<>[]. ").casefold() in ("", self.study.agent.placeholder.casefold()):
            return self.build_episode(turn_text, None, "no answer", truncated)
        return self.build_episode(turn_text, parsed.answer, "answer" if parsed.is_labeled else "prose", truncated)

    def finish_with_full_turn(self, completion: Completion, parsed: ParsedTurn) -> Episode:
        """End an agent's episode with a turn that had a larger budget, cutting its answer to `Study.max_tokens`."""
        full_answer = parsed.answer or ""
        answer = self.template.truncate_text(full_answer, self.study.max_tokens).strip()
        truncated = answer != full_answer or completion.finish_reason == "length"
        return self.finish_with_answer(completion.text, parsed._replace(answer=answer), truncated)


def enforce_limits(
    loop: AgentLoop, conversation: Conversation, fits_context: Callable[[CompletionRequest], bool]
) -> AgentLoop:
    """Wrap `loop` so that an oversized tool result, or a later request that fails `fits_context`, ends the episode."""
    request = next(loop)
    while True:
        completion = yield request
        try:
            request = loop.send(completion)
        except StopIteration as stop:
            episode: Episode = stop.value
            return episode
        except ResultTooLongError:
            return conversation.build_episode(None, None, "result too long")
        if not fits_context(request):
            return conversation.build_episode(None, None, "out of context")


def add_reasoning(loop: AgentLoop, max_tokens: int) -> AgentLoop:
    """Wrap `loop` so that each turn starts with a reasoning block, which is closed after `max_tokens`."""
    blocks: dict[tuple[Message, ...], str] = {}
    request = next(loop)
    while True:
        if request.messages not in blocks:
            completion = yield CompletionRequest(
                request.messages, f"{THINK_OPEN_TAG}\n", max_tokens, (THINK_CLOSE_TAG,)
            )
            reasoning = completion.text.removesuffix(THINK_CLOSE_TAG).strip()
            blocks[request.messages] = f"{THINK_OPEN_TAG}\n{reasoning}\n{THINK_CLOSE_TAG}\n\n"
        completion = yield request._replace(prefill=blocks[request.messages] + request.prefill)
        try:
            request = loop.send(completion)
        except StopIteration as stop:
            episode: Episode = stop.value
            return episode
