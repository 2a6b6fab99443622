"""`verdicts show`: print the transcripts of a recorded run."""

import argparse
import os
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from harness._utils.extras import import_extra
from harness.cli.common import EXIT_SUCCESS, add_registration_id_argument
from harness.errors import VerdictsError
from harness.project import create_runs_directory, find_project_root
from harness.report.comparisons import ITEM_FLAGS, Comparison, ItemFlag, list_comparisons

if TYPE_CHECKING:
    from harness.report.model import RegistrationReport

NAME = "show"
HELP = "Print items' transcripts across frames, unsteered and steered."
INSPECT_DIRECTORY = "inspect"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_registration_id_argument(parser)
    parser.add_argument("--item", type=int, metavar="N", help="one item, counting from 1")
    parser.add_argument("--only", choices=ITEM_FLAGS)
    parser.add_argument(
        "--steering", default="", metavar="TEXT", help='part of its name, as in "dose 50" (default: the first)'
    )
    parser.add_argument(
        "--inspect", action="store_true", help="write every cell as a log for `inspect view`, under runs/inspect/"
    )


def run_command(args: argparse.Namespace) -> int:
    from harness.ledger.store import Ledger
    from harness.report.loader import load_reports
    from harness.report.terminal.text import wrap_text
    from harness.report.terminal.verdicts import format_reassessment
    from harness.report.transcripts import format_item_transcripts

    ledger = Ledger(find_project_root(Path()))
    reports, _ = load_reports(
        ledger, lambda registration_id: registration_id == args.id, include_transcripts=True, include_plots=False
    )
    if not reports:
        raise VerdictsError(f"There is no registration {args.id}. Pass NAME/CASE, as `verdicts audit` lists them.")
    report = reports[0]
    comparisons = list_comparisons(report.tables, report.episodes)
    if not comparisons:
        raise VerdictsError(f"No log of a recorded run of {args.id} is in runs/. Run it with pytest --verdicts.")
    if args.inspect:
        return _export_inspect_logs(args, report, ledger.root)
    comparison = _select_comparison(comparisons, args.steering)
    item_indices = _select_item_indices(comparison, args.item, args.only)
    for item_index in item_indices:
        print(*format_item_transcripts(report, comparison, item_index), sep="\n", end="\n\n")
    print(f"{len(item_indices)} of {len(comparison.flags_by_item)} items. The scored text is between >> and <<.")
    if report.measurement and report.measurement.reassessment:
        print(wrap_text(format_reassessment(report.measurement.reassessment)))
    return EXIT_SUCCESS


def _export_inspect_logs(args: argparse.Namespace, report: "RegistrationReport", root: Path) -> int:
    if args.item is not None or args.only or args.steering:
        raise VerdictsError("--inspect writes every item and cell, so it takes no --item, --only or --steering.")
    import_extra("inspect_ai", "inspect")
    from harness.integrations.inspect_logs import write_inspect_logs

    directory = create_runs_directory(root) / INSPECT_DIRECTORY / report.slug
    paths = write_inspect_logs(report, directory)
    print(f"Wrote {len(paths)} logs. Open them with: inspect view --log-dir {shlex.quote(os.path.relpath(directory))}")
    return EXIT_SUCCESS


def _select_comparison(comparisons: Sequence[Comparison], name_substring: str) -> Comparison:
    for comparison in comparisons:
        if name_substring in comparison.name:
            return comparison
    names = "; ".join(comparison.name for comparison in comparisons)
    raise VerdictsError(f"--steering: {name_substring!r} matches no intervention; this run has {names}.")


def _select_item_indices(comparison: Comparison, item_number: int | None, required_flag: ItemFlag | None) -> list[int]:
    """Return the indices of the items that match the one-based `item_number` and `required_flag`, where given."""
    item_count = len(comparison.flags_by_item)
    if item_number is not None and not 1 <= item_number <= item_count:
        raise VerdictsError(f"--item: this run has items 1 to {item_count}, got {item_number}.")
    indices = range(item_count) if item_number is None else [item_number - 1]
    return [index for index in indices if required_flag is None or required_flag in comparison.flags_by_item[index]]
