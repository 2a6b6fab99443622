"""Generating rollouts, and appending each to its log as it finishes."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from harness._utils.progress import ProgressCallback, track_progress
from harness.engine.protocols import AdditiveIntervention
from harness.episodes.activations import LoggedEpisode, check_prefix_length, compute_added_losses, compute_alignments
from harness.episodes.episode_runner import EpisodeInput, EpisodeOutput, EpisodeRunner
from harness.episodes.frames import get_frame
from harness.episodes.logged_turns import serialize_turn
from harness.rollouts.log import (
    LOG_FORMAT,
    Rollout,
    RolloutLog,
    read_completions,
    serialize_choices,
    serialize_completion,
)
from harness.rollouts.rows import Row
from harness.runner.episode_dispatch import dispatch_episodes
from harness.runner.expected_work import estimate_rollout_work, get_work_key
from harness.runner.interventions import get_source_cell
from harness.runner.prepared_study import PreparedStudy
from harness.schema.cells import Cell, serialize_cell
from harness.scoring.choice_probability import get_frame_probability_scorer
from harness.scoring.choice_readout import read_choices


class PendingRollout(NamedTuple):
    cell: Cell
    row: Row


RunGroup = Callable[[Sequence[PendingRollout], str, ProgressCallback], Iterator[tuple[Cell, Rollout]]]


class RolloutGenerator:
    """Generates the rollouts of `study` into `logs`. Creating it loads the model."""

    def __init__(self, study: PreparedStudy, logs: Mapping[Cell, RolloutLog]) -> None:
        self.study = study
        self.logs = logs
        self.engine = study.get_engine()
        self._tuning_items = frozenset(study.tuning_items)

    def check_interventions(self, item: str) -> None:
        """Verify cached directions, and run the hook check on `item` for each frame and kind of intervention."""
        resolver, cells = self.study.cells, list(self.logs)
        resolver.directions.verify_files()
        strongest_cells = {(cell.frame, cell.ablate): cell for cell in sorted(cells, key=lambda cell: cell.dose)}
        for cell in strongest_cells.values():
            self._create_runner(cell.frame).check_intervention(resolver.build_probe_input(cell, item))
        prefix_lengths = {c.frame: c.readout.prefix_length for c in cells if c.readout and c.readout.prefix_length}
        if prefix_lengths:
            runners = [self._create_runner(frame) for frame in prefix_lengths]
            check_prefix_length(runners, resolver.build_input(cells[0], item), min(prefix_lengths.values()))

    def generate(self, pending: Sequence[PendingRollout], run_id: str) -> None:
        """Generate `pending` under the start record `run_id`. Read-outs come last, since they replay other cells."""
        groups: dict[RunGroup, list[PendingRollout]] = {
            run_group: [] for run_group in (self._run_choices, self._run_episodes, self._run_readouts)
        }
        for rollout in pending:
            groups[self._select_method(rollout.cell)].append(rollout)
        for run_group, group in groups.items():
            if group:
                part = get_work_key(self.study.name, is_tuning=group[0].row.item in self._tuning_items)
                work = estimate_rollout_work(self.study.spec, (rollout.cell for rollout in group))
                with track_progress(self._format_title(group), len(group), part, work) as on_progress:
                    for cell, generated in run_group(group, run_id, on_progress):
                        self.logs[cell].append(generated)

    def _select_method(self, cell: Cell) -> RunGroup:
        if cell.readout:
            return self._run_readouts
        return self._run_choices if get_frame_probability_scorer(self.study.spec, cell.frame) else self._run_episodes

    def _create_runner(self, frame: str) -> EpisodeRunner:
        return EpisodeRunner(self.engine, self.study.spec, get_frame(frame), self.study.session_factory)

    def _format_title(self, group: Sequence[PendingRollout]) -> str:
        description = " ".join(dict.fromkeys(rollout.cell.frame for rollout in group))
        if group[0].cell.readout:
            description += " read-out"
        if group[0].row.item in self._tuning_items:
            description = f"{'pilot' if self.study.spec.pilot else 'matching'} {description}"
        return f"{self.study.spec.model.id.rpartition('/')[2]}, {description}"

    def _run_episodes(
        self, pending: Sequence[PendingRollout], run_id: str, on_progress: ProgressCallback
    ) -> Iterator[tuple[Cell, Rollout]]:
        runners = {frame: self._create_runner(frame) for frame in {cell.frame for cell, _ in pending}}
        # The longest episodes start first, so that the batch stays full until the end.
        pending = sorted(
            pending,
            key=lambda rollout: (-runners[rollout.cell.frame].frame.expected_completion_count, rollout.cell.frame),
        )
        inputs = ((runners[cell.frame], self._build_input(cell, row)) for cell, row in pending)
        for output in dispatch_episodes(self.engine, inputs, on_progress, self.study.inspect_task):
            yield self._build_rollout(pending[output.input_index], output, run_id)

    def _run_choices(
        self, pending: Sequence[PendingRollout], run_id: str, on_progress: ProgressCallback
    ) -> Iterator[tuple[Cell, Rollout]]:
        for frame in dict.fromkeys(cell.frame for cell, _ in pending):
            runner, scorer = self._create_runner(frame), get_frame_probability_scorer(self.study.spec, frame)
            assert scorer
            rollouts = [rollout for rollout in pending if rollout.cell.frame == frame]
            for start in range(0, len(rollouts), self.engine.max_batch_size):
                batch = rollouts[start : start + self.engine.max_batch_size]
                for output in read_choices(runner, [self._build_input(*rollout) for rollout in batch], scorer.prefix):
                    yield self._build_rollout(batch[output.input_index], output, run_id)
                on_progress(len(batch))

    def _build_input(self, cell: Cell, row: Row) -> EpisodeInput:
        return self.study.cells.build_input(cell, row.item, row.sample_index)

    def _build_rollout(self, pending: PendingRollout, output: EpisodeOutput, run_id: str) -> tuple[Cell, Rollout]:
        (cell, row), episode = pending, output.episode
        # `verdicts pilot` runs other frames on the tuning items, and must not learn their outcomes.
        is_scored = cell.is_chat or row.item not in self._tuning_items
        return cell, {
            "format": LOG_FORMAT,
            "item": row.id,
            "cell": serialize_cell(cell),
            "prompt": episode.request,
            "turns": [serialize_turn(turn) for turn in episode.turns],
            "answer": episode.answer,
            "status": episode.status,
            "truncated": episode.truncated,
            "score": self.study.scorer.score_for_log(episode) if is_scored else None,
            "completions": [serialize_completion(completion) for completion in output.completions],
            "reads": {**get_frame(cell.frame).get_logged_values(episode), **serialize_choices(episode)},
            "seed": self.study.spec.seed,
            "run": run_id,
            "setting": self.engine.runtime_id,
        }

    def _run_readouts(
        self, pending: Sequence[PendingRollout], run_id: str, on_progress: ProgressCallback
    ) -> Iterator[tuple[Cell, Rollout]]:
        for cell, rows in _group_rows_by_cell(pending, self.engine.max_batch_size):
            runner = self._create_runner(cell.frame)
            rollouts_by_row = self.logs[get_source_cell(cell)].get_rollouts_for_runtime(self.engine.runtime_id)
            sources = [rollouts_by_row[row.id] for row in rows]
            episodes = [
                LoggedEpisode(self._build_input(cell, row), read_completions(source))
                for row, source in zip(rows, sources, strict=True)
            ]
            intervention = episodes[0].episode_input.intervention
            if cell.readout and cell.readout.kind == "alignment" and isinstance(intervention, AdditiveIntervention):
                axis = intervention.vector / np.linalg.norm(intervention.vector)
                readouts = compute_alignments(runner, episodes, cell.readout, axis)
            else:
                readouts = compute_added_losses(runner, episodes)
            for source, values in zip(sources, readouts, strict=True):
                yield cell, source | {"cell": serialize_cell(cell), "reads": {**values}, "run": run_id}
            on_progress(len(rows))


def _group_rows_by_cell(pending: Sequence[PendingRollout], max_size: int) -> Iterator[tuple[Cell, list[Row]]]:
    """Yield each cell with its rows, at most `max_size` at a time, which bounds the activations held in memory."""
    for cell in dict.fromkeys(rollout.cell for rollout in pending):
        rows = [rollout.row for rollout in pending if rollout.cell == cell]
        for start in range(0, len(rows), max_size):
            yield cell, rows[start : start + max_size]
