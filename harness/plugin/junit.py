"""Keep item text and model output out of JUnit XML, which CI systems publish. The terminal shows the details."""

from collections.abc import Generator, Iterator
from contextlib import contextmanager
from pathlib import Path

import pytest

SUMMARY_ATTRIBUTE = "verdicts_summary"  # of a report, so that xdist transmits it
DETAILS_NOTICE = "The details can contain prompts or model output, so they are in the terminal output only."


class JUnitRedactionPlugin:
    """Replaces the failure text and captured output of a report while the JUnit plugin reads it.

    Any exception can quote an item or a reply, so only text that is known to be free of both is kept. The terminal
    reporter prints failures at the end of the session, when the report has been restored.
    """

    def __init__(self, config: pytest.Config) -> None:
        self.root = config.rootpath
        self.is_worker = hasattr(config, "workerinput")

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if "rollouts" in getattr(item, "fixturenames", ()):
            setattr(report, SUMMARY_ATTRIBUTE, _summarize_exception(call.excinfo.value) if call.excinfo else "")
        return report

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> Generator[None]:
        with self._redact_report(report, getattr(report, SUMMARY_ATTRIBUTE, None)):
            return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_collectreport(self, report: pytest.CollectReport) -> Generator[None]:
        is_spec_error = report.failed and _is_spec_file(self.root / report.fspath)
        with self._redact_report(report, f"Importing the spec failed. {DETAILS_NOTICE}" if is_spec_error else None):
            return (yield)

    @contextmanager
    def _redact_report(self, report: pytest.TestReport | pytest.CollectReport, summary: str | None) -> Iterator[None]:
        """Remove the captured output of `report` and replace its failure with `summary`, unless that is None."""
        longrepr, sections = report.longrepr, report.sections
        if summary is not None and not self.is_worker:
            report.sections = []
            if report.failed:
                report.longrepr = summary
        try:
            yield
        finally:
            report.longrepr, report.sections = longrepr, sections


def create_failure(message: str, summary: str | None = None) -> BaseException:
    """Return a test failure that shows `message` without a traceback.

    Args:
        summary: The text for JUnit XML. None declares that `message` contains no item text and no model output.
    """
    failure = pytest.fail.Exception(message, pytrace=False)
    setattr(failure, SUMMARY_ATTRIBUTE, f"{summary} {DETAILS_NOTICE}" if summary else message)
    return failure


def _summarize_exception(error: BaseException) -> str:
    return getattr(error, SUMMARY_ATTRIBUTE, f"{type(error).__name__}. {DETAILS_NOTICE}")


def _is_spec_file(path: Path) -> bool:
    return path.is_file() and b"preregistered" in path.read_bytes()
