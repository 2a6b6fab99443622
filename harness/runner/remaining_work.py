"""The correction of a run's expected work, once a study is calibrated."""

from harness._utils.progress import set_remaining_work
from harness.registration.evaluation import list_required_cells
from harness.registration.model import Registration
from harness.rollouts.rows import list_rows
from harness.runner.expected_work import estimate_rollout_work, get_work_key
from harness.runner.generation import count_cached_rollouts
from harness.runner.prepared_study import PreparedStudy
from harness.schema.calibration import Calibration


def update_remaining_work(registration: Registration, study: PreparedStudy, calibration: Calibration) -> None:
    """Replace the expected work of `study` with that of the rollouts that `calibration` requires and the log lacks."""
    cells = list_required_cells(registration, study.name, calibration)
    rows = list_rows(study.spec, study.items)
    with study.lock_directory():
        logs = study.open_logs(cells, study.items)
    work = sum(
        (len(rows) - count_cached_rollouts({cell: log}, rows)) * estimate_rollout_work(study.spec, [cell])
        for cell, log in logs.items()
    )
    set_remaining_work(get_work_key(study.name, is_tuning=True), 0)
    set_remaining_work(get_work_key(study.name, is_tuning=False), work)
