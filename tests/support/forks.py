"""Run `pytest --verdicts` in a forked process, which avoids the import time of a new interpreter."""

import itertools
import os
import sys
import traceback

import pytest
from projects import CommandResult, collapse_whitespace

CRASH_EXIT_CODE = 99
_fork_indices = itertools.count()


class ForkedRun:
    def __init__(self, project, *arguments, child_setup=None):
        """Start pytest with `arguments`. `child_setup` is called in the child process first."""
        self.output_path = project.root / f"fork-{next(_fork_indices)}.txt"
        self.output_path.touch()
        self.pid = os.fork()
        if self.pid:
            return
        exit_code = CRASH_EXIT_CODE
        try:
            with self.output_path.open("a", buffering=1) as output:
                sys.stdout = sys.stderr = output
                if child_setup:
                    child_setup()
                exit_code = pytest.main(["--verdicts", "--capture=no", *arguments])
        except BaseException:
            traceback.print_exc(file=sys.__stderr__)
        finally:
            os._exit(exit_code)

    def read_output(self):
        """Return the output so far, with whitespace collapsed."""
        return collapse_whitespace(self.output_path.read_text())

    def wait_for_exit(self):
        """Return the result. If a signal terminated the process, `exit_code` is the negated signal number."""
        _, wait_status = os.waitpid(self.pid, 0)
        return CommandResult(os.waitstatus_to_exitcode(wait_status), self.read_output())


def run_forked(project, *arguments, child_setup=None):
    """Start a `ForkedRun` and return its result."""
    return ForkedRun(project, *arguments, child_setup=child_setup).wait_for_exit()
