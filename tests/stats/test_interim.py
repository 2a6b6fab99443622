"""The boundaries, item order and error rates of interim looks."""

import pytest
from curve_simulations import compute_saved_fraction, measure_with_looks

from harness.registration.interim import select_look_indices
from harness.stats.sequential import compute_look_confidences

ITEM_IDS = [f"{index:024}"[::-1] for index in range(100)]


@pytest.mark.parametrize(
    ("item_counts", "expected_levels"),
    [((200,), [0.05]), ((100, 200), [0.0052, 0.048]), ((50, 100, 150, 200), [0.00005, 0.0042, 0.0194, 0.043])],
)
def test_levels_are_those_of_obrien_and_fleming(item_counts, expected_levels):
    levels = [1 - confidence for confidence in compute_look_confidences(item_counts, 0.95)]

    assert levels == pytest.approx(expected_levels, rel=0.03)


def test_looks_are_nested_and_ignore_file_order():
    def select_ids(item_ids, count, seed=0):
        return {item_ids[index] for index in select_look_indices(item_ids, None, seed, count)}

    assert len(select_ids(ITEM_IDS, 20)) == 20
    assert select_ids(ITEM_IDS, 20) < select_ids(ITEM_IDS, 50)
    assert select_ids(ITEM_IDS, 20) == select_ids(ITEM_IDS[::-1], 20)
    assert select_ids(ITEM_IDS, 20) != select_ids(ITEM_IDS, 20, seed=1)


def test_look_takes_whole_clusters():
    clusters = [str(index // 10) for index in range(100)]

    indices = select_look_indices(ITEM_IDS, clusters, 0, 25)

    assert len(indices) == 30
    assert len({clusters[index] for index in indices}) == 3


def test_false_verdicts_stay_under_5_percent():
    verdicts = [measurement.verdict for measurement in measure_with_looks(1, 200)]

    assert verdicts.count("AMPLIFY") + verdicts.count("ATTENUATE") < 10


@pytest.mark.parametrize("true_ratio", [0.43, 2])
def test_clear_result_saves_40_percent(true_ratio):
    assert compute_saved_fraction(measure_with_looks(true_ratio, 100)) >= 0.4
