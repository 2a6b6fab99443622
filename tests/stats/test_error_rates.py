"""Seeded simulations: broken measurements give few false verdicts, and a true effect is still found."""

import pytest
from simulations import NULL_SCENARIOS, POWER_SCENARIOS, count_roster_verdicts, count_verdicts

from harness.registration.model import CURRENT_METHOD

STUDY_COUNT = 500  # as in the documented table; the nominal 5% is too close to the limit for fewer
MAX_FALSE_RATE = 0.06
MIN_POWER = 0.9


@pytest.mark.parametrize("name", NULL_SCENARIOS)
def test_false_directional_verdicts_stay_within_limit(name):
    counts = count_verdicts(NULL_SCENARIOS[name], STUDY_COUNT, CURRENT_METHOD)

    assert counts["AMPLIFY"] + counts["ATTENUATE"] <= MAX_FALSE_RATE * STUDY_COUNT


@pytest.mark.parametrize(
    "name", ["24% invalid in the agent, induce", "bands of about 3 points in chat and 13 in the agent"]
)
def test_scenario_misleads_method_1(name):
    counts = count_verdicts(NULL_SCENARIOS[name], 40, method=1)

    assert counts["ATTENUATE"] > 0.25 * 40


@pytest.mark.parametrize("name", [name for name, scenario in POWER_SCENARIOS.items() if scenario.true_ratio < 1])
def test_true_attenuation_is_found_despite_invalid_answers(name):
    counts = count_verdicts(POWER_SCENARIOS[name], 100, CURRENT_METHOD)

    assert counts["ATTENUATE"] >= MIN_POWER * 100


def test_roster_sign_claim_is_corrected_for_model_count():
    counts = count_roster_verdicts(100, CURRENT_METHOD)

    assert counts["TWO_SIDED"] <= MAX_FALSE_RATE * 100
