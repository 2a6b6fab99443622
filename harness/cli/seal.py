"""`verdicts seal`: seal or amend registrations."""

import argparse

from harness.cli.common import EXIT_ERROR, EXIT_SUCCESS, add_spec_selection_arguments, print_error
from harness.errors import VerdictsError
from harness.report.terminal.disclosures import format_standing
from harness.report.terminal.text import escape_control_characters, shorten_digest

NAME = "seal"
HELP = "Write each spec's registration under prereg/, for you to commit."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_spec_selection_arguments(parser)
    parser.add_argument("--amend", metavar="REASON", help="record each changed spec as an amendment")
    parser.add_argument(
        "--upgrade", action="store_true", help="move unfinished seals to the current method and defaults"
    )
    parser.add_argument("--timestamp", metavar="URL", help="store an RFC 3161 token from this authority")


def run_command(args: argparse.Namespace) -> int:
    from harness.audit.auditor import forecast_standing
    from harness.audit.reassessment import record_validity
    from harness.ledger.restore import prepare_for_writing
    from harness.ledger.seal_checks import check_sealable
    from harness.ledger.sealing import get_withdrawal_reason, upgrade_seal, write_seal
    from harness.ledger.store import Ledger
    from harness.plugin.collection import collect_specs
    from harness.registration.model import CURRENT_METHOD
    from harness.runner.inputs import create_inputs
    from harness.runner.preflight import check_layers_offline

    if args.amend is not None and not args.amend.strip():
        raise VerdictsError(f"--amend needs a reason, got {args.amend!r}.")
    specs = collect_specs(args.paths, args.keyword)
    ledger = prepare_for_writing(Ledger(specs.root))
    exit_code = EXIT_SUCCESS
    has_uncommitted_files = False
    for item, case in specs.selected:
        try:
            inputs = create_inputs(specs.root)
            registration = specs.resolve_registration(item, case, inputs)
            check_layers_offline(registration, inputs)
            warnings = check_sealable(ledger, registration, inputs)
            seal, status = write_seal(ledger, registration, inputs, args.amend)
            if seal.registration.method < CURRENT_METHOD:
                is_finished = any(result.seal_digest == seal.digest for result in ledger.list_run_results(seal.id))
                if is_finished or get_withdrawal_reason(ledger, seal.id):
                    status += f"; it keeps method {seal.registration.method}"
                    for record in record_validity(ledger, seal) if args.upgrade else ():
                        status += f"\n  recorded its invalid answers in {record.path}"
                        has_uncommitted_files = True
                elif args.upgrade:
                    seal, status = upgrade_seal(ledger, seal, registration, inputs)
                else:
                    status += f"; it needs --upgrade to run under method {CURRENT_METHOD}"
            print(escape_control_characters(f"{seal.id} ({shorten_digest(seal.digest)}): {status}"))
            for warning in warnings:
                print(escape_control_characters(f"  {warning}"))
            if seal.amended_digest and seal.amended_digest not in ledger.records:  # amended, and then upgraded
                ledger = Ledger(specs.root)
            print(f"  {format_standing(*forecast_standing(ledger, seal))}")
            if not ledger.is_committed(seal):
                has_uncommitted_files = True
            token_path = (specs.root / seal.path).with_suffix(".tsr")
            if args.timestamp and not token_path.exists():
                from harness.ledger.timestamp import request_timestamp

                print(f"  timestamped at {request_timestamp(seal, args.timestamp, token_path).isoformat()}")
                has_uncommitted_files = True
        except VerdictsError as error:
            print_error(str(error), case.id)
            exit_code = EXIT_ERROR
    if has_uncommitted_files:
        if ledger.history.exists:
            print("Commit prereg/ before you run.")
        else:
            print("With no git repository, every run will be unverifiable.")
    return exit_code
