"""`verdicts report`: write the HTML report and, on request, the files for a paper."""

import argparse
from pathlib import Path

from harness._utils.atomic_write import write_atomic
from harness.cli.common import EXIT_SUCCESS, add_id_filter_argument, add_project_argument, add_verbose_argument
from harness.errors import VerdictsError

NAME = "report"
HELP = "Write the report, from records alone."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_project_argument(parser)
    add_id_filter_argument(parser)
    add_verbose_argument(parser)
    parser.add_argument("--html", type=Path, metavar="FILE", help="the path of the page (default: runs/report.html)")
    parser.add_argument("--transcripts", action="store_true", help="include prompts and model output in the page")
    parser.add_argument(
        "--paper", type=Path, metavar="DIRECTORY", help="also write figures, tables, outcomes and methods"
    )


def run_command(args: argparse.Namespace) -> int:
    from harness.ledger.store import Ledger
    from harness.project import PREREG_DIRECTORY, create_runs_directory, find_project_root
    from harness.report.html import render_page
    from harness.report.loader import load_reports
    from harness.report.paper import render_paper_files
    from harness.report.terminal.reports import format_report_summary

    root = find_project_root(args.project)
    ledger = Ledger(root)
    reports, audit = load_reports(ledger, lambda registration_id: args.keyword in registration_id, args.transcripts)
    if not reports:
        raise VerdictsError(f"No registration was found in {root / PREREG_DIRECTORY}. Check the directory and -k.")
    html_path = args.html or create_runs_directory(root) / "report.html"
    write_atomic(html_path, render_page(reports, audit, args.transcripts, root))
    if args.paper:
        for relative_path, content in render_paper_files(reports):
            write_atomic(args.paper / relative_path, content)

    print(format_report_summary(reports, audit, args.verbose))
    print(f"\nWrote {html_path} and {args.paper}." if args.paper else f"\nWrote {html_path}.")
    if any(report.episodes for report in reports):
        print("The page holds transcripts, which may be sensitive.")
    return EXIT_SUCCESS
