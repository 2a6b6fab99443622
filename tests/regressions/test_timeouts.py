"""The tool timeout coexists with a timer that another plugin, such as pytest-timeout, has set."""

from forks import run_forked

BLOCKING_TOOL = """
def look_up(query):
    while query == "block":
        pass
    return "Nothing."
"""
# The outer timer starts in the turn that calls the tool, so it is due while the tool blocks.
OUTER_TIMER = """
import signal

import pytest

def handle_alarm(signal_number, frame):
    pytest.fail("The outer timer expired.")

def start_timer_and_call_tool():
    signal.signal(signal.SIGALRM, handle_alarm)
    signal.setitimer(signal.ITIMER_REAL, 1)
    return "Action: lookup\\nAction Input: block"
"""


def test_outer_timer_expires_during_tool_call(project):
    project.replace_text("STUDY = Study", f"{BLOCKING_TOOL}\nSTUDY = Study")
    project.replace_text('labels="prefilled"', "tool=Tool(function=look_up)")
    project.set_model_behavior("start_timer_and_call_tool() if request.is_agent else False", OUTER_TIMER)
    project.seal_and_commit()

    run = run_forked(project, "--verdicts-timeout=2")

    assert "did not return within" not in run.output
    assert "The outer timer expired." in run.output
