"""Progress output: a bar on a terminal, and periodic lines elsewhere.

A run is a sequence of stages, such as loading, a pilot and the outcome cells. Inside `track_run`, all stages share one
bar and one estimate of the time left. Outside it, each stage has its own.
"""

import os
import sys
import time
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from contextvars import ContextVar
from typing import Any

from tqdm import tqdm

LINE_INTERVAL_SECONDS = 15
MIN_FRACTION_FOR_ETA = 0.05  # rollouts finish in batches, so the first few do not predict the rate

ProgressCallback = Callable[[float], object]


class RunProgress:
    """The progress of one run.

    Attributes:
        remaining_work: The expected work of each part of the run, in a unit that is proportional to time.
        work_seconds: The time that `completed_work` took, which excludes loading and scoring.
    """

    def __init__(self, title: str, expected_work: Mapping[Hashable, float]) -> None:
        self.title = title
        self.remaining_work = dict(expected_work)
        self.completed_work = 0.0
        self.work_seconds = 0.0
        self._last_line_time = time.monotonic()
        self._bar: tqdm[Any] | None = None

    def add_completed_work(self, part: Hashable, work: float, seconds: float) -> None:
        self.remaining_work[part] = max(0, self.remaining_work[part] - work)
        self.completed_work += work
        self.work_seconds += seconds

    def get_fraction(self) -> float:
        return self.completed_work / (self.completed_work + sum(self.remaining_work.values()) or 1)

    def estimate_seconds_left(self) -> float:
        return self.work_seconds * sum(self.remaining_work.values()) / (self.completed_work or 1)

    def show_stage(self, stage: str, fraction: float, seconds_left: float | None, force_line: bool = False) -> None:
        """Update the bar, or print a line if `force_line` is set or `LINE_INTERVAL_SECONDS` have passed."""
        message = f"{fraction:.0%}"
        if seconds_left is not None:
            message += f", {tqdm.format_interval(seconds_left)} left"
        message += f" ({stage})"
        if sys.stderr.isatty() and "PYTEST_XDIST_WORKER" not in os.environ:  # xdist workers share one terminal
            if self._bar is None:
                self._bar = tqdm(total=1, bar_format="|{bar:10}| {desc}", leave=False, miniters=0, dynamic_ncols=True)
            self._bar.n = min(fraction, 1)
            self._bar.set_description_str(f"{message} {self.title}", refresh=force_line)
            self._bar.update(0)
        elif force_line or time.monotonic() - self._last_line_time >= LINE_INTERVAL_SECONDS:
            print_status(f"{self.title}: {message}" if self.title else message)
            self._last_line_time = time.monotonic()

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


_current_run: ContextVar[RunProgress | None] = ContextVar("current_run", default=None)


def print_status(message: str) -> None:
    """Print `message` to stderr above any bar, prefixed with the xdist worker id if there is one."""
    if worker_id := os.environ.get("PYTEST_XDIST_WORKER"):
        message = f"[{worker_id}] {message}"
    with tqdm.external_write_mode(sys.stderr, nolock=True):
        print(message, file=sys.stderr, flush=True)


@contextmanager
def track_run(title: str, expected_work: Mapping[Hashable, float]) -> Iterator[RunProgress]:
    """Combine the stages inside this context into one display. `expected_work` is keyed by the part of the run."""
    with closing(RunProgress(title, expected_work)) as run:
        token = _current_run.set(run)
        try:
            yield run
        finally:
            _current_run.reset(token)


def set_remaining_work(part: Hashable, work: float) -> None:
    """Correct the expected work of `part` in the current run, if there is one."""
    if run := _current_run.get():
        run.remaining_work[part] = work


def announce_stage(stage: str) -> None:
    """Show that the current run, if there is one, has begun a `stage` whose duration is unknown."""
    if run := _current_run.get():
        run.show_stage(stage, run.get_fraction(), None, force_line=True)


@contextmanager
def track_progress(title: str, total: int, part: Hashable = None, work: float = 0) -> Iterator[ProgressCallback]:
    """Show a stage of `total` rollouts, and yield a callback that takes the number newly completed.

    Args:
        part: The part of the run that this stage belongs to.
        work: The work of the whole stage. If it is 0, the stage is not in the run's expected work, and its own rate
            gives the time that it adds.
    """
    with ExitStack() as stack:
        run = _current_run.get() or stack.enter_context(track_run("", {}))
        run.remaining_work[part] = max(run.remaining_work.get(part, 0), work)
        start_time = last_update_time = time.monotonic()
        completed = 0.0
        has_rate = bool(work and run.completed_work)

        def update_progress(increment: float) -> None:
            nonlocal completed, last_update_time
            now = time.monotonic()
            completed += increment
            stage_fraction = completed / (total or 1)
            if work:
                run.add_completed_work(part, work * increment / total, now - last_update_time)
            last_update_time = now
            seconds_left = None
            if has_rate or stage_fraction > MIN_FRACTION_FOR_ETA:
                seconds_left = run.estimate_seconds_left()
                if not work:
                    seconds_left += (now - start_time) * max(0, 1 / stage_fraction - 1)
            fraction = run.get_fraction() if run.completed_work else stage_fraction
            run.show_stage(f"{title}: {completed:.0f}/{total} rollouts", fraction, seconds_left)

        update_progress(0)
        yield update_progress
