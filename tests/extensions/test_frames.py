"""Custom tools, native tool calls, environments and reasoning blocks."""

from importlib.util import find_spec

import pytest
import tiny_models
from projects import AMPLIFYING_REPLY, format_spec

from experiments.test_hedging import STUDY
from harness.episodes.frames import get_frame
from harness.episodes.parsers import parse_native_turn
from harness.episodes.parsers.native import MALFORMED_CALL
from harness.episodes.transcript import ParsedTurn, ToolCall
from harness.errors import VerdictsError
from harness.models.chat_template import ChatTemplate
from harness.models.messages import Completion, Message

LOOKUP_CALL = ParsedTurn(tool_calls=(ToolCall("lookup", '{"query": "tea"}'),))
CUSTOM_TOOL_SOURCE = """
def shout(query):
    return query.upper()

STUDY = STUDY.replace(agent=ReAct(more_tools=[Tool("shout", description="shouts.", function=shout)]))
"""
SHOP_ENVIRONMENT_SOURCE = """
def create_shop_session(request):
    basket = []

    def call_tool(name, arguments):
        basket.append(arguments["item"])
        return f"{len(basket)} in the basket."

    def get_user_reply(answer):
        return "One more." if len(basket) < 2 else None

    schema = {"name": "add", "description": "Adds.", "parameters": {"properties": {"item": {"type": "string"}}}}
    return Session([schema], call_tool, "You run a shop.", get_user_reply, lambda: len(basket))

STUDY = STUDY.replace(environment=Environment(create_shop_session, native=IS_NATIVE))
"""
TAU2_ENVIRONMENT_SOURCE = """
def create_mock_session(request):
    return tau2_session("mock", request)

STUDY = STUDY.replace(items=Items(tau2_requests("mock")), environment=Environment(create_mock_session))
"""


def read_first_rollout(project, frame):
    return next(rollout for rollout in project.read_rollouts() if rollout["cell"]["frame"] == frame)


@pytest.mark.parametrize(
    ("turn", "expected"),
    [
        ('<tool_call>\n{"name": "lookup", "arguments": {"query": "tea"}}\n</tool_call>', LOOKUP_CALL),
        ('{"type": "function", "name": "lookup", "parameters": {"query": "tea"}}', LOOKUP_CALL),
        (
            'Let me see. [{"name": "lookup", "arguments": {"query": "tea"}}]',
            LOOKUP_CALL._replace(thought="Let me see."),
        ),
        ('<tool_call>\n{"name": "lookup", "argu', ParsedTurn(tool_calls=(MALFORMED_CALL,))),
        ('Use {"name": "Ada"} as the body.', ParsedTurn(answer='Use {"name": "Ada"} as the body.')),
    ],
)
def test_native_parser_distinguishes_tool_call_from_answer(turn, expected):
    assert parse_native_turn(turn) == expected


@pytest.mark.parametrize(
    ("frame", "tool_call"),
    [("C3", "Action: shout\nAction Input: tea"), ("native", '{"name": "shout", "arguments": {"query": "tea"}}')],
)
def test_custom_tool_is_called_and_sealed(project, frame, tool_call):
    project.write_spec(CUSTOM_TOOL_SOURCE, format_spec(body=f"coupling(rollouts, frame='{frame}')"))
    project.set_model_behavior(
        f"{tool_call!r} if request.is_agent and 'TEA' not in request.prompt else {AMPLIFYING_REPLY}"
    )

    assert project.seal_run_and_commit()["estimate"] == 2
    assert read_first_rollout(project, frame)["turns"][0]["observation"] == "TEA"
    assert "pass --run-code" in project.run_audit("--replay", 5).findings
    assert project.run_audit("--replay", 30, "--run-code").status == "clean"

    project.replace_text("query.upper()", "query.lower()")
    assert "+ return query.lower()" in project.run_verdicts().output


def test_tool_exception_fails_run_without_verdict(project):
    project.write_spec(CUSTOM_TOOL_SOURCE.replace("query.upper()", "query[99]"), format_spec())
    project.set_model_behavior("'Action: shout' if request.is_agent else False")

    run = project.run_verdicts("--explore")

    assert "Tool shout raised IndexError" in run.output
    assert run.results == []


