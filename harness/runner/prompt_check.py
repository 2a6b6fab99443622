"""The check that every item can be rendered in every frame, and that its longest episode fits the context length.

It runs each frame's own loop on scripted completions, so it needs the model's template but not its weights.
"""

import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from harness.datasets.prompt_store import get_prompt_id
from harness.episodes.agent_loop import AgentLoop, CompletionRequest
from harness.episodes.episode_runner import EpisodeInput
from harness.episodes.frames import Frame, get_frame
from harness.episodes.frames.react import FINAL_ANSWER_LABEL, TURN_STOP_STRINGS, format_react_turn
from harness.episodes.tool_arguments import ToolSchema
from harness.episodes.tools import Session
from harness.episodes.transcript import ToolCall
from harness.errors import VerdictsError
from harness.models.messages import THINK_CLOSE_TAG, Completion, PromptTemplate
from harness.registration.model import Registration
from harness.runner.prepared_study import PreparedStudy
from harness.schema.cells import Cell
from harness.spec import CHAT

UNKNOWN_TOOL_NAME = "undefined-tool"  # not a valid `Tool.name`, and not read as "Action: None"
PLACEHOLDER_TEXT = "x"


def check_registration_prompts(registration: Registration, studies: Iterable[PreparedStudy]) -> None:
    """Check each of `studies` in the frames of its instruments in `registration`."""
    for study in studies:
        instruments = registration.list_instruments(study.name)
        check_study_prompts(study, list(dict.fromkeys(name for i in instruments for name in i.frames)))


def check_study_prompts(study: PreparedStudy, frame_names: Sequence[str]) -> None:
    """Check the items of `study` in each of `frame_names`, and its tuning items in chat, the only frame they run in."""
    template = study.get_template()
    PromptChecker(study, template, get_frame(CHAT)).check_items(study.tuning_items, "tuning item")
    for name in frame_names:
        checker = PromptChecker(study, template, get_frame(name))
        checker.check_items(study.items, "item")
        checker.frame.check_session_tools(study.spec, checker.session_tools)


@dataclass(frozen=True)
class PromptChecker:
    """Measures the prompts of `study` in `frame`. `session_tools` collects the tools of the sessions that it opens."""

    study: PreparedStudy
    template: PromptTemplate
    frame: Frame
    session_tools: list[ToolSchema] = field(default_factory=list)

    def check_items(self, items: Sequence[str], item_label: str) -> None:
        """Raise `VerdictsError`, naming the item as `item_label`, if any of `items` cannot run."""
        # Later turns add the same text to all items that have the same observation, so the longest one represents them.
        longest_by_observation: dict[str | None, tuple[int, str]] = {}
        item = ""
        try:
            for item in items:
                episode_input = self._build_input(item)
                entry = self._count_tokens(next(self._start_loop(episode_input))), item
                key = episode_input.observation
                longest_by_observation[key] = max(entry, longest_by_observation.get(key, entry))
            for first_length, item in longest_by_observation.values():
                self._check_context_length(self._build_input(item), first_length)
        except VerdictsError as error:
            raise VerdictsError(
                f"{self.study.spec.model.id} cannot run {item_label} {get_prompt_id(item)} "
                f"({len(self._build_input(item).request)} characters) in frame {self.frame.name}. {error}"
            ) from None

    def _check_context_length(self, episode_input: EpisodeInput, first_length: int) -> None:
        tool_names = [*self._get_observations(episode_input), UNKNOWN_TOOL_NAME]
        max_length = max(self._measure_episode(episode_input, tool_name) for tool_name in tool_names)
        context_length = self.template.context_length
        if context_length and max_length > context_length:
            raise VerdictsError(
                f"Its first prompt has {first_length} tokens, and with all turn budgets and observations the episode "
                f"can reach {max_length}, but the model's context length is {context_length}. Shorten the longest "
                "items or observations, or lower max_tokens, reasoning_tokens, ReAct.max_turns, or "
                "ReAct.thought_tokens (ReAct.native_tokens in the native format)."
            )

    def _measure_episode(self, episode_input: EpisodeInput, tool_name: str) -> int:
        """Return the length in tokens of an episode that uses every budget and calls `tool_name` whenever it can."""
        loop = self._start_loop(episode_input)
        request = next(loop)
        max_length = generated_length = turn_count = 0
        with suppress(StopIteration):
            while True:
                # A reasoning block is part of its own turn only, so its budget counts once.
                if THINK_CLOSE_TAG not in request.stop_strings:
                    turn_count += 1
                    generated_length += request.max_tokens
                    length = self._count_tokens(request) + generated_length + self.study.spec.reasoning_tokens
                    max_length = max(max_length, length)
                is_last_turn = turn_count >= self.study.spec.agent.max_turns
                request = loop.send(_script_completion(request, tool_name, is_last_turn))
        return max_length

    def _start_loop(self, episode_input: EpisodeInput) -> AgentLoop:
        """Start the episode in a session that never calls the user's tools, and that ends at the first answer."""
        spec, request, observations = self.study.spec, episode_input.request, self._get_observations(episode_input)
        session: Session = replace(
            self.frame.create_session(spec, self.study.session_factory, request, episode_input.observation),
            call=lambda name, arguments: observations.get(name, ""),
            reply=lambda answer: None,
            reward=lambda: None,
        )
        self.session_tools.extend(session.tools)
        return self.frame.start_loop(spec, session, request, self.template)

    def _get_observations(self, episode_input: EpisodeInput) -> dict[str, str]:
        """Return the result of each tool by name. The result of a function is unknown, and counts as empty."""
        agent = self.study.spec.agent
        observations = {tool.name: "" if tool.function else tool.result for tool in agent.tools}
        if episode_input.observation is not None:
            observations[agent.tool.name] = episode_input.observation
        return observations

    def _build_input(self, item: str) -> EpisodeInput:
        return self.study.cells.build_input(Cell(self.frame.name), item)

    def _count_tokens(self, request: CompletionRequest) -> int:
        return len(self.template.encode_prompt(request.messages, request.prefill))


def _script_completion(request: CompletionRequest, tool_name: str, is_last_turn: bool) -> Completion:
    """Return a short completion for `request` that makes the episode as long as possible."""
    if THINK_CLOSE_TAG in request.stop_strings:
        text = PLACEHOLDER_TEXT
    elif request.messages[0].role == "tools":
        text = json.dumps({"name": tool_name, "arguments": {}})
    elif request.stop_strings == TURN_STOP_STRINGS:
        text = FINAL_ANSWER_LABEL if is_last_turn else format_react_turn("", ToolCall(tool_name, PLACEHOLDER_TEXT))
    else:
        text = PLACEHOLDER_TEXT
    return Completion((), text, "length")
