"""Native tool calls: the round trip through small stand-ins for real templates, and the loop."""

import json

import pytest
import tiny_models
from scripted_agent import run_shop_episodes

from harness import ReAct
from harness.episodes.logged_turns import read_turn, serialize_turn
from harness.episodes.native_format import (
    PROBE_TOOLS,
    build_native_system_messages,
    build_turn_messages,
    load_native_parser,
)
from harness.episodes.parsers import parse_native_turn
from harness.episodes.parsers.native import MALFORMED_CALL
from harness.episodes.tool_arguments import convert_call, describe_argument_error
from harness.episodes.transcript import ToolCall
from harness.errors import VerdictsError
from harness.models.chat_template import ChatTemplate
from harness.models.messages import Message

EACH_ARGUMENT = "{%% for k, v in f.arguments.items() %%}%s{%% endfor %%}"
VALUE = "{{ v if v is string else v | tojson }}"
CALL_FORMATS = {
    "tagged JSON": "<tool_call>{{ f | tojson }}</tool_call>",
    "JSON lines": '{"name": "{{ f.name }}", "parameters": {{ f.arguments | tojson }} }{{ "\n" }}',
    "JSON list": "{{ '[TOOL_CALLS][' if loop.first else ', ' }}{{ f | tojson }}{{ ']' if loop.last }}",
    "name and ARGS": "[TOOL_CALLS]{{ f.name }}[ARGS]{{ f.arguments | tojson }}",
    "channel": " to=functions.{{ f.name }}<|channel|>commentary json<|message|>{{ f.arguments | tojson }}",
    "XML parameters": "<tool_call><function={{ f.name }}>"
    + EACH_ARGUMENT % "<parameter={{ k }}>\n{{ v }}\n</parameter>"
    + "</function></tool_call>",
    "XML keys and values": "<tool_call>{{ f.name }}"
    + EACH_ARGUMENT % f"<arg_key>{{{{ k }}}}</arg_key><arg_value>{VALUE}</arg_value>"
    + "</tool_call>",
    "unquoted keys": "<|tool_call>call:{{ f.name }}{{ '{' }}"
    + EACH_ARGUMENT % "{{ k }}:{{ '<|\"|>' ~ v ~ '<|\"|>' if v is string else v | tojson }}{{ ',' if not loop.last }}"
    + "}<tool_call|>",
    "Python list": "{{ '<|tool_call_start|>[' if loop.first else ', ' }}{{ f.name }}("
    + EACH_ARGUMENT % "{{ k }}={{ v | tojson }},"
    + "){{ ']<|tool_call_end|>' if loop.last }}",
}
UNKNOWN_FORMAT = "@@{{ f.arguments | tojson }}@{{ f.name }}@@"
ONE_CALL_CHECK = "{{ raise_exception('One call only') if not loop.first }}"
PREFIX = (*build_native_system_messages(PROBE_TOOLS, "Be brief."), Message("user", "Book it."))


def create_template(call_format, response_template=None):
    source = tiny_models.TOOLS_TEMPLATE.replace(
        "<tool_call>{{ call.function | tojson }}</tool_call>", "{% set f = call.function %}" + call_format
    )
    tokenizer = tiny_models.create_tokenizer(source)
    tokenizer.response_template = response_template
    return ChatTemplate(tokenizer)


def format_call(name="add", **arguments):
    return f"<tool_call>{json.dumps({'name': name, 'arguments': arguments})}</tool_call>"


def run_turns(*turn_texts, **study_fields):
    """Return the episode in which the model writes `turn_texts`, and its prompts."""
    prompts = []

    def get_reply(prompt, max_tokens):
        prompts.append(prompt)
        return turn_texts[len(prompts) - 1]

    (episode,) = run_shop_episodes(["Shop."], get_reply, **study_fields)
    return episode, prompts


@pytest.mark.parametrize("format_name", CALL_FORMATS)
def test_rendered_calls_are_read_back(format_name):
    template = create_template(CALL_FORMATS[format_name])
    expected = [{"city": "a <b>c</b> {d}", "code": "007", "seats": 3}, {}, {"city": '{"a":1}', "stops": ["1"]}]
    calls = [ToolCall("book_seat", json.dumps(arguments)) for arguments in expected]

    reply = template.render_tool_calls(PREFIX, build_turn_messages("", calls, ()))
    parsed = load_native_parser(template).parse_turn(reply, PROBE_TOOLS)

    assert [call.arguments for call in parsed.tool_calls] == expected
    assert {call.name for call in parsed.tool_calls} == {"book_seat"}


def test_unknown_format_is_refused():
    with pytest.raises(VerdictsError, match=r"not supported.*@book_seat@@"):
        load_native_parser(create_template(UNKNOWN_FORMAT))


def test_unknown_format_is_read_with_response_template():
    field = {
        "open": "@@",
        "close_pattern": r"@(?P<name>\w+)@@",
        "repeats": True,
        "content": "json",
        "transform": {"type": "function", "function": {"name": "{name}", "arguments": "{content}"}},
    }
    response_template = {"start_anchor": "assistant\n", "fields": {"tool_calls": field, "content": {}}}
    parser = load_native_parser(create_template(UNKNOWN_FORMAT, response_template))

    assert parser.parse_turn('@@{"seats": "2"}@book_seat@@', PROBE_TOOLS).tool_calls[0].arguments == {"seats": 2}
    assert parser.parse_turn('@@{"sea', PROBE_TOOLS).tool_calls == (MALFORMED_CALL,)
    assert parser.parse_turn("Booked.", PROBE_TOOLS).answer == "Booked."


