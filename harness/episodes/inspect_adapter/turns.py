"""Generating one assistant turn for a call of Inspect's `generate`."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, field

from inspect_ai.model import (
    ChatCompletionChoice,
    ChatMessage,
    GenerateConfig,
    ModelAPI,
    ModelOutput,
    ModelUsage,
    StopReason,
)
from inspect_ai.solver import TaskState
from inspect_ai.solver._task_state import sample_state  # a provider has no public access to its sample
from inspect_ai.tool import ToolInfo

from harness.engine.protocols import Engine
from harness.episodes.agent_loop import AgentLoop, CompletionRequest, add_reasoning
from harness.episodes.episode_runner import EpisodeInput, EpisodeRunner
from harness.episodes.inspect_adapter.broker import RequestBroker
from harness.episodes.inspect_adapter.messages import convert_messages, parse_assistant_message
from harness.episodes.transcript import Episode
from harness.errors import VerdictsError
from harness.models.messages import Completion

UNSUPPORTED_OPTIONS = (
    "frequency_penalty", "logit_bias", "logprobs", "presence_penalty", "prompt_logprobs", "response_schema", "top_k",
)  # fmt: skip
CHARACTERS_PER_TOKEN = 4
DEFAULT_MAX_TOKENS = 2048  # as in Inspect's own providers


class EngineModelAPI(ModelAPI):
    """The base of the models that `engine` serves."""

    def __init__(self, model_name: str, engine: Engine) -> None:
        super().__init__(model_name)
        self.engine = engine

    def max_connections(self) -> int:
        return self.engine.max_batch_size

    def connection_key(self) -> str:
        return self.model_name

    def collapse_user_messages(self) -> bool:
        return True

    def collapse_system_messages(self) -> bool:
        return True

    async def count_text_tokens(self, text: str) -> int:
        """Return an estimate, which Inspect uses to decide when to compact. Its default downloads a tokenizer."""
        return -(-len(text) // CHARACTERS_PER_TOKEN)

    def get_sample_state(self) -> TaskState | None:
        """Return the state of the sample that is calling this model. Its `completed` is set while scorers run."""
        return sample_state()


@dataclass
class TurnGenerator:
    """Generates the turns of one sample, under the intervention and sampling of `episode_input`.

    Attributes:
        completions: Every completion so far, including reasoning blocks.
    """

    broker: RequestBroker
    runner: EpisodeRunner
    episode_input: EpisodeInput
    completions: list[Completion] = field(default_factory=list)
    _first_request: CompletionRequest | None = None

    async def generate_turn(
        self, messages: Sequence[ChatMessage], tools: Sequence[ToolInfo], config: GenerateConfig, max_tokens: int
    ) -> ModelOutput:
        """Return the turn after `messages`. Its stop reason is "model_length" if they fill the model's context.

        Args:
            max_tokens: The limit that applies if `config` has none.
        """
        _check_config(config)
        model_name, template = self.runner.study.model.id, self.runner.engine.template
        stop_strings = tuple(config.stop_seqs or ())
        turn_request = CompletionRequest(
            convert_messages(messages, tools), "", config.max_tokens or max_tokens, stop_strings
        )
        loop = _request_turn(turn_request)
        if reasoning_tokens := self.runner.study.reasoning_tokens:
            loop = add_reasoning(loop, reasoning_tokens)
        request, output_count = next(loop), 0
        self._first_request = self._first_request or request
        while True:
            engine_request = self.runner.build_generation_request(self.episode_input, request, self._first_request)
            input_count = len(engine_request.tokens)
            token_limit = min(request.max_tokens, (template.context_length or sys.maxsize) - input_count)
            if token_limit <= 0:
                return ModelOutput.from_content(model_name, "", "model_length")
            sampling = self.episode_input.sampling and self.episode_input.sampling.derive_stream(len(self.completions))
            completion = await self.broker.generate(engine_request._replace(max_tokens=token_limit, sampling=sampling))
            self.completions.append(completion)
            output_count += len(completion.tokens)
            try:
                request = loop.send(completion)
            except StopIteration:
                break
        text = completion.text
        if completion.finish_reason == "stop":
            text = min((text.removesuffix(stop_string) for stop_string in stop_strings), key=len)
        reply = parse_assistant_message(template, text, tools)
        stop_reason: StopReason = "tool_calls" if reply.tool_calls else "stop"
        if completion.finish_reason == "length":
            stop_reason = "max_tokens"
        return ModelOutput(
            model=model_name,
            choices=[ChatCompletionChoice(message=reply, stop_reason=stop_reason)],
            usage=ModelUsage(
                input_tokens=input_count, output_tokens=output_count, total_tokens=input_count + output_count
            ),
        )


def _request_turn(request: CompletionRequest) -> AgentLoop:
    yield request
    return Episode(request="")


def _check_config(config: GenerateConfig) -> None:
    names = [name for name in UNSUPPORTED_OPTIONS if getattr(config, name)]
    names += [name for name in ("best_of", "num_choices") if (getattr(config, name) or 1) > 1]
    if names:
        raise VerdictsError(f"The engine does not implement the generation option {', '.join(names)}. Unset it.")
