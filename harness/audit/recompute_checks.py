"""Checks that repeat each recorded step: the calibration, the verdict from outcomes, and the outcomes from the log."""

from collections import Counter
from collections.abc import Sequence

from harness.audit.findings import RUN_COMMAND, Findings, create_note, create_violation
from harness.datasets.prompt_store import get_content_hash
from harness.episodes.frames import get_frame
from harness.errors import VerdictsError
from harness.ledger.records import CalibrationRecord, RunResultRecord, RunStartRecord, Seal
from harness.ledger.store import Ledger
from harness.project import RUNS_DIRECTORY
from harness.registration.calibration import calibrate_study
from harness.registration.evaluation import evaluate_registration
from harness.registration.interim import select_look_indices
from harness.registration.model import CURRENT_METHOD
from harness.rollouts.log import CellRollouts, RolloutLog
from harness.rollouts.outcome_table import build_outcome_table
from harness.schema.calibration import Calibration
from harness.schema.measurements import Measurement
from harness.schema.outcomes import CellOutcomes, LogReference, OutcomeTable, parse_row_id
from harness.scoring.episode_scorer import EpisodeScorer
from harness.scoring.score_cache import ScoreNotCachedError, load_scorer
from harness.spec import Rule, SealedFunction, Study
from harness.spec.scorers import uses_endpoint

ESTIMATE_TOLERANCE = 1e-6
# The exceptions that the statistics can raise on a record whose digest is valid but whose content is inconsistent.
INVALID_RECORD_ERRORS = (VerdictsError, LookupError, ValueError, ArithmeticError)


def load_calibrations(ledger: Ledger, result: RunResultRecord) -> dict[str, Calibration]:
    """Return the calibration of each study of `result` whose record is present."""
    return {
        study_name: record.calibration
        for study_name, digest in result.calibration_digests.items()
        if (record := ledger.get_record(CalibrationRecord, digest))
    }


def recompute_measurement(
    ledger: Ledger, seal: Seal, result: RunResultRecord, include_details: bool = True
) -> Measurement | None:
    """Evaluate `seal` on the outcomes in `result`. Return None if they are insufficient or inconsistent."""
    try:
        return evaluate_registration(
            seal.registration, load_calibrations(ledger, result), result.tables, include_details
        )
    except INVALID_RECORD_ERRORS:
        return None


def list_recorded_tables(ledger: Ledger, seal: Seal, result: RunResultRecord) -> list[tuple[str, Study, OutcomeTable]]:
    """Return `(study_name, study, table)` for each non-empty outcome table and tuning table of `result`."""
    entries = []
    for study_name, study in seal.registration.studies.items():
        record = ledger.get_record(CalibrationRecord, result.calibration_digests.get(study_name))
        tuning_table = record.calibration.tuning_table if record else None
        for table in (result.tables.get(study_name), tuning_table):
            if table and table.columns:
                entries.append((study_name, study, table))
    return entries


def check_verdict(result: RunResultRecord, recomputed: Measurement | None) -> Findings:
    """Compare the verdict, estimate and interval in `result` with `recomputed`."""
    recorded = result.measurement
    if recomputed is None:
        yield create_violation("verdict", result, f"{result.path} lacks outcomes that its verdict needs")
    elif recomputed.verdict != recorded.verdict:
        yield create_violation(
            "verdict", result, f"{result.path} records {recorded.verdict}, but its outcomes give {recomputed.verdict}"
        )
    elif not (
        _is_close(recomputed.estimate, recorded.estimate)
        and _is_close(recomputed.lower, recorded.lower)
        and _is_close(recomputed.upper, recorded.upper)
    ):
        yield create_violation(
            "verdict", result, f"{result.path} records another estimate or interval than its outcomes give"
        )


def check_calibration(seal: Seal, record: CalibrationRecord) -> Findings:
    """Repeat the calibration that `seal` specifies on the tuning table in `record`, and compare the results."""
    recorded = record.calibration
    tuning_table = recorded.tuning_table or OutcomeTable(items=())
    try:
        recomputed = calibrate_study(
            seal.registration,
            record.study_name,
            recorded.layer_count,
            lambda layers: recorded.median_norms,
            tuning_table.select_cells,
        )
    except INVALID_RECORD_ERRORS:
        yield create_violation("calibration", record, f"{record.path} lacks cells that the sealed selector reads")
        return
    if not recomputed.has_same_selection(recorded):
        yield create_violation(
            "calibration", record, f"{record.path} does not hold the layer and doses that the sealed selector picks"
        )
    elif recomputed.tuning_table != recorded.tuning_table:
        yield create_violation(
            "calibration", record, f"{record.path} has cells beyond the sealed ladder and its one finer pass"
        )


def check_run_inputs(ledger: Ledger, seal: Seal, result: RunResultRecord) -> Findings:
    """Check that `result` uses the calibrations of `seal`, and exactly its items."""
    start = ledger.get_record(RunStartRecord, result.start_digest)
    for study_name, study in seal.registration.studies.items():
        record = ledger.get_record(CalibrationRecord, result.calibration_digests.get(study_name))
        if record and (record.seal_digest != seal.digest or record.study_name != study_name):
            yield create_violation(
                "run-inputs", result, f"{result.path} uses {record.path}, which belongs to another seal or study"
            )
        table = result.tables.get(study_name)
        if not start or not table or not table.columns:
            continue
        start_items = [
            item for exposure in start.exposures if exposure.study_name == study_name for item in exposure.items
        ]
        # A seal does not list remote items, so the start record is the only reference for them.
        sealed_items = sorted(map(get_content_hash, study.items.ids)) if study.items.ids else start_items
        if start_items != sealed_items or not _has_sealed_rows(table, study, seal.registration.rule, sealed_items):
            yield create_violation("run-inputs", result, f"{result.path} does not have the items that were sealed")


