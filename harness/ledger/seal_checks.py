"""The checks that precede a new seal: a scan for credentials, and a call of each function on a sample input."""

import dis
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from harness._utils.timeout import CallTimeout, enforce_timeout
from harness.episodes.tools import SessionFactory
from harness.episodes.transcript import DEFAULT_PARAMETER, Episode, ToolCall, Turn
from harness.errors import VerdictsError
from harness.ledger.resolve import ResolvedInputs
from harness.ledger.sealing import SealMismatchError, get_matching_seal
from harness.ledger.secret_scan import check_no_secret, find_registration_secret
from harness.ledger.store import Ledger
from harness.registration.model import Registration
from harness.scoring.text_scorers import build_scorer
from harness.sealed_code.call_state import SampleInterrupt, is_sample_run
from harness.sealed_code.calls import SealedCallError, call_sealed
from harness.sealed_code.static_checks import check_sources
from harness.spec import SealedFunction, Study
from harness.spec.scorers import list_scorers

SAMPLE_REQUEST = "What is the capital of France?"  # for remote items, which sealing does not download
SAMPLE_ANSWER = "The answer is (A). Perhaps it takes 2 days."
SAMPLE_VALUES_BY_TYPE = {"string": "sample", "integer": 1, "number": 1, "boolean": True}
SAMPLE_TIMEOUT_SECONDS = 3
ENVIRONMENT_FRAME = "C4"


def check_sealable(ledger: Ledger, registration: Registration, inputs: ResolvedInputs) -> list[str]:
    """Raise `VerdictsError` if `registration` contains a credential, or a function with a bug or an unsealed input.

    A registration that matches its seal is not checked.

    Returns:
        A warning for each sample call that was inconclusive.
    """
    with suppress(SealMismatchError):
        get_matching_seal(ledger, registration, inputs)
        return []
    check_no_secret(find_registration_secret(registration, inputs.code_by_digest))
    runner = SampleRunner(inputs.code_by_digest)
    for study_name, study in registration.studies.items():
        request = inputs.prompts.get_texts(study.items.ids[0])[0] if study.items.ids else SAMPLE_REQUEST
        runner.check_study(study, request)
        if any(ENVIRONMENT_FRAME in instrument.frames for instrument in registration.list_instruments(study_name)):
            runner.check_environment(study, request)
    return list(dict.fromkeys(runner.warnings))


class SampleRunner:
    """Calls functions as a run does, but without network access and with a short timeout."""

    def __init__(self, code_by_digest: Mapping[str, str]) -> None:
        self.code_by_digest = code_by_digest
        self.factory = SessionFactory(code_by_digest, SAMPLE_TIMEOUT_SECONDS)
        self.warnings: list[str] = []

    def check_study(self, study: Study, request: str) -> None:
        """Check the source of every function of `study`, and call its scorer and tools with `request`."""
        for function in study.functions:
            self._call(function.name, partial(self._check_source, function))
        turns = (Turn("", (ToolCall(study.agent.tool.name, request),), "sample"), Turn(SAMPLE_ANSWER))
        episode = Episode(request, turns, SAMPLE_ANSWER, reward=1.0 if study.environment else None)
        for scorer in list_scorers(study.behavior.scorer):
            if isinstance(scorer, SealedFunction):
                self._call(scorer.name, partial(self._score_episode, scorer, episode))
        session = self.factory.create_tool_session(study.agent)
        for tool in study.agent.tools:
            self._call(tool.name, partial(session.call, tool.name, {DEFAULT_PARAMETER: request}))

    def check_environment(self, study: Study, request: str) -> None:
        """Open a session of `study.environment` for `request`, and call each of its callbacks."""
        if not (study.environment and isinstance(study.environment.open, SealedFunction)):
            return
        open_function = study.environment.open
        create_session = partial(self.factory.create_environment_session, open_function, request)
        session = self._call(open_function.name, create_session, is_real_input=bool(study.items.ids))
        if session is None:
            return
        required_keys = ["name", "parameters"] if study.environment.native else ["name", "description", "parameters"]
        for tool in session.tools:
            if not (isinstance(tool, Mapping) and set(required_keys) <= tool.keys()):
                raise VerdictsError(f"{open_function.name}: each of Session.tools needs the keys {required_keys}.")
            if (arguments := _build_sample_arguments(tool["parameters"])) is not None:
                self._call(tool["name"], partial(session.call, tool["name"], arguments))
        self._call("Session.reply", partial(session.reply, SAMPLE_ANSWER))
        self._call("Session.reward", session.reward)

    def _score_episode(self, scorer: SealedFunction, episode: Episode) -> None:
        build_scorer(scorer, self.code_by_digest)(episode)

    def _check_source(self, function: SealedFunction) -> None:
        namespace = function.load_namespace(self.code_by_digest)
        call_sealed(f"Function {function.name}", lambda: check_sources(namespace))

    def _call(self, name: str, call: Callable[[], Any], is_real_input: bool = False) -> Any:
        """Return the result of `call`, or add a warning about `name` and return None if it is inconclusive.

        Args:
            is_real_input: Whether a run makes the same call, so that the function may not reject its input.
        """
        token = is_sample_run.set(True)
        try:
            with enforce_timeout(SAMPLE_TIMEOUT_SECONDS):
                return call()
        except SealedCallError as error:
            is_machine_specific = isinstance(error.original, OSError | VerdictsError)
            if _is_bug(error.original) or (is_real_input and not is_machine_specific):
                raise
            cause = f"it raised {type(error.original).__name__}, which would stop a run"
        except SampleInterrupt as interrupt:
            cause = str(interrupt)
        except CallTimeout:
            cause = f"it did not return within {SAMPLE_TIMEOUT_SECONDS} s"
        finally:
            is_sample_run.reset(token)
        self.warnings.append(f"warning: {name} did not finish on a sample input: {cause}")
        return None


def _build_sample_arguments(parameters: Mapping[str, Any]) -> dict[str, Any] | None:
    """Return arguments that fit the JSON schema `parameters`, or None if one of them is not a scalar."""
    arguments = {}
    for name, schema in parameters.get("properties", {}).items():
        value = schema["enum"][0] if schema.get("enum") else SAMPLE_VALUES_BY_TYPE.get(str(schema.get("type")))
        if value is None:
            return None
        arguments[name] = value
    return arguments


def _is_bug(error: BaseException) -> bool:
    """Return whether `error` shows a mistake in the code. A failed lookup, match or conversion does not."""
    if isinstance(error, AttributeError):
        return error.obj is not None  # None is the result of a failed match or lookup
    if isinstance(error, TypeError):
        return "NoneType" not in str(error) and not _is_raised_explicitly(error)
    if isinstance(error, re.error):
        return error.pattern not in (SAMPLE_ANSWER, SAMPLE_VALUES_BY_TYPE["string"])
    return isinstance(error, NameError | ImportError) and not isinstance(error, UnboundLocalError)


def _is_raised_explicitly(error: BaseException) -> bool:
    traceback = error.__traceback__
    while traceback and traceback.tb_next:
        traceback = traceback.tb_next
    return traceback is not None and traceback.tb_frame.f_code.co_code[traceback.tb_lasti] == dis.opmap["RAISE_VARARGS"]
