"""Export files for a paper: figures, the table of verdicts, per-item outcomes and a methods section."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence

from tabulate import tabulate

from harness.ledger.seal_markdown import describe_design, describe_gates, describe_rule, escape_markdown
from harness.registration.model import Registration
from harness.report.figures.drawing import render_figure, use_report_style
from harness.report.figures.forest import draw_forest_plot
from harness.report.figures.measurement_plots import draw_measurement_plot
from harness.report.model import RegistrationReport
from harness.report.terminal.disclosures import list_disclosures
from harness.report.terminal.text import to_single_line
from harness.report.terminal.verdicts import VERDICT_HEADERS, format_reassessment, format_verdict_row
from harness.schema.calibration import Calibration
from harness.schema.cells import NO_DIRECTION, REAL_DIRECTION, Cell
from harness.schema.outcomes import VALID, InvalidReason, OutcomeTable, parse_row_id
from harness.spec import AGENT, CHAT, MAIN_STUDY

FIGURE_FORMATS = ("pdf", "svg", "png")
VERDICT_CSV_HEADERS = (
    "registration",
    "verdict",
    "estimate",
    "lower",
    "upper",
    "N",
    "prediction",
    "standing",
    "claim",
    "reassessment",
)
OUTCOME_CSV_HEADERS = ("item", "frame", "direction", "dose", "outcome", "coherent")
FORMULA_PREFIXES = ("=", "+", "-", "@")

ExportedFile = tuple[str, bytes]  # a relative path and its content
CsvRow = Sequence[object]


def render_paper_files(reports: Sequence[RegistrationReport]) -> Iterator[ExportedFile]:
    """Yield the relative path and content of each file that `verdicts report --paper` writes."""
    yield from _render_figure_files(reports)
    yield from _render_table_files(reports)
    sections = [_format_methods_section(report, report.registration) for report in reports if report.registration]
    yield "methods.md", "\n\n".join(sections).encode() + b"\n"
    for report in reports:
        yield from _render_outcome_files(report)


def _render_figure_files(reports: Sequence[RegistrationReport]) -> Iterator[ExportedFile]:
    with use_report_style():
        figures = {"forest": draw_forest_plot(reports)}
        figures |= {report.slug: draw_measurement_plot(report.measurement) for report in reports if report.measurement}
        for name, figure in figures.items():
            if figure:
                for file_format in FIGURE_FORMATS:
                    yield f"figures/{name}.{file_format}", render_figure(figure, file_format)


def _render_table_files(reports: Sequence[RegistrationReport]) -> Iterator[ExportedFile]:
    rows = []
    for report in reports:
        values = format_verdict_row(report.id, report.measurement, report.prediction, report.standing)
        rows.append([to_single_line(value) for value in values])
    markdown_rows = [[escape_markdown(registration_id), *values] for registration_id, *values in rows]
    markdown = tabulate(markdown_rows, VERDICT_HEADERS, tablefmt="github", disable_numparse=True)
    latex = tabulate(rows, VERDICT_HEADERS, tablefmt="latex_booktabs", disable_numparse=True)
    yield "table.md", f"{markdown}\n".encode()
    yield "table.tex", f"{latex}\n".encode()
    yield "table.csv", _encode_csv([VERDICT_CSV_HEADERS, *map(_build_verdict_csv_row, reports)])


def _build_verdict_csv_row(report: RegistrationReport) -> CsvRow:
    numbers: CsvRow = (None, None, None, None)
    if measurement := report.measurement:
        numbers = (measurement.estimate, measurement.lower, measurement.upper, measurement.n)
    claim = to_single_line(report.claim)
    if claim.startswith(FORMULA_PREFIXES):
        claim = f"'{claim}"  # prevents a spreadsheet from evaluating the claim as a formula
    return (
        report.id,
        report.verdict,
        *numbers,
        report.prediction,
        report.standing,
        claim,
        _describe_reassessment(report),
    )


def _describe_reassessment(report: RegistrationReport) -> str:
    reassessment = report.measurement.reassessment if report.measurement else None
    return format_reassessment(reassessment) if reassessment else ""


def _render_outcome_files(report: RegistrationReport) -> Iterator[ExportedFile]:
    """Yield one CSV file per study, in the format that `verdicts analyze` reads."""
    for study_number, (study_name, table) in enumerate(report.tables.items(), 1):
        if rows := list(_build_outcome_rows(table, report.calibrations[study_name])):
            suffix = "" if study_name == MAIN_STUDY else f"--{study_number}"
            headers = (*OUTCOME_CSV_HEADERS, *_build_grouping_columns(table))
            yield f"outcomes/{report.slug}{suffix}.csv", _encode_csv([headers, *rows])


def _build_grouping_columns(table: OutcomeTable) -> dict[str, Sequence[object]]:
    """Return the values of the optional columns `sample` and `cluster`, if `table` has samples or clusters."""
    columns: dict[str, Sequence[object]] = {}
    if any(sample_indices := [parse_row_id(row_id)[1] for row_id in table.items]):
        columns["sample"] = sample_indices
    if table.clusters:
        columns["cluster"] = [f"id-{cluster}" for cluster in table.clusters]
    return columns


def _build_outcome_rows(table: OutcomeTable, calibration: Calibration) -> Iterator[CsvRow]:
    item_ids, groupings = table.list_item_ids(), _build_grouping_columns(table).values()
    for column in table.columns:
        cell = column.cell
        if _is_coupling_cell(cell, calibration.layer):
            rows = zip(item_ids, column.get_scores(), column.coherent, column.get_validity(), *groupings, strict=True)
            for item_id, score, coherent, validity, *grouping in rows:
                is_kept = score is not None and validity in (VALID, InvalidReason.INCOHERENT)
                outcome = f"{score:g}" if is_kept else ""  # `verdicts analyze` reads a copy as missing
                yield f"id-{item_id}", cell.frame, cell.direction, cell.dose, outcome, coherent, *grouping


def _is_coupling_cell(cell: Cell, layer: int | None) -> bool:
    """Return whether a coupling at `layer` reads `cell`."""
    return (
        cell.frame in (CHAT, AGENT)
        and (cell.is_random or cell.direction in (NO_DIRECTION, REAL_DIRECTION))
        and cell.layer in (None, layer)
        and cell.phase == "all"
        and not cell.ablate
        and not cell.readout
    )


def _encode_csv(rows: Iterable[CsvRow]) -> bytes:
    buffer = io.StringIO()
    csv.writer(buffer, lineterminator="\n").writerows(rows)
    return buffer.getvalue().encode()


def _format_methods_section(report: RegistrationReport, registration: Registration) -> str:
    sentences = [
        f"The analysis was sealed with pytest-verdicts (SHA-256 `{report.seal_digest}`).",
        f"Its standing is {report.standing}, because {escape_markdown(report.disclosures.standing_reason)}.",
    ]
    if reassessment := _describe_reassessment(report):
        sentences.append(escape_markdown(reassessment))
    for study_name, study in registration.studies.items():
        sentences += [describe_design(study), describe_gates(registration, study_name)]
        calibration = report.calibrations.get(study_name)
        if study.pilot and calibration and calibration.doses:
            doses = ", ".join(f"{dose:g}" for dose in calibration.doses)
            sentences.append(f"The pilot chose layer {calibration.layer}, dose {doses}.")
    sentences.append(escape_markdown(registration.analysis.get_description(registration.method)))
    # Convert the numbered Markdown list of criteria into one sentence.
    sentences.append(describe_rule(registration).replace("\n\n1. ", " ").replace(".\n1. ", "; "))
    bullets = "\n".join(f"- {escape_markdown(line)}" for line in list_disclosures(report.disclosures))
    return f"## {escape_markdown(report.id)}\n\n{' '.join(sentences)}\n\n{bullets}".rstrip()
