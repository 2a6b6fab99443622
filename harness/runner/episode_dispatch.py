"""Selecting the loop that runs each episode: this package's, or Inspect's."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from harness._utils.progress import ProgressCallback
from harness.engine.protocols import Engine
from harness.episodes.episode_runner import EpisodeInput, EpisodeOutput, EpisodeRunner, run_episodes
from harness.episodes.frames.environment import EnvironmentFrame

if TYPE_CHECKING:
    from harness.episodes.inspect_adapter.tasks import LoadedTask


def dispatch_episodes(
    engine: Engine,
    inputs: Iterable[tuple[EpisodeRunner, EpisodeInput]],
    on_progress: ProgressCallback,
    inspect_task: "LoadedTask | None",
) -> Iterator[EpisodeOutput]:
    """Do what `run_episodes` does, except that Inspect runs the environment's frame if `inspect_task` is set."""
    if inspect_task is None:
        yield from run_episodes(engine, inputs, on_progress)
        return
    from harness.episodes.inspect_adapter.evaluation import run_task_episodes

    all_inputs = list(inputs)
    is_inspect_input = [isinstance(runner.frame, EnvironmentFrame) for runner, _ in all_inputs]
    for is_inspect in sorted(set(is_inspect_input)):
        indices = [index for index, flag in enumerate(is_inspect_input) if flag == is_inspect]
        group = [all_inputs[index] for index in indices]
        outputs = (
            run_task_episodes(engine, inspect_task, group, on_progress)
            if is_inspect
            else run_episodes(engine, group, on_progress)
        )
        for output in outputs:
            yield output._replace(input_index=indices[output.input_index])
