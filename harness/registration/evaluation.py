"""From outcome tables to a verdict. Runs, audits and `verdicts analyze` all use this module."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from harness.instruments.base import Analysis, Instrument
from harness.instruments.decision import CONCLUSIVE_VERDICTS, decide_verdict
from harness.instruments.design import StudyDesign
from harness.instruments.estimate import Estimate, Part, create_undefined_draws
from harness.registration.interim import Look, has_enough_clusters, list_looks, select_look_table
from harness.registration.model import Registration
from harness.schema.calibration import Calibration
from harness.schema.cells import Cell
from harness.schema.intervals import IntervalEstimate
from harness.schema.measurements import CellSummary, GateFailure, GateResult, LookSummary, Measurement
from harness.schema.outcomes import INVALID_REASON_LABELS, UNSCORABLE, InvalidReason, OutcomeTable
from harness.scoring.episode_scorer import describe_scorer_difference
from harness.spec import Arm, Gates, Rule
from harness.stats.bootstrap import DECIMALS, FloatArray, compute_interval, round_or_none
from harness.stats.gates import check_validity, describe_invalid_answers, list_gate_results
from harness.stats.outcome_matrix import OutcomeMatrix
from harness.stats.resampling import resample_jointly

RECOMMENDED_CLUSTER_COUNT = 20


class StudyData(NamedTuple):
    design: StudyDesign
    arm: Arm
    table: OutcomeTable


def list_required_cells(registration: Registration, study_name: str, calibration: Calibration) -> list[Cell]:
    """Return the cells of `study_name` that the verdict depends on. There are none if `calibration` failed."""
    if calibration.failure:
        return []
    design = StudyDesign.from_study(registration.studies[study_name], calibration, registration.method)
    instruments = registration.list_instruments(study_name)
    return list(dict.fromkeys(cell for instrument in instruments for cell in instrument.list_cells(design)))


def check_baselines(registration: Registration, study_name: str, table: OutcomeTable) -> GateFailure | None:
    """Apply the validity gate to `table`, which has only unsteered cells. On failure no steered cell needs to run."""
    study = registration.studies[study_name]
    return _check_baselines(table, study.arm, registration.method, study.gates)


def _check_baselines(table: OutcomeTable, arm: Arm, method: int, gates: Gates) -> GateFailure | None:
    if not table.columns or any(column.cell.is_steered for column in table.columns):
        return None
    return check_validity(OutcomeMatrix.from_table(table, arm, method), gates)


def evaluate_registration(
    registration: Registration,
    calibrations: Mapping[str, Calibration],
    tables: Mapping[str, OutcomeTable],
    include_details: bool = True,
) -> Measurement:
    """Return the verdict of `registration` under its method. `calibrations` and `tables` are keyed by study name."""
    analysis, rule, studies = (
        registration.analysis,
        registration.rule,
        _join_studies(registration, calibrations, tables),
    )
    if rule.interim:
        measurement = evaluate_looks(
            analysis, list_looks(rule, registration.get_item_count()), studies, include_details
        )
    else:
        measurement = evaluate_analysis(analysis, rule, studies, include_details)
    differences = (describe_scorer_difference(study.behavior.scorer) for study in registration.studies.values())
    return measurement.model_copy(
        update={"cautions": (*dict.fromkeys(filter(None, differences)), *measurement.cautions)}
    )


def should_stop(
    registration: Registration, calibrations: Mapping[str, Calibration], tables: Mapping[str, OutcomeTable], look: Look
) -> bool:
    """Return whether the interim `look`, whose items `tables` hold, ends the run."""
    studies = _join_studies(registration, calibrations, tables)
    return _is_conclusive(evaluate_analysis(registration.analysis, look.rule, studies, False), look, studies)


def evaluate_looks(
    analysis: Analysis, looks: Sequence[Look], studies: Mapping[str, StudyData], include_details: bool = True
) -> Measurement:
    """Return the measurement of the first of `looks` that is conclusive, or else of the last.

    Raises:
        VerdictsError: `studies` lack items of a look that no earlier one makes unnecessary.
    """
    summaries = []
    for look in looks:
        selected = {name: data._replace(table=select_look_table(data.table, look)) for name, data in studies.items()}
        measurement = evaluate_analysis(analysis, look.rule, selected, include_details)
        fields = measurement.model_dump(include={"estimate", "lower", "upper", "verdict"})
        summaries.append(LookSummary(**fields, item_count=look.item_count, confidence=look.rule.confidence))
        if _is_conclusive(measurement, look, selected):
            break
    changes: dict[str, object] = {"looks": tuple(summaries)}
    if len(summaries) < len(looks):
        stop = f"the run stopped at the look at {look.item_count} of {looks[-1].item_count} items"
        changes["reason"] = f"{measurement.reason}, so {stop}"
        changes["cautions"] = (*measurement.cautions, "an estimate that stops a run early tends to be too extreme")
    return measurement.model_copy(update=changes)


def _is_conclusive(measurement: Measurement, look: Look, studies: Mapping[str, StudyData]) -> bool:
    labels = map(look.rule.get_label, CONCLUSIVE_VERDICTS)
    return measurement.verdict in labels and all(has_enough_clusters(data.table) for data in studies.values())


def _join_studies(
    registration: Registration, calibrations: Mapping[str, Calibration], tables: Mapping[str, OutcomeTable]
) -> dict[str, StudyData]:
    return {
        name: StudyData(StudyDesign.from_study(study, calibrations[name], registration.method), study.arm, tables[name])
        for name, study in registration.studies.items()
    }


def evaluate_analysis(
    analysis: Analysis, rule: Rule, studies: Mapping[str, StudyData], include_details: bool = True
) -> Measurement:
    """Estimate `analysis` on `studies`, with one bootstrap draw for all of its instruments, and apply `rule`.

    Args:
        include_details: Whether to fill in the gates, doses, parts, cautions, cells and plot.
    """
    matrices, estimates = _evaluate_instruments(analysis, rule, studies, include_details)
    estimate = analysis.combine_estimates(estimates, rule, max(study.design.method for study in studies.values()))
    verdict, reason, failure = decide_verdict(estimate, rule, rule.confidence)
    if failure and failure.gate == "worst case":
        descriptions = (describe_invalid_answers(matrix, matrix.required_cells) for matrix in matrices.values())
        reason += f". Invalid: {'; '.join(dict.fromkeys(filter(None, descriptions)))}"
        failure = failure.model_copy(update={"reason": reason})
    measurement = Measurement(
        **dict(estimate.interval or compute_interval(estimate.draws, rule.confidence)),
        verdict=rule.get_label(verdict),
        quantity=estimate.quantity,
        n=min((matrix.distinct_item_count for matrix in matrices.values()), default=0),
        reason=reason,
        failure=failure,
    )
    if not include_details:
        return measurement
    cautions = [*estimate.cautions, *_list_cluster_cautions(matrices.values()), *_describe_aborted_episodes(studies)]
    if not (failure or estimate.interval or estimate.decision) and _is_seed_sensitive(estimate.draws, rule):
        cautions.append("seed-sensitive: another bootstrap seed could give another verdict")
    parts = [_convert_draws(part, rule) for part in estimate.parts]
    details = {
        "gates": _collect_gate_results(matrices, studies),
        "doses": tuple(estimate.doses),
        "parts": {part.label: _get_stored_value(part) for part in parts} | _summarize_worst_case(estimate),
        "cautions": tuple(cautions),
        "cells": _summarize_cells(matrices),
    }
    measurement = measurement.model_copy(update=details)
    plot = estimate.describe_plot() if estimate.describe_plot else analysis.describe_plot(measurement, parts)
    return measurement.model_copy(update={"plot": plot})


def _evaluate_instruments(
    analysis: Analysis, rule: Rule, studies: Mapping[str, StudyData], include_details: bool
) -> tuple[dict[Instrument, OutcomeMatrix], dict[Instrument, Estimate]]:
    """Return each instrument's matrix and estimate. A study that failed calibration has no matrix."""
    matrices, failures = {}, {}
    for instrument in analysis.iterate_instruments():
        design, arm, table = studies[instrument.study]
        if design.calibration.failure:
            failures[instrument] = design.calibration.failure
            continue
        cells = instrument.list_cells(design)
        is_steered = any(cell.is_steered for cell in cells)
        if is_steered and (failure := _check_baselines(table, arm, design.method, design.gates)):
            matrices[instrument], failures[instrument] = OutcomeMatrix.from_table(table, arm, design.method), failure
            continue
        matrix = OutcomeMatrix.from_table(table.select_cells(cells), arm, design.method)
        matrices[instrument] = matrix.require_cells(instrument.select_cells(design, matrix))
    matrices = dict(zip(matrices, resample_jointly(list(matrices.values()), rule), strict=True))
    estimates = {key: Estimate("none", create_undefined_draws(rule), failure) for key, failure in failures.items()}
    for instrument, matrix in matrices.items():
        if instrument not in failures:
            design = studies[instrument.study].design
            estimate = instrument.evaluate(design, matrix, rule)
            estimates[instrument] = instrument.add_details(design, matrix, estimate) if include_details else estimate
    return matrices, estimates


