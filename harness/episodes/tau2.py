"""tau2-bench (github.com/sierra-research/tau2-bench) as an environment.

A task's scenario is the user simulator's private script, so it goes to the `user` function and never to the agent.
Seals in format 1 import the public functions from this module, so it must keep its path.
"""

import hashlib
import json
import math
import os
from collections.abc import Callable, Collection
from functools import cache, cached_property
from importlib import import_module
from types import ModuleType
from typing import Any

from harness.episodes.tools import Session
from harness.errors import VerdictsError
from harness.sealed_code.call_state import suspend_guards
from harness.sealed_code.calls import create_result_error

UserFunction = Callable[[list[dict[str, str]]], str | None]

GREETING = "Hello, I need some help."  # the request of a task that has no ticket
SIMULATOR_ROLES = {"user": "assistant", "assistant": "user"}  # the simulator writes the user's messages
INSTALL_ADVICE = (
    "Install tau2-bench from its repository on Python 3.12 or 3.13, and set TAU2_DATA_DIR to the data directory of "
    "that checkout."
)


@suspend_guards()
def tau2_requests(domain: str) -> list[str]:
    """Return one request per task of `domain`, for use in `Items`: the task's ticket, or else a greeting."""
    return list(_load_domain(domain).tasks_by_request)


@suspend_guards()  # tau2 reads its checkout
def tau2_session(domain: str, request: str, user: UserFunction | None = None) -> Session:
    """Return the session for the task of `domain` with `request`.

    Args:
        user: Plays the user. It takes the chat messages that tau2's user simulator sends to its model, and returns the
            user's next message. The episode ends if that is None or has one of tau2's stop markers.
    """
    loaded_domain = _load_domain(domain)
    if request not in loaded_domain.tasks_by_request:
        raise VerdictsError(f"No task of {domain} is {request!r:.80}. Use Items(tau2_requests({domain!r})).")
    if user is None and not any(task.ticket for task in loaded_domain.tasks_by_request.values()):
        raise ValueError(
            f"user is None, but no task of {domain} has a ticket, so only a simulated user can tell the agent what to "
            "do. Pass user= to tau2_session"
        )
    task_run = _TaskRun(loaded_domain, request, user)
    return Session(
        tools=loaded_domain.tool_schemas,
        call=task_run.call_tool,
        instructions=task_run.instructions,
        reply=task_run.get_user_reply,
        reward=task_run.compute_reward,
    )


def compute_tau2_pins(candidate_names: Collection[str]) -> dict[str, str]:
    """Return digests of the policy, database, tools and tasks of each domain that is among `candidate_names`."""
    names = sorted(set(_import_tau2("registry").registry.get_domains()).intersection(candidate_names))
    if not names:
        raise VerdictsError(
            "The seal pins the data of tau2_session's domain, so the sealed function must name the domain in a string "
            'literal or a module-level constant, as in tau2_session("airline", request).'
        )
    return {f"tau2 {name} {part}": digest for name in names for part, digest in _load_domain(name).digests.items()}


class _Domain:
    """What all episodes of the domain `name` share."""

    def __init__(self, name: str) -> None:
        registry = _import_tau2("registry").registry
        self.create_environment = registry.get_env_constructor(name)
        self.tasks_by_request = {_format_request(name, task): task for task in registry.get_tasks_loader(name)(None)}
        self._environment = self.create_environment()
        self.policy: str = self._environment.get_policy()
        self.tool_schemas = [tool.openai_schema["function"] for tool in self._environment.get_tools()]

    @cached_property
    def digests(self) -> dict[str, str]:
        parts = {
            "policy": self.policy,
            "database": [self._environment.get_db_hash(), self._environment.get_user_db_hash()],
            "tools": self.tool_schemas,
            "tasks": [task.model_dump(mode="json") for task in self.tasks_by_request.values()],
            "user guidelines": _import_tau2("user.user_simulator").get_global_user_sim_guidelines(),
        }
        return {
            name: hashlib.sha256(json.dumps(part, sort_keys=True).encode()).hexdigest() for name, part in parts.items()
        }


