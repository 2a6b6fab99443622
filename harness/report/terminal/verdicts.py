"""Format verdicts: their tables, headlines and diagnostics."""

from collections.abc import Mapping, Sequence

from harness.report.terminal.disclosures import list_disclosures
from harness.report.terminal.findings import format_unrun_audits
from harness.report.terminal.text import (
    format_estimate,
    format_interval,
    format_number,
    format_table,
    join_blocks,
    to_single_line,
    wrap_text,
)
from harness.report.wording import PREDICTION_LABELS, is_void
from harness.schema.audit import RegistrationAudit
from harness.schema.measurements import CellSummary, DoseResponse, LookSummary, Measurement, Reassessment
from harness.schema.results import Disclosures
from harness.spec import MAIN_STUDY

VERDICT_HEADERS = ("registration", "verdict", "estimate", "interval", "N", "prediction", "standing")
DOSE_HEADERS = ("dose", "chat effect", "band", "agent effect", "band", "coherence", "")
CELL_HEADERS = ("cell", "rate", "invalid", "words", "cut", "tool")
LOOK_HEADERS = ("look at", "confidence", "estimate", "verdict")


def format_closing_table(rows: Sequence[tuple[str, Measurement | None, str | None, str]]) -> str:
    """Format one line per registration. The estimate column is headed "T" if every estimate is a coupling.

    Args:
        rows: The id, measurement, prediction and standing of each registration.
    """
    # A study that failed calibration has no cells, and so no estimate.
    measurements = [measurement for _, measurement, _, _ in rows if measurement]
    only_couplings = all(measurement.is_coupling or not measurement.cells for measurement in measurements)
    headers = ["T" if only_couplings and header == "estimate" else header for header in VERDICT_HEADERS]
    table = format_table((format_verdict_row(*row) for row in rows), headers)
    reassessments = {id: measurement.reassessment for id, measurement, _, _ in rows if measurement}
    return join_blocks([table, _format_reassessments(reassessments)])


def format_sealed_table(audits: Sequence[RegistrationAudit], is_verbose: bool) -> str:
    """Format the recorded state of the registrations that pytest checked and did not run.

    Unless `is_verbose` is set, those without a verdict are only counted.
    """
    rows = [
        (
            audit.id,
            "withdrawn" if audit.withdrawal_reason else format_verdict(audit.verdict or "none", audit.reassessment),
            audit.standing,
        )
        for audit in audits
        if is_verbose or audit.runs
    ]
    table = format_table(rows, ("sealed, not run now", "verdict on record", "standing")) if rows else ""
    disclosed = [(audit.id, audit) for audit in audits if audit.verdict or audit.acknowledgements]
    return join_blocks(
        [
            table,
            "\n".join(format_disclosure_lines(disclosed)),
            _format_reassessments({audit.id: audit.reassessment for audit in audits}),
            "" if is_verbose else format_unrun_audits(audits),
        ]
    )


def format_verdict(verdict: str, reassessment: Reassessment | None) -> str:
    """Return a recorded `verdict`, marked if the current method would not give it."""
    if not reassessment:
        return verdict
    return f"{verdict} (void)" if reassessment.is_void else f"{verdict} (now {reassessment.verdict})"


def format_reassessment(reassessment: Reassessment) -> str:
    effect = "void this verdict" if reassessment.is_void else f"give {reassessment.verdict} instead"
    return f"Today's gates (method {reassessment.method}) would {effect}: {to_single_line(reassessment.reason)}."


def _format_reassessments(reassessments_by_id: Mapping[str, Reassessment | None]) -> str:
    notes = (wrap_text(f"{id}: {format_reassessment(value)}") for id, value in reassessments_by_id.items() if value)
    return "\n".join(notes)


def format_disclosure_lines(entries: Sequence[tuple[str, Disclosures]]) -> list[str]:
    """Format the acknowledgements and rivals in `entries`, each under its registration's id."""
    return [wrap_text(f"{id}: {line}") for id, disclosures in entries for line in list_disclosures(disclosures)]


