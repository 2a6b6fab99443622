import pytest

from harness.report.terminal.interval_plot import AXIS_WIDTH, format_interval_plot
from harness.schema.intervals import IntervalEstimate


def draw_plot(estimate, lower, upper, limits=(1, 1.1)):
    return format_interval_plot(IntervalEstimate(estimate=estimate, lower=lower, upper=upper), limits).split("\n")


def test_interval_above_limits_is_drawn_right_of_their_markers():
    bar, axis, labels = draw_plot(1.52, 1.32, 1.83)

    assert axis.rindex("|") < bar.index("[") < bar.index("o") < bar.index("]")
    assert labels.index("1.1") == axis.rindex("|")


def test_interval_that_holds_limits_spans_their_markers():
    bar, axis, _ = draw_plot(1.0, 0.5, 1.5)

    assert bar.index("[") < axis.index("|") < axis.rindex("|") < bar.index("]")


def test_unbounded_interval_ends_in_arrows():
    bar, *_ = draw_plot(2, None, None)

    assert bar.startswith("<")
    assert bar.endswith(">")
    assert len(bar) == AXIS_WIDTH


@pytest.mark.parametrize(
    ("values", "limits", "expected_labels"), [((0, 0, 0), (0, 0), ["0"]), ((50, 2, 900), (1, 1.1), ["1", "1.1"])]
)
def test_coinciding_limits_keep_separate_labels(values, limits, expected_labels):
    assert draw_plot(*values, limits)[2].split() == expected_labels


def test_undefined_estimate_has_no_plot():
    assert draw_plot(None, None, None) == [""]
