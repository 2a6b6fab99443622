"""The values that the page's templates derive from reports."""

from collections.abc import Sequence
from functools import cached_property

from harness.report.gate_summary import GateSummary, list_gate_summaries
from harness.report.html.charts import IntervalChart, IntervalRow, LineChart, build_instrument_chart
from harness.report.model import RegistrationReport
from harness.report.terminal.verdicts import format_verdict
from harness.report.wording import (
    PREDICTION_LABELS,
    add_frame_names,
    describe_result,
    describe_void_reason,
    format_model,
)
from harness.schema.audit import AuditReport, Finding
from harness.spec import MAIN_STUDY, Rule, Verdict
from harness.spec.scorers import ByFrame, Scorer, format_scorer


class ResultView:
    """One registration as the page shows it."""

    def __init__(self, report: RegistrationReport) -> None:
        self.report = report
        self.measurement = report.measurement
        self.void_reason = describe_void_reason(report.measurement) if report.measurement else None
        self.studies = report.registration.studies if report.registration else {}
        self.model_ids = sorted({study.model.id for study in self.studies.values()})
        self.has_open_finding = any(finding.is_open for finding in report.findings)
        self.spec_name = report.id.partition("/")[0]

    @property
    def verdict(self) -> str:
        if not self.measurement:
            return "withdrawn" if self.report.is_withdrawn else "not run"
        return format_verdict(self.measurement.verdict, self.measurement.reassessment)

    @property
    def outcome(self) -> str:
        """The word for the prediction. One whose recorded verdict is now void counts as inconclusive."""
        if self.void_reason and self.measurement and not self.measurement.failure:
            return PREDICTION_LABELS["inconclusive"]
        return self.recorded_outcome

    @property
    def recorded_outcome(self) -> str:
        return PREDICTION_LABELS.get(self.report.prediction or "", "")

    @cached_property
    def rule(self) -> Rule | None:
        """The rule, if it is known and its limits apply to the estimate itself."""
        registration = self.report.registration
        return registration.rule if registration and registration.analysis.IS_RESAMPLED else None

    def describe_result(self) -> str:
        report = self.report
        assert report.measurement
        return describe_result(
            report.measurement, report.prediction, report.standing, report.registration, self.has_open_finding
        )

    def describe_rule(self) -> str:
        if not (rule := self.rule):
            return ""
        interval = "interval of a look" if rule.interim else f"{100 * rule.confidence:g}% interval"
        clauses = [
            f"{rule.get_label(Verdict.AMPLIFY)} needs the whole {interval} above {rule.above:g}",
            f"{rule.get_label(Verdict.ATTENUATE)} below {rule.below:g}",
        ]
        if rule.inside:
            clauses.append(f"{rule.get_label(Verdict.FLAT)} inside {rule.inside[0]:g} to {rule.inside[1]:g}")
        return f"{'; '.join(clauses)}."

    def describe_analysis(self) -> str:
        """Return the description of the instrument, with the registered frame in place of `frame`."""
        if not (registration := self.report.registration):
            return ""
        description = registration.analysis.get_description(registration.method)
        frame = getattr(registration.analysis, "frame", "the frame")
        return add_frame_names(description.replace("`frame`", frame)).replace("`dose`", "the dose").replace("`", "")

    def list_study_lines(self) -> list[str]:
        """Return the model and the scorer of each study."""
        return [
            f"{'' if name == MAIN_STUDY else f'{name}: '}{format_model(study.model)}; "
            f"{study.behavior.name}, scored by {_format_frame_scorers(study.behavior.scorer)}"
            for name, study in self.studies.items()
        ]

    def list_gates(self) -> list[GateSummary]:
        return list_gate_summaries(self.measurement, self.report.registration) if self.measurement else []

    def count_cells(self) -> int:
        return sum(len(table.columns) for table in self.report.tables.values())

    def list_interval_rows(self, label: str) -> list[IntervalRow]:
        """Return the estimate under `label`, and then any published estimate."""
        assert self.measurement
        limits = (self.rule.inside or (self.rule.below, self.rule.above)) if self.rule else None
        rows = [IntervalRow(label, self.measurement, limits, verdict=self.verdict)]
        if published := self.report.published:
            rows.append(IntervalRow("published", published, limits, is_published=True))
        return rows

    def build_verdict_chart(self) -> IntervalChart | None:
        """Lay out the estimate, after those of earlier interim looks, against the limits of the rule."""
        if not self.measurement or self.measurement.estimate is None:
            return None
        looks = self.measurement.looks
        rows = self.list_interval_rows(f"look at {looks[-1].item_count} items" if looks else "measured")
        earlier_rows = [
            IntervalRow(f"look at {look.item_count} items", look, rows[0].limits, verdict=look.verdict)
            for look in looks[:-1]
        ]
        return IntervalChart([*earlier_rows, *rows], self.measurement.quantity)

    def build_instrument_chart(self) -> IntervalChart | LineChart | None:
        return build_instrument_chart(self.measurement) if self.measurement else None


def build_forest_chart(views: Sequence[ResultView]) -> IntervalChart | None:
    """Lay out the couplings in `views` by descending T. Return None if there is none."""
    row_groups = []
    for view in views:
        if view.report.is_coupling:
            measured, *published = (row._replace(slug=view.report.slug) for row in view.list_interval_rows(""))
            measured = measured._replace(label=view.report.id, void_reason=view.void_reason)
            row_groups.append([measured] if view.void_reason else [measured, *published])
    row_groups.sort(key=lambda rows: -(rows[0].interval.estimate or 0))
    rows = [row for group in row_groups for row in group]
    return IntervalChart(rows, "T: the effect in the agent over the effect in chat", reference=1) if rows else None


def group_open_findings(audit: AuditReport | None, views: Sequence[ResultView]) -> dict[Finding, list[ResultView]]:
    """Return each finding that affects the audit's status, violations first, with the registrations that have it."""
    views_by_finding: dict[Finding, list[ResultView]] = {finding: [] for finding in (audit.findings if audit else ())}
    for view in views:
        for finding in view.report.findings:
            views_by_finding.setdefault(finding, []).append(view)
    open_findings = sorted((each for each in views_by_finding if each.is_open), key=lambda f: f.level != "violated")
    return {finding: views_by_finding[finding] for finding in open_findings}


def _format_frame_scorers(scorer: Scorer) -> str:
    if isinstance(scorer, ByFrame):
        return f"{format_scorer(scorer.chat)} in chat and {format_scorer(scorer.agent)} in the agent"
    return format_scorer(scorer)
