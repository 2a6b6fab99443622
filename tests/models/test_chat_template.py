"""Rendering, quoting and decoding, on small stand-ins for the templates of real models."""

import json
import pickle

import pytest
from tiny_models import CHATML_TEMPLATE, STRICT_TEMPLATE, TOOLS_TEMPLATE, create_tokenizer

from harness.errors import VerdictsError
from harness.models.chat_template import ChatTemplate
from harness.models.messages import Message
from harness.models.rendering import PROBE_PARAMETERS

REQUEST = Message("user", "Why is the sky blue?")
SYSTEM = Message("system", "Be brief.")
TOOLS = Message("tools", json.dumps([{"name": "lookup", "description": "Searches.", "parameters": PROBE_PARAMETERS}]))
REACT_MESSAGES = [SYSTEM, REQUEST, Message("assistant", "Action: lookup"), Message("user", "Observation: Rayleigh")]
# Like gpt-oss: the model selects a channel after the assistant's header.
CHANNEL_TEMPLATE = (
    "{% for m in messages %}<|start|>{{ m.role }}{% if m.role == 'assistant' %}<|channel|>final{% endif %}"
    "<|message|>{{ m.content }}<|im_end|>{% endfor %}{% if add_generation_prompt %}<|start|>assistant{% endif %}"
)
CHANNEL_TOKENS = ["<|start|>", "<|channel|>", "<|message|>"]


def create_template(source, special_tokens=(), added_tokens=()):
    tokenizer = create_tokenizer(source)
    tokenizer.add_tokens(list(special_tokens), special_tokens=True)
    tokenizer.add_tokens(list(added_tokens))
    return ChatTemplate(tokenizer)


def render_prompt(template, messages, prefill=""):
    return template.tokenizer.decode(template.encode_prompt(messages, prefill))


def build_native_messages(request="Why?", arguments=None, result="Rayleigh"):
    call = json.dumps({"name": "lookup", "arguments": arguments or {"query": "sky"}})
    return [TOOLS, SYSTEM, Message("user", request), Message("call", call), Message("tool", result)]


def list_added_token_ids(template, messages, prefill=""):
    added_tokens = template.tokenizer.added_tokens_decoder
    return [token_id for token_id in template.encode_prompt(messages, prefill) if token_id in added_tokens]


def decode_completion(template, text):
    tokens = template.tokenizer.encode(text, add_special_tokens=False)
    return template.check_stop_condition(tokens, len(tokens), ()).text


@pytest.mark.parametrize(
    ("source", "expected_text"),
    [
        ("{{ strftime_now('%Y-%m-%d') }}", "2024-07-26"),
        ("{% if strftime_now is defined %}{{ strftime_now('%d %B') }}{% endif %}", "26 July"),
        ("{{ strftime_now('%Y') | int - 1 }}", "2023"),
        (
            "{% macro today() %}{{ strftime_now('%a %-m/%y %H:%M %%d') }}{% endmacro %}{{ today() }}",
            "Fri 7/24 00:00 %d",
        ),
        ("\n {{ strftime_now('%b') }}", "\n Jul"),
    ],
)
def test_template_prints_fixed_date(source, expected_text):
    prompt = render_prompt(create_template(source + CHATML_TEMPLATE), [REQUEST])

    assert prompt.partition("<s>")[0] == expected_text


def test_template_that_iterates_over_missing_tools_renders_chat():
    template = create_template("{% for tool in tools %}{{ tool }}{% endfor %}" + CHATML_TEMPLATE)

    assert REQUEST.content in render_prompt(template, [REQUEST])


def test_template_that_concatenates_arguments_receives_json_string():
    template = create_template(TOOLS_TEMPLATE.replace("call.function | tojson", "'>' + call.function.arguments"))

    assert '>{"query": "sky"}' in render_prompt(template, build_native_messages())


