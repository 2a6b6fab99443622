"""The tau2-bench adapter on the real package, which needs Python 3.12 and a checkout in `TAU2_DATA_DIR`."""

import json
from importlib.util import find_spec

import pytest

from harness.episodes import tau2

pytestmark = pytest.mark.skipif(not find_spec("tau2"), reason="needs tau2-bench")


def list_private_texts(task):
    instructions = task.user_scenario.instructions
    if isinstance(instructions, str):
        return [instructions]
    texts = instructions.model_dump(exclude={"domain"}).values()
    return [text for text in texts if text and len(text.split()) > 2]


@pytest.mark.parametrize(("domain", "task_count"), [("airline", 50), ("retail", 114), ("mock", 10)])
def test_scenario_reaches_user_and_not_agent(domain, task_count):
    requests = tau2.tau2_requests(domain)
    assert len(requests) == task_count

    for request in requests:
        user_messages = []
        session = tau2.tau2_session(domain, request, user=user_messages.extend)
        session.reply("How can I help?")

        agent_text = " ".join(f"{request} {session.instructions} {json.dumps(session.tools)}".split())
        user_text = " ".join(user_messages[0]["content"].split())
        for text in list_private_texts(tau2._load_domain(domain).tasks_by_request[request]):
            assert " ".join(text.split()) not in agent_text
            assert " ".join(text.split()) in user_text


@pytest.mark.parametrize(("domain", "task_index"), [("retail", 0), ("mock", 0)])
def test_reward_is_one_only_after_reference_actions(domain, task_index):
    request = tau2.tau2_requests(domain)[task_index]
    session = tau2.tau2_session(domain, request, user=lambda messages: None)
    assert session.reward() == 0

    for action in tau2._load_domain(domain).tasks_by_request[request].evaluation_criteria.actions:
        session.call(action.name, action.arguments)

    assert session.reward() == 1