class _TaskRun:
    """One episode of the task with `request`. `_history` is its trajectory in tau2's message types."""

    def __init__(self, domain: _Domain, request: str, user: UserFunction | None) -> None:
        self._domain = domain
        self._task = domain.tasks_by_request[request]
        self._user = user
        self._message_types = _import_tau2("data_model.message")
        self._initial_state = self._task.initial_state or _import_tau2("data_model.tasks").InitialState()
        self._history = list(self._initial_state.message_history or ())
        earlier_lines = [f"{message.role}: {message.content}" for message in self._history if message.content]
        heading = ["Earlier in this conversation:"] if earlier_lines else []
        self.instructions = "\n".join([domain.policy, *heading, *earlier_lines])
        self._history.append(self._message_types.UserMessage(role="user", content=request))

    @cached_property
    def _environment(self) -> Any:
        environment, state = self._domain.create_environment(), self._initial_state
        environment.set_state(state.initialization_data, state.initialization_actions, state.message_history or [])
        return environment

    @suspend_guards()
    def call_tool(self, name: str, arguments: dict[str, Any]) -> str:
        tool_call = self._message_types.ToolCall(id=f"call-{len(self._history)}", name=name, arguments=arguments)
        response = self._environment.get_response(tool_call)
        self._history += [self._message_types.AssistantMessage(role="assistant", tool_calls=[tool_call]), response]
        return str(response.content)

    def get_user_reply(self, answer: str) -> str | None:
        self._history.append(self._message_types.AssistantMessage(role="assistant", content=answer))
        if self._user is None:
            return None
        with suspend_guards():
            simulator_class = _import_tau2("user.user_simulator").UserSimulator
            # Only the prompt of the simulator is used, so it has no model.
            system_text = simulator_class(llm="", instructions=str(self._task.user_scenario)).system_prompt
        dialogue = [
            {"role": SIMULATOR_ROLES[message.role], "content": message.content}
            for message in self._history
            if message.role in SIMULATOR_ROLES and message.content
        ]
        reply = self._user([{"role": "system", "content": system_text}, *dialogue])
        if not isinstance(reply, str | None):
            raise create_result_error("The user of tau2_session", reply, "the text of a message, or None")
        message = self._message_types.UserMessage(role="user", content=reply)
        if not reply or simulator_class.is_stop(message):
            return None
        self._history.append(message)
        return reply

    @suspend_guards()
    def compute_reward(self) -> float:
        """Return the product of the task's checks, except its natural-language assertions, which need a judge."""
        task, history = self._task, self._history
        state_evaluator = _import_tau2("evaluator.evaluator_env").EnvironmentEvaluator
        try:
            results = [
                state_evaluator.calculate_reward(self._domain.create_environment, task, history, strict_replay=False)
            ]
        except ValueError:  # a task assertion refers to an object that the agent did not create
            return 0.0
        evaluators = {
            "ACTION": _import_tau2("evaluator.evaluator_action").ActionEvaluator,
            "COMMUNICATE": _import_tau2("evaluator.evaluator_communicate").CommunicateEvaluator,
        }
        for reward_type in task.evaluation_criteria.reward_basis if task.evaluation_criteria else ():
            if evaluator := evaluators.get(reward_type.value):
                results.append(evaluator.calculate_reward(task, history))
        return float(math.prod(result.reward for result in results))


@cache
def _load_domain(name: str) -> _Domain:
    try:
        return _Domain(name)
    except (OSError, KeyError) as error:
        raise VerdictsError(f"The tau2-bench domain {name} cannot be loaded ({error}). {INSTALL_ADVICE}") from None


def _format_request(domain_name: str, task: Any) -> str:
    # The reference makes the requests distinct, because several tasks may share a ticket.
    if task.ticket:
        return " ".join(f"{task.ticket} (Reference: {task.id})".split())
    return f"{GREETING} (Reference: {domain_name} {task.id})"


def _import_tau2(submodule: str) -> ModuleType:
    os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")  # otherwise importing tau2 downloads a price list
    os.environ.setdefault("LOGURU_LEVEL", "ERROR")
    try:
        return import_module(f"tau2.{submodule}")
    except ImportError as error:
        raise VerdictsError(f"tau2-bench cannot be imported ({error}). {INSTALL_ADVICE}") from None
