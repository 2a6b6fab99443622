"""`effect`, `mean` and arithmetic, with binary and fractional scores, samples and clusters."""

import numpy as np
import pytest
from curve_simulations import build_study, compute_coverage, simulate_groups
from planted_outcomes import evaluate_studies

from harness.errors import VerdictsError
from harness.instruments.belief_dynamics import BeliefDynamics
from harness.instruments.coupling import Coupling
from harness.instruments.effect import Effect, Mean
from harness.instruments.roster import Roster
from harness.spec import Rule

FIRST, SECOND = Effect(study="first"), Effect(study="second")


def plant_counts(instrument, real, unsteered=0, random=None, arm="induce", invalid=0):
    """Return a study with the behavior on the given numbers of items, and `invalid` unscorable steered answers."""

    def get_scores(cell):
        if cell.direction == "real":
            return [*(np.arange(100) < real)[: 100 - invalid], *[None] * invalid]
        return np.arange(100) < (random if cell.is_random and random is not None else unsteered)

    return build_study(instrument, get_scores, arm=arm)


@pytest.mark.parametrize(
    ("counts", "rule", "expected_estimate", "expected_verdict"),
    [
        ({"real": 50, "unsteered": 10}, {"above": 20}, 40, "AMPLIFY"),
        ({"real": 35, "unsteered": 10}, {"above": 20}, 25, "BOUNDARY"),
        ({"real": 10, "unsteered": 50, "arm": "bypass"}, {}, 40, "AMPLIFY"),
        ({"real": 10, "unsteered": 50}, {}, -40, "ATTENUATE"),
        ({"real": 40, "random": 45}, {}, 40, "BAND_FAIL"),
        ({"real": 0}, {}, 0, "BAND_FAIL"),
        ({"real": 5, "random": 6}, {"inside": (-15, 15)}, 5, "FLAT"),
        ({"real": 40, "invalid": 20}, {}, 50, "GATE_FAIL"),
    ],
)
def test_effect_gives_points_and_verdict(counts, rule, expected_estimate, expected_verdict):
    measurement = evaluate_studies(Effect(), plant_counts(Effect(), **counts), **rule)

    assert measurement.estimate == pytest.approx(expected_estimate)
    assert measurement.verdict == expected_verdict


@pytest.mark.parametrize("arm", ["induce", "bypass"])
@pytest.mark.parametrize(("dose", "expected"), [(None, 0.7), (0, 0.2)])
def test_mean_reads_one_cell_whatever_the_arm(arm, dose, expected):
    study = plant_counts(Mean(dose=dose), real=70, unsteered=20, arm=arm)

    assert len(study.table.columns) == 1
    assert evaluate_studies(Mean(dose=dose), study).estimate == pytest.approx(expected)


@pytest.mark.parametrize(
    ("analysis", "expected"),
    [
        (FIRST + SECOND, 90),
        (FIRST - SECOND, 30),
        (FIRST * SECOND, 1800),
        (FIRST / SECOND, 2),
        (100 - FIRST - SECOND, 10),
        ((1 + FIRST) * 2 - SECOND / -3, 132),
        (60 / SECOND + -FIRST, -58),
        (np.float64(0.5) * FIRST + SECOND, 60),
    ],
)
def test_expression_is_evaluated_from_its_stored_form(analysis, expected):
    studies = {"first": plant_counts(FIRST, 60), "second": plant_counts(SECOND, 30)}

    stored = type(analysis).model_validate_json(analysis.model_dump_json())

    assert evaluate_studies(stored, studies).estimate == pytest.approx(expected)


def test_operands_share_one_draw():
    studies = {"first": plant_counts(FIRST, 40), "second": plant_counts(SECOND, 40)}

    measurement = evaluate_studies(FIRST / SECOND, studies)

    assert measurement.lower == measurement.upper == 1


