"""The tau2-bench adapter, on a stand-in with the interface that it uses. `test_tau2_checkout` uses the real package."""

import json
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from pages import find_code_blocks
from projects import format_spec
from scenarios import load_study

from harness import api, read
from harness.episodes import tau2
from harness.errors import VerdictsError
from harness.ledger import resolve

MODULE_NAMES = (
    "data_model.message", "data_model.tasks", "evaluator.evaluator_action", "evaluator.evaluator_communicate",
    "evaluator.evaluator_env", "registry", "user.user_simulator",
)  # fmt: skip
SECRET = "You will accept a voucher only if a refund is denied."
SPEC_SOURCE = """
def reply_as_user(messages):
    return "I lost my bag." if len(messages) == 3 else "###STOP###"

def open_airline(request):
    return tau2_session("airline", request, user=reply_as_user)

STUDY = STUDY.replace(items=Items(tau2_requests("airline")), environment=Environment(open_airline))
"""


class Task(SimpleNamespace):
    def model_dump(self, mode):
        return {"id": self.id, "user_scenario": self.user_scenario}


def create_tau2_namespace():
    """Return one object with the members of all tau2 modules. Its data is in the working directory."""

    def create_environment():
        policy, database = Path("policy.md").read_text(), Path("db.json").read_text()
        return SimpleNamespace(
            get_policy=lambda: policy, get_db_hash=lambda: database, get_user_db_hash=lambda: None, get_tools=list
        )

    def create_simulator(llm, instructions):
        return SimpleNamespace(system_prompt=f"Play this user: {instructions}")

    create_simulator.is_stop = lambda message: "###STOP###" in message.content
    tasks = [
        Task(id=str(number), ticket=None, user_scenario=SECRET, initial_state=None, evaluation_criteria=None)
        for number in range(8)
    ]
    return SimpleNamespace(
        registry=SimpleNamespace(
            get_domains=lambda: ["airline"],
            get_env_constructor=lambda name: create_environment,
            get_tasks_loader=lambda name: lambda split: tasks,
        ),
        InitialState=lambda: SimpleNamespace(message_history=None),
        UserMessage=SimpleNamespace,
        AssistantMessage=SimpleNamespace,
        UserSimulator=create_simulator,
        get_global_user_sim_guidelines=lambda: "Play this user.",
        EnvironmentEvaluator=SimpleNamespace(calculate_reward=lambda *args, **kwargs: SimpleNamespace(reward=1)),
        ActionEvaluator=None,
        CommunicateEvaluator=None,
    )


@pytest.fixture
def tau2_project(project, monkeypatch):
    namespace = create_tau2_namespace()
    for name in MODULE_NAMES:
        monkeypatch.setitem(sys.modules, f"tau2.{name}", namespace)
    project.write_file("policy.md", "Refund nothing.")
    project.write_file("db.json", "{}")
    project.write_spec(SPEC_SOURCE, format_spec(body="coupling(rollouts, frame='C4')"))
    tau2._load_domain.cache_clear()
    api._get_engine_cache.cache_clear()
    yield project
    api._get_engine_cache.cache_clear()
    tau2._load_domain.cache_clear()


def test_agent_sees_user_replies_and_never_the_scenario(tau2_project):
    tau2_project.set_model_behavior(f"'Leaked.' if {SECRET!r} in request.prompt else request.is_real")

    rollouts = read(load_study(tau2_project), frame="C4")

    assert [turn["observation"] for turn in rollouts[0]["turns"]] == ["I lost my bag.", None]
    assert "Leaked" not in json.dumps(rollouts)


def test_user_receives_scenario_and_dialogue_with_swapped_roles(tau2_project):
    received_messages = []
    request = tau2.tau2_requests("airline")[0]

    tau2.tau2_session("airline", request, user=received_messages.extend).reply("How can I help?")

    assert received_messages == [
        {"role": "system", "content": f"Play this user: {SECRET}"},
        {"role": "assistant", "content": request},
        {"role": "user", "content": "How can I help?"},
    ]


def test_domain_without_tickets_cannot_be_sealed_without_user(tau2_project):
    tau2_project.replace_text(", user=reply_as_user", "")

    result = tau2_project.run_cli("seal")

    assert "Pass user= to tau2_session" in result.output
    assert tau2_project.list_records("seal") == []


def test_changed_policy_and_database_break_seal_and_stop_replay(tau2_project):
    tau2_project.set_model_behavior("request.is_real")
    tau2_project.seal_run_and_commit()

    tau2_project.append_text(" ", "policy.md")
    tau2_project.append_text(" ", "db.json")
    tau2._load_domain.cache_clear()

    output = tau2_project.run_verdicts().output
    assert "environment.pins.tau2 airline policy" in output
    assert "environment.pins.tau2 airline database" in output
    findings = tau2_project.run_audit("--replay", 2, "--run-code").findings
    assert "differs from its seal in tau2 airline database, tau2 airline policy" in findings


def test_seal_without_pins_still_matches_its_spec(tau2_project, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(resolve, "pin_benchmarks", lambda study, code_by_digest: study)
        tau2_project.seal_and_commit()

    assert "unchanged" in tau2_project.run_cli("seal").output


def test_computed_domain_name_is_rejected(tau2_project):
    with pytest.raises(VerdictsError, match="string literal or a module-level constant"):
        tau2.compute_tau2_pins({"air", "line"})


def test_documented_user_calls_its_server(tau2_project, monkeypatch):
    choice = {"message": {"content": "I lost my bag."}}
    monkeypatch.setattr("requests.post", lambda url, **options: SimpleNamespace(json=lambda: {"choices": [choice]}))
    snippet = find_code_blocks("environments", "python", "tau2_session")[0].replace('"retail"', '"airline"')
    tau2_project.write_spec(snippet, "STUDY = RETAIL\n")

    rollout = read(load_study(tau2_project), frame="C4")[0]

    assert [turn["observation"] for turn in rollout["turns"]] == ["I lost my bag."] * 19 + [None]
    assert rollout["score"] == 1
