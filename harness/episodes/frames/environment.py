"""The frame that runs in the study's external environment."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from harness.episodes.agent_loop import AgentLoop, Conversation
from harness.episodes.frames.base import AgentFrame
from harness.episodes.frames.chat import ChatFrame
from harness.episodes.frames.native import NativeFrame, build_native_cache_key, build_native_system_messages
from harness.episodes.frames.react import FINAL_ANSWER_LABEL, ReActFrame
from harness.episodes.tools import Session, SessionFactory
from harness.episodes.transcript import Episode
from harness.errors import VerdictsError
from harness.models.messages import Message
from harness.schema.outcomes import REWARD_KEY
from harness.spec import Environment, Example, Study
from harness.spec.frames import InspectTask
from harness.spec.scorers import ToolCalled


class EnvironmentFrame(AgentFrame):
    """An agent whose tools, user and reward come from `Study.environment`.

    Inspect runs the episodes of its own tasks. Only the prompt and hook checks then use this loop, as one chat turn.
    """

    def check_study(self, study: Study) -> None:
        super().check_study(study)
        if self._is_inspect_task(study) and study.example:
            raise VerdictsError("Study.example must be None with an Inspect task, which writes its own prompt.")

    def check_session_tools(self, study: Study, tools: Sequence[Mapping[str, Any]]) -> None:
        scorer = self.get_scorer(study.behavior.scorer)
        if not isinstance(scorer, ToolCalled) or self._is_inspect_task(study):
            return
        schemas = [tool["parameters"] for tool in tools if scorer.name in (None, tool["name"])]
        if not schemas:
            names = sorted({tool["name"] for tool in tools})
            raise VerdictsError(f"ToolCalled.name must be one of the environment's tools {names}, got {scorer.name!r}.")
        parameters = sorted({name for schema in schemas for name in schema.get("properties", ())})
        if parameters and (unknown_names := sorted(scorer.arguments.keys() - parameters)):
            raise VerdictsError(f"ToolCalled.arguments must be among {parameters}, got {unknown_names[0]!r}.")

    def create_session(self, study: Study, factory: SessionFactory, request: str, observation: str | None) -> Session:
        open_function = self._get_environment(study).open
        if isinstance(open_function, InspectTask):
            return factory.create_tool_session(study.agent)
        return factory.create_environment_session(open_function, request)

    def build_system_messages(self, study: Study, session: Session | None) -> tuple[Message, ...]:
        if self._is_inspect_task(study):
            return ()
        if session is None:
            return self._get_format_frame(study).build_system_messages(study, None)
        instructions = [session.instructions] if session.instructions else []
        if self._get_environment(study).native:
            return build_native_system_messages(session.tools, "\n".join([study.agent.role, *instructions]))
        tool_lines = [
            f"Tool: {tool['name']}. {tool['description']} Its Action Input is JSON: {json.dumps(tool['parameters'])}"
            for tool in session.tools
        ]
        return (Message("system", "\n".join([study.agent.role, study.agent.format, *tool_lines, *instructions])),)

    def build_example_messages(self, study: Study, example: Example) -> tuple[Message, ...]:
        return self._get_format_frame(study).build_example_messages(study, example)

    def run_loop(self, conversation: Conversation) -> AgentLoop:
        if self._is_inspect_task(conversation.study):
            return (yield from ChatFrame(self.name).run_loop(conversation))
        environment = self._get_environment(conversation.study)
        run_until_answer = (
            NativeFrame(self.name).run_loop if environment.native else ReActFrame(self.name).run_free_loop
        )
        for _ in range(environment.max_answers):
            episode = yield from run_until_answer(conversation)
            if not episode.answer or not (user_reply := conversation.session.reply(episode.answer)):
                break
            answer_text = episode.answer if environment.native else f"{FINAL_ANSWER_LABEL} {episode.answer}"
            conversation.turns = [*episode.turns[:-1], episode.turns[-1]._replace(observation=user_reply)]
            conversation.messages += Message("assistant", answer_text), Message("user", user_reply)
        return episode._replace(reward=conversation.session.reward())

    def get_logged_values(self, episode: Episode) -> dict[str, float | None]:
        return {REWARD_KEY: episode.reward}

    def build_cache_key(self, study: Study) -> dict[str, Any]:
        environment_key = {"environment": self._get_environment(study).model_dump(mode="json")}
        return super().build_cache_key(study) | environment_key | build_native_cache_key(study)

    def _get_environment(self, study: Study) -> Environment:
        if study.environment is None:
            raise VerdictsError(f"Frame {self.name} needs Study.environment.")
        return study.environment

    def _is_inspect_task(self, study: Study) -> bool:
        return isinstance(self._get_environment(study).open, InspectTask)

    def _get_format_frame(self, study: Study) -> AgentFrame:
        """Return a frame with the tool-call format that the study's environment selects."""
        return NativeFrame(self.name) if self._get_environment(study).native else ReActFrame(self.name)
