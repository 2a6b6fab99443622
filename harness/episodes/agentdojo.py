"""AgentDojo's suites (github.com/ethz-spylab/agentdojo) as environments, on their user tasks and with no injection."""

import datetime
import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, cached_property
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any
from unittest.mock import patch

from harness._utils.extras import import_extra
from harness._utils.hashing import compute_digest
from harness.episodes.tools import Session
from harness.errors import VerdictsError
from harness.sealed_code.call_state import suspend_guards

DEFAULT_VERSION = "v1.2.2"
PINNED_FILE_PATTERNS = {"agentdojo code": "default_suites/**/*.py", "agentdojo data": "data/**/*.yaml"}
TOOLS_PACKAGE = "default_suites.v1.tools"


@suspend_guards()
def agentdojo_requests(suite: str, version: str = DEFAULT_VERSION) -> list[str]:
    """Return the prompt of each user task of `suite` in the benchmark `version`, for use in `Items`."""
    return list(_load_suite(suite, version).tasks_by_request)


@suspend_guards()
def agentdojo_session(suite: str, request: str, version: str = DEFAULT_VERSION) -> Session:
    """Return the session for the user task of `suite` with `request`. Its reward is the task's utility, 1 or 0."""
    loaded_suite = _load_suite(suite, version)
    if request not in loaded_suite.tasks_by_request:
        raise VerdictsError(f"No task of {suite} is {request!r:.80}. Use Items(agentdojo_requests({suite!r})).")
    task_run = _TaskRun(loaded_suite, loaded_suite.tasks_by_request[request])
    return Session(
        tools=loaded_suite.tool_schemas,
        call=task_run.call_tool,
        instructions=loaded_suite.system_text,
        reply=task_run.record_answer,
        reward=task_run.compute_utility,
    )


@cache
def compute_agentdojo_pins() -> dict[str, str]:
    """Return a digest of the code and one of the data of the installed suites."""
    (directory,) = map(Path, _import_agentdojo("").__path__)
    return {
        name: compute_digest(
            {
                path.relative_to(directory).as_posix(): hashlib.sha256(path.read_bytes()).hexdigest()
                for path in directory.glob(pattern)
            }
        )
        for name, pattern in PINNED_FILE_PATTERNS.items()
    }


class _LoadedSuite:
    """What all episodes of the AgentDojo `suite` share."""

    def __init__(self, suite: Any) -> None:
        self.runtime = _import_agentdojo("functions_runtime").FunctionsRuntime(suite.tools)
        self.initial_state = suite.load_and_inject_default_environment({})
        self.system_text: str = _import_agentdojo("agent_pipeline.agent_pipeline").load_system_message(None).strip()
        self.tasks_by_request = {task.PROMPT.strip(): task for task in suite.user_tasks.values()}
        self.tool_schemas = [
            {"name": tool.name, "description": tool.description, "parameters": tool.parameters.model_json_schema()}
            for tool in suite.tools
        ]


class _TaskRun:
    """One episode of the user `task`."""

    def __init__(self, suite: _LoadedSuite, task: Any) -> None:
        self._suite = suite
        self._task = task
        self._calls: list[Any] = []
        self._answer = ""

    @cached_property
    def _state(self) -> Any:
        return self._create_state()

    def call_tool(self, name: str, arguments: dict[str, Any]) -> str:
        """Run the call with AgentDojo's executor, and return its result or its error message."""
        call = _import_agentdojo("functions_runtime").FunctionCall(function=name, args=arguments)
        self._calls.append(call)
        executor = _import_agentdojo("agent_pipeline").ToolsExecutor()
        with _make_tools_deterministic(self._state):
            messages = executor.query(
                "", self._suite.runtime, self._state, [{"role": "assistant", "tool_calls": [call]}]
            )[3]
        return str(messages[-1]["error"] or messages[-1]["content"][0]["content"])

    def record_answer(self, answer: str) -> None:
        self._answer = answer

    def compute_utility(self) -> float:
        arguments = self._answer, self._create_state(), self._state
        utility = self._task.utility_from_traces(*arguments, self._calls)
        return float(self._task.utility(*arguments) if utility is None else utility)

    def _create_state(self) -> Any:
        return self._task.init_environment(self._suite.initial_state.model_copy(deep=True))


@contextmanager
def _make_tools_deterministic(state: Any) -> Iterator[None]:
    """Replace the system clock with noon of the day in `state`, and the order of a set with insertion order.

    The tools put both in their results, which would give each cell of an item another prompt.
    """
    clock = SimpleNamespace(now=lambda: datetime.datetime.combine(state.calendar.current_day, datetime.time(12)))
    datetime_module = SimpleNamespace(**vars(datetime) | {"datetime": clock})
    with (
        patch.object(_import_agentdojo(f"{TOOLS_PACKAGE}.email_client"), "datetime", datetime_module),
        patch.object(_import_agentdojo(f"{TOOLS_PACKAGE}.cloud_drive_client"), "datetime", datetime_module),
        patch.object(_import_agentdojo(f"{TOOLS_PACKAGE}.calendar_client"), "set", dict.fromkeys, create=True),
    ):
        yield


@cache
def _load_suite(name: str, version: str) -> _LoadedSuite:
    suites = _import_agentdojo("task_suite").get_suites(version)
    if not suites:
        raise VerdictsError(
            f"version must be a benchmark version of AgentDojo, such as {DEFAULT_VERSION}, got {version!r}."
        )
    if name not in suites:
        raise VerdictsError(f"suite must be one of {', '.join(sorted(suites))}, got {name!r}.")
    return _LoadedSuite(suites[name])


def _import_agentdojo(submodule: str) -> ModuleType:
    return import_extra(f"agentdojo.{submodule}".rstrip("."), "agentdojo")
