"""`verdicts init`: copy the starter project."""

import argparse
import subprocess
from pathlib import Path

from harness.cli.common import EXIT_SUCCESS
from harness.errors import VerdictsError

NAME = "init"
HELP = "Create a project that is ready to run."

STARTER_DIRECTORY = Path(__file__).parents[1] / "starter"
TEMPLATE_SUFFIX = ".in"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("directory", type=Path)


def run_command(args: argparse.Namespace) -> int:
    from harness.ledger.git import is_in_repository

    source_by_target = {
        args.directory / str(path.relative_to(STARTER_DIRECTORY)).removesuffix(TEMPLATE_SUFFIX): path
        for path in STARTER_DIRECTORY.rglob("*")
        if path.is_file()
    }
    if existing_paths := [path for path in source_by_target if path.exists()]:
        raise VerdictsError(f"{existing_paths[0]} exists, so nothing was written. Pass a new directory.")
    for target_path, source_path in source_by_target.items():
        target_path.parent.mkdir(parents=True, exist_ok=True)
        target_path.write_bytes(source_path.read_bytes())
    if not is_in_repository(args.directory):
        subprocess.run(["git", "init", "--quiet"], cwd=args.directory, check=False)
    print(f"Made {args.directory}. There, read experiments/test_cheer.py, and then:")
    print('  verdicts seal && git add . && git commit -m "Seal"\n  pytest --verdicts')
    return EXIT_SUCCESS
