"""One progress display for all stages of a registration's run."""

from contextlib import AbstractContextManager

from harness._utils.progress import RunProgress, track_run
from harness.registration.evaluation import list_required_cells
from harness.registration.model import Registration
from harness.runner.cost_estimate import build_placeholder_calibration
from harness.runner.expected_work import estimate_rollout_work, get_work_key
from harness.runner.inputs import TYPICAL_ITEM_COUNT
from harness.runner.time_estimate import list_pilot_cells
from harness.stats.pilot import MIN_USABLE_DOSES


def track_registration(registration: Registration) -> AbstractContextManager[RunProgress]:
    """Show the progress of a run of `registration`, assuming at first that none of its rollouts is logged."""
    expected_work = {}
    for name, study in registration.studies.items():
        outcome_cells = list_required_cells(registration, name, build_placeholder_calibration(registration, name))
        pilot_cells = list_pilot_cells(study, MIN_USABLE_DOSES)
        for is_tuning, cells, items in ((False, outcome_cells, study.items), (True, pilot_cells, study.tuning_items)):
            if items:
                row_count = (items.count or TYPICAL_ITEM_COUNT) * study.sample_count
                expected_work[get_work_key(name, is_tuning)] = row_count * estimate_rollout_work(study, cells)
    return track_run(registration.id, expected_work)
