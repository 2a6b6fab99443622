"""Format the output of `verdicts audit`."""

import textwrap
from collections.abc import Collection, Iterator

from harness.report.terminal.disclosures import format_acknowledgement, list_disclosures
from harness.report.terminal.findings import (
    format_open_findings,
    format_status,
    format_unrun_audits,
    iterate_finding_lines,
)
from harness.report.terminal.text import (
    LINE_WIDTH,
    escape_control_characters,
    format_estimate,
    join_blocks,
    shorten_digest,
    to_single_line,
    wrap_text,
)
from harness.report.terminal.verdicts import format_reassessment, format_verdict
from harness.report.wording import PREDICTION_PHRASES
from harness.schema.audit import AuditReport, Finding, RegistrationAudit, VerdictEstimate


def format_audit_report(report: AuditReport, failed_digests: Collection[str], is_verbose: bool, keyword: str) -> str:
    """Format the status, the open findings, and then the registrations, those with a verdict first.

    Args:
        failed_digests: The result records in which a gate failed.
        is_verbose: Whether to print each registration in full. Otherwise those with nothing to disclose are counted.
        keyword: The value of -k that selected the registrations.
    """
    status = format_status(report)
    if keyword:
        status += f"\nOnly registrations whose id contains {keyword!r} were audited."
    audits = sorted(report.results, key=lambda audit: not audit.runs)
    listed = [audit for audit in audits if is_verbose or audit.runs or _has_disclosure(audit)]
    entries = [_format_registration(audit, failed_digests, is_verbose) for audit in listed]
    project_lines = list(map(format_acknowledgement, report.acknowledgements))
    for finding in report.findings:
        if not finding.is_open:
            project_lines += iterate_finding_lines(finding)
    return join_blocks(
        [
            status,
            format_open_findings(report),
            ("\n\n" if is_verbose else "\n").join(entries),
            "" if is_verbose else format_unrun_audits(audits),
            "\n".join(project_lines),
            textwrap.fill(report.limitation, LINE_WIDTH),
        ]
    )


def format_finding(finding: Finding) -> str:
    """Format `finding` on one line, with its next commands."""
    commands = " or ".join(f"`{command}`" for command in finding.next_commands)
    return f"{finding.level}: {finding.text}" + (f". Next: {commands}" if commands else "")


def _has_disclosure(audit: RegistrationAudit) -> bool:
    return bool(audit.acknowledgements) or any(amendment.after_data for amendment in audit.amendments)


def _format_registration(audit: RegistrationAudit, failed_digests: Collection[str], is_verbose: bool) -> str:
    lines = list(_iterate_verdict_lines(audit, failed_digests, is_verbose))
    if is_verbose or audit.standing != "confirmatory":
        lines.append(f"because: {to_single_line(audit.standing_reason)}")
    if is_verbose:
        lines += _iterate_seal_lines(audit)
    for amendment in audit.amendments:
        if is_verbose or amendment.after_data:
            timing = "after data" if amendment.after_data else "before any data"
            digest = shorten_digest(amendment.seal_digest)
            lines.append(f"amended to {digest}, {timing}: {to_single_line(amendment.reason)}")
            lines += [textwrap.indent(escape_control_characters(change), "  ") for change in amendment.changes]
    if audit.withdrawal_reason:
        lines.append(f"withdrawn: {to_single_line(audit.withdrawal_reason)}")
    lines += list_disclosures(audit)
    for finding in audit.findings:
        if not finding.is_open:
            lines += iterate_finding_lines(finding)
    return "\n".join([f"{audit.id}: {audit.standing}", *(textwrap.indent(line, "  ") for line in lines)])


def _iterate_verdict_lines(
    audit: RegistrationAudit, failed_digests: Collection[str], is_verbose: bool
) -> Iterator[str]:
    """Yield one line for a single run whose verdict was reproduced, and otherwise both verdicts of each run."""
    if not audit.runs:
        yield "no verdict: sealed, and no run has finished"
    is_void_now = bool(audit.reassessment and audit.reassessment.is_void)
    for index, run in enumerate(audit.runs):
        prediction = f"the prediction {PREDICTION_PHRASES[run.prediction]}"
        is_void = run.result_digest in failed_digests or (index == 0 and is_void_now)
        recorded, recomputed = _format_verdict(run.recorded), _format_verdict(run.recomputed)
        if is_verbose or len(audit.runs) > 1 or recorded != recomputed or not run.recorded:
            role = "primary" if index == 0 else "later"
            yield f"{role} verdict, under seal {shorten_digest(run.seal_digest)}: {prediction}"
            yield f"  recorded:   {recorded}"
            yield f"  recomputed: {recomputed}"
            if is_void:
                yield "  the estimate is void"
        else:
            verdict = to_single_line(format_verdict(run.recorded.verdict, audit.reassessment))
            estimate = "the estimate is void" if is_void else format_estimate(run.recorded)
            yield f"{verdict}: {estimate}; {prediction}"
    if audit.reassessment:
        yield wrap_text(format_reassessment(audit.reassessment))


def _iterate_seal_lines(audit: RegistrationAudit) -> Iterator[str]:
    yield f"claim: {to_single_line(audit.claim)}"
    yield f"sealed: {audit.sealed_at}; the seal is now {shorten_digest(audit.seal_digest)}"
    for declaration in audit.declarations:
        yield wrap_text(f"declared: {to_single_line(declaration)}")
    for exposure in audit.prior_exposures or ["nothing"]:
        yield f"seen before: {to_single_line(exposure)}"


def _format_verdict(estimate: VerdictEstimate | None) -> str:
    return f"{to_single_line(estimate.verdict)} {format_estimate(estimate)}" if estimate else "none"
