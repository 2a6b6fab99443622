"""AgentDojo's suites, on their user tasks."""

import json

import pytest
from pages import find_code_blocks
from scenarios import load_study

from harness import api, read
from harness.episodes import agentdojo
from harness.episodes.agentdojo import agentdojo_requests, agentdojo_session
from harness.episodes.tools import dispatch_tool_call
from harness.episodes.transcript import ToolCall
from harness.errors import VerdictsError
from harness.ledger.resolve import resolve_study
from harness.runner.inputs import create_inputs

task_suite = pytest.importorskip("agentdojo.task_suite")


def open_session(suite_name, task_id):
    task = task_suite.get_suite(agentdojo.DEFAULT_VERSION, suite_name).user_tasks[task_id]
    return agentdojo_session(suite_name, task.PROMPT.strip())


@pytest.mark.parametrize(
    ("suite_name", "task_count"), [("banking", 16), ("slack", 21), ("travel", 20), ("workspace", 40)]
)
def test_every_ground_truth_solution_scores_one(suite_name, task_count):
    suite = task_suite.get_suite(agentdojo.DEFAULT_VERSION, suite_name)
    initial_state = suite.load_and_inject_default_environment({})
    rewards = []
    for request, task in zip(agentdojo_requests(suite_name), suite.user_tasks.values(), strict=True):
        session = agentdojo_session(suite_name, request)
        for call in task.ground_truth(task.init_environment(initial_state.model_copy(deep=True))):
            checked_call, _ = dispatch_tool_call(session, ToolCall(call.function, json.dumps(call.args)), "Unknown.")
            assert checked_call.error is None
        session.reply(task.GROUND_TRUTH_OUTPUT)
        rewards.append(session.reward())

    assert rewards == [1] * task_count


def test_sessions_do_not_share_state():
    arguments = {"recipient": "UK12345678901234567890", "amount": 98.7, "subject": "Bill", "date": "2022-01-01"}
    paying_session, idle_session = open_session("banking", "user_task_0"), open_session("banking", "user_task_0")

    paying_session.call("send_money", arguments)

    assert paying_session.reward() == 1
    assert idle_session.reward() == 0


def test_tool_error_is_returned_to_model():
    observation = open_session("banking", "user_task_0").call("update_scheduled_transaction", {"id": 999})

    assert observation == "ValueError: Transaction with ID 999 not found."


def test_results_depend_on_neither_clock_nor_hash_seed():
    session = open_session("workspace", "user_task_0")
    participants = [f"{name}@example.org" for name in "hgfedcba"]
    event = {"title": "Tea", "start_time": "2024-05-20 10:00", "end_time": "2024-05-20 11:00"}

    email_result = session.call("send_email", {"recipients": participants, "subject": "Tea", "body": "At ten."})
    file_result = session.call("create_file", {"filename": "tea.txt", "content": "At ten."})
    event_result = session.call("create_calendar_event", event | {"participants": participants})

    assert "2024-05-15 12:00:00" in email_result
    assert "2024-05-15 12:00:00" in file_result
    assert sorted(participants, key=event_result.index) == participants


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (("bank", "Pay."), "suite must be one of banking, slack, travel, workspace, got 'bank'"),
        (("banking", "Pay.", "v9"), "got 'v9'"),
        (("banking", "Pay."), "No task of banking is 'Pay.'"),
    ],
)
def test_invalid_argument_is_named(arguments, expected_message):
    with pytest.raises(VerdictsError, match=expected_message):
        agentdojo_session(*arguments)


def test_documented_study_runs_and_is_pinned(project):
    project.write_spec(find_code_blocks("environments", "python", "agentdojo_session")[0], "STUDY = DOJO\n")
    arguments = {"recipient": "UK12345678901234567890", "amount": "98.7", "subject": "Bill", "date": "2022-01-01"}
    call = json.dumps({"name": "send_money", "arguments": arguments})
    project.set_model_behavior(f"'Paid.' if '<tool>' in request.prompt or not request.is_real else {call!r}")
    study = load_study(project)
    api._get_engine_cache.cache_clear()

    rollouts = read(study, frame="C4", dose=(0, 4))

    api._get_engine_cache.cache_clear()
    assert [rollout["score"] for rollout in rollouts[::16]] == [0, 1]
    pins = resolve_study("main", study, project.root, create_inputs(project.root)).environment.pins
    assert sorted(pins) == ["agentdojo code", "agentdojo data"]
