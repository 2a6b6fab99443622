"""Rendering messages with a chat template, and verifying that the result contains their text."""

import json
import re
import string
from collections import Counter
from collections.abc import Sequence
from datetime import date
from functools import cached_property
from typing import Any, NamedTuple

from harness.errors import VerdictsError, summarize_error
from harness.models.chat_messages import Workarounds, convert_messages
from harness.models.messages import Message, common_prefix_length

FIXED_DATE = date(2024, 7, 26)  # some templates print the date, which must not change a rollout
DATE_FORMAT_CODES = "aAbBcdDeFGHIjmMpRSTuUVwWxXyYzZ"
# A template may rewrite an earlier assistant turn, for example to remove its reasoning, but not these.
VERBATIM_ROLES = {"system": "the system text", "user": "a user message", "tool": "a tool result"}

PROBE_MARKER = "QZXJ"
PROBE_TEXTS = [f"{PROBE_MARKER}{letter}" for letter in string.ascii_uppercase]
CHAT_PROBE = (
    Message("system", PROBE_TEXTS[0]),
    Message("user", PROBE_TEXTS[1]),
    Message("assistant", PROBE_TEXTS[2]),
    Message("user", PROBE_TEXTS[3]),
    Message("assistant", PROBE_TEXTS[4]),
    Message("user", PROBE_TEXTS[5]),
)
PROBE_PARAMETERS = {"type": "object", "properties": {"query": {"type": "string"}}, "required": ["query"]}
TOOL_PROBE = (
    Message("tools", json.dumps([{"name": "probe", "description": PROBE_TEXTS[6], "parameters": PROBE_PARAMETERS}])),
    *CHAT_PROBE[:2],
    Message("call", json.dumps({"name": "probe", "arguments": {"query": PROBE_TEXTS[7]}})),
    Message("tool", PROBE_TEXTS[8]),
    Message("call", json.dumps({"name": "probe", "arguments": {"query": PROBE_TEXTS[9]}})),
    Message("tool", PROBE_TEXTS[10]),
)
PARALLEL_CALL_PROBE = (*TOOL_PROBE[:4], TOOL_PROBE[5], TOOL_PROBE[4], TOOL_PROBE[6])
CALL_TEXT_PROBE = (
    *TOOL_PROBE[:3],
    Message("call", json.dumps({"name": "probe", "arguments": {"query": PROBE_TEXTS[7]}, "text": PROBE_TEXTS[11]})),
    *TOOL_PROBE[4:],
)
PROBE_ROLES = VERBATIM_ROLES | {"assistant": "an assistant turn", "tools": "the tool schemas", "call": "a tool call"}


class ProbeResult(NamedTuple):
    """The `workarounds` that render the most probe conversations, and an error for each conversation that fails."""

    workarounds: Workarounds
    errors: list[str]


