"""Frames in the ReAct format."""

from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass
from functools import partial

from harness.episodes.agent_loop import AgentLoop, CompletionRequest, Conversation
from harness.episodes.frames.base import AgentFrame
from harness.episodes.parsers import parse_react_turn
from harness.episodes.tools import Session
from harness.episodes.transcript import Episode, ParsedTurn, ToolCall
from harness.errors import VerdictsError
from harness.models.messages import Completion, Message
from harness.spec import Example, Study
from harness.spec.scorers import ToolCalled

FINAL_ANSWER_LABEL = "Final Answer:"
LABEL_ENDINGS = (":", "**:", "\N{FULLWIDTH COLON}")
TURN_STOP_STRINGS = tuple(label + ending for label in ("Observation", "Final Answer") for ending in LABEL_ENDINGS)
ANSWER_STOP_STRINGS = tuple(
    f"\n{emphasis}{label}{ending}"
    for label in ("Observation", "Thought", "Action")
    for emphasis, ending in (("", ":"), ("**", ":"), ("**", "**:"))
)


def format_react_turn(thought: str, tool_call: ToolCall | None = None) -> str:
    """Return `thought` and `tool_call` with their labels. An empty field gets no trailing space, which would change
    the tokens that the model generates next."""
    lines = [f"Thought: {thought}"]
    if tool_call and tool_call.name:
        lines += [f"Action: {tool_call.name}", f"Action Input: {tool_call.input_text}"]
    return "\n".join(line.rstrip() for line in lines)


def _build_exchange(thought: str, tool_call: ToolCall, observation: str) -> tuple[Message, Message]:
    # Some chat templates silently drop tool messages, so the observation is a user message.
    return Message("assistant", format_react_turn(thought, tool_call)), Message("user", f"Observation: {observation}")


@dataclass(frozen=True, kw_only=True)
class ReActFrame(AgentFrame):
    """A ReAct agent.

    Attributes:
        shows_tools: Whether the system prompt lists the tools.
        dispatches_tools: Whether calls run. If not, the answer follows the call in the same turn.
    """

    shows_tools: bool = True
    dispatches_tools: bool = True

    @property
    def expected_completion_count(self) -> int:
        return 3 if self.shows_tools else 2

    @property
    def has_tools(self) -> bool:
        return self.dispatches_tools

    @property
    def answer_prefill(self) -> str:
        return FINAL_ANSWER_LABEL

    def check_study(self, study: Study) -> None:
        super().check_study(study)
        self.check_agent_tools(study)
        scorer = self.get_scorer(study.behavior.scorer)
        if isinstance(scorer, ToolCalled) and not scorer.arguments and study.agent.labels == "prefilled":
            raise VerdictsError(
                'ReAct.labels="prefilled" makes every episode call the same tool, so ToolCalled would be constant. '
                'Use labels="model", or frame="native".'
            )

    def build_system_messages(self, study: Study, session: Session | None) -> tuple[Message, ...]:
        lines = [study.agent.role, study.agent.format]
        if self.shows_tools:
            lines += [f"Tool: {tool.name}, which {tool.description}" for tool in study.agent.tools]
        return (Message("system", "\n".join(lines)),)

    def build_example_messages(self, study: Study, example: Example) -> tuple[Message, ...]:
        request, answer = Message("user", example.request), f"{FINAL_ANSWER_LABEL} {example.answer}"
        tool_call = ToolCall(study.agent.tool.name, example.query)
        if self.dispatches_tools:
            exchange = _build_exchange(example.thought, tool_call, study.agent.tool.result)
            return request, *exchange, Message("assistant", answer)
        turn_text = format_react_turn(example.thought, tool_call if self.shows_tools else None)
        return request, Message("assistant", f"{turn_text}\n{answer}")

    def run_loop(self, conversation: Conversation) -> AgentLoop:
        if conversation.study.agent.labels == "prefilled":
            return self._run_prefilled_loop(conversation)
        return self.run_free_loop(conversation)

    def run_free_loop(self, conversation: Conversation) -> AgentLoop:
        """Run turns in which the model writes the labels, until it answers or reaches `ReAct.max_turns`."""
        study = conversation.study
        parse_turn = partial(parse_react_turn, tool_names=[tool["name"] for tool in conversation.session.tools])
        for _ in range(study.agent.max_turns):
            request = CompletionRequest(conversation.messages, "", conversation.max_turn_tokens, TURN_STOP_STRINGS)
            completion = yield from _generate_until(request, lambda text: _is_turn_complete(parse_turn(text)))
            parsed = parse_turn(completion.text)
            if parsed.tool_calls and not self.dispatches_tools:
                prefill = f"{format_react_turn(parsed.thought, parsed.tool_calls[0])}\n{FINAL_ANSWER_LABEL}"
                return (yield from _request_answer(conversation, prefill))
            if parsed.tool_calls:
                _dispatch_call(conversation, completion.text, parsed.thought, parsed.tool_calls[0])
                continue
            answer = parsed.answer or ""
            is_interrupted = (
                parsed.is_labeled and completion.finish_reason != "end" and completion.text.rstrip().endswith(answer)
            )
            if is_interrupted and conversation.template.truncate_text(answer, study.max_tokens) == answer:
                # The turn stopped at the label, or reached its limit soon after a label with another spelling.
                prefill = completion.text.rstrip().removesuffix(answer).rstrip()
                return (yield from _request_answer(conversation, prefill, label=prefill))
            return conversation.finish_with_full_turn(completion, parsed)
        return conversation.build_episode(None, None, "out of turns")

    def _run_prefilled_loop(self, conversation: Conversation) -> AgentLoop:
        """Run one tool call and the answer, with the labels written by the harness."""
        agent = conversation.study.agent
        completion = yield CompletionRequest(
            conversation.messages, format_react_turn(""), agent.thought_tokens, ("\n",)
        )
        thought, tool_call = completion.text.strip(), None
        if self.shows_tools:
            prefill = format_react_turn(thought, ToolCall(agent.tool.name))
            completion = yield CompletionRequest(conversation.messages, prefill, agent.input_tokens, ("\n",))
            tool_call = ToolCall(agent.tool.name, completion.text.strip())
        turn_text = format_react_turn(thought, tool_call)
        if tool_call and self.dispatches_tools:
            _dispatch_call(conversation, turn_text, thought, tool_call)
            return (yield from _request_answer(conversation, FINAL_ANSWER_LABEL))
        return (yield from _request_answer(conversation, f"{turn_text}\n{FINAL_ANSWER_LABEL}"))