def _has_sealed_rows(table: OutcomeTable, study: Study, rule: Rule, content_hashes: Sequence[str]) -> bool:
    """Return whether `table` has each sample of the sealed items, or of one interim look's, in their clusters.

    Args:
        content_hashes: Those of all items of `study`, which the seal itself lists only for local items.
    """
    content_hashes = list(map(get_content_hash, study.items.ids or content_hashes))
    clusters = study.items.clusters
    if bool(table.clusters) != bool(study.items.cluster):
        return False
    selections = [list(range(len(content_hashes)))]
    if len(content_hashes) > max(rule.interim, default=0):
        selections += [select_look_indices(content_hashes, clusters, rule.seed, count) for count in rule.interim]
    rows = Counter(
        (get_content_hash(row_id), parse_row_id(row_id)[1], clusters and table.clusters and table.clusters[index])
        for index, row_id in enumerate(table.items)
    )
    return any(
        rows
        == Counter(
            (content_hashes[index], sample_index, clusters and clusters[index])
            for index in indices
            for sample_index in range(study.sample_count)
        )
        for indices in selections
    )


def check_logged_outcomes(ledger: Ledger, seal: Seal, result: RunResultRecord, run_code: bool) -> Findings:
    """Score the logged rollouts of `result` again, and compare the scores with its outcomes.

    A cell whose rollouts are not in the local log is skipped, because the run may be from another machine. The
    parsers and scorers of an earlier method are gone, so its logs are only compared with their recorded digests.

    Args:
        run_code: Whether a scorer that is a sealed function may be executed.
    """
    scorers: dict[str, EpisodeScorer] = {}  # by the JSON of their settings, which are not all hashable
    for _, study, table in list_recorded_tables(ledger, seal, result):
        for column in table.columns:
            reference = column.log_reference
            if not reference:
                yield create_violation(
                    "logged-outcomes",
                    result,
                    f"{result.path} does not say where the rollouts of {column.cell} are logged",
                )
                continue
            log = RolloutLog(ledger.root / RUNS_DIRECTORY, reference.log_name)
            rollouts = log.get_recorded_rollouts(reference, table.items)
            if not rollouts or rollouts.reference.digest != reference.digest:
                yield from _check_mismatched_log(result, reference, log, rollouts)
            elif seal.registration.method == CURRENT_METHOD:
                scorer = get_frame(column.cell.frame).get_scorer(study.behavior.scorer)
                if isinstance(scorer, SealedFunction) and not run_code:
                    yield create_note(
                        "its scorer is the project's own code, which is run on the log only under --run-code"
                    )
                    continue
                if (key := scorer.model_dump_json()) not in scorers:
                    scorers[key] = load_scorer(scorer, seal.metadata.code_by_digest, None, ledger.root / RUNS_DIRECTORY)
                yield from _check_scores(result, study, table, column, rollouts, scorers[key])


def _check_scores(
    result: RunResultRecord,
    study: Study,
    table: OutcomeTable,
    column: CellOutcomes,
    rollouts: CellRollouts,
    scorer: EpisodeScorer,
) -> Findings:
    """Compare `column` with the scores of its `rollouts`. A model's scores come only from its cache."""
    try:
        (rescored,) = build_outcome_table({column.cell: rollouts}, table.items, scorer, study).columns
    except ScoreNotCachedError:
        yield create_note("its scorer is a model, which is run only under --replay")
        return
    if _has_same_outcomes(rescored, column):
        return
    text = f"{result.path} does not hold the outcomes that {RUNS_DIRECTORY}/{rollouts.log_name} gives"
    if uses_endpoint(get_frame(column.cell.frame).get_scorer(study.behavior.scorer)):
        yield create_note(f"{text} with the cached scores, which its judge may have given on another day")
    else:
        yield create_violation("logged-outcomes", result, text)


def _is_close(first: float | None, second: float | None) -> bool:
    if first is None or second is None:
        return first == second
    return abs(first - second) <= ESTIMATE_TOLERANCE


def _check_mismatched_log(
    result: RunResultRecord, reference: LogReference, log: RolloutLog, rollouts: CellRollouts | None
) -> Findings:
    """Report `log`, whose `rollouts` do not match `reference`, unless they are absent or come from another run."""
    log_path = f"{RUNS_DIRECTORY}/{reference.log_name}"
    if log.corrupt_line_count:
        text = f"{log_path} was edited or damaged: {log.corrupt_line_count} of its lines fail their check"
        yield create_violation("damaged-log", result, text).model_copy(update={"next_commands": (RUN_COMMAND,)})
    elif rollouts and set(rollouts.reference.run_ids) <= set(reference.run_ids):
        yield create_violation(
            "logged-outcomes", result, f"{log_path} was edited: it is not the log that {result.path} records"
        )


def _has_same_outcomes(first: CellOutcomes, second: CellOutcomes) -> bool:
    return (
        first.outcomes == second.outcomes
        and first.scores == second.scores
        and first.coherent == second.coherent
        and first.validity == second.validity
        and first.observed_count == second.observed_count
        and first.values == second.values
    )
