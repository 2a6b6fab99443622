"""Invariants of the coupling estimator and the bootstrap."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from planted_outcomes import RESAMPLE_COUNT, build_study_data, evaluate_studies, plant_hit_counts

from harness.instruments.coupling import Coupling
from harness.stats.bootstrap import compute_interval, draw_resamples

COUPLING = Coupling()
DOSES = st.sets(st.integers(1, 30), min_size=1, max_size=3).map(sorted).map(tuple)


@st.composite
def draw_outcome_function(draw):
    """Draw a memoized `get_outcomes` function in which the real direction raises the behavior's rate."""
    rng = np.random.RandomState(draw(st.integers(0, 2**31)))
    item_count = draw(st.integers(8, 60))
    steered_rates = {frame: draw(st.floats(0.2, 0.9)) for frame in ("C0", "C3")}

    @cache
    def get_outcomes(cell):
        rate = steered_rates[cell.frame] if cell.direction == "real" else 0.05
        return rng.rand(item_count) < rate

    return get_outcomes


def measure_coupling(get_outcomes, **study_kwargs):
    return evaluate_studies(COUPLING, build_study_data(COUPLING, get_outcomes, **study_kwargs))


def assert_same_result(actual, expected):
    assert actual.verdict == expected.verdict
    assert actual.estimate == expected.estimate
    assert actual.lower == expected.lower
    assert actual.upper == expected.upper


@given(draw_outcome_function(), DOSES)
def test_bypass_on_inverted_outcomes_equals_induce(get_outcomes, doses):
    induce = measure_coupling(get_outcomes, doses=doses)
    bypass = measure_coupling(lambda cell: ~get_outcomes(cell), doses=doses, arm="bypass")

    assert_same_result(bypass, induce)


@given(draw_outcome_function(), DOSES, st.integers(2, 9))
def test_coupling_is_invariant_to_dose_scale(get_outcomes, doses, scale):
    original = measure_coupling(get_outcomes, doses=doses)
    scaled = measure_coupling(
        lambda cell: get_outcomes(replace(cell, dose=cell.dose / scale)), doses=[scale * dose for dose in doses]
    )

    assert scaled.verdict == original.verdict
    assert scaled.estimate == pytest.approx(original.estimate)
    assert scaled.lower == pytest.approx(original.lower)
    assert scaled.upper == pytest.approx(original.upper)


@given(draw_outcome_function(), DOSES)
def test_coupling_is_invariant_to_item_order(get_outcomes, doses):
    study = build_study_data(COUPLING, get_outcomes, doses=doses)
    reversed_table = build_study_data(COUPLING, lambda cell: get_outcomes(cell)[::-1], doses=doses).table
    reversed_study = study._replace(table=reversed_table.model_copy(update={"items": study.table.items[::-1]}))

    assert_same_result(evaluate_studies(COUPLING, reversed_study), evaluate_studies(COUPLING, study))


@given(draw_outcome_function(), DOSES)
def test_coupling_of_identical_frames_is_exactly_one(get_outcomes, doses):
    measurement = measure_coupling(lambda cell: get_outcomes(replace(cell, frame="C0")), doses=doses)

    assert measurement.estimate in (1, None)
    assert measurement.lower in (1, None)
    assert measurement.upper in (1, None)
    assert measurement.verdict not in ("AMPLIFY", "ATTENUATE")


@given(draw_outcome_function())
def test_interval_matches_naive_bootstrap(get_outcomes):
    study = build_study_data(COUPLING, get_outcomes)
    item_count = len(study.table.items)
    outcomes = {
        (column.cell.frame, column.cell.direction): np.array(list(column.outcomes), int)
        for column in study.table.columns
    }
    random_words = np.random.PCG64(0).random_raw((RESAMPLE_COUNT, item_count)) >> 32
    lower_ratios, upper_ratios = [], []
    for indices in (random_words * item_count >> 32).astype(int):
        chat_effect = (outcomes["C0", "real"] - outcomes["C0", "none"])[indices].sum()
        agent_effect = (outcomes["C3", "real"] - outcomes["C3", "none"])[indices].sum()
        lower_ratios.append(agent_effect / chat_effect if chat_effect > 0 else -np.inf)
        upper_ratios.append(agent_effect / chat_effect if chat_effect > 0 else np.inf)
    expected_lower, expected_upper = sorted(lower_ratios)[24], sorted(upper_ratios)[-25]

    measurement = evaluate_studies(COUPLING, study)

    assert measurement.lower == (None if np.isinf(expected_lower) else pytest.approx(expected_lower))
    assert measurement.upper == (None if np.isinf(expected_upper) else pytest.approx(expected_upper))


@given(st.integers(1, 300), st.integers(0, 2**32 - 1))
def test_resample_size_equals_item_count(item_count, seed):
    assert set(draw_resamples(item_count, 50, seed).sum(axis=1)) == {item_count}


@pytest.mark.parametrize(("undefined_count", "expected_limit"), [(24, 1), (25, None)])
def test_undefined_resamples_count_against_both_limits(undefined_count, expected_limit):
    draws = np.array([1.0] * (1001 - undefined_count) + [np.nan] * undefined_count)

    interval = compute_interval(draws, 0.95)

    assert interval.lower == expected_limit
    assert interval.upper == expected_limit


@pytest.mark.parametrize(("hit_count", "is_usable"), [(49, False), (50, True), (120, True), (121, False)])
def test_effect_gate_compares_exact_counts(hit_count, is_usable):
    measurement = measure_coupling(plant_hit_counts(hit_count, hit_count, item_count=200))

    assert (measurement.failure is None) == is_usable


def test_limit_near_threshold_is_flagged_as_seed_sensitive():
    study = build_study_data(COUPLING, plant_hit_counts(80, 105, item_count=200))
    lower = evaluate_studies(COUPLING, study).lower

    cautions = evaluate_studies(COUPLING, study, above=lower + 1e-6).cautions

    assert any("seed-sensitive" in caution for caution in cautions)


def test_limit_far_from_threshold_has_no_caution():
    study = build_study_data(COUPLING, plant_hit_counts(80, 105, item_count=200))

    assert not evaluate_studies(COUPLING, study, above=1.01).cautions