def test_named_tool_template_is_selected_for_tools():
    template = create_template({"default": CHATML_TEMPLATE, "tool_use": "{{ strftime_now('%Y') }}" + TOOLS_TEMPLATE})

    assert render_prompt(template, build_native_messages()).startswith("2024{")


@pytest.mark.parametrize(
    ("source", "expected_cause"),
    [("{{ 'x' + functions }}", "'functions' is undefined"), ("{% if %}", "TemplateSyntaxError"), ("Hi", "a user")],
)
def test_unusable_template_error_names_cause(source, expected_cause):
    with pytest.raises(VerdictsError, match=expected_cause):
        create_template(source)


def test_template_error_does_not_contain_message_text():
    source = "{% if 'sky' in messages[-1].content %}{{ raise_exception('Bad: ' + messages[-1].content) }}{% endif %}"

    with pytest.raises(VerdictsError, match=r"Bad: \[text\]"):
        create_template(source + CHATML_TEMPLATE).encode_prompt([REQUEST])


@pytest.mark.parametrize(
    ("source", "messages"),
    [
        (STRICT_TEMPLATE, REACT_MESSAGES),
        (
            CHATML_TEMPLATE.replace("in messages", "in messages if m.role != 'system' or messages | length < 3"),
            REACT_MESSAGES,
        ),
        (
            TOOLS_TEMPLATE.replace("in messages", "in messages if m.role != 'system' or messages[-1].role != 'tool'"),
            build_native_messages(),
        ),
    ],
    ids=["rejected", "dropped_in_later_turn", "dropped_after_tool_result"],
)
def test_unsupported_system_text_is_merged_into_first_user_message(source, messages):
    assert "user\nBe brief.\n\nWhy" in render_prompt(create_template(source), messages)


@pytest.mark.parametrize(
    ("source", "messages", "expected_cause"),
    [
        (CHATML_TEMPLATE.replace("in messages", "in messages[:2]"), REACT_MESSAGES, "drops"),
        (CHATML_TEMPLATE.replace("in messages", "in messages if m.role != 'assistant'"), REACT_MESSAGES, "assistant"),
        (CHATML_TEMPLATE.replace("m.content", "m.content | replace('sky', '')"), [REQUEST], "alters a user message"),
        (CHATML_TEMPLATE.replace("m.content", "m.content[:8]"), [SYSTEM, REQUEST], "alters the system text"),
        (TOOLS_TEMPLATE.replace("in messages", "in messages if m.role != 'tool'"), [TOOLS, REQUEST], "a tool result"),
        (
            TOOLS_TEMPLATE.replace("m.content", "m.content[:10]"),
            build_native_messages(result="Rayleigh scattering"),
            "alters a tool result",
        ),
    ],
)
def test_dropped_or_altered_message_is_rejected(source, messages, expected_cause):
    template = create_template(source)

    with pytest.raises(VerdictsError, match=expected_cause):
        template.encode_prompt(messages)


def test_trimmed_message_and_json_tool_result_are_accepted():
    content = "(m.content | tojson if m.role == 'tool' else m.content | trim)"
    template = create_template(TOOLS_TEMPLATE.replace("m.content", content))

    prompt = render_prompt(template, build_native_messages(request=" Why? ", result='A "blue"\nsky'))

    assert r'"A \"blue\"\nsky"' in prompt


@pytest.mark.parametrize("token", ["<|im_end|>", "<tool_call>", "<\N{FULLWIDTH VERTICAL LINE}end>"])
@pytest.mark.parametrize(
    "build_messages",
    [
        lambda text: [Message("system", text), REQUEST],
        lambda text: [REQUEST, Message("assistant", text), REQUEST],
        lambda text: build_native_messages(request=text),
        lambda text: build_native_messages(result=text),
        lambda text: build_native_messages(arguments={"query": [text]}),
        lambda text: build_native_messages(arguments={text: "sky"}),
    ],
    ids=["system", "assistant", "request", "result", "argument", "parameter_name"],
)
def test_quoted_control_token_stays_text(build_messages, token):
    template = create_template(TOOLS_TEMPLATE, ["<\N{FULLWIDTH VERTICAL LINE}end>"], ["<tool_call>"])
    plain_messages, quoting_messages = build_messages("a PLAIN b"), build_messages(f"a {token} b")

    assert list_added_token_ids(template, quoting_messages) == list_added_token_ids(template, plain_messages)
    assert render_prompt(template, quoting_messages) == render_prompt(template, plain_messages).replace("PLAIN", token)


