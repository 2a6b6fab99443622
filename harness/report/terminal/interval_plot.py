"""Draw an interval against the limits of its rule, in ASCII."""

from collections.abc import Sequence

from harness.schema.intervals import IntervalEstimate

AXIS_WIDTH = 56
MARGIN_WIDTH = 3
LIMIT_MARKER = "|"


def format_interval_plot(interval: IntervalEstimate, limits: Sequence[float]) -> str:
    """Return a line with `interval` as `[==o==]`, over an axis with a labelled marker at each of `limits`.

    An unbounded side ends in `<` or `>`. Return "" if `interval` has no estimate.
    """
    if interval.estimate is None:
        return ""
    values = [value for value in (interval.lower, interval.estimate, interval.upper, *limits) if value is not None]
    minimum, span = min(values), max(values) - min(values) or 1

    def get_column(value: float) -> int:
        return MARGIN_WIDTH + round((value - minimum) / span * (AXIS_WIDTH - 1 - 2 * MARGIN_WIDTH))

    estimate_column = get_column(interval.estimate)
    start = 0 if interval.lower is None else get_column(interval.lower)
    end = AXIS_WIDTH - 1 if interval.upper is None else get_column(interval.upper)
    bar = [" "] * AXIS_WIDTH
    bar[start:end] = "=" * (end - start)
    bar[start] = "<" if interval.lower is None else "["
    bar[end] = ">" if interval.upper is None else "]"
    bar[estimate_column] = "o"

    axis, labels = ["-"] * AXIS_WIDTH, ""
    for limit in sorted(set(limits)):
        axis[get_column(limit)] = LIMIT_MARKER
        labels = f"{labels.ljust(get_column(limit))}{limit:g} "
    return "\n".join(line.rstrip() for line in ("".join(bar), "".join(axis), labels))
