"""`verdicts audit`: check a project's records, git history and logs.

Without `--replay` this imports neither the runner nor torch, pytest, matplotlib or jinja2, so it runs without them.
"""

import argparse
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from harness.cli.common import (
    add_id_filter_argument,
    add_json_argument,
    add_project_argument,
    add_verbose_argument,
    print_json,
)
from harness.errors import VerdictsError
from harness.report.terminal.audit import format_audit_report
from harness.schema.audit import AuditStatus

if TYPE_CHECKING:
    from harness.audit.auditor import AuditConfig

NAME = "audit"
HELP = (
    "Check that each verdict mapping was fixed before its data. Exits 0 if clean, 10 if violated, 11 if unverifiable."
)

EXIT_CODE_BY_STATUS: dict[AuditStatus, int] = {"clean": 0, "violated": 10, "unverifiable": 11}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_project_argument(parser)
    add_id_filter_argument(parser)
    add_verbose_argument(parser)
    add_json_argument(parser)
    parser.add_argument("--pre-commit", action="store_true", help="accept seals that are about to be committed")
    add_check_arguments(parser)


def add_check_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the options that `build_audit_config` reads."""
    parser.add_argument(
        "--certificate", type=Path, metavar="PEM", help="verify timestamps against this authority's root"
    )
    parser.add_argument(
        "--replay", type=int, default=0, metavar="N", help="generate N rollouts of each run again, and compare"
    )
    parser.add_argument("--run-code", action="store_true", help="allow the project's sealed functions to run")
    parser.add_argument("--device", help="for --replay: cuda, cuda:N, mps or cpu")


def build_audit_config(args: argparse.Namespace, is_committing: bool = False) -> "AuditConfig":
    from harness.audit.auditor import AuditConfig

    if args.replay < 0:
        raise VerdictsError(f"--replay takes a number of rollouts >= 0, got {args.replay}.")
    replay = None
    if args.replay:
        from harness.models.runtime import RuntimeConfig
        from harness.runner.engine_cache import EngineCache
        from harness.runner.replay import replay_run

        replay = partial(replay_run, EngineCache(RuntimeConfig(device=args.device)), args.replay, args.run_code)
    return AuditConfig(run_code=args.run_code, certificate=args.certificate, replay=replay, is_committing=is_committing)


def run_command(args: argparse.Namespace) -> int:
    from harness.audit.auditor import audit_project
    from harness.ledger.records import RunResultRecord
    from harness.ledger.store import Ledger
    from harness.project import find_project_root

    ledger = Ledger(find_project_root(args.project))
    config = build_audit_config(args, args.pre_commit)
    report = audit_project(ledger, config, lambda registration_id: args.keyword in registration_id)
    if args.keyword and not report.results:
        raise VerdictsError(f"-k: no registration's id contains {args.keyword!r}. `verdicts audit -v` lists them.")
    if args.json:
        print_json(report.model_dump(mode="json"))
    else:
        failed_digests = {run.digest for run in ledger.list_records(RunResultRecord) if run.measurement.failure}
        print(format_audit_report(report, failed_digests, args.verbose, args.keyword))
    return EXIT_CODE_BY_STATUS[report.status]
