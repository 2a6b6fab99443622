"""Potency, efficacy and equivalent dose on planted and simulated curves."""

import numpy as np
import pytest
from curve_simulations import (
    LADDER,
    SHAPES,
    UNDETERMINED_SHAPES,
    CurveScenario,
    build_study,
    compute_coverage,
    measure_curves,
)
from planted_outcomes import evaluate_studies
from scipy.optimize import curve_fit

from harness.instruments.dose_response import Efficacy, EquivalentDose, Potency
from harness.report.figures.measurement_plots import draw_measurement_plot
from harness.stats.hill_curve import fit_hill_curve

ITEM_COUNT = 200


def measure_exact_curves(instrument, scenario, arm="induce", get_invalid_count=lambda cell: 0):
    """Measure a study whose mean scores lie on the curves of `scenario`."""

    def get_scores(cell):
        effect = scenario.get_effect(cell.is_chat, cell.dose) if cell.direction == "real" else 0
        hits = np.clip(effect * ITEM_COUNT - np.arange(ITEM_COUNT), 0, 1)
        scores = list(hits if arm == "induce" else 1 - hits)
        return scores[: ITEM_COUNT - get_invalid_count(cell)] + [None] * get_invalid_count(cell)

    return evaluate_studies(instrument, build_study(instrument, get_scores, scenario.doses, arm))


def test_fit_matches_scipy():
    def compute_effect(dose, top, ec50, slope):
        return top / (1 + (ec50 / dose) ** slope)

    doses = np.array(LADDER)
    effects = compute_effect(doses, 0.7, 10, 3)[:, None] + np.random.RandomState(0).normal(0, 0.03, (7, 30))

    expected = [
        curve_fit(compute_effect, doses, column, (0.7, 10, 3), xtol=1e-12, ftol=1e-12)[0] for column in effects.T
    ]

    assert np.transpose(fit_hill_curve(LADDER, effects)) == pytest.approx(np.array(expected), rel=1e-4)


@pytest.mark.parametrize("arm", ["induce", "bypass"])
@pytest.mark.parametrize(
    ("instrument", "expected_estimate", "expected_verdict"),
    [
        (Potency(), 2, "AMPLIFY"),
        (Efficacy(), 0.6, "ATTENUATE"),
        (EquivalentDose(dose=8), 5 * (0.512 / 1.512 / (0.6 - 0.512 / 1.512)) ** (1 / 3), "LOWER"),
    ],
)
def test_exact_curves_give_their_parameters(instrument, expected_estimate, expected_verdict, arm):
    measurement = measure_exact_curves(instrument, CurveScenario(potency=2, efficacy=0.6), arm)

    assert measurement.estimate == pytest.approx(expected_estimate, rel=1e-4)
    assert measurement.verdict == expected_verdict
    assert measurement.parts["EC50 in C0"].estimate == pytest.approx(10, rel=1e-4)
    assert measurement.parts["top in C0 (points)"].estimate == pytest.approx(70, rel=1e-4)


def test_interval_covers_true_potency():
    assert compute_coverage(measure_curves(Potency(), CurveScenario(), 60), 1.25) >= 0.9


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("instrument", "true_value"), [(Potency(), 1.25), (Efficacy(), 0.8)])
def test_other_shape_moves_estimate_by_under_10_percent(shape, instrument, true_value):
    assert measure_exact_curves(instrument, CurveScenario(shape)).estimate == pytest.approx(true_value, rel=0.1)


@pytest.mark.parametrize("shape", UNDETERMINED_SHAPES)
def test_undetermined_curve_gives_no_number(shape):
    measurement = measure_exact_curves(Potency(), CurveScenario(agent_shape=shape, potency=1))

    assert measurement.verdict == "GATE_FAIL"
    assert "the curve in the agent" in measurement.reason
    assert {measurement.estimate, measurement.lower, measurement.upper} == {None}
    assert "EC50 in C3" not in measurement.parts


@pytest.mark.parametrize("shape", ["no effect", "constant", "falling"])
def test_noisy_flat_or_falling_curve_gives_no_number(shape):
    measurements = measure_curves(Potency(), CurveScenario(agent_shape=shape), 8)

    assert {measurement.estimate for measurement in measurements} == {None}


@pytest.mark.parametrize(
    ("dose", "expected_reason"), [(20, "never reaches the chat effect of dose 20"), (50, "is outside")]
)
def test_equivalent_dose_is_not_extrapolated(dose, expected_reason):
    measurement = measure_exact_curves(EquivalentDose(dose=dose), CurveScenario(efficacy=0.6))

    assert measurement.estimate is None
    assert expected_reason in measurement.reason


def test_invalid_dose_is_left_out_of_both_curves():
    measurement = measure_exact_curves(
        Potency(), CurveScenario(potency=2), get_invalid_count=lambda cell: 80 * (cell.dose == 40 and not cell.is_chat)
    )

    assert measurement.estimate == pytest.approx(2, rel=1e-4)
    assert measurement.n == ITEM_COUNT
    assert measurement.doses[-1].status == "invalid"


def test_three_valid_doses_give_no_number():
    measurement = measure_exact_curves(Potency(), CurveScenario(), get_invalid_count=lambda cell: 80 * (cell.dose > 7))

    assert measurement.estimate is None
    assert "needs 4 valid doses, and the study has 3" in measurement.reason


def test_verdict_that_depends_on_invalid_answers_fails():
    scenario = CurveScenario(potency=1, efficacy=0.85)

    assert measure_exact_curves(Efficacy(), scenario).verdict == "ATTENUATE"
    assert measure_exact_curves(Efficacy(), scenario, get_invalid_count=lambda cell: 20).failure.gate == "worst case"


def test_random_directions_with_equal_effect_fail_band():
    scenario = CurveScenario()

    def get_scores(cell):
        return np.arange(ITEM_COUNT) < ITEM_COUNT * (cell.dose and scenario.get_effect(cell.is_chat, cell.dose))

    assert evaluate_studies(Potency(), build_study(Potency(), get_scores, LADDER)).verdict == "BAND_FAIL"


def test_plot_shows_only_determined_curve():
    measurement = measure_exact_curves(Potency(), CurveScenario(agent_shape="constant"))

    labels = [text.get_text() for text in draw_measurement_plot(measurement).legends[0].get_texts()]

    assert labels[0].startswith("chat (C0): EC50 10")
    assert "the agent (C3): no fit" in labels