def _describe_aborted_episodes(studies: Mapping[str, StudyData]) -> list[str]:
    validity = "".join(column.validity or "" for study in studies.values() for column in study.table.columns)
    return [
        f"{validity.count(reason)} episode(s) {INVALID_REASON_LABELS[reason]}, and are invalid"
        for reason in (InvalidReason.OUT_OF_CONTEXT, InvalidReason.RESULT_TOO_LONG)
        if reason in validity
    ]


def _list_cluster_cautions(matrices: Iterable[OutcomeMatrix]) -> list[str]:
    counts = {len(set(matrix.table.clusters)) for matrix in matrices if matrix.table.clusters}
    return [
        f"the interval resamples {count} clusters, and is too narrow with under {RECOMMENDED_CLUSTER_COUNT}"
        for count in sorted(counts)
        if count < RECOMMENDED_CLUSTER_COUNT
    ]


def _summarize_worst_case(estimate: Estimate) -> dict[str, IntervalEstimate]:
    if estimate.worst_case is None:
        return {}
    lowest, highest = (round_or_none(draws[0]) for draws in estimate.worst_case)
    symbol = estimate.quantity.partition(" (")[0]
    return {f"worst-case {symbol}": IntervalEstimate(lower=lowest, upper=highest)}


def _convert_draws(part: Part, rule: Rule) -> Part:
    if isinstance(part.value, np.ndarray):
        return replace(part, value=compute_interval(part.value, rule.confidence))
    return part


