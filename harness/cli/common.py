"""The interface of a subcommand, and the arguments and output that subcommands share."""

import argparse
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Protocol

from harness.report.terminal.text import escape_control_characters, format_json, format_names, group_by_cause
from harness.spec.base import normalize_encoding

EXIT_SUCCESS = 0
EXIT_ERROR = 1
EXIT_BROKEN_PIPE = 141  # what a shell reports for a process that SIGPIPE ended


class Subcommand(Protocol):
    """The members of a subcommand's module."""

    NAME: str
    HELP: str

    def add_arguments(self, parser: argparse.ArgumentParser) -> None: ...

    def run_command(self, args: argparse.Namespace) -> int:
        """Run the subcommand and return its exit code."""


def add_spec_selection_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="*", help="where the specs are (default: as for pytest)")
    parser.add_argument("-k", dest="keyword", metavar="EXPRESSION", help="select specs, as for pytest")


def add_project_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "project", nargs="?", type=Path, default=Path(), help="a directory in the project (default: the current one)"
    )


def add_registration_id_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", help="the registration, as NAME/CASE")


def add_id_filter_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-k", dest="keyword", default="", metavar="TEXT", help="only registrations whose id contains TEXT"
    )


def add_verbose_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-v", "--verbose", action="store_true", help="print every registration in full, run or not")


def add_json_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def add_encoding_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--encoding", type=_parse_encoding, help="the encoding of a file without a byte-order mark (default: utf-8)"
    )


def _parse_encoding(name: str) -> str:
    try:
        return normalize_encoding(name)
    except ValueError as error:
        raise argparse.ArgumentTypeError(f"{error}, got {name!r}") from None


def print_json(content: dict[str, object]) -> None:
    print(format_json(content), end="")


def print_error(message: str, registration_id: str | None = None) -> None:
    """Print `message` to stderr, prefixed with `registration_id` unless the message already contains it."""
    if registration_id and registration_id not in message:
        message = f"{registration_id}: {message}"
    print(f"error: {escape_control_characters(message)}", file=sys.stderr)


def print_errors(messages_by_id: Mapping[str, str]) -> None:
    """Print each cause among the errors of several registrations once."""
    for first_id, *other_ids in group_by_cause(messages_by_id):
        suffix = f"\nThe same holds for {format_names(other_ids)}." if other_ids else ""
        print_error(messages_by_id[first_id] + suffix, first_id)