@pytest.mark.parametrize(
    ("check", "expected_roles"),
    [("", ["assistant", "tool", "tool"]), (ONE_CALL_CHECK, ["assistant", "tool", "assistant", "tool"])],
)
def test_calls_share_turn_unless_template_rejects_that(check, expected_roles):
    template = create_template(check + CALL_FORMATS["tagged JSON"])
    messages = build_turn_messages("Booking.", [ToolCall("book_seat", "{}"), MALFORMED_CALL], ["One.", "Two."])

    prompt = template.tokenizer.decode(template.encode_prompt([*PREFIX, *messages]))

    assert [turn.split()[0] for turn in prompt.split("<|im_start|>")[3:-1]] == expected_roles
    assert "Booking.<tool_call>" in prompt


@pytest.mark.parametrize(
    ("text", "expected_names"),
    [
        (f"{format_call('a')} That is all.", ["a"]),
        (f"{format_call('a')}\nAnd then:\n{format_call('b')}", ["a", "b"]),
        (f"{format_call('a')}<tool_response>1</tool_response>{format_call('b')}", ["a"]),
        (f'{format_call("a")}<tool_call>{{"name": "b", "argu', ["a", ""]),
        (f'<tool_call>{{"name": a b}}</tool_call>{format_call("b")}', ["", "b"]),
        ('{"tool_calls": [{"name": "a", "arguments": {}}, {"name": "b", "arguments": {}}]}', ["a", "b"]),
        ("<function=python><parameter=code>1</parameter></function>", ["python"]),
        ("<function=a><parameter=b>1</parameter><parameter=c>2", [""]),
        ("<function=a><parameter=b>1</parameter>", [""]),
    ],
)
def test_turn_is_split_into_calls(text, expected_names):
    assert [call.name for call in parse_native_turn(text).tool_calls] == expected_names


@pytest.mark.parametrize(
    ("schema", "value", "expected"),
    [
        ({"type": "integer"}, "2.0", 2),
        ({"type": "integer"}, "2.5", "2.5"),
        ({"type": "number"}, "nan", "nan"),
        ({"type": "boolean"}, "False", False),
        ({"type": "string"}, 8001, "8001"),
        ({"anyOf": [{"type": "number"}, {"type": "null"}]}, "None", None),
        ({"type": "array", "items": {"type": "integer"}}, "['1', 2]", [1, 2]),
        ({"enum": [1, 2]}, "2", 2),
        ({}, "2", "2"),
    ],
)
def test_argument_is_converted_to_schema_type(schema, value, expected):
    tool = {"name": "f", "parameters": {"properties": {"x": schema}}}

    assert convert_call(ToolCall("f", json.dumps({"x": value})), tool).input_text == json.dumps({"x": expected})


def test_invalid_schema_names_tool():
    with pytest.raises(VerdictsError, match="tool f are not a JSON schema"):
        describe_argument_error({}, {"name": "f", "parameters": {"properties": {"x": {"type": "str"}}}})


def test_all_calls_of_turn_run_in_order_and_round_trip_through_log():
    turn_text = format_call(item="tea", count="1") + format_call("remove") + format_call("ADD", item="jam", count=2)

    episode, prompts = run_turns(turn_text, "Done.")

    assert episode.observations == ("2 tea", "There is no such tool.", "3 jam")
    assert [(call.name, call.arguments["count"]) for call in episode.tool_calls] == [("add", 1), ("add", 2)]
    assert prompts[1].endswith("<tool>2 tea<tool>There is no such tool.<tool>3 jam<assistant>")
    assert tuple(read_turn(json.loads(json.dumps(serialize_turn(turn)))) for turn in episode.turns) == episode.turns


@pytest.mark.parametrize(
    ("invalid_call", "expected_error"),
    [
        ('<tool_call>{"name": "add", "argu', "could not be parsed"),
        (format_call(count=1), "'item' is a required property"),
        (format_call(item="tea", count="many"), "count: 'many' is not of type 'integer'"),
    ],
)
def test_invalid_call_returns_tool_error_and_model_can_retry(invalid_call, expected_error):
    episode, prompts = run_turns(invalid_call, format_call(item="tea", count=1), "Done.")

    assert expected_error in prompts[1].rpartition("<tool>")[2]
    assert expected_error in episode.rejected_calls[0].error
    assert len(episode.tool_calls) == 1
    assert episode.answer == "Done."


@pytest.mark.parametrize(
    ("study_fields", "expected"),
    [({"agent": ReAct(thought_tokens=1)}, 256), ({"agent": ReAct(native_tokens=99)}, 99), ({"max_tokens": 300}, 300)],
)
def test_native_turn_has_own_token_budget(study_fields, expected):
    (episode,) = run_shop_episodes(["Shop."], lambda prompt, max_tokens: str(max_tokens), **study_fields)

    assert episode.answer == str(expected)
