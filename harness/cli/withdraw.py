"""`verdicts withdraw`: record that a registration will not be run."""

import argparse
from pathlib import Path

from harness.cli.common import EXIT_SUCCESS, add_registration_id_argument
from harness.report.terminal.disclosures import format_standing

NAME = "withdraw"
HELP = "Record that a registration will not be run. It stays listed."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_registration_id_argument(parser)
    parser.add_argument("reason")


def run_command(args: argparse.Namespace) -> int:
    from harness.audit.auditor import forecast_standing
    from harness.ledger.restore import prepare_for_writing
    from harness.ledger.rivals import list_rivals
    from harness.ledger.sealing import write_withdrawal
    from harness.ledger.store import Ledger
    from harness.project import find_project_root

    root = find_project_root(Path())
    withdrawal = write_withdrawal(prepare_for_writing(Ledger(root)), args.id, args.reason)
    ledger = Ledger(root)
    withdrawn_seal = ledger.get_current_seal(args.id)
    for rival in list_rivals(ledger, withdrawn_seal) if withdrawn_seal else ():
        if not rival.withdrawal and (seal := ledger.get_current_seal(rival.name)):
            print(f"Its rival {seal.id}: {format_standing(*forecast_standing(ledger, seal))}")
    print(f"Wrote {withdrawal.path}. Commit it.")
    return EXIT_SUCCESS
