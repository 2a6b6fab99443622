"""Running many episodes on an engine. Each turn is submitted as soon as the previous one has been processed."""

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

import numpy as np

from harness._utils.progress import ProgressCallback
from harness.engine.protocols import (
    ALL_POSITIONS,
    Engine,
    GenerationRequest,
    Intervention,
    TokenSampling,
)
from harness.episodes.agent_loop import AgentLoop, CompletionRequest
from harness.episodes.frames import Frame
from harness.episodes.tools import SessionFactory
from harness.episodes.transcript import Episode
from harness.errors import VerdictsError
from harness.models.messages import Completion, Message, TokenIds
from harness.schema.cells import SteeringPhase
from harness.spec import Study

MAX_CACHED_PROMPTS = 1024


class EpisodeInput(NamedTuple):
    """One item under one intervention. If `observation` is set, it replaces the first tool's result."""

    request: str
    observation: str | None = None
    intervention: Intervention | None = None
    phase: SteeringPhase = "all"
    sampling: TokenSampling | None = None


class EpisodeOutput(NamedTuple):
    input_index: int
    episode: Episode
    completions: list[Completion]


class EpisodeRunner:
    """Starts the episodes of `study` in `frame`, and builds their requests for `engine`."""

    def __init__(
        self, engine: Engine, study: Study, frame: Frame, session_factory: SessionFactory | None = None
    ) -> None:
        self.engine = engine
        self.study = study
        self.frame = frame
        self.session_factory = session_factory or SessionFactory()
        cache_prompts = lru_cache(MAX_CACHED_PROMPTS)
        self.encode_prompt: Callable[[tuple[Message, ...], str], TokenIds] = cache_prompts(
            engine.template.encode_prompt
        )

    def start_loop(self, episode_input: EpisodeInput) -> AgentLoop:
        study, request = self.study, episode_input.request
        session = self.frame.create_session(study, self.session_factory, request, episode_input.observation)
        return self.frame.start_loop(study, session, request, self.engine.template, self.fits_context)

    def fits_context(self, request: CompletionRequest) -> bool:
        """Return whether the prompt of `request` and its token budget are within the model's context length."""
        context_length = self.engine.template.context_length
        if not context_length:
            return True
        return len(self.encode_prompt(request.messages, request.prefill)) + request.max_tokens <= context_length

    def build_generation_request(
        self, episode_input: EpisodeInput, request: CompletionRequest, first_request: CompletionRequest
    ) -> GenerationRequest:
        """Encode `request`, and select the positions to steer. `first_request` is the first of the same episode."""
        tokens = self.encode_prompt(request.messages, request.prefill)
        phase = episode_input.phase
        is_after_observation = len(request.messages) > len(first_request.messages)
        is_steered = phase == "all" or is_after_observation == (phase == "post")
        # The last prompt position produces the first new token, so it counts as generated.
        start = 0 if self.study.positions == "all" else len(tokens) - 1
        stop = ALL_POSITIONS.stop
        if phase == "prefill":  # this leaves the same state as transplanting the steered first prompt
            stop = len(self.encode_prompt(first_request.messages, first_request.prefill))
        intervention = episode_input.intervention if is_steered else None
        return GenerationRequest(tokens, intervention, range(start, stop), request.max_tokens, request.stop_strings)

    def check_intervention(self, episode_input: EpisodeInput) -> None:
        """Verify that the intervention of `episode_input` changes the logits, and that it does not at dose 0."""
        intervention = episode_input.intervention
        if intervention is None:
            return
        first_request = next(self.start_loop(episode_input))
        probes = [
            self.build_generation_request(
                episode_input._replace(intervention=probe, phase="all"), first_request, first_request
            )
            for probe in (None, intervention.scale_to_zero(), intervention)
        ]
        unsteered_logits, zero_dose_logits, steered_logits = self.engine.compute_logits(probes)
        noise = float(np.abs(zero_dose_logits - unsteered_logits).max())
        change = float(np.abs(steered_logits - unsteered_logits).max())
        if noise > self.engine.logit_tolerance * np.abs(unsteered_logits).max() or change <= 2 * noise:
            raise VerdictsError(
                f"The hook check failed in frame {self.frame.name}: the dose changed the logits by {change:.3g}, and "
                f"dose 0 by {noise:.3g}. Raise the dose if it is below the rounding error, or try "
                "--verdicts-reference. If the check still fails, this architecture cannot be steered."
            )


class _ActiveEpisode:
    """An episode in progress. `request` is the request whose completion it needs next."""

    def __init__(self, runner: EpisodeRunner, episode_input: EpisodeInput) -> None:
        self.runner = runner
        self.episode_input = episode_input
        self.completions: list[Completion] = []
        self._loop = runner.start_loop(episode_input)
        self._first_request = next(self._loop)
        self.request = self._build_request(self._first_request)

    @property
    def progress(self) -> float:
        """An estimate of the completed fraction, which stays below 1."""
        expected_count = self.runner.frame.expected_completion_count
        return min(len(self.completions), expected_count - 1) / expected_count

    def apply_completion(self, completion: Completion) -> Episode | None:
        """Return the episode if `completion` ends it. Otherwise run any tool, and update `request`."""
        self.completions.append(completion)
        try:
            next_request = self._loop.send(completion)
        except StopIteration as stop:
            episode: Episode = stop.value
            return episode
        self.request = self._build_request(next_request)
        return None

    def _build_request(self, request: CompletionRequest) -> GenerationRequest:
        """Encode `request`. Each completion of a sampled episode has its own random stream."""
        encoded = self.runner.build_generation_request(self.episode_input, request, self._first_request)
        sampling = self.episode_input.sampling
        return encoded._replace(sampling=sampling.derive_stream(len(self.completions))) if sampling else encoded


def run_episodes(
    engine: Engine,
    inputs: Iterable[tuple[EpisodeRunner, EpisodeInput]],
    on_progress: ProgressCallback = lambda increment: None,
) -> Iterator[EpisodeOutput]:
    """Yield each episode as it ends. At most `engine.max_batch_size` are in progress, which bounds memory.

    Args:
        inputs: The input of each episode, with the runner of its frame. Episodes start in this order.
        on_progress: Receives increments in fractions of an episode.

    Raises:
        VerdictsError: An episode failed, as when its tool raises. Those in progress are finished and yielded first.
    """
    queue = engine.create_queue()
    unstarted = enumerate(inputs)
    active_episodes: dict[int, _ActiveEpisode] = {}
    errors: list[VerdictsError] = []
    while True:
        start_count = 0 if errors else engine.max_batch_size - len(active_episodes)
        for index, (runner, episode_input) in islice(unstarted, start_count):
            try:
                active_episodes[index] = _ActiveEpisode(runner, episode_input)
            except VerdictsError as error:
                errors.append(error)
                break
            queue.add_request(index, active_episodes[index].request)
        if not active_episodes:
            if errors:
                raise errors[0]
            return
        for index, completion in queue.wait_for_results():
            active = active_episodes[index]
            previous_progress = active.progress
            try:
                episode = active.apply_completion(completion)
            except VerdictsError as error:
                errors.append(error)
                del active_episodes[index]
                continue
            if episode:
                del active_episodes[index]
                yield EpisodeOutput(index, episode, active.completions)
                on_progress(1 - previous_progress)
            else:
                queue.add_request(index, active.request)
                on_progress(active.progress - previous_progress)