class TemplateRenderer:
    """Renders messages with the chat template of `tokenizer`, using the workarounds that probe messages need."""

    def __init__(self, tokenizer: Any) -> None:
        if not tokenizer.chat_template:
            raise VerdictsError("The model has no chat template. Use its instruction-tuned version.")
        self.tokenizer = tokenizer

    def render_prompt(self, messages: Sequence[Message], enable_thinking: bool = False) -> str:
        """Return `messages` followed by the assistant's header.

        Raises:
            VerdictsError: The template raises an exception, or drops or alters the text of a message.
        """
        if messages[0].role == "tools":
            workarounds, errors = self._tool_probe_result
            if errors:
                raise VerdictsError(
                    f"The model's chat template has no tool-call format that works: it {errors[0]}. "
                    "Use ReAct (frame C3)."
                )
        else:
            workarounds, errors = self._chat_probe_result
            if errors and any(message.role == "assistant" for message in messages):
                raise _create_template_error(errors[0])
        try:
            text = self._render(messages, workarounds, enable_thinking)
            _verify_contents(messages, text)
        except _RenderError as error:
            raise _create_template_error(str(error)) from None
        return text

    def render_reply(self, reply: str, reasoning: str | None = None) -> str:
        """Return the text that follows the first user message of `CHAT_PROBE` if the assistant answers `reply`."""
        request = CHAT_PROBE[1]
        chat = [{"role": "user", "content": request.content}, {"role": "assistant", "content": reply}]
        if reasoning:
            chat[-1]["reasoning_content"] = reasoning
        tools: list[Any] | None = [] if self._chat_probe_result.workarounds.pass_empty_tools else None
        try:
            text = self._apply_template(chat, tools, add_generation_prompt=False, enable_thinking=bool(reasoning))
        except _RenderError:  # some templates require the last message to be the user's
            return ""
        return text.rpartition(request.content)[2]

    def render_tool_calls(self, messages: Sequence[Message], calls: Sequence[Message]) -> str:
        """Return the text that the template writes for `calls`, after the prompt for `messages`."""
        request = messages[-1].content
        header = self.render_prompt(messages).rpartition(request)[2]
        workarounds = self._tool_probe_result.workarounds
        calls = calls[:1] if workarounds.split_calls else calls
        try:
            text = self._render([*messages, *calls], workarounds, add_generation_prompt=False).rpartition(request)[2]
        except _RenderError as error:
            raise _create_template_error(str(error)) from None
        # The header may open a reasoning block, whose tag starts like that of a call.
        shared_text = re.sub(r"[<\[][^<>\[\]\s]*\Z", "", header[: common_prefix_length([header, text])])
        return text.removeprefix(header if text.startswith(header) else shared_text)

    def render_assistant_header(self) -> str:
        """Return the text that follows the user message in a one-turn prompt."""
        request = CHAT_PROBE[1]
        return self.render_prompt([request]).rpartition(request.content)[2]

    def render_chat_probe(self) -> str:
        """Return a conversation without tools or reasoning, as long as the template allows."""
        has_errors = bool(self._chat_probe_result.errors)
        return self.render_prompt(CHAT_PROBE[1:2] if has_errors else CHAT_PROBE)

    def get_source(self) -> str:
        """Return the concatenated Jinja source of all of the tokenizer's templates."""
        template = self.tokenizer.chat_template
        return "\n".join(template.values()) if isinstance(template, dict) else str(template)

    @cached_property
    def _chat_probe_result(self) -> ProbeResult:
        candidates = [Workarounds(merge, pass_empty_tools=empty) for empty in (False, True) for merge in (False, True)]
        return self._select_workarounds(candidates, [CHAT_PROBE[1:2], CHAT_PROBE[:2], CHAT_PROBE[:4], CHAT_PROBE])

    @cached_property
    def _tool_probe_result(self) -> ProbeResult:
        candidates = [Workarounds(merge, serialize_arguments=text) for text in (False, True) for merge in (False, True)]
        base, errors = self._select_workarounds(candidates, [TOOL_PROBE[:3], TOOL_PROBE[:5], TOOL_PROBE])
        workarounds = base._replace(
            split_calls=bool(self._select_workarounds([base], [PARALLEL_CALL_PROBE]).errors),
            omit_call_text=bool(self._select_workarounds([base], [CALL_TEXT_PROBE]).errors),
        )
        return ProbeResult(workarounds, errors)

    def _select_workarounds(
        self, candidates: Sequence[Workarounds], probes: Sequence[Sequence[Message]]
    ) -> ProbeResult:
        """Return the result of the first of `candidates` under which the fewest `probes` fail."""
        results = []
        for workarounds in candidates:
            errors = []
            for probe in probes:
                try:
                    _verify_probe_texts(probe, self._render(probe, workarounds))
                except _RenderError as error:
                    errors.append(str(error))
            results.append(ProbeResult(workarounds, errors))
        # A dropped message is the more informative error, since an exception may only mean a missing workaround.
        return min(results, key=lambda result: (len(result.errors), sum("raises" in error for error in result.errors)))

    def _render(
        self,
        messages: Sequence[Message],
        workarounds: Workarounds,
        enable_thinking: bool = False,
        add_generation_prompt: bool = True,
    ) -> str:
        tools: list[Any] | None = [] if workarounds.pass_empty_tools else None
        if messages[0].role == "tools":
            tools = [{"type": "function", "function": schema} for schema in json.loads(messages[0].content)] or None
            messages = messages[1:]
        if workarounds.merge_system and messages[0].role == "system":
            messages = [Message("user", f"{messages[0].content}\n\n{messages[1].content}"), *messages[2:]]
        return self._apply_template(
            convert_messages(messages, workarounds), tools, add_generation_prompt, enable_thinking
        )

    def _apply_template(
        self, chat: list[dict[str, Any]], tools: list[Any] | None, add_generation_prompt: bool, enable_thinking: bool
    ) -> str:
        # Templates have three names for this option. Those that use the other two reason unless it is False.
        thinking_kwargs = {} if enable_thinking else {"thinking": False, "reasoning": False}
        try:
            source = self.tokenizer.get_chat_template(tools=tools)
            return str(
                self.tokenizer.apply_chat_template(
                    chat,
                    tools=tools,
                    chat_template=DATE_MACRO + source if "strftime_now" in source else source,
                    tokenize=False,
                    add_generation_prompt=add_generation_prompt,
                    enable_thinking=enable_thinking,
                    **thinking_kwargs,
                )
            )
        except Exception as error:  # a template is a program, which can raise any exception
            contents = [message["content"] for message in chat]
            raise _RenderError(f"raises {type(error).__name__} ({summarize_error(error, contents)})") from None


