"""The Inspect model provider `verdicts`: a steered model, whose concurrent requests share the engine's batches."""

import threading
from collections import Counter
from collections.abc import Sequence
from functools import cache
from typing import Any

from inspect_ai.model import ChatMessage, GenerateConfig, ModelOutput, get_model
from inspect_ai.solver import TaskState
from inspect_ai.tool import ToolChoice, ToolInfo

from harness.engine.protocols import Engine, TokenSampling
from harness.episodes.episode_runner import EpisodeInput, EpisodeRunner
from harness.episodes.frames import get_frame
from harness.episodes.inspect_adapter.broker import RequestBroker
from harness.episodes.inspect_adapter.tasks import format_qualified_request, get_input_text
from harness.episodes.inspect_adapter.turns import DEFAULT_MAX_TOKENS, EngineModelAPI, TurnGenerator
from harness.integrations.inspect_exposure import ExposureRecorder
from harness.integrations.inspect_study import build_condition
from harness.ledger.restore import prepare_for_writing
from harness.ledger.store import Ledger
from harness.models.runtime import RuntimeConfig
from harness.project import find_project_root
from harness.runner.engine_cache import EngineCache
from harness.runner.exploration import prepare_single_study
from harness.runner.inputs import create_inputs
from harness.spec import CHAT, Model

HOOK_CHECK_REQUEST = "Hello."
# Hooks are state of the loaded model, so only one thread may compute at a time.
ENGINE_LOCK = threading.Lock()


class SteeredModelAPI(EngineModelAPI):
    """The model `verdicts/MODEL_NAME`. `build_condition` defines `model_name` and `arguments`."""

    def __init__(
        self,
        model_name: str,
        config: GenerateConfig,
        base_url: str | None = None,
        api_key: str | None = None,
        device: str | None = None,
        **arguments: Any,
    ) -> None:
        study, cell, base_directory = build_condition(model_name, arguments)
        root = find_project_root(base_directory)
        ledger, inputs = prepare_for_writing(Ledger(root)), create_inputs(root)
        with ENGINE_LOCK:
            engines = _get_engine_cache(study.model, device)
            prepared = prepare_single_study(engines, ledger, study, base_directory, cell.layer or 0, inputs)
            super().__init__(model_name, prepared.get_engine())
            with prepared.lock_directory():
                self._intervention = prepared.cells.get_intervention(cell)
                prepared.cells.directions.verify_files()
            self._runner = EpisodeRunner(self.engine, prepared.spec, get_frame(CHAT))
            self._runner.check_intervention(EpisodeInput(HOOK_CHECK_REQUEST, intervention=self._intervention))
            self._broker = _start_server(self.engine)  # type: ignore[arg-type]  # an engine hashes by identity
            self._recorder = ExposureRecorder(root, prepared, cell, inputs, lambda: self._broker.unfinished_count)
        self._call_counts: Counter[str | None] = Counter()
        # Without this, Inspect starts with few connections and adds more only as requests succeed.
        config.max_connections = config.max_connections or self.max_connections()

    async def generate(
        self, input: list[ChatMessage], tools: list[ToolInfo], tool_choice: ToolChoice, config: GenerateConfig
    ) -> ModelOutput:
        state = self.get_sample_state()
        if state and state.completed and get_model().api is self:  # the evaluated model is its own grader
            episode_input = EpisodeInput(request="")
        else:
            await self._recorder.record_prompts(self._list_prompt_spellings(state, input), has_tools=bool(tools))
            episode_input = EpisodeInput(
                "", intervention=self._intervention, sampling=self._get_sampling(state, config)
            )
        generator = TurnGenerator(self._broker, self._runner, episode_input)
        return await generator.generate_turn(input, tools, config, DEFAULT_MAX_TOKENS)

    def _list_prompt_spellings(self, state: TaskState | None, messages: Sequence[ChatMessage]) -> list[str]:
        """Return the texts that a study may have as the item of this call: the sample's input, and its first prompt."""
        if state is None:
            return [get_input_text(messages)]
        text = get_input_text(state.input)
        first_prompt = [] if self._call_counts[state.uuid] else [get_input_text(messages)]
        return [text, format_qualified_request(text, state.sample_id), *first_prompt]

    def _get_sampling(self, state: TaskState | None, config: GenerateConfig) -> TokenSampling | None:
        """Return a random stream that depends only on the seed, the sample, its epoch and its number of calls."""
        sample_uuid = state.uuid if state else None
        self._call_counts[sample_uuid] += 1
        study = self._runner.study
        temperature, top_p = (study.sampling.temperature, study.sampling.top_p) if study.sampling else (0, 1)
        temperature = temperature if config.temperature is None else config.temperature
        if temperature <= 0:
            return None
        sampling = TokenSampling(temperature, config.top_p or top_p, study.seed if config.seed is None else config.seed)
        sample_keys = (str(state.sample_id), state.epoch) if state else ()
        return sampling.derive_stream(*sample_keys, self._call_counts[sample_uuid])


@cache
def _get_engine_cache(model: Model, device: str | None) -> EngineCache:
    """Return the cache that keeps `model` loaded, so that several conditions of it share one engine."""
    return EngineCache(RuntimeConfig(device=device))


@cache
def _start_server(engine: Engine) -> RequestBroker:
    """Return the broker of `engine`, which a background thread serves."""
    broker = RequestBroker(engine)

    def serve_requests() -> None:
        while True:
            broker.collect_requests(timeout_seconds=None)
            with ENGINE_LOCK:
                try:
                    broker.compute_results()
                except Exception as error:  # Inspect reports it as the error of each waiting sample
                    broker.fail_requests(error)

    threading.Thread(target=serve_requests, daemon=True).start()
    return broker
