"""`verdicts analyze` on tables with known answers, and the decision rule on published intervals."""

import json
from pathlib import Path

import pytest
from pytest import approx  # noqa: PT013

from harness.cli import main
from harness.schema.intervals import IntervalEstimate
from harness.spec import Rule
from harness.stats.decision_rule import apply_rule

DATA_DIRECTORY = Path(__file__).parents[1] / "data"


@pytest.fixture
def analyze_table(capsys):
    def run_analyze(table_name, arm, *arguments):
        exit_code = main(["analyze", str(DATA_DIRECTORY / f"{table_name}.csv"), "--arm", arm, "--json", *arguments])
        assert exit_code == 0
        return json.loads(capsys.readouterr().out)

    return run_analyze


@pytest.mark.parametrize(
    ("table_name", "arm", "estimate", "lower", "upper", "verdict"),
    [
        ("qwen_bypass", "bypass", 144 / 99, approx(1.2, abs=0.015), approx(1.782, abs=0.025), "AMPLIFY"),
        ("qwen_induce", "induce", 147 / 40, approx(2.88, abs=0.05), approx(4.97, abs=0.12), "AMPLIFY"),
        ("llama_induce", "induce", 2 / 35, 0, approx(0.161, abs=0.01), "GATE_FAIL"),
        ("pairing", "induce", 1.25, approx(1.141, abs=0.01), approx(1.391, abs=0.012), "AMPLIFY"),
        ("area_saturated", "bypass", 12 / 7, None, None, "BOUNDARY"),
    ],
)
def test_coupling_matches_known_answer(analyze_table, table_name, arm, estimate, lower, upper, verdict):
    result = analyze_table(table_name, arm)

    assert result["estimate"] == approx(estimate)
    assert result["lower"] == lower
    assert result["upper"] == upper
    assert result["verdict"] == verdict
    assert result["standing"] == "post hoc"


def test_area_weights_doses_by_their_spacing(analyze_table):
    result = analyze_table("area_uneven", "bypass")

    assert result["estimate"] == approx(72 / 50)
    assert {dose["status"] for dose in result["doses"]} == {"eligible"}


def test_area_marks_saturated_dose(analyze_table):
    doses = analyze_table("area_saturated", "bypass")["doses"]

    assert [dose["dose"] for dose in doses if dose["status"] == "saturated"] == [20]


def test_belief_dynamics_matches_known_answer(analyze_table):
    result = analyze_table("qwen_induce", "induce", "--instrument", "belief-dynamics")

    assert 67.3 <= round(result["estimate"], 1) <= 67.5
    assert result["parts"]["log10 tail"] == approx(-71.67, abs=0.005)


def test_coupling_reports_belief_dynamics_prediction_and_baseline_shift(analyze_table):
    parts = analyze_table("qwen_bypass", "bypass")["parts"]

    assert parts["Belief-Dynamics T"]["estimate"] == approx(1, abs=0.005)
    assert parts["db"] == approx({"estimate": -0.11, "lower": -0.16, "upper": -0.06}, abs=0.007)


def test_baseline_shift_matches_known_verdict(analyze_table):
    assert analyze_table("qwen_bypass", "bypass", "--instrument", "baseline-shift")["verdict"] == "CONFIRMED"


@pytest.mark.parametrize(
    ("lower", "upper", "verdict"),
    [
        (1.68, 2.43, "AMPLIFY"),
        (1.14, 1.77, "AMPLIFY"),
        (0.96, 1.66, "BOUNDARY"),
        (0.99, 1.55, "BOUNDARY"),
        (0.92, 1.43, "BOUNDARY"),
        (0.29, 0.60, "ATTENUATE"),
    ],
)
def test_default_rule_reproduces_published_verdict(lower, upper, verdict):
    assert apply_rule(Rule(), IntervalEstimate(lower=lower, upper=upper)).verdict == verdict


@pytest.mark.parametrize(("lower", "upper"), [(1.10, 2.00), (0.50, 1.00)])
def test_limit_equal_to_threshold_gives_boundary(lower, upper):
    assert apply_rule(Rule(), IntervalEstimate(lower=lower, upper=upper)).verdict == "BOUNDARY"


@pytest.mark.parametrize(
    ("edit_lines", "expected_message"),
    [
        (lambda lines: lines[:-1], "has no row for item"),
        (lambda lines: [*lines, lines[-1]], "already has an outcome"),
        (lambda lines: [*lines, "x,C0,real,16,maybe"], "outcome is 'maybe'"),
        (lambda lines: [line for line in lines if "C3,none" not in line], "C3 unsteered has no outcomes"),
        (lambda lines: [line for line in lines if "random" not in line], "random-K"),
    ],
    ids=["missing row", "duplicate row", "invalid outcome", "missing baseline", "missing random directions"],
)
def test_analyze_rejects_invalid_table(tmp_path, capsys, edit_lines, expected_message):
    table_path = tmp_path / "table.csv"
    table_path.write_text("\n".join(edit_lines((DATA_DIRECTORY / "pairing.csv").read_text().splitlines())))

    exit_code = main(["analyze", str(table_path), "--arm", "induce"])

    assert exit_code == 1
    assert expected_message in capsys.readouterr().err
