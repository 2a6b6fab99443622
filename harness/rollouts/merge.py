"""Merge another machine's `runs/` directory into this project's. Records are exchanged through git instead."""

from collections.abc import Set
from pathlib import Path

from harness._utils.atomic_write import write_atomic
from harness.errors import VerdictsError
from harness.project import RUNS_DIRECTORY, create_runs_directory, lock_model_directory
from harness.rollouts.log import Rollout, RolloutLog
from harness.schema.summaries import MergeSummary
from harness.scoring.score_cache import CACHE_FILE_GLOB


def merge_runs_directory(source_directory: Path, project_root: Path, record_digests: Set[str]) -> MergeSummary:
    """Add the rollouts, directions and cached scores that the project lacks. Merging again changes nothing.

    Args:
        source_directory: Another copy of the project, or its `runs/` directory. It is not modified.
        record_digests: The digests of the project's records, to count the merged runs that have no start record.
    """
    source_runs_directory = source_directory / RUNS_DIRECTORY
    if not source_runs_directory.is_dir():
        source_runs_directory = source_directory
    model_names = sorted({path.parent.name for path in source_runs_directory.glob("*/*.jsonl")})
    if not model_names:
        raise VerdictsError(
            f"{source_directory} contains no log. Pass another copy of the project, or its {RUNS_DIRECTORY} directory."
        )
    runs_directory = create_runs_directory(project_root)

    added_count = duplicate_count = corrupt_count = differing_direction_count = 0
    run_ids: set[str] = set()
    for model_name in model_names:
        source_model_directory = source_runs_directory / model_name
        with lock_model_directory(runs_directory / model_name, model_name):
            differing_direction_count += _merge_directions(source_model_directory, runs_directory / model_name)
            for path in sorted(source_model_directory.glob("*.jsonl")):
                log_name = f"{model_name}/{path.name}"
                source_log = RolloutLog(source_runs_directory, log_name)
                new_count = _merge_log(source_log, RolloutLog(runs_directory, log_name))
                added_count += new_count
                duplicate_count += len(source_log.rollouts) - new_count
                corrupt_count += source_log.corrupt_line_count
                run_ids.update(rollout["run"] for rollout in source_log.rollouts)
    for path in source_runs_directory.glob(CACHE_FILE_GLOB):
        _merge_score_cache(path, runs_directory / path.name)
    return MergeSummary(
        added_count=added_count,
        duplicate_count=duplicate_count,
        corrupt_count=corrupt_count,
        unrecorded_run_count=len(run_ids - record_digests),
        differing_direction_count=differing_direction_count,
    )


def _merge_directions(source_directory: Path, target_directory: Path) -> int:
    """Copy the direction files that `target_directory` lacks, and return how many exist there with other content."""
    differing_count = 0
    for source_path in source_directory.glob("direction_*.json"):
        target_path = target_directory / source_path.name
        if not target_path.exists():
            write_atomic(target_path, source_path.read_bytes())
        elif target_path.read_bytes() != source_path.read_bytes():
            differing_count += 1
    return differing_count


def _merge_log(source_log: RolloutLog, target_log: RolloutLog) -> int:
    """Append the rollouts that `target_log` lacks, and return their number."""
    existing_keys = set(map(_get_rollout_key, target_log.rollouts))
    new_rollouts = [rollout for rollout in source_log.rollouts if _get_rollout_key(rollout) not in existing_keys]
    target_log.append(*new_rollouts)
    return len(new_rollouts)


def _merge_score_cache(source_path: Path, target_path: Path) -> None:
    lines = target_path.read_bytes().splitlines() if target_path.exists() else []
    lines += source_path.read_bytes().splitlines()
    write_atomic(target_path, b"\n".join(dict.fromkeys(lines)))


def _get_rollout_key(rollout: Rollout) -> tuple[str, str, str]:
    return rollout["item"], rollout["setting"], rollout["run"]
