"""Inter-process locks. The operating system releases a lock when its process exits."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from harness._utils.progress import print_status


@contextmanager
def acquire_lock(path: Path, resource_name: str) -> Iterator[None]:
    """Hold the lock file `path`. If another process holds it, print a message with `resource_name` and wait."""
    lock = FileLock(path)
    try:
        acquired_lock = lock.acquire(timeout=0)
    except Timeout:
        print_status(f"Waiting for another run in this directory, which holds the lock on {resource_name}.")
        acquired_lock = lock.acquire()
    with acquired_lock:
        yield