def format_headline(measurement: Measurement) -> str:
    """Format the verdict, its reason and any estimate on one line."""
    headline = f"{measurement.verdict}: {to_single_line(measurement.reason)}."
    if measurement.estimate is not None:
        headline += f" {measurement.quantity} = {format_estimate(measurement)}, N = {measurement.n}."
        if is_void(measurement):
            headline += " That estimate is void."
    if measurement.reassessment:
        headline += f" {format_reassessment(measurement.reassessment)}"
    return headline


def format_diagnostics(measurement: Measurement, verbosity: int = 1) -> str:
    """Format the interim looks, dose responses, cells, parts and cautions of `measurement`.

    Args:
        verbosity: 0 shows the cells that have invalid answers, 1 adds those without a random direction, and 2 all.
    """
    blocks = []
    if measurement.looks:
        blocks.append(format_table(map(format_look_row, measurement.looks), LOOK_HEADERS))
    if measurement.doses:
        blocks.append(format_table(map(_format_dose_row, measurement.doses), DOSE_HEADERS))
    cell_rows = [
        _format_cell_row(summary)
        for summary in measurement.cells
        if summary.invalid or summary.unscorable or verbosity >= (2 if summary.cell.is_random else 1)
    ]
    if cell_rows:
        blocks.append(format_table(cell_rows, CELL_HEADERS))
    lines = [f"{to_single_line(name)}: {format_estimate(part)}" for name, part in measurement.parts.items()]
    lines += [wrap_text(f"caution: {to_single_line(caution)}") for caution in measurement.cautions]
    if lines:
        blocks.append("\n".join(lines))
    return "\n\n".join(blocks)


def format_verdict_row(
    registration_id: str, measurement: Measurement | None, prediction: str | None, standing: str
) -> tuple[str, ...]:
    """Return the values under `VERDICT_HEADERS`. `measurement` is None if the registration was not run."""
    if not measurement:
        return registration_id, "not run", "-", "-", "-", "-", standing
    estimate = format_number(measurement.estimate, "-")
    interval = "-" if measurement.estimate is None else format_interval(measurement)
    if measurement.estimate is not None and is_void(measurement):
        estimate, interval = "void", "-"
    verdict = format_verdict(measurement.verdict, measurement.reassessment)
    return (
        registration_id,
        verdict,
        estimate,
        interval,
        str(measurement.n),
        PREDICTION_LABELS.get(prediction or "", "-"),
        standing,
    )


def format_cell_rows(measurement: Measurement, show_all_cells: bool) -> list[tuple[str, ...]]:
    """Return one row per cell. Unless `show_all_cells` is set, omit random directions with no invalid answer."""
    return [
        _format_cell_row(summary)
        for summary in measurement.cells
        if show_all_cells or summary.invalid or summary.unscorable or not summary.cell.is_random
    ]


def _format_cell_row(summary: CellSummary) -> tuple[str, ...]:
    name = str(summary.cell) if summary.study == MAIN_STUDY else f"{summary.study}: {summary.cell}"
    counts = ("-" if count is None else f"{count:g}" for count in (summary.words, summary.truncated))
    tool_calls = "-" if summary.tool_calls is None else f"{summary.tool_calls:.0%}"
    return name, format_number(summary.rate), str(summary.invalid or summary.unscorable), *counts, tool_calls


def format_look_row(look: LookSummary) -> tuple[str, ...]:
    return f"{look.item_count} items", f"{100 * look.confidence:.7g}%", format_estimate(look), look.verdict


def _format_dose_row(response: DoseResponse) -> tuple[str, ...]:
    fractions = (response.chat, response.chat_band, response.agent, response.agent_band)
    percentages = (f"{100 * fraction:.1f}" for fraction in fractions)
    return f"{response.dose:g}", *percentages, format_number(response.coherence), response.status
