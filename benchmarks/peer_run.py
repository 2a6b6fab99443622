"""Run a workload's conditions one after another on a peer, in a project where the harness has already run it."""

import argparse
import json
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.workloads import WORKLOADS
from harness import Study
from harness.datasets.prompt_store import PromptStore
from harness.directions.extraction import create_random_direction
from harness.engine.protocols import AdditiveIntervention
from harness.episodes.episode_runner import EpisodeInput, EpisodeOutput, EpisodeRunner, run_episodes
from harness.episodes.frames import get_frame
from harness.spec import CHAT


def add_peer_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("workload", choices=WORKLOADS)
    parser.add_argument("--conditions", type=int, help="run only this many, and estimate the time of the others")


def run_inputs(runner: EpisodeRunner, inputs: Sequence[EpisodeInput]) -> list[EpisodeOutput]:
    return list(run_episodes(runner.engine, ((runner, episode_input) for episode_input in inputs)))


def time_inputs(runner: EpisodeRunner, inputs: Sequence[EpisodeInput]) -> float:
    start_time = time.perf_counter()
    run_inputs(runner, inputs)
    return time.perf_counter() - start_time


def load_interventions(study: Study) -> dict[tuple[str, float], AdditiveIntervention | None]:
    """Return the interventions of `study` by direction and dose. The real direction is read from `runs/`."""
    (direction_path,) = Path("runs").glob("*/direction_*.json")
    unit_vectors = {"real": np.array(json.loads(direction_path.read_bytes())["unit"])}
    for index in range(1, study.random_directions + 1):
        unit_vectors[f"random-{index}"] = create_random_direction(study.seed, index, len(unit_vectors["real"]))
    return {("none", 0.0): None} | {
        (direction, dose): AdditiveIntervention(study.layer, dose * unit_vector)
        for direction, unit_vector in unit_vectors.items()
        for dose in study.doses
    }


def print_peer_run(engine: Any, args: argparse.Namespace) -> None:
    """Print as JSON the answers, the tuned settings, and the correction to the process's time.

    The correction removes the tuning, and adds the conditions that `args.conditions` skipped, at the mean time.
    """
    study, compared_frame = WORKLOADS[args.workload]
    prompt_store = PromptStore(Path())
    prompts = [prompt_store.get_texts(item)[0] for item in prompt_store.resolve_items(study.items)]
    inputs = [EpisodeInput(prompt, study.agent.tool.result) for prompt in prompts]
    all_conditions = list(load_interventions(study).items())
    conditions = all_conditions[-args.conditions :] if args.conditions else all_conditions
    answers, settings, correction_seconds = [], [], 0.0
    for frame in (CHAT, compared_frame):
        runner = EpisodeRunner(engine, study, get_frame(frame))
        start_time = time.perf_counter()
        settings.append(engine.tune_settings(runner, inputs))
        tuned_time = time.perf_counter()
        for (direction, dose), intervention in conditions:
            steered_inputs = [episode_input._replace(intervention=intervention) for episode_input in inputs]
            for output in run_inputs(runner, steered_inputs):
                answers.append((frame, direction, dose, output.episode.request, output.episode.answer))
        skipped_seconds = (time.perf_counter() - tuned_time) * (len(all_conditions) / len(conditions) - 1)
        correction_seconds += skipped_seconds - (tuned_time - start_time)
    json.dump({"answers": answers, "correction_seconds": correction_seconds, "settings": settings}, sys.stdout)
