"""`verdicts restore`: write deleted and damaged records back to `prereg/`."""

import argparse

from harness.cli.common import EXIT_SUCCESS, add_project_argument

NAME = "restore"
HELP = "Write deleted and damaged records back to prereg/, from git."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_project_argument(parser)


def run_command(args: argparse.Namespace) -> int:
    from harness.ledger.restore import list_removed_records, list_unsaved_records, restore_records
    from harness.ledger.store import Ledger
    from harness.project import PREREG_DIRECTORY, find_project_root

    ledger = Ledger(find_project_root(args.project))
    ledger.check_git()
    records = [*list_removed_records(ledger), *list_unsaved_records(ledger)]
    restore_records(ledger, records)
    for record in records:
        print(f"Restored {record.path}")
    print(f"Commit {PREREG_DIRECTORY}/." if records else "No record is missing.")
    return EXIT_SUCCESS
