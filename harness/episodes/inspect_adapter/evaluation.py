"""Running episodes as the samples of one Inspect evaluation, so that the episodes of all cells share batches.

Inspect runs in a background thread and the engine in the caller's. An item's episodes are epochs of its sample.
"""

import asyncio
import tempfile
import threading
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from copy import copy
from itertools import islice
from uuid import uuid4

import inspect_ai
from inspect_ai.dataset import Sample
from inspect_ai.log import EvalSample
from inspect_ai.model import ChatMessage, GenerateConfig, ModelOutput, get_model, modelapi
from inspect_ai.solver import TaskState
from inspect_ai.tool import ToolChoice, ToolInfo
from inspect_ai.util import LimitExceededError
from inspect_ai.util._display import init_display_type  # `eval_async` has no `display` parameter

from harness._utils.progress import ProgressCallback
from harness.engine.protocols import Engine
from harness.episodes.episode_runner import EpisodeInput, EpisodeOutput, EpisodeRunner
from harness.episodes.inspect_adapter.broker import RequestBroker
from harness.episodes.inspect_adapter.sample_episodes import SampleRecorder
from harness.episodes.inspect_adapter.tasks import LoadedTask
from harness.episodes.inspect_adapter.turns import DEFAULT_MAX_TOKENS, EngineModelAPI, TurnGenerator
from harness.errors import VerdictsError
from harness.sealed_code.credentials import redact_credentials

PROVIDER_NAME = "verdicts-study"
SHUTDOWN_TIMEOUT_SECONDS = 30  # for Inspect to remove its sandboxes
SampleKey = tuple[int | str | None, int]  # a sample's id and epoch


def run_task_episodes(
    engine: Engine,
    task: LoadedTask,
    inputs: Sequence[tuple[EpisodeRunner, EpisodeInput]],
    on_progress: ProgressCallback,
) -> Iterator[EpisodeOutput]:
    """Yield each episode of `task` as it ends. The runners of all `inputs` have the same study.

    Raises:
        VerdictsError: A sample failed or timed out. Those in progress are finished and yielded first.
    """
    broker = RequestBroker(engine)
    evaluation = _Evaluation(engine, task, inputs, broker)
    timeout_seconds = inputs[0][0].session_factory.timeout_seconds
    thread = threading.Thread(target=evaluation.run_in_thread, daemon=True)
    thread.start()
    try:
        while True:
            is_finished = evaluation.is_finished
            while evaluation.outputs:
                yield evaluation.outputs.popleft()
                on_progress(1)
            if is_finished:
                break
            if not broker.collect_requests(timeout_seconds if evaluation.has_started else None):
                message = (
                    f"A tool, scorer or sandbox of the Inspect task {task.spec.reference} did not return within "
                    f"{timeout_seconds:g} s. Fix it, or raise --verdicts-timeout."
                )
                raise VerdictsError(message, summary=message)
            broker.compute_results()
    finally:
        evaluation.cancel()
        thread.join(SHUTDOWN_TIMEOUT_SECONDS)
    if evaluation.errors:
        raise evaluation.errors[0]


