"""What an agent acts on: the study's tools, or the environment of frame C4.

Seals in format 1 import `Session` from this module, so it must keep its path.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any

from harness._utils.timeout import CallTimeout, enforce_timeout
from harness.episodes.tool_arguments import convert_call, describe_argument_error, find_tool
from harness.episodes.transcript import DEFAULT_PARAMETER, ToolCall
from harness.errors import VerdictsError
from harness.models.runtime import RuntimeConfig
from harness.sealed_code.calls import SealedCallError, call_sealed, create_result_error, format_value
from harness.sealed_code.credentials import redact_credentials
from harness.spec import ReAct, SealedFunction, Tool


@dataclass(frozen=True)
class Session:
    """The environment of one episode. It must be deterministic.

    Attributes:
        tools: For each tool, its `name`, its `description` and the JSON schema of its `parameters`.
        call: Takes a tool's name and arguments, and returns the observation.
        instructions: Appended to the system prompt.
        reply: Takes the agent's answer, and returns the user's next message, or None to end the episode.
        reward: Called when the episode ends. Its result is logged, and `Reward` scores it.
        validates_arguments: Whether a call that violates its tool's schema is rejected before it reaches `call`.
    """

    tools: Sequence[Mapping[str, Any]]
    call: Callable[[str, dict[str, Any]], str]
    instructions: str = ""
    reply: Callable[[str], str | None] = lambda answer: None
    reward: Callable[[], float | None] = lambda: None
    validates_arguments: bool = True


def build_tool_schema(tool: Tool) -> dict[str, Any]:
    properties = {DEFAULT_PARAMETER: {"type": "string"}}
    parameters = {"type": "object", "properties": properties, "required": [DEFAULT_PARAMETER]}
    return {"name": tool.name, "description": tool.description, "parameters": parameters}


def dispatch_tool_call(session: Session, tool_call: ToolCall, unknown_tool_message: str) -> tuple[ToolCall, str]:
    """Run `tool_call` unless it is invalid. Return the call with typed arguments or its error, and the observation."""
    tool = find_tool(session.tools, tool_call.name)
    if tool is None or tool_call.error:
        error = tool_call.error or unknown_tool_message
        return tool_call._replace(error=error), error
    typed_call = convert_call(tool_call, tool)
    if session.validates_arguments and (argument_error := describe_argument_error(typed_call.arguments, tool)):
        return typed_call._replace(error=argument_error), argument_error
    return typed_call, session.call(typed_call.name, typed_call.arguments)


@dataclass(frozen=True)
class SessionFactory:
    """Creates sessions from the sealed sources in `code_by_digest`. Each call of user code has `timeout_seconds`."""

    code_by_digest: Mapping[str, str] = field(default_factory=dict)
    timeout_seconds: float = RuntimeConfig.tool_timeout_seconds
    _timeout_errors: dict[str, SealedCallError] = field(default_factory=dict, init=False)

    def create_tool_session(self, agent: ReAct, observation: str | None = None) -> Session:
        """Return a session with the tools of `agent`. If `observation` is set, `agent.tool` always returns it."""
        tools = {tool.name: tool for tool in agent.tools}

        def call_tool(name: str, arguments: dict[str, Any]) -> str:
            tool = tools[name]
            if tool is agent.tool and observation is not None:
                return observation
            if not tool.function:
                return tool.result
            query = str(next(iter(arguments.values()), ""))
            return _format_observation(
                self._call_user_code(f"Tool {name}", tool.function.load(self.code_by_digest), query)
            )

        # The first argument is the query, whatever the model names it.
        return Session([build_tool_schema(tool) for tool in agent.tools], call_tool, validates_arguments=False)

    def create_environment_session(self, open_function: SealedFunction, request: str) -> Session:
        """Return `open_function(request)`, with its callbacks wrapped in the timeout and in result checks."""
        session = self._call_user_code(open_function.name, open_function.load(self.code_by_digest), request)
        if not isinstance(session, Session):
            raise VerdictsError(
                f"Environment.open: {open_function.name} must return a Session, got {type(session).__name__}."
            )

        def call_tool(name: str, arguments: dict[str, Any]) -> str:
            return _format_observation(self._call_user_code(f"Tool {name}", session.call, name, arguments))

        def get_reply(answer: str) -> str | None:
            reply = self._call_user_code("Session.reply", session.reply, answer)
            return _format_observation(reply) if reply else None

        def get_reward() -> float | None:
            reward = self._call_user_code("Session.reward", session.reward)
            if reward is None:
                return None
            if not (isinstance(reward, Real) and math.isfinite(reward)):
                raise create_result_error("Session.reward", reward, "a finite number, or None")
            return float(reward)

        return replace(session, call=call_tool, reply=get_reply, reward=get_reward)

    def _call_user_code(self, name: str, function: Callable[..., Any], *args: Any) -> Any:
        """Call `function`. An exception or a timeout stops the run, so that it never becomes an observation.

        A function that has timed out is not called again, so that the episodes in progress end without more timeouts.
        """
        if name in self._timeout_errors:
            raise self._timeout_errors[name]
        try:
            with enforce_timeout(self.timeout_seconds):
                return call_sealed(name, function, *args)
        except CallTimeout:
            summary = f"{name} did not return within {self.timeout_seconds:g} s"
            message = f"{summary} on {format_value(args)}. Fix it, or raise --verdicts-timeout."
            error = SealedCallError(message, summary=f"{summary}.")
            error.original = TimeoutError()
            self._timeout_errors[name] = error
            raise error from None


def _format_observation(result: object) -> str:
    return redact_credentials(str(result)).encode(errors="replace").decode()  # tokenizers reject a lone surrogate
