"""A timeout for user code, based on SIGALRM. It has no effect on Windows or outside the main thread."""

import math
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import Context
from types import FrameType

ALARM_REPEAT_SECONDS = 1  # the alarm repeats in case user code catches it
MIN_DELAY_SECONDS = 1e-6  # a delay of 0 cancels the timer


class CallTimeout(BaseException):
    """The timeout expired. This is not an `Exception`, so that `except Exception` in user code does not catch it."""


@contextmanager
def enforce_timeout(timeout_seconds: float) -> Iterator[None]:
    """Raise `CallTimeout` in the block if it runs longer than `timeout_seconds`.

    A process has one real-time timer. If it is already running, as under pytest-timeout, it keeps its deadline.
    """
    if not hasattr(signal, "setitimer") or threading.current_thread() is not threading.main_thread():
        yield
        return
    timed_out = False
    outer_delay, outer_interval = signal.setitimer(signal.ITIMER_REAL, 0)
    outer_deadline = time.monotonic() + (outer_delay or math.inf)
    deadline = time.monotonic() + timeout_seconds

    def handle_alarm(signum: int, frame: FrameType | None) -> None:
        nonlocal timed_out, deadline, outer_deadline
        if outer_deadline <= deadline:
            outer_deadline += outer_interval or math.inf
            _start_timer(min(deadline, outer_deadline))
            if callable(outer_handler):
                Context().run(outer_handler, signum, frame)  # the guards of a sealed call do not apply to it
            else:
                signal.signal(signum, outer_handler)
                signal.raise_signal(signum)
                signal.signal(signum, handle_alarm)
            return
        timed_out = True
        deadline = time.monotonic() + ALARM_REPEAT_SECONDS
        _start_timer(min(deadline, outer_deadline))
        raise CallTimeout

    outer_handler = signal.getsignal(signal.SIGALRM)
    signal.signal(signal.SIGALRM, handle_alarm)
    try:
        _start_timer(min(deadline, outer_deadline))
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, outer_handler)
        _start_timer(outer_deadline, outer_interval)
    if timed_out:
        raise CallTimeout


def _start_timer(deadline: float, interval_seconds: float = 0) -> None:
    if deadline < math.inf:
        signal.setitimer(signal.ITIMER_REAL, max(deadline - time.monotonic(), MIN_DELAY_SECONDS), interval_seconds)