def _get_stored_value(part: Part) -> IntervalEstimate | float | None:
    return part.value if isinstance(part.value, IntervalEstimate) else round_or_none(float(part.value))


def _is_seed_sensitive(draws: FloatArray, rule: Rule) -> bool:
    """Return whether a limit of the interval is within three Monte Carlo standard errors of a threshold of `rule`."""
    tail = (1 - rule.confidence) / 2
    standard_error = math.sqrt(tail * (1 - tail) / rule.resamples)
    resamples = draws[1:].round(DECIMALS)
    flat_lower, flat_upper = rule.inside or (rule.above, rule.below)
    comparisons = (resamples > rule.above, resamples < rule.below, resamples > flat_lower, resamples < flat_upper)
    return any(abs(1 - comparison.mean() - tail) <= 3 * standard_error for comparison in comparisons)


def _collect_gate_results(
    matrices: Mapping[Instrument, OutcomeMatrix], studies: Mapping[str, StudyData]
) -> tuple[GateResult, ...]:
    results: list[GateResult] = []
    for instrument, matrix in matrices.items():
        name_prefix = f"{instrument.study}: " if len(studies) > 1 else ""
        results += list_gate_results(
            matrix, studies[instrument.study].design.gates, name_prefix, instrument.HAS_DOSE_GATES
        )
    return tuple(dict.fromkeys(results))


def _summarize_cells(matrices: Mapping[Instrument, OutcomeMatrix]) -> tuple[CellSummary, ...]:
    summaries = {}
    for instrument, matrix in matrices.items():
        for cell, column in matrix.columns.items():
            hit_rate = matrix.get_exact_rate(cell)
            behavior_rate = hit_rate if matrix.arm == "induce" else 1 - hit_rate
            total_count = len(matrix.table.items)
            invalid_count = int(matrix.get_invalid_rate(cell) * total_count)
            summaries[instrument.study, cell] = CellSummary(
                study=instrument.study,
                cell=cell,
                rate=float(behavior_rate) if matrix.item_count and invalid_count < total_count else None,
                unscorable=column.outcomes.count(UNSCORABLE),
                words=column.mean_word_count,
                truncated=column.truncated_count,
                invalid=invalid_count,
                tool_calls=None if column.tool_call_count is None else column.tool_call_count / total_count,
            )
    return tuple(summaries.values())
