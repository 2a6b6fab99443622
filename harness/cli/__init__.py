"""The `verdicts` command.

Each subcommand is a module that implements `Subcommand`. All of them are imported at startup, so each imports its slow
dependencies inside the functions that use them.
"""

import argparse
import gc
import io
import os
import sys
from collections.abc import Sequence

import harness
from harness.cli import (
    acknowledge,
    analyze,
    audit,
    init,
    merge,
    pilot,
    plan,
    report,
    restore,
    sample,
    score,
    seal,
    show,
    withdraw,
)
from harness.cli.common import EXIT_BROKEN_PIPE, EXIT_ERROR, Subcommand, print_error
from harness.errors import VerdictsError, format_error

SUBCOMMANDS: tuple[Subcommand, ...] = (
    init,
    plan,
    pilot,
    seal,
    withdraw,
    acknowledge,
    restore,
    merge,
    audit,
    report,
    show,
    analyze,
    sample,
    score,
)
GC_THRESHOLD = 100_000  # records and logs are many small objects without reference cycles


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="verdicts", description="Seal and audit preregistered steering experiments.")
    parser.add_argument("--version", action="version", version=harness.__version__)
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for subcommand in SUBCOMMANDS:
        subparser = subparsers.add_parser(subcommand.NAME, help=subcommand.HELP, description=subcommand.HELP)
        subparser.set_defaults(run_command=subcommand.run_command)
        subcommand.add_arguments(subparser)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the subcommand in `arguments` (default: `sys.argv[1:]`), and return its exit code."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # the terminal's encoding may not cover a transcript
    gc.set_threshold(GC_THRESHOLD)
    args = build_parser().parse_args(arguments)
    try:
        exit_code = int(args.run_command(args))
        sys.stdout.flush()
        return exit_code
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes stdout again at exit
        return EXIT_BROKEN_PIPE
    except (VerdictsError, OSError) as error:
        print_error(format_error(error))
        return EXIT_ERROR
