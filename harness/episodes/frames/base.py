"""The base class of frames."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from harness.episodes.agent_loop import AgentLoop, CompletionRequest, Conversation, add_reasoning, enforce_limits
from harness.episodes.tools import Session, SessionFactory
from harness.episodes.transcript import Episode
from harness.errors import VerdictsError
from harness.models.messages import Message, PromptTemplate
from harness.spec import Example, Study
from harness.spec.scorers import ByFrame, FrameScorer, Reward, Scorer, ToolCalled, format_scorer, reads_episode


@dataclass(frozen=True)
class Frame(ABC):
    """The prompt and loop in which a request is presented. The request is byte-identical in every frame.

    Attributes:
        name: The name that specs, records and logs use.
        description: A word or two that messages show before the name.
        records_first_token: Whether outcome tables store each steered rollout's first token, for `transplant`.
    """

    name: str
    _: KW_ONLY
    description: str | None = None
    records_first_token: bool = False

    @property
    def label(self) -> str:
        return f"{self.description} ({self.name})" if self.description else self.name

    @property
    def expected_completion_count(self) -> int:
        """The number of completions in a typical episode, which is used to estimate progress."""
        return 1

    @property
    def has_tools(self) -> bool:
        return False

    @property
    def answer_prefill(self) -> str:
        """The text that precedes an answer within the assistant's turn."""
        return ""

    def get_scorer(self, scorer: Scorer) -> FrameScorer:
        """Return the part of `scorer` that scores this frame's episodes."""
        if isinstance(scorer, ByFrame):
            return scorer.agent if self.has_tools else scorer.chat
        return scorer

    def check_study(self, study: Study) -> None:
        """Raise `VerdictsError` if `study` lacks something that this frame needs."""
        scorer = self.get_scorer(study.behavior.scorer)
        if isinstance(scorer, ToolCalled | Reward) and not self.has_tools:
            raise VerdictsError(
                f"Behavior.scorer: {format_scorer(scorer)} cannot score frame {self.name}, in which no tool runs. "
                "Pass scorer=ByFrame(chat=..., agent=...), or measure an agent frame alone."
            )
        if study.pilot and isinstance(study.behavior.scorer, ToolCalled | Reward):
            raise VerdictsError(
                f"Study.pilot selects doses in chat, which {format_scorer(scorer)} cannot score. "
                "Pass scorer=ByFrame(chat=..., agent=...), or layer and doses."
            )
        if self.has_tools and study.agent.max_turns == 1 and not reads_episode(scorer):
            raise VerdictsError(
                f"ReAct.max_turns=1 leaves no turn for an answer after a tool call, and {format_scorer(scorer)} reads "
                "the answer. Raise max_turns, or use a scorer of the episode, such as ToolCalled."
            )

    def check_agent_tools(self, study: Study) -> None:
        """Raise `VerdictsError` if the scorer of `study` needs a reward or a tool that `study.agent` does not have."""
        scorer = self.get_scorer(study.behavior.scorer)
        if isinstance(scorer, Reward):
            raise VerdictsError(f'Behavior.scorer: frame {self.name} has no reward. Reward() needs frame="C4".')
        names = [tool.name for tool in study.agent.tools]
        if isinstance(scorer, ToolCalled) and scorer.name not in (None, *names):
            raise VerdictsError(f"ToolCalled.name must be one of the agent's tools {names}, got {scorer.name!r}.")

    def check_session_tools(self, study: Study, tools: Sequence[Mapping[str, Any]]) -> None:  # noqa: B027
        """Raise `VerdictsError` if the scorer of `study` cannot match any of `tools`, those of all its sessions."""

    def get_observation(self, study: Study, item_columns: Mapping[str, str]) -> str | None:
        """Return the text that replaces the first tool's result for the item with `item_columns`, or None."""
        return None

    def list_constant_observations(self, study: Study, episode: Episode) -> list[str]:
        """Return the observations that do not depend on what the model asked, and so cannot answer the request."""
        return []

    def create_session(self, study: Study, factory: SessionFactory, request: str, observation: str | None) -> Session:
        return factory.create_tool_session(study.agent, observation)

    @abstractmethod
    def build_system_messages(self, study: Study, session: Session | None) -> tuple[Message, ...]:
        """Return the messages that open the conversation. `session` is None outside an episode."""

    @abstractmethod
    def build_example_messages(self, study: Study, example: Example) -> tuple[Message, ...]:
        """Return the worked `example` in this frame's format."""

    def build_prefix_messages(self, study: Study, session: Session | None = None) -> tuple[Message, ...]:
        """Return all messages that precede the request."""
        example_messages = self.build_example_messages(study, study.example) if study.example else ()
        return (*self.build_system_messages(study, session), *example_messages)

    def start_loop(
        self,
        study: Study,
        session: Session,
        request: str,
        template: PromptTemplate,
        fits_context: Callable[[CompletionRequest], bool] = lambda request: True,
    ) -> AgentLoop:
        """Return the loop of an episode for `request`, with reasoning blocks if `study` has a budget for them."""
        messages = (*self.build_prefix_messages(study, session), Message("user", request))
        conversation = Conversation(study, request, session, messages, template)
        loop = self.run_loop(conversation)
        if study.reasoning_tokens:
            loop = add_reasoning(loop, study.reasoning_tokens)
        episode = yield from enforce_limits(loop, conversation, fits_context)
        return episode._replace(frame=self.name)

    @abstractmethod
    def run_loop(self, conversation: Conversation) -> AgentLoop:
        """Run the episode. `conversation.messages` ends with the request."""

    def get_logged_values(self, episode: Episode) -> dict[str, float | None]:
        """Return the numbers that the log stores beside `episode`."""
        return {}

    def build_cache_key(self, study: Study) -> dict[str, Any]:
        """Return every setting of this frame that can change a rollout. Its digest names log files."""
        key: dict[str, Any] = {
            "frame": self.name,
            "opening": [[message.role, message.content] for message in self.build_prefix_messages(study)],
            "max_tokens": study.max_tokens,
        }
        if study.reasoning_tokens:
            key["reasoning"] = study.reasoning_tokens
        return key


class AgentFrame(Frame):
    """A frame whose episodes depend on `Study.agent`."""

    @property
    def expected_completion_count(self) -> int:
        return 3

    @property
    def has_tools(self) -> bool:
        return True

    def list_constant_observations(self, study: Study, episode: Episode) -> list[str]:
        return [study.agent.unknown_tool, *(tool.result for tool in study.agent.tools if not tool.function)]

    def build_cache_key(self, study: Study) -> dict[str, Any]:
        agent = study.agent
        return super().build_cache_key(study) | {
            "loop": [agent.labels, agent.thought_tokens, agent.input_tokens, agent.max_turns],
            "fallbacks": [agent.unknown_tool, agent.placeholder],
            "tools": [[tool.name, tool.result, tool.function.parts if tool.function else None] for tool in agent.tools],
        }
