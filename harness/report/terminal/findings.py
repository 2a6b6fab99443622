"""Format the audit's status and findings, and the one line that stands for all unrun registrations."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from harness.report.terminal.text import format_count, format_names, to_single_line, wrap_text
from harness.schema.audit import AuditReport, Finding, RegistrationAudit


def format_status(report: AuditReport) -> str:
    verdict_count = sum(bool(audit.runs) for audit in report.results)
    return f"{report.status}: {format_count(len(report.results), 'registration')}, {verdict_count} with a verdict"


def format_open_findings(report: AuditReport) -> str:
    """Format each finding that affects the exit code once, violations first, with the registrations that have it."""
    ids_by_finding: dict[Finding, list[str]] = {finding: [] for finding in report.findings if finding.is_open}
    for audit in report.results:
        for finding in audit.findings:
            if finding.is_open:
                ids_by_finding.setdefault(finding, []).append(audit.id)
    lines: list[str] = []
    for finding in sorted(ids_by_finding, key=lambda finding: finding.level != "violated"):
        lines += iterate_finding_lines(finding, ids_by_finding[finding])
    return "\n".join(lines)


def iterate_finding_lines(finding: Finding, ids: Sequence[str] = ()) -> Iterator[str]:
    """Yield the lines of `finding`. An acknowledged one has no text here, because its acknowledgement quotes it."""
    if finding.level != "acknowledged":
        yield f"{finding.level}: {to_single_line(finding.text)}"
    if ids:
        yield f"  in: {format_names(ids)}"
    for index, command in enumerate(finding.next_commands):
        yield f"  {'or' if index else 'next'}: {to_single_line(command)}"


def format_unrun_audits(audits: Iterable[RegistrationAudit]) -> str:
    return format_unrun_summary(
        "withdrawn" if audit.withdrawal_reason else audit.standing for audit in audits if not audit.runs
    )


def format_unrun_summary(states: Iterable[str]) -> str:
    """Count the registrations without a verdict by their `states`, such as standings. Return "" if there is none."""
    state_counts = Counter(states)
    if not state_counts:
        return ""
    counts = ", ".join(f"{count} {state}" for state, count in state_counts.most_common())
    return wrap_text(f"{state_counts.total()} not run ({counts}). -v lists them.")
