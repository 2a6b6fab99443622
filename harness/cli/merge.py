"""`verdicts merge`: import other machines' rollout logs."""

import argparse
from pathlib import Path

from harness.cli.common import EXIT_SUCCESS
from harness.report.terminal.merges import format_merge_summary

NAME = "merge"
HELP = "Add other machines' logs to this project's."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("directories", nargs="+", type=Path, help="another copy of the project, or its runs directory")


def run_command(args: argparse.Namespace) -> int:
    from harness.ledger.store import Ledger
    from harness.project import find_project_root
    from harness.rollouts.merge import merge_runs_directory

    root = find_project_root(Path())
    record_digests = set(Ledger(root).records)
    for directory in args.directories:
        print(format_merge_summary(directory, merge_runs_directory(directory, root, record_digests)))
    return EXIT_SUCCESS
