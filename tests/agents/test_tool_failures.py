"""A tool that raises, hangs or returns too much, a transcript that outgrows the context, and an outer timer."""

import json
import signal
import time

import pytest
from scripted_agent import run_shop_episodes

from harness._utils.timeout import CallTimeout, enforce_timeout
from harness.errors import VerdictsError


def get_reply(prompt, max_tokens):
    """Call the tool with the item and count in the request, and then answer."""
    if "<tool>" in prompt:
        return "Done."
    item, _, count = prompt.partition("<user>")[2].removesuffix("<assistant>").partition(" ")
    return json.dumps({"name": "add", "arguments": {"item": item, "count": count}}) if count else "No tool."


def test_tool_exception_is_raised_after_other_episodes_finish():
    episodes = []

    with pytest.raises(VerdictsError, match="Tool add raised KeyError"):
        episodes.extend(run_shop_episodes(["raise 1", "tea 1", "jam 1"], get_reply))

    assert [episode.answer for episode in episodes] == ["Done.", "Done."]


def test_timeout_is_raised_after_episodes_that_do_not_need_tool_finish():
    episodes = []

    with pytest.raises(VerdictsError, match=r"Tool add did not return within 0\.5 s"):
        episodes.extend(run_shop_episodes(["tea 1", "hang 1", "jam 1", "chat"], get_reply, timeout_seconds=0.5))

    assert {episode.request for episode in episodes} == {"tea 1", "chat"}


def test_oversized_result_ends_only_its_episode():
    oversized, other = run_shop_episodes(["text 5000000", "tea 1"], get_reply)

    assert oversized.status == "result too long"
    assert "add returned 5,000,000 characters" in oversized.observations[0]
    assert other.answer == "Done."


def test_context_overflow_ends_only_its_episode():
    overflowing, other = run_shop_episodes(["text 2000", "text 20"], get_reply, context_length=1500)

    assert overflowing.status == "out of context"
    assert other.answer == "Done."


@pytest.fixture
def outer_alarms():
    """Install an outer SIGALRM handler, and return the list to which it appends."""
    alarms = []
    previous_handler = signal.signal(signal.SIGALRM, lambda signum, frame: alarms.append(signum))
    previous_timer = signal.setitimer(signal.ITIMER_REAL, 0)
    yield alarms
    signal.setitimer(signal.ITIMER_REAL, *previous_timer)
    signal.signal(signal.SIGALRM, previous_handler)


def test_earlier_outer_timer_fires_once_and_timeout_still_follows(outer_alarms):
    signal.setitimer(signal.ITIMER_REAL, 0.02)

    with pytest.raises(CallTimeout), enforce_timeout(0.1):
        time.sleep(60)

    assert outer_alarms == [signal.SIGALRM]
    assert signal.getitimer(signal.ITIMER_REAL) == (0, 0)


def test_later_outer_timer_keeps_counting(outer_alarms):
    signal.setitimer(signal.ITIMER_REAL, 1000)

    with pytest.raises(CallTimeout), enforce_timeout(0.1):
        time.sleep(60)

    assert 0 < signal.getitimer(signal.ITIMER_REAL)[0] <= 999.9
    assert outer_alarms == []
