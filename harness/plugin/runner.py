"""The hooks that run specs. A spec runs in its test's setup, where a fault is an error; the call phase then passes or
fails by the prediction."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cached_property
from typing import Any

import pytest

from harness._utils.file_lock import acquire_lock
from harness.audit.auditor import AuditConfig, audit_registration
from harness.errors import VerdictsError, format_error
from harness.ledger.resolve import ResolvedInputs
from harness.ledger.restore import prepare_for_writing
from harness.ledger.sealing import SealMismatchError, get_matching_seal, get_withdrawal_reason
from harness.ledger.store import Ledger
from harness.models.runtime import RuntimeConfig
from harness.plugin.collection import SpecIndex, get_case, sort_by_model
from harness.plugin.junit import create_failure
from harness.plugin.progress import track_registration
from harness.plugin.terminal_summary import (
    AUDIT_ATTRIBUTE,
    DESIGN_ATTRIBUTE,
    ID_ATTRIBUTE,
    PLOT_ATTRIBUTE,
    RESULT_ATTRIBUTE,
)
from harness.plugin.xdist import get_worker_count, get_worker_index
from harness.project import PREREG_DIRECTORY, create_runs_directory
from harness.registration.case import Rollouts
from harness.registration.model import CURRENT_METHOD, Registration
from harness.report.terminal.disclosures import list_disclosures
from harness.report.terminal.results import ResultDesign, describe_design, format_failure_message
from harness.report.terminal.text import escape_control_characters
from harness.report.terminal.verdicts import format_reassessment
from harness.rollouts.log import Rollout
from harness.runner.engine_cache import EngineCache
from harness.runner.exploration import explore_registration, read_cell_rollouts
from harness.runner.inputs import create_inputs
from harness.runner.outdated import report_recorded_run
from harness.runner.pipeline import run_registration
from harness.runner.preflight import check_layers_offline
from harness.schema.audit import RegistrationAudit
from harness.schema.results import RegistrationResult
from harness.spec import Study

OUTCOME_KEY = pytest.StashKey[RegistrationResult | RegistrationAudit]()
DESIGN_KEY = pytest.StashKey[ResultDesign]()
HANDLE_KEY = pytest.StashKey[Rollouts]()
JUNIT_PROPERTIES = ("id", "verdict", "estimate", "lower", "upper", "n", "prediction", "standing", "seal")


def build_runtime_config(config: pytest.Config) -> RuntimeConfig:
    options = config.option
    return RuntimeConfig(
        device=options.verdicts_device,
        max_batch_size=options.verdicts_batch,
        use_reference_engine=options.verdicts_reference,
        tool_timeout_seconds=options.verdicts_timeout or RuntimeConfig.tool_timeout_seconds,
        judge_concurrency=options.verdicts_judge_concurrency or RuntimeConfig.judge_concurrency,
        ray_address=options.verdicts_ray,
        worker_index=get_worker_index(config),
        worker_count=get_worker_count(config),
    )


class RunnerPlugin:
    def __init__(self, config: pytest.Config) -> None:
        self.config = config
        self.options = config.option
        self.root = config.rootpath
        self.specs = SpecIndex()
        self.scheduled_ids: set[str] = set()
        self.engines = EngineCache(build_runtime_config(config))

    def create_rollouts_handle(self, request: pytest.FixtureRequest) -> Rollouts:
        def read_cell(
            study: Study, frame: str, dose: float | Iterable[float], layer: int | None, direction: str
        ) -> list[Rollout]:
            if not self.options.verdicts:
                pytest.skip("reads rollouts; pass --verdicts to run it")
            name, directory = request.node.name, request.path.parent
            with self._show_progress_and_errors():
                return read_cell_rollouts(
                    self.engines, self.root, name, study, directory, frame, dose, layer, direction
                )

        case = get_case(request.node)
        request.node.stash[HANDLE_KEY] = handle = Rollouts(case.studies) if case else Rollouts({}, read_cell)
        return handle

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        for item in items:
            self.specs.add_item(item)
        if self.options.verdicts:
            items[:] = sort_by_model(items)

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self.scheduled_ids = {case.id for case in map(get_case, session.items) if case}

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None]:
        case = get_case(item)
        if case and item.get_closest_marker("xfail"):
            raise create_failure(f"{case.id} may not be marked xfail. Predict the verdict that you expect.")
        yield
        if not (case and isinstance(item, pytest.Function)):
            return
        with self._show_progress_and_errors():
            if item.funcargs["rollouts"] is not item.stash.get(HANDLE_KEY, object()):
                raise VerdictsError(
                    "The `rollouts` fixture has been overridden. Remove the one in your conftest or module."
                )
            inputs = create_inputs(self.root)
            registration = self.specs.resolve_registration(item, case, inputs)
            with self._lock_registration(registration):
                item.stash[OUTCOME_KEY] = outcome = self._run_or_audit(registration, inputs)
        if isinstance(outcome, RegistrationAudit):
            status = "withdrawn" if outcome.withdrawal_reason else "sealed, not run"
            raise pytest.skip.Exception(f"{status} ({outcome.standing})", _use_item_location=True)
        item.stash[DESIGN_KEY] = describe_design(registration)
        serialized = outcome.model_dump(mode="json")
        item.user_properties += [(key, serialized[key]) for key in JUNIT_PROPERTIES]
        if outcome.reassessment:
            item.user_properties.append(("reassessment", format_reassessment(outcome.reassessment)))
        item.user_properties += [("disclosure", line) for line in list_disclosures(outcome)]

    @pytest.hookimpl(tryfirst=True)
    def pytest_pyfunc_call(self, pyfuncitem: pytest.Function) -> bool | None:
        outcome = pyfuncitem.stash.get(OUTCOME_KEY, None)
        if isinstance(outcome, RegistrationResult) and not outcome.passed:
            raise create_failure(format_failure_message(outcome))
        return True if outcome else None

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if not (case := get_case(item)):
            return report
        if call.when == "setup":
            self.scheduled_ids.discard(case.id)
        if vars(report).pop("wasxfail", None) is not None:  # xfail exits 0, which would hide the spec
            report.outcome = "failed" if call.excinfo else "passed"
        outcome = item.stash.get(OUTCOME_KEY, None)
        if call.when == "setup" and (outcome or report.failed):
            setattr(report, ID_ATTRIBUTE, case.id)
        if call.when == "setup" and isinstance(outcome, RegistrationAudit):
            setattr(report, AUDIT_ATTRIBUTE, outcome.model_dump(mode="json"))
        if call.when == "call" and isinstance(outcome, RegistrationResult):
            setattr(report, RESULT_ATTRIBUTE, outcome.model_dump(mode="json"))
            setattr(report, DESIGN_ATTRIBUTE, list(item.stash[DESIGN_KEY]))
            setattr(report, PLOT_ATTRIBUTE, outcome.plot.model_dump(mode="json") if outcome.plot else None)
        return report

    def _lock_registration(self, registration: Registration) -> AbstractContextManager[None]:
        """Serialize concurrent runs of `registration`, so that the second finds the records of the first."""
        if not self.options.verdicts:
            return nullcontext()
        lock_path = create_runs_directory(self.root) / "locks" / f"{registration.name}@{registration.case}.lock"
        return acquire_lock(lock_path, registration.id)

    def _run_or_audit(
        self, registration: Registration, inputs: ResolvedInputs
    ) -> RegistrationResult | RegistrationAudit:
        """Run or explore `registration`. If it is withdrawn or --verdicts is not set, only audit it."""
        ledger = prepare_for_writing(Ledger(self.root)) if self.options.verdicts else self._read_only_ledger
        try:
            seal = get_matching_seal(ledger, registration, inputs)
            is_withdrawn = bool(get_withdrawal_reason(ledger, registration.id))
            if is_withdrawn and self.options.explore:
                raise SealMismatchError
            if is_withdrawn or not self.options.verdicts:
                return audit_registration(ledger, seal, AuditConfig(recompute=False))
            if seal.registration.method < CURRENT_METHOD:
                return report_recorded_run(ledger, seal)
            if ledger.history.exists and not ledger.is_committed(seal):
                raise SealMismatchError(
                    f"The seal of {registration.id} is not committed, so nothing would show that it came before the "
                    f"data. Run `git add {PREREG_DIRECTORY} && git commit`, or pass --explore."
                )
        except SealMismatchError:
            check_layers_offline(registration, inputs)
            if not self.options.explore:
                raise
            with track_registration(registration):
                return explore_registration(self.engines, ledger, registration, inputs)
        with track_registration(seal.registration):
            return run_registration(self.engines, ledger, seal, inputs, self.scheduled_ids)

    @cached_property
    def _read_only_ledger(self) -> Ledger:
        """The ledger of a session that writes no record, which is read once."""
        return Ledger(self.root)

    @contextmanager
    def _show_progress_and_errors(self) -> Iterator[None]:
        """Disable output capture, and report a `VerdictsError` or `OSError` without a traceback."""
        capture_manager: Any = self.config.pluginmanager.get_plugin("capturemanager")
        try:
            with capture_manager.global_and_fixture_disabled() if capture_manager else nullcontext():
                yield
        except (VerdictsError, OSError) as error:
            summary = getattr(error, "summary", None) or f"{type(error).__name__}."
            raise create_failure(escape_control_characters(format_error(error)), summary) from None
