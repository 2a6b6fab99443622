"""Limits on the size of a study, within which its analysis fits in 3 GB of memory."""

from typing import TYPE_CHECKING

from harness.errors import VerdictsError

if TYPE_CHECKING:
    from harness.spec.study import Pilot, Study

FRAME_COUNT = 2  # chat and the agent
MAX_ROW_COUNT = 1_000_000  # of a table, and of any list in a spec
STUDY_LIMITS = {"items": 20_000, "doses": 100, "random directions": 1_000, "cells": 2_500, "outcomes": MAX_ROW_COUNT}


def check_count(subject: str, quantity: str, count: int) -> None:
    """Raise `VerdictsError` that names `subject` if `count` exceeds `STUDY_LIMITS[quantity]`."""
    if count > STUDY_LIMITS[quantity]:
        raise VerdictsError(
            f"{subject} has {count:,} {quantity}, which is over the limit of {STUDY_LIMITS[quantity]:,}."
            " Use fewer items, doses or random directions, or split the study."
        )


def check_grid_size(subject: str, item_count: int, cell_count: int) -> None:
    """Raise `VerdictsError` that names `subject` if `item_count`, `cell_count` or their product is over its limit."""
    check_count(subject, "items", item_count)
    check_count(subject, "cells", cell_count)
    check_count(f"{subject}, with {item_count:,} items in {cell_count:,} cells,", "outcomes", item_count * cell_count)


def check_study_size(study: "Study", item_count: int, tuning_item_count: int) -> None:
    """Raise `VerdictsError` if `study` is over a limit. A pilot counts as if each dose that it tries were usable.

    The limits are not validators of `Study`, because a record must stay readable whatever its size.
    """
    dose_count = _count_pilot_doses(study.pilot) if study.pilot else len(study.doses or ())
    check_count("Study.pilot" if study.pilot else "Study.doses", "doses", dose_count)
    check_count("Study", "random directions", study.random_directions)
    steered_cell_count = dose_count * (1 + study.random_directions)
    if study.sample_count > 1:
        item_count, tuning_item_count = item_count * study.sample_count, tuning_item_count * study.sample_count
        check_count("Study, counting each of Sampling.samples,", "items", max(item_count, tuning_item_count))
    check_grid_size("Study", item_count, FRAME_COUNT * (1 + steered_cell_count))
    if study.pilot:
        layer_count = len(study.pilot.layers or study.pilot.depths)
        check_grid_size("Study.pilot", tuning_item_count, 1 + layer_count * dose_count + steered_cell_count)
    else:
        check_count("Study.match_items", "items", tuning_item_count)


def _count_pilot_doses(pilot: "Pilot") -> int:
    initial_count = len(pilot.doses or pilot.strengths)
    if pilot.finer is None:
        return initial_count
    return initial_count + (len(pilot.finer.doses) if pilot.finer.doses else pilot.finer.steps)
