"""Checks that a record accounts for every logged rollout. They detect a start record that was never committed."""

import re
from collections.abc import Iterator
from pathlib import Path

from harness.audit.findings import UPGRADE_COMMAND, Findings, create_fault, create_violation
from harness.datasets.prompt_store import get_content_hash
from harness.errors import VerdictsError
from harness.ledger.exposure import get_rollout_kind, list_planned_exposures, reveals_outcome
from harness.ledger.letter_keys import compute_letter_key
from harness.ledger.looks import is_finished_in_format_1
from harness.ledger.records import SHORT_DIGEST_LENGTH, RunStartRecord, RunStopRecord, Seal
from harness.ledger.store import Ledger
from harness.project import RUNS_DIRECTORY
from harness.rollouts.cache_keys import compute_model_digest, format_model_name
from harness.rollouts.log import LOG_FORMAT, Rollout, RolloutLog
from harness.schema.audit import Finding

RUN_ID_PATTERN = re.compile(rb'"run": "(\w+)"')  # a quote inside a logged text is escaped, and does not match


def check_runs_directory(ledger: Ledger) -> Findings:
    """Report each run that has unrecorded rollouts in any log."""
    for directory in _list_model_directories(ledger):
        try:
            for run_id in sorted({rollout["run"] for rollout in _list_unrecorded_rollouts(ledger, directory)}):
                yield _create_finding(ledger, directory, run_id, "rollouts")
        except VerdictsError as error:
            yield create_fault("unverifiable", str(error), UPGRADE_COMMAND)


def check_unrecorded_looks(ledger: Ledger, seal: Seal) -> Findings:
    """Report each run that has unrecorded steered rollouts of the model and items of `seal`."""
    if is_finished_in_format_1(ledger, seal):
        return
    starts = ledger.list_seal_records(RunStartRecord, seal.digest)
    digests = {compute_model_digest(fingerprint) for start in starts for fingerprint in start.fingerprints.values()}
    for planned in list_planned_exposures(ledger, seal):
        item_keys = {*planned.items, *planned.letter_keys}
        for directory in _list_model_directories(ledger):
            name, _, digest = directory.name.rpartition("-")[0].rpartition("-")
            if digest not in digests and name != format_model_name(planned.model_id):
                continue
            try:
                rollouts = _list_unrecorded_rollouts(ledger, directory)
            except VerdictsError:
                continue  # `check_runs_directory` reports it
            run_ids = {
                rollout["run"]
                for rollout in rollouts
                if reveals_outcome([get_rollout_kind(rollout)], list_planned_exposures(ledger, seal))
                and item_keys & {get_content_hash(rollout["item"]), compute_letter_key(rollout["prompt"])}
            }
            for run_id in sorted(run_ids):
                yield _create_finding(ledger, directory, run_id, "steered rollouts on its items")


def _create_finding(ledger: Ledger, directory: Path, run_id: str, description: str) -> Finding:
    cause = "start record is missing. If it ran elsewhere, pull its records"
    if not ledger.is_missing(run_id):
        cause = "stop record omits them"
    short_id = run_id[:SHORT_DIGEST_LENGTH]
    text = f"{RUNS_DIRECTORY}/{directory.name} has {description} of run {short_id}, whose {cause}"
    return create_violation("unrecorded-rollouts", short_id, text)


def _list_model_directories(ledger: Ledger) -> list[Path]:
    return sorted((ledger.root / RUNS_DIRECTORY).glob("*/"))


def _list_unrecorded_rollouts(ledger: Ledger, directory: Path) -> list[Rollout]:
    key = _list_unrecorded_rollouts, directory
    if key not in ledger.cache:
        ledger.cache[key] = list(_iterate_unrecorded_rollouts(ledger, directory))
    rollouts: list[Rollout] = ledger.cache[key]
    return rollouts


def _iterate_unrecorded_rollouts(ledger: Ledger, directory: Path) -> Iterator[Rollout]:
    """Yield the rollouts in `directory` that no record accounts for. Most logs are searched, and not parsed."""
    stops = {stop.start_digest: stop for stop in ledger.list_repository_records(RunStopRecord)}
    for path in sorted(directory.glob("*.jsonl")):
        content = path.read_bytes()
        run_ids = {run_id.decode() for run_id in set(RUN_ID_PATTERN.findall(content))}
        is_current_format = content.count(b'{"format": ') == content.count(b'{"format": %d,' % LOG_FORMAT)
        if is_current_format and run_ids.isdisjoint(stops) and not any(map(ledger.is_missing, run_ids)):
            continue
        for rollout in RolloutLog(directory.parent, f"{directory.name}/{path.name}").rollouts:
            stop = stops.get(rollout["run"])
            if ledger.is_missing(rollout["run"]) or (stop and _is_omitted(ledger, stop, rollout)):
                yield rollout


def _is_omitted(ledger: Ledger, stop: RunStopRecord, rollout: Rollout) -> bool:
    """Return whether `rollout` is an outcome of the run that ended in `stop`, in a kind of cell that `stop` lacks."""
    cell_kind = get_rollout_kind(rollout)
    start = ledger.get_record(RunStartRecord, stop.start_digest)
    if not start or any(cell_kind in cell_kinds for cell_kinds in stop.cell_kinds.values()):
        return False
    return any(get_content_hash(rollout["item"]) in exposure.items for exposure in start.exposures)
