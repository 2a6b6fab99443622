"""Format the output of `verdicts report`."""

from collections.abc import Sequence

from harness.report.model import RegistrationReport
from harness.report.terminal.findings import format_open_findings, format_status, format_unrun_audits
from harness.report.terminal.text import join_blocks
from harness.report.terminal.verdicts import format_closing_table, format_disclosure_lines
from harness.schema.audit import AuditReport


def format_report_summary(reports: Sequence[RegistrationReport], audit: AuditReport, is_verbose: bool) -> str:
    """Format the audit's status and findings, and then the results. Unless `is_verbose`, unrun ones are counted."""
    listed = sorted((r for r in reports if is_verbose or r.measurement), key=lambda report: not report.measurement)
    rows = [(report.id, report.measurement, report.prediction, report.standing) for report in listed]
    disclosed = [r for r in reports if is_verbose or r.measurement or r.disclosures.acknowledgements]
    return join_blocks(
        [
            f"{format_status(audit)} (logs not checked)",
            format_open_findings(audit),
            format_closing_table(rows) if rows else "",
            "\n".join(format_disclosure_lines([(report.id, report.disclosures) for report in disclosed])),
            "" if is_verbose else format_unrun_audits(audit.results),
        ]
    )
