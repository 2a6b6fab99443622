"""Recording what one sample of an Inspect task does, and converting it to an episode."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import takewhile
from typing import NamedTuple

from inspect_ai.log import EvalSample
from inspect_ai.model import ChatMessage, ChatMessageTool, GenerateConfig, ModelOutput
from inspect_ai.scorer import CORRECT, INCORRECT, NOANSWER, PARTIAL, Score
from inspect_ai.tool import ToolCall as InspectToolCall
from inspect_ai.tool import ToolInfo

from harness.episodes.inspect_adapter.messages import format_tool_result
from harness.episodes.inspect_adapter.turns import TurnGenerator
from harness.episodes.parsers.literals import format_value
from harness.episodes.transcript import Episode, EpisodeStatus, ToolCall, Turn
from harness.errors import VerdictsError
from harness.sealed_code.credentials import redact_credentials

REWARDS_BY_GRADE = {CORRECT: 1, PARTIAL: 0.5, INCORRECT: 0, NOANSWER: 0, "yes": 1, "no": 0, "true": 1, "false": 0}
REJECTION_TYPES = ("parsing", "approval")  # Inspect does not run a call with such an error


class _RecordedTurn(NamedTuple):
    text: str
    output: ModelOutput
    user_reply: str | None = None


@dataclass
class SampleRecorder:
    """Generates the turns of one sample with `generator`, and keeps them with the results that the model saw."""

    generator: TurnGenerator
    turns: list[_RecordedTurn] = field(default_factory=list)
    _results_by_call_id: dict[str | None, ChatMessageTool] = field(default_factory=dict)
    _is_out_of_context: bool = False

    async def generate_turn(
        self, messages: Sequence[ChatMessage], tools: Sequence[ToolInfo], config: GenerateConfig
    ) -> ModelOutput:
        self._record_results(messages)
        user_texts = [m.text for m in takewhile(lambda message: message.role == "user", reversed(messages))]
        if self.turns and user_texts:
            self.turns[-1] = self.turns[-1]._replace(user_reply="\n".join(reversed(user_texts)))
        study = self.generator.runner.study
        output = await self.generator.generate_turn(
            messages, tools, config, max(study.agent.native_tokens, study.max_tokens)
        )
        self._is_out_of_context = output.stop_reason == "model_length"
        if not self._is_out_of_context:
            self.turns.append(_RecordedTurn(self.generator.completions[-1].text, output.model_copy(deep=True)))
        return output

    def build_episode(self, sample: EvalSample, scorer_name: str | None) -> Episode:
        """Return the episode of the finished `sample`, with the score of `scorer_name` as its reward."""
        self._record_results(sample.messages)
        runner = self.generator.runner
        last_output = self.turns[-1].output if self.turns else None
        status: EpisodeStatus = "prose"
        if self._is_out_of_context:
            status = "out of context"
        elif sample.limit and (not last_output or last_output.message.tool_calls):
            status = "out of turns"
        full_answer = sample.output.completion.strip() if status == "prose" else ""
        answer = runner.engine.template.truncate_text(full_answer, runner.study.max_tokens).strip()
        return Episode(
            request=self.generator.episode_input.request,
            turns=tuple(map(self._convert_turn, self.turns)),
            answer=answer or None,
            status="no answer" if status == "prose" and not answer else status,
            truncated=answer != full_answer or bool(last_output and last_output.stop_reason == "max_tokens"),
            reward=_get_reward(sample.scores or {}, scorer_name),
            frame=runner.frame.name,
        )

    def _record_results(self, messages: Sequence[ChatMessage]) -> None:
        self._results_by_call_id |= {m.tool_call_id: m for m in messages if isinstance(m, ChatMessageTool)}

    def _convert_turn(self, turn: _RecordedTurn) -> Turn:
        if not turn.output.message.tool_calls:
            return Turn(turn.text, observation=turn.user_reply)
        calls, observations = zip(*map(self._convert_call, turn.output.message.tool_calls), strict=True)
        return Turn(turn.text, calls, observations[0], observations[1:])

    def _convert_call(self, call: InspectToolCall) -> tuple[ToolCall, str]:
        """Return `call` with its observation, which is empty if Inspect keeps none, as for an agent's `submit`."""
        result = self._results_by_call_id.get(call.id)
        observation = redact_credentials(format_tool_result(result))
        is_rejected = call.parse_error or (result and result.error and result.error.type in REJECTION_TYPES)
        return ToolCall(call.function, format_value(call.arguments), observation if is_rejected else None), observation


def _get_reward(scores: Mapping[str, Score], scorer_name: str | None) -> float | None:
    """Return the score of `scorer_name`, or else the only score, as a number. An unscored sample has no reward."""
    score = scores.get(scorer_name) if scorer_name else next(iter(scores.values()), None)
    if score is None:
        return None
    value = score.value
    if isinstance(value, str):
        value = REWARDS_BY_GRADE.get(value, REWARDS_BY_GRADE.get(value.lower(), value))
    if isinstance(value, str | int | float):
        with suppress(ValueError):
            return float(value) if math.isfinite(float(value)) else None
    message = (
        f"The task's scorer gave a {type(score.value).__name__} that is no number and no grade such as CORRECT, so it "
        "cannot be a reward. Add a scorer that gives one, and select it with Environment.from_inspect(scorer=)."
    )
    raise VerdictsError(message, summary=message)
