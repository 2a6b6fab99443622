"""`verdicts acknowledge`: record a deviation permanently."""

import argparse
from pathlib import Path

from harness.cli.audit import add_check_arguments, build_audit_config
from harness.cli.common import EXIT_SUCCESS
from harness.errors import VerdictsError
from harness.report.terminal.text import to_single_line

NAME = "acknowledge"
HELP = "Record a registration's deviations permanently. Its standing stays lowered, and the audit accepts them."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", help="the registration as NAME/CASE, or _project for findings outside any registration")
    parser.add_argument("reason")
    add_check_arguments(parser)


def run_command(args: argparse.Namespace) -> int:
    from harness.audit.acknowledgements import write_acknowledgement
    from harness.audit.auditor import audit_project
    from harness.ledger.records import PROJECT_ID, Seal
    from harness.ledger.restore import prepare_for_writing
    from harness.ledger.sealing import check_reason
    from harness.ledger.store import Ledger
    from harness.project import find_project_root

    check_reason("An acknowledgement", args.reason)
    ledger = prepare_for_writing(Ledger(find_project_root(Path())))
    if reason := ledger.history.unavailable_reason:
        raise VerdictsError(f"An acknowledgement needs the complete git history, but {reason}.")
    report = audit_project(ledger, build_audit_config(args), lambda id: id == args.id)
    if args.id == PROJECT_ID:
        seal, findings = None, report.findings
    elif report.results:
        seal, findings = ledger.get_record(Seal, report.results[0].seal_digest), report.results[0].findings
    else:
        raise VerdictsError(f"There is no registration {args.id}. Pass NAME/CASE, as `verdicts audit` lists them.")
    record = write_acknowledgement(ledger, args.id, seal, findings, args.reason)
    for text in record.findings.values():
        print(f"acknowledged: {to_single_line(text)}")
    if seal:
        print(f"The standing of {args.id} is now at most {record.standing}.")
    print(f"Wrote {record.path}. Commit it.")
    return EXIT_SUCCESS