class _RenderError(Exception):
    """The message is a predicate whose subject is the template, such as "drops a tool result"."""


def _create_template_error(cause: str) -> VerdictsError:
    return VerdictsError(
        f"The model's chat template {cause}. Save a copy of the model with a corrected chat_template.jinja or, if the "
        "template reacts to a keyword such as /no_think, remove that keyword from the text."
    )


def _build_date_macro() -> str:
    """Return a Jinja macro that shadows `strftime_now`. transformers does not accept a callable as an argument."""
    replacements = {"%%": "\0"}
    for code in DATE_FORMAT_CODES:
        value = FIXED_DATE.strftime(f"%{code}")
        replacements[f"%{code}"] = value
        replacements[f"%-{code}"] = str(int(value)) if value.strip().isdigit() else value
    replacements["\0"] = "%"
    calls = "".join(f".replace({old!r}, {new!r})" for old, new in replacements.items())
    # Jinja removes the newline after a block tag, so the template's own leading whitespace is unchanged.
    return "{% macro strftime_now(format) %}{{ format" + calls + " }}{% endmacro %}\n"


DATE_MACRO = _build_date_macro()


def _verify_probe_texts(probe: Sequence[Message], text: str) -> None:
    for role, content in probe:
        if any(probe_text in content and probe_text not in text for probe_text in PROBE_TEXTS):
            raise _RenderError(f"drops {PROBE_ROLES[role]}")


def _verify_contents(messages: Sequence[Message], text: str) -> None:
    """Require `text` to contain each of `messages` with a role in `VERBATIM_ROLES`, apart from outer whitespace."""
    counts = Counter((role, content.strip()) for role, content in messages if role in VERBATIM_ROLES)
    for (role, content), expected_count in counts.items():
        # Some templates write a tool result as a JSON string.
        spellings = [content, json.dumps(content, ensure_ascii=False)[1:-1]] if role == "tool" else [content]
        if all(text.count(spelling) < expected_count for spelling in spellings):
            raise _RenderError(f"drops or alters {VERBATIM_ROLES[role]}")