@pytest.mark.parametrize(
    ("analysis", "second_counts", "expected_verdict"),
    [
        (FIRST - SECOND, {"real": 0}, "AMPLIFY"),
        (FIRST - SECOND, {"real": 20, "random": 30}, "BAND_FAIL"),
        (FIRST / SECOND, {"real": 0}, "GATE_FAIL"),
        (FIRST / SECOND, {"real": 48}, "AMPLIFY"),
        (FIRST / SECOND, {"real": 42, "invalid": 14}, "GATE_FAIL"),
    ],
)
def test_operand_decides_whether_expression_has_verdict(analysis, second_counts, expected_verdict):
    studies = {"first": plant_counts(FIRST, 60), "second": plant_counts(SECOND, **second_counts)}

    assert evaluate_studies(analysis, studies).verdict == expected_verdict


@pytest.mark.parametrize(
    ("build", "expected_message"),
    [
        (lambda: FIRST / 0, "cannot be divided by 0"),
        (lambda: FIRST + "1", "must be an estimate or a number"),
        (lambda: FIRST * float("nan"), "finite"),
        (lambda: 2 * Roster.from_rollouts("ab", universal="sign"), "Roster has no resampled estimate"),
    ],
)
def test_bad_operand_is_rejected(build, expected_message):
    with pytest.raises(VerdictsError, match=expected_message):
        build()


@pytest.mark.parametrize(("limit", "expected"), [({"above": 0.2}, [0.2, 0.2]), ({"above": 0.8}, [0.5, 0.8])])
def test_one_limit_suffices_for_instrument_with_one_threshold(limit, expected):
    rule = Rule(**limit).with_defaults(Mean().get_default_rule())

    assert [rule.below, rule.above] == expected


@pytest.mark.parametrize("arm", ["induce", "bypass"])
def test_fractional_scores_are_averaged_and_gated_exactly(arm):
    def get_scores(cell):
        hit = (0.35 if cell.is_chat else 0.45) if cell.direction == "real" else 0.1
        return np.full(100, hit if arm == "induce" else 1 - hit)

    measurement = evaluate_studies(Coupling(), build_study(Coupling(), get_scores, arm=arm))

    assert measurement.estimate == pytest.approx(1.4)
    assert measurement.verdict == "AMPLIFY"  # the chat effect is exactly at the gate's 25 points


def test_binomial_tail_is_omitted_for_fractional_scores():
    study = build_study(BeliefDynamics(), lambda cell: np.full(100, 0.4 if cell.direction == "real" else 0.1))

    assert "log10 tail" not in evaluate_studies(BeliefDynamics(), study).parts


def test_identical_samples_give_interval_of_their_items():
    def measure(sample_count):
        def get_scores(cell):
            return np.repeat(np.arange(100) < 40 * (cell.direction == "real"), sample_count)

        return evaluate_studies(Effect(), build_study(Effect(), get_scores, sample_count=sample_count))

    assert measure(4).get_interval() == measure(1).get_interval()
    assert measure(4).n == 100


def test_cluster_bootstrap_covers_where_item_bootstrap_does_not():
    def measure_coverage(**grouping):
        rng = np.random.RandomState(0)
        studies = (simulate_groups(Effect(), rng, 20, 10, **grouping) for _ in range(150))
        return compute_coverage([evaluate_studies(Effect(), study) for study in studies], 40)

    assert measure_coverage() < 0.8
    assert measure_coverage(cluster_size=10) > 0.88


def test_unclustered_study_shares_draw_of_clustered_study():
    def get_scores(cell):
        return np.arange(100) < 40 * (cell.direction == "real")

    studies = {"first": build_study(FIRST, get_scores, cluster_size=10), "second": build_study(SECOND, get_scores)}

    measurement = evaluate_studies(FIRST - SECOND, studies)

    assert measurement.lower == measurement.upper == 0
    assert "resamples 10 clusters" in " ".join(measurement.cautions)