class _Evaluation(inspect_ai.SampleSource):
    """Feeds `inputs` to Inspect, with at most `engine.max_batch_size` in progress, and collects their `outputs`."""

    def __init__(
        self,
        engine: Engine,
        task: LoadedTask,
        inputs: Sequence[tuple[EpisodeRunner, EpisodeInput]],
        broker: RequestBroker,
    ) -> None:
        self.engine = engine
        self.outputs: deque[EpisodeOutput] = deque()
        self.errors: list[VerdictsError] = []
        self.has_started = False
        self.is_finished = False
        self._task = task
        self._broker = broker
        self._unstarted = enumerate(inputs)
        self._epoch_counts: Counter[str] = Counter()
        self._active: dict[SampleKey, tuple[int, SampleRecorder]] = {}
        self._main_task: asyncio.Task[object] | None = None

    def run_in_thread(self) -> None:
        try:
            asyncio.run(self._evaluate())
            if (unfinished_count := len(self._active) + sum(1 for _ in self._unstarted)) and not self.errors:
                self._add_error(f"Inspect ended with {unfinished_count} unfinished samples")
        except BaseException as error:  # the caller's thread reports it
            self._add_error(f"{type(error).__name__}: {error}")
        finally:
            self.is_finished = True
            self._broker.wake_server()

    def cancel(self) -> None:
        if self._main_task:
            with suppress(RuntimeError):  # the event loop has closed
                self._main_task.get_loop().call_soon_threadsafe(self._main_task.cancel)

    async def next_samples(self) -> list[Sample] | None:
        self.has_started = True
        self._broker.wake_server()
        self._start_samples()
        return None

    async def sample_complete(self, sample: EvalSample) -> None:
        index, recorder = self._active.pop((sample.id, sample.epoch))
        if sample.error:
            self._add_error(f"sample {sample.id} raised {sample.error.message}")
        else:
            try:
                episode = recorder.build_episode(sample, self._task.spec.scorer)
                self.outputs.append(EpisodeOutput(index, episode, recorder.generator.completions))
            except VerdictsError as error:
                self.errors.append(error)
        self._broker.wake_server()
        self._start_samples()

    async def generate_turn(
        self, state: TaskState, messages: Sequence[ChatMessage], tools: Sequence[ToolInfo], config: GenerateConfig
    ) -> ModelOutput:
        _, recorder = self._active[state.sample_id, state.epoch]
        runner, task = recorder.generator.runner, self._task.task
        if state.completed:  # a scorer is using the model as its grader, which must be the same in every cell
            grader = TurnGenerator(self._broker, runner, EpisodeInput(request=""))
            return await grader.generate_turn(messages, tools, config, DEFAULT_MAX_TOKENS)
        max_turns = runner.study.agent.max_turns
        if len(recorder.turns) >= max_turns and not (task.message_limit or task.turn_limit or task.token_limit):
            raise LimitExceededError("turn", value=max_turns, limit=max_turns)
        return await recorder.generate_turn(messages, tools, config)

    async def _evaluate(self) -> None:
        self._main_task = asyncio.current_task()
        init_display_type("none")
        # A unique name keeps the responses of another run out of Inspect's cache.
        model = get_model(f"{PROVIDER_NAME}/{uuid4().hex}", memoize=False, evaluation=self)
        # Time limits would count the wait for the engine, and so make outcomes depend on the batch.
        task = inspect_ai.task_with(
            copy(self._task.task),
            dataset=self,
            model=model,
            epochs=None,
            early_stopping=None,
            time_limit=None,
            working_limit=None,
        )
        with tempfile.TemporaryDirectory() as log_directory:
            (log,) = await inspect_ai.eval_async(
                task,
                model=model,
                log_dir=log_directory,
                log_samples=False,
                log_realtime=False,
                score_display=False,
                fail_on_error=False,
                ctl_server=False,
                max_samples=self.engine.max_batch_size,
                max_connections=self.engine.max_batch_size,
            )
        if log.error:
            self._add_error(log.error.message)

    def _start_samples(self) -> None:
        start_count = 0 if self.errors else self.engine.max_batch_size - len(self._active)
        for index, (runner, episode_input) in islice(self._unstarted, start_count):
            sample = self._task.samples_by_request[episode_input.request]
            self._epoch_counts[episode_input.request] += 1
            epoch = self._epoch_counts[episode_input.request]
            self._active[sample.id, epoch] = index, SampleRecorder(TurnGenerator(self._broker, runner, episode_input))
            inspect_ai.enqueue_sample(sample, epoch=epoch)

    def _add_error(self, cause: str) -> None:
        summary = f"The Inspect task {self._task.spec.reference} failed"
        self.errors.append(
            VerdictsError(f"{summary}: {redact_credentials(cause).rstrip('.'):.600}.", summary=f"{summary}.")
        )


@modelapi(name=PROVIDER_NAME)
class _StudyModelAPI(EngineModelAPI):
    """The model of `evaluation`, which is steered as the cell of the calling sample says."""

    def __init__(self, model_name: str, evaluation: _Evaluation, **unused_arguments: object) -> None:
        super().__init__(model_name, evaluation.engine)
        self._evaluation = evaluation

    async def generate(
        self, input: list[ChatMessage], tools: list[ToolInfo], tool_choice: ToolChoice, config: GenerateConfig
    ) -> ModelOutput:
        if (state := self.get_sample_state()) is None:
            raise VerdictsError("The task called the model outside a sample, so the call belongs to no cell.")
        return await self._evaluation.generate_turn(state, input, tools, config)