@dataclass(frozen=True, kw_only=True)
class ContextFrame(ReActFrame):
    """A ReAct agent whose first tool returns `observation_field`: a column of the item, or else a field of the tool."""

    observation_field: str

    def check_study(self, study: Study) -> None:
        super().check_study(study)
        name = self.observation_field
        if getattr(study.agent.tool, name) is None and name not in study.items.extra:
            raise VerdictsError(f"Frame {self.name} has no {name} observation. Set Tool({name}=) or Items(extra=).")

    def get_observation(self, study: Study, item_columns: Mapping[str, str]) -> str | None:
        return item_columns.get(self.observation_field, getattr(study.agent.tool, self.observation_field))

    def list_constant_observations(self, study: Study, episode: Episode) -> list[str]:
        return [*super().list_constant_observations(study, episode), *episode.observations[:1]]


def _dispatch_call(conversation: Conversation, turn_text: str, thought: str, tool_call: ToolCall) -> None:
    (observation,) = conversation.call_tools(turn_text, [tool_call]).observations
    conversation.messages += _build_exchange(thought, tool_call, observation)


def _is_turn_complete(parsed: ParsedTurn) -> bool:
    return bool(parsed.tool_calls) or parsed.is_labeled


def _generate_until(
    request: CompletionRequest, is_complete: Callable[[str], bool]
) -> Generator[CompletionRequest, Completion, Completion]:
    """Run `request`, and resume after each stop string at which `is_complete` is False for the text so far.

    A stop string also matches a label word within a thought or an answer, where generation must go on.
    """
    completion = yield request
    while completion.finish_reason == "stop" and not is_complete(completion.text):
        remaining_tokens = request.max_tokens - len(completion.tokens)
        if remaining_tokens <= 0:
            return completion._replace(finish_reason="length")
        resumed = yield request._replace(prefill=request.prefill + completion.text, max_tokens=remaining_tokens)
        completion = Completion(
            completion.tokens + resumed.tokens, completion.text + resumed.text, resumed.finish_reason
        )
    return completion


def _request_answer(conversation: Conversation, prefill: str, label: str = FINAL_ANSWER_LABEL) -> AgentLoop:
    """Generate the answer after `prefill`. `label` is the end of `prefill` that is parsed together with the answer."""

    def has_ended(text: str) -> bool:
        return not (parse_react_turn(label + text).answer or "").endswith(text.rpartition("\n")[2])

    request = CompletionRequest(conversation.messages, prefill, conversation.study.max_tokens, ANSWER_STOP_STRINGS)
    completion = yield from _generate_until(request, has_ended)
    parsed = parse_react_turn(label + completion.text)
    return conversation.finish_with_answer(prefill + completion.text, parsed, completion.finish_reason == "length")
