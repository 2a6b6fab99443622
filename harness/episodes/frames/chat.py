"""Frames without tools."""

from typing import Any

from harness.episodes.agent_loop import AgentLoop, CompletionRequest, Conversation
from harness.episodes.frames.base import Frame
from harness.episodes.parsers import parse_chat_turn, strip_reasoning
from harness.episodes.tools import Session
from harness.episodes.transcript import Turn
from harness.models.messages import Message
from harness.spec import Example, Study


class ChatFrame(Frame):
    """One chat turn."""

    def build_system_messages(self, study: Study, session: Session | None) -> tuple[Message, ...]:
        return (Message("system", study.chat.system),) if study.chat.system else ()

    def build_example_messages(self, study: Study, example: Example) -> tuple[Message, ...]:
        return Message("user", example.request), Message("assistant", example.answer)

    def run_loop(self, conversation: Conversation) -> AgentLoop:
        completion = yield CompletionRequest(conversation.messages, "", conversation.study.max_tokens)
        answer = parse_chat_turn(completion.text).answer
        truncated = completion.finish_reason == "length"
        return conversation.build_episode(completion.text, answer, "reply" if answer else "no answer", truncated)


class RoleFrame(ChatFrame):
    """One chat turn with the agent's role as the system prompt."""

    def build_system_messages(self, study: Study, session: Session | None) -> tuple[Message, ...]:
        return (Message("system", study.agent.role),)


class FollowUpFrame(ChatFrame):
    """Two chat turns. The second answers `Chat.follow_up` and is the one that is scored."""

    @property
    def expected_completion_count(self) -> int:
        return 2

    def build_example_messages(self, study: Study, example: Example) -> tuple[Message, ...]:
        request, answer = super().build_example_messages(study, example)
        return request, Message("assistant", example.thought), Message("user", study.chat.follow_up), answer

    def run_loop(self, conversation: Conversation) -> AgentLoop:
        study = conversation.study
        completion = yield CompletionRequest(conversation.messages, "", study.max_tokens)
        conversation.turns.append(Turn(completion.text))
        conversation.messages += (
            Message("assistant", strip_reasoning(completion.text)),
            Message("user", study.chat.follow_up),
        )
        return (yield from super().run_loop(conversation))

    def build_cache_key(self, study: Study) -> dict[str, Any]:
        return super().build_cache_key(study) | {"follow_up": study.chat.follow_up}
