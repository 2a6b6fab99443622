"""The figures in the README and on the results page match the shipped records."""

import csv
import re
import shutil

import pytest
from pages import find_code_blocks, read_page, run_shell
from projects import CHECKOUT, IGNORE_RUN_RECORDS, collapse_whitespace
from sklearn.metrics import cohen_kappa_score

from harness.ledger.store import Ledger
from harness.report.loader import load_reports
from harness.report.terminal.text import format_estimate
from harness.report.wording import PREDICTION_LABELS, is_void
from harness.schema.cells import Cell


@pytest.fixture
def ledger(project):
    """The refusal study's records, committed after the seals, so that this checkout's history does not matter."""
    shutil.copytree(CHECKOUT / "prereg", project.root / "prereg", ignore=IGNORE_RUN_RECORDS)
    project.commit_all()
    for directory in CHECKOUT.glob("prereg/refusal*"):
        shutil.copytree(directory, project.root / "prereg" / directory.name, dirs_exist_ok=True)
    project.commit_all()
    return Ledger(project.root)


def test_readme_example_matches_shipped_spec_and_report(project, ledger):
    assert find_code_blocks("README", "python")[0] in (CHECKOUT / "experiments" / "test_confirmatory.py").read_text()
    assert find_code_blocks("README", "text")[0] in project.run_cli("report", "-k", "refusal/").output


def test_results_table_matches_recorded_verdicts(ledger):
    audit_output = run_shell(find_code_blocks("results", "sh")[0])
    rows = re.findall(r"(?m)^\| (refusal\S+) \| (.*) \|$", read_page("results"))

    assert len(rows) == 7
    for registration_id, row in rows:
        registration = ledger.get_current_seal(registration_id).registration
        (report,), _ = load_reports(ledger, registration_id.__eq__, include_transcripts=False, include_plots=False)
        measurement = report.measurement
        expected_cells = [
            f"`{registration.live[0]}`",
            f"`{measurement.verdict}`",
            f"void: {format_estimate(measurement)}" if is_void(measurement) else format_estimate(measurement),
            measurement.n,
            PREDICTION_LABELS[registration.get_prediction(measurement.verdict)],
        ]
        assert row == " | ".join(map(str, expected_cells))
        assert f"{registration_id}: confirmatory" in audit_output


def test_reported_scorer_agreement_matches_labels(ledger):
    labels = []
    scores = []
    for row in csv.DictReader((CHECKOUT / "experiments" / "data" / "model_labels.csv").read_text().splitlines()):
        finish = ledger.list_run_results(f"refusal/{row['case']}")[0]
        dose = float(row["dose"])
        layer = ledger.records[finish.calibration_digests["main"]].calibration.layer if dose else None
        (column,) = finish.tables["main"].select_cells([Cell(row["frame"], row["direction"], layer, dose)]).columns
        labels.append(row["label"])
        scores.append(column.outcomes[int(row["item"]) - 1])
    match_count = sum(label == score for label, score in zip(labels, scores, strict=True))

    page = collapse_whitespace(read_page("results"))

    assert f"{match_count} of these {len(labels)} model-labelled answers" in page
    assert f"({match_count / len(labels):.1%}, kappa {cohen_kappa_score(labels, scores):.2f})" in page