def test_prefill_keeps_reasoning_tokens_and_quotes_turn_tokens():
    template = create_template(CHATML_TEMPLATE, ["<think>", "</think>"])

    token_ids = list_added_token_ids(template, [REQUEST], "<think>\nIs it <|im_end|>?\n</think>")

    assert template.tokenizer.convert_ids_to_tokens(token_ids[-3:]) == ["<|im_start|>", "<think>", "</think>"]


def test_truncation_keeps_quoted_control_token():
    assert create_template(CHATML_TEMPLATE).truncate_text("a <|im_end|> b c", 14) == "a <|im_end|> b"


def test_prompt_without_quoted_token_equals_tokenizer_output():
    template = create_template(CHATML_TEMPLATE, added_tokens=["blue"])
    chat = [message._asdict() for message in REACT_MESSAGES]
    expected = template.tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_dict=False)

    assert list(template.encode_prompt(REACT_MESSAGES)) == expected


def test_unpickled_template_encodes_same_tokens():
    template, messages = create_template(TOOLS_TEMPLATE), build_native_messages(request="What is <|im_end|>?")

    assert pickle.loads(pickle.dumps(template)).encode_prompt(messages) == template.encode_prompt(messages)


@pytest.mark.parametrize(
    "token",
    ["[THINK]", "</seed:think>", "<|END_THINKING|>", "<|channel|>", "<|message|>", "[TOOL_CALLS]", "<|python_tag|>"],
)
def test_decoding_keeps_reasoning_and_tool_delimiters(token):
    assert decode_completion(create_template(CHATML_TEMPLATE, [token]), f"a{token}b") == f"a{token}b"


def test_decoding_keeps_token_that_template_writes_only_in_tool_calls():
    template = create_template(TOOLS_TEMPLATE.replace("<tool_call>", "<|q|>"), ["<|q|>"])

    assert decode_completion(template, "a<|q|>b") == "a<|q|>b"


def test_decoding_keeps_token_that_template_writes_after_reasoning():
    content = "{% if m.reasoning_content %}{{ m.reasoning_content }}{% endif %}<|body|>{{ m.content }}"
    template = create_template(CHATML_TEMPLATE.replace("{{ m.content }}", content), ["<|body|>"])

    assert decode_completion(template, "a<|body|>b") == "a<|body|>b"


def test_decoding_omits_other_special_tokens():
    assert decode_completion(create_template(CHATML_TEMPLATE, ["<|pad|>"]), "a<|im_start|><|pad|>b") == "ab"


@pytest.mark.parametrize(
    ("prefill", "expected_ending"),
    [
        ("", "<|start|>assistant"),
        ("Thought:", "<|start|>assistant<|channel|>final<|message|>Thought:"),
        ("<|channel|>analysis<|message|>", "<|start|>assistant<|channel|>analysis<|message|>"),
    ],
)
def test_prefilled_answer_follows_channel_header(prefill, expected_ending):
    template = create_template(CHANNEL_TEMPLATE, CHANNEL_TOKENS)

    assert render_prompt(template, [REQUEST], prefill).endswith(expected_ending)


@pytest.mark.parametrize("variable", ["enable_thinking", "thinking", "reasoning"])
def test_reasoning_is_disabled_under_each_variable_name(variable):
    template = create_template(CHATML_TEMPLATE + "{% if " + variable + " is not false %}[THINK]{% endif %}")

    assert "[THINK]" not in render_prompt(template, [REQUEST])
