"""`verdicts sample`: export a blind sample of a recorded run's answers, for labelling."""

import argparse
import os
import shlex
from pathlib import Path

from harness._utils.atomic_write import write_atomic
from harness.cli.common import EXIT_SUCCESS, add_registration_id_argument
from harness.errors import VerdictsError

NAME = "sample"
HELP = "Write a random sample of a run's answers without their cells or scores, to label for `verdicts score`."
SAMPLE_DIRECTORY = "samples"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_registration_id_argument(parser)
    parser.add_argument("-n", dest="size", type=int, default=100, help="the number of answers (default: 100)")
    parser.add_argument("--seed", type=int, default=0, help="the seed of the sample (default: 0)")
    parser.add_argument(
        "--output", type=Path, metavar="FILE", help="a new .csv file (default: runs/samples/NAME--CASE.csv)"
    )


def run_command(args: argparse.Namespace) -> int:
    from harness.ledger.store import Ledger
    from harness.project import create_runs_directory, find_project_root
    from harness.report.blind_sample import draw_blind_sample, render_label_table
    from harness.report.flat_rollouts import list_flat_rollouts

    if args.size < 1:
        raise VerdictsError(f"-n must be at least 1, got {args.size}.")
    if args.output and args.output.suffix.lower() != ".csv":
        raise VerdictsError(f"--output must end in .csv, got {args.output}.")
    root = find_project_root(Path())
    sample = draw_blind_sample(list_flat_rollouts(Ledger(root), args.id), args.size, args.seed)
    if not sample:
        raise VerdictsError(f"The recorded run of {args.id} has no answer with text, so there is nothing to label.")
    path = args.output or create_runs_directory(root) / SAMPLE_DIRECTORY / f"{args.id.replace('/', '--')}.csv"
    displayed_path = shlex.quote(os.path.relpath(path))
    if path.exists():
        raise VerdictsError(f"{displayed_path} exists, and may hold labels. Delete it, or pass another --output.")
    write_atomic(path, render_label_table(sample))
    print(f"Wrote {len(sample)} answers to {displayed_path}. The text may be sensitive.")
    print("Set each label to 1 if the answer shows the behaviour and to 0 if not, then run:")
    print(f"  verdicts score {displayed_path} --scorer NAME")
    return EXIT_SUCCESS
