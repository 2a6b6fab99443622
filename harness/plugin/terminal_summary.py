"""The hooks that report results. Results travel on test reports as plain JSON, which xdist can transmit."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from harness.schema.results import RegistrationResult

# Attributes of a test report.
ID_ATTRIBUTE = "verdicts_id"
RESULT_ATTRIBUTE = "verdicts_result"
PLOT_ATTRIBUTE = "verdicts_plot"
DESIGN_ATTRIBUTE = "verdicts_design"
AUDIT_ATTRIBUTE = "verdicts_audit"

VERDICT_LETTERS = {"AMPLIFY": "+", "BOUNDARY": "~", "ATTENUATE": "-"}


class TerminalSummaryPlugin:
    """Collects results by registration id. `audits` has the registrations that were checked and not run."""

    def __init__(self, config: pytest.Config) -> None:
        self.config = config
        self.results: dict[str, Any] = {}
        self.plots: dict[str, Any] = {}
        self.designs: dict[str, Any] = {}
        self.failed_reports: dict[str, pytest.TestReport] = {}
        self.audits: dict[str, Any] = {}
        self.selected_ids: set[str] = set()

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_teststatus(self, report: pytest.TestReport) -> tuple[str, str, str] | None:
        if result := getattr(report, RESULT_ATTRIBUTE, None):
            verdict = result["verdict"]
            return report.outcome, VERDICT_LETTERS.get(verdict, verdict[0]), verdict
        return None

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if result := getattr(report, RESULT_ATTRIBUTE, None):
            self.results[result["id"]] = result
            self.plots[result["id"]] = getattr(report, PLOT_ATTRIBUTE)
            self.designs[result["id"]] = getattr(report, DESIGN_ATTRIBUTE)
        if audit := getattr(report, AUDIT_ATTRIBUTE, None):
            self.audits[audit["id"]] = audit
        if id := getattr(report, ID_ATTRIBUTE, None):
            self.selected_ids.add(id)
        if report.failed and (id := result["id"] if result else id):
            self.failed_reports[id] = report

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self.failed_reports:
            self._shorten_failures()
        for option, render in (("--verdicts-json", self._render_json), ("--verdicts-html", self._render_html)):
            if file := self.config.getoption(option):
                from harness._utils.atomic_write import write_atomic

                try:
                    write_atomic(self.config.invocation_params.dir / Path(file).expanduser(), render())
                except OSError as error:
                    session.exitstatus = pytest.ExitCode.USAGE_ERROR
                    self.config.get_terminal_writer().line(f"\n{option}: cannot write {file}: {error.strerror}.")

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if not (self.selected_ids or self.config.option.verdicts):
            return
        from harness.report.terminal.results import ResultDesign, format_result
        from harness.report.terminal.text import join_blocks, wrap_text
        from harness.report.terminal.verdicts import format_sealed_table
        from harness.schema.audit import RegistrationAudit

        verbosity = self.config.get_verbosity()
        audits = [RegistrationAudit.model_validate(audit) for _, audit in sorted(self.audits.items())]
        blocks = [
            format_result(result, ResultDesign(*self.designs[result.id]), verbosity) for result in self._parse_results()
        ]
        blocks += [format_sealed_table(audits, verbosity > 0), wrap_text(self._format_unselected_seals())]
        if summary := join_blocks(blocks):
            terminalreporter.section("verdicts")
            terminalreporter.line(summary)

    def _shorten_failures(self) -> None:
        """Remove what pytest's failure sections would repeat. JUnit XML has already read the full messages."""
        from harness.report.terminal.results import format_failure_explanation
        from harness.report.terminal.text import group_by_cause

        for result in self._parse_results():
            if not result.passed and (report := self.failed_reports.get(result.id)):
                report.longrepr = format_failure_explanation(result)
        errors_by_id = {id: report.longreprtext for id, report in self.failed_reports.items() if id not in self.results}
        for first_id, *other_ids in group_by_cause(errors_by_id):
            for id in other_ids:
                self.failed_reports[id].longrepr = f"The same error as for {first_id}."

    def _parse_results(self) -> "list[RegistrationResult]":
        from harness.schema.results import RegistrationResult

        return [
            RegistrationResult.model_validate(result | {"plot": self.plots[id]})
            for id, result in sorted(self.results.items())
        ]

    def _render_json(self) -> bytes:
        from harness.report.terminal.text import format_json

        return format_json({"results": [result for _, result in sorted(self.results.items())]}).encode()

    def _render_html(self) -> bytes:
        from harness.ledger.store import Ledger
        from harness.report.html import render_page
        from harness.report.loader import build_exploration_reports, load_reports

        explorations = build_exploration_reports(self._parse_results())
        sealed_ids = self.selected_ids - {exploration.id for exploration in explorations}
        include_transcripts = self.config.option.verdicts_transcripts
        reports, audit = load_reports(Ledger(self.config.rootpath), sealed_ids.__contains__, include_transcripts)
        return render_page(
            reports + explorations, audit if reports else None, include_transcripts, self.config.rootpath
        )

    def _format_unselected_seals(self) -> str:
        """List the seals that this session did not reach, so that skipping or deleting a spec cannot hide it."""
        from harness.report.terminal.text import format_names

        seal_paths = self.config.rootpath.glob("prereg/*/*/seal-*.json")
        ids = sorted({"/".join(path.parts[-3:-1]) for path in seal_paths} - self.selected_ids)
        return f"Sealed, and left out of this run: {format_names(ids)}. `verdicts audit -v` lists all." if ids else ""