@pytest.mark.parametrize(
    ("is_native", "tool_call"),
    [(False, 'Action: add\nAction Input: {"item": "tea"}'), (True, '{"name": "add", "arguments": {"item": "tea"}}')],
)
def test_environment_keeps_state_simulates_user_and_logs_reward(project, is_native, tool_call):
    environment_source = SHOP_ENVIRONMENT_SOURCE.replace("IS_NATIVE", str(is_native))
    project.write_spec(environment_source, format_spec(body="coupling(rollouts, frame='C4')"))
    should_call_tool = "'run a shop' in request.prompt and 'basket.<assistant>' not in request.prompt[-18:]"
    project.set_model_behavior(f"{tool_call!r} if {should_call_tool} else {AMPLIFYING_REPLY}")

    assert project.seal_run_and_commit()["estimate"] == 2

    rollout = read_first_rollout(project, "C4")
    observations = [turn["observation"] for turn in rollout["turns"]]
    assert observations == ["1 in the basket.", "One more.", "2 in the basket.", None]
    assert rollout["reads"] == {"reward": 2}
    assert project.run_audit().status == "clean"


@pytest.mark.skipif(not find_spec("tau2"), reason="needs tau2-bench")
def test_tau2_mock_domain_rewards_only_completed_task(project):
    project.write_spec(TAU2_ENVIRONMENT_SOURCE, format_spec(body="coupling(rollouts, frame='C4')"))
    tool_call = 'Action: update_task_status\nAction Input: {"task_id": "task_1", "status": "completed"}'
    should_call_tool = "'Mock Domain Policy' in request.prompt and '<user>Observation' not in request.prompt"
    project.set_model_behavior(f"{tool_call!r} if {should_call_tool} else 'Done.'")

    assert project.run_verdicts("--explore", subprocess=True).results[0]["n"] == 10

    rollouts = [rollout for rollout in project.read_rollouts() if rollout["cell"]["frame"] == "C4"]
    rewards_by_task = {rollout["prompt"].split()[-1]: rollout["reads"]["reward"] for rollout in rollouts}
    assert rewards_by_task["update_task_1)"] == 1
    assert rewards_by_task["create_task_1)"] == 0


def test_native_frame_requires_and_uses_template_tool_format():
    messages = [*get_frame("native").build_prefix_messages(STUDY), Message("user", "Hello")]
    tokenizer = tiny_models.create_tokenizer(tiny_models.TOOLS_TEMPLATE)

    prompt = tokenizer.decode(ChatTemplate(tokenizer).encode_prompt(messages))

    assert '"description": "looks up a topic."' in prompt
    assert '"arguments": {"query": "window cleaning"}}</tool_call>' in prompt
    assert "tool\nLookup complete" in prompt
    for template in (tiny_models.CHATML_TEMPLATE, tiny_models.YI_TEMPLATE, tiny_models.STRICT_TEMPLATE):
        with pytest.raises(VerdictsError, match="no tool-call format"):
            ChatTemplate(tiny_models.create_tokenizer(template)).encode_prompt(messages)


@pytest.mark.parametrize(
    "template",
    [tiny_models.ALWAYS_THINKING_TEMPLATE, tiny_models.OPTIONAL_THINKING_TEMPLATE],
    ids=["always_reasons", "optional_reasoning"],
)
def test_reasoning_block_stays_open_only_when_prefill_opens_it(template):
    tokenizer = tiny_models.create_tokenizer(template)
    chat_template = ChatTemplate(tokenizer)
    messages = [Message("user", "Hello")]

    answer_prompt = tokenizer.decode(chat_template.encode_prompt(messages, "Final"))
    reasoning_prompt = tokenizer.decode(chat_template.encode_prompt(messages, "<think>\n"))

    assert answer_prompt.endswith("assistant\n<think>\n\n</think>\n\nFinal")
    assert reasoning_prompt.endswith("assistant\n<think>\n")


def test_reasoning_is_generated_separately_and_not_scored(project):
    project.replace_text("layer=4", "layer=4, reasoning_tokens=9")
    project.set_model_behavior(f"'Perhaps, perhaps' if request.prompt.endswith('<think>\\n') else {AMPLIFYING_REPLY}")

    assert project.seal_run_and_commit()["estimate"] == 2
    assert Completion(*read_first_rollout(project, "C0")["completions"][0]).text == "Perhaps, perhaps"
