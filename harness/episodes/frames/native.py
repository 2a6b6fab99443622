"""The frame that uses the model's native tool-call format."""

from typing import Any

from harness.episodes.agent_loop import AgentLoop, CompletionRequest, Conversation
from harness.episodes.frames.base import AgentFrame
from harness.episodes.native_format import build_native_system_messages, build_turn_messages, load_native_parser
from harness.episodes.parsers.literals import build_tool_call
from harness.episodes.tools import Session, build_tool_schema
from harness.models.messages import Message
from harness.spec import Example, Study

__all__ = ["NativeFrame", "build_native_cache_key", "build_native_system_messages"]


def build_native_cache_key(study: Study) -> dict[str, Any]:
    return {"native_tokens": study.agent.native_tokens}


class NativeFrame(AgentFrame):
    """An agent whose tool schemas, calls and results are rendered by the model's chat template."""

    def check_study(self, study: Study) -> None:
        super().check_study(study)
        self.check_agent_tools(study)

    def build_system_messages(self, study: Study, session: Session | None) -> tuple[Message, ...]:
        return build_native_system_messages([build_tool_schema(tool) for tool in study.agent.tools], study.agent.role)

    def build_example_messages(self, study: Study, example: Example) -> tuple[Message, ...]:
        tool = study.agent.tool
        exchange = build_turn_messages("", [build_tool_call(tool.name, {"query": example.query})], [tool.result])
        return Message("user", example.request), *exchange, Message("assistant", example.answer)

    def run_loop(self, conversation: Conversation) -> AgentLoop:
        study = conversation.study
        parser = load_native_parser(conversation.template)
        max_tokens = max(study.agent.native_tokens, study.max_tokens)
        for _ in range(study.agent.max_turns):
            completion = yield CompletionRequest(conversation.messages, "", max_tokens)
            parsed = parser.parse_turn(completion.text, conversation.session.tools)
            if not parsed.tool_calls:
                return conversation.finish_with_full_turn(completion, parsed)
            turn = conversation.call_tools(completion.text, parsed.tool_calls)
            conversation.messages += build_turn_messages(parsed.thought, turn.tool_calls, turn.observations)
        return conversation.build_episode(None, None, "out of turns")

    def build_cache_key(self, study: Study) -> dict[str, Any]:
        return super().build_cache_key(study) | build_native_cache_key(study)
