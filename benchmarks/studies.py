"""Time whole studies through the pytest command, and compare them with peers."""

import argparse
import json
import sys
from collections.abc import Iterator
from pathlib import Path

from huggingface_hub import snapshot_download
from tabulate import tabulate

from benchmarks.common import VERDICT_EXIT_CODES, create_project, describe_machine, run_module
from benchmarks.workloads import WORKLOADS
from harness.models.checkpoint import CONFIG_FILE_PATTERNS, TENSOR_FILE_PATTERNS

HEADERS = ("workload", "items", "rollouts", "pytest (s)", "peer", "peer (s)", "its settings", "ratio", "equal answers")
PEER_COMMANDS = {
    "transformers": ("benchmarks.baseline",),
    "llama.cpp": ("benchmarks.llama_cpp_peer", "--dtype", "float32"),
    "llama.cpp-float16": ("benchmarks.llama_cpp_peer", "--dtype", "float16"),
}


def read_logged_answers(root: Path) -> set[tuple[object, ...]]:
    """Return the frame, direction, dose, prompt and answer of each rollout in the project at `root`."""
    answers = set()
    for log_path in root.glob("runs/*/*.jsonl"):
        for rollout in map(json.loads, log_path.read_bytes().splitlines()):
            cell = rollout["cell"]
            answers.add((cell["frame"], cell["direction"], cell["dose"], rollout["prompt"], rollout["answer"]))
    return answers


def compare_with_peers(workload_name: str, args: argparse.Namespace) -> Iterator[tuple[object, ...]]:
    """Yield a row of `HEADERS` for each peer. Both sides are timed from start to exit, minus the peer's tuning."""
    study = WORKLOADS[workload_name].study
    file_patterns = [*TENSOR_FILE_PATTERNS, *CONFIG_FILE_PATTERNS]
    snapshot_download(study.model.id, revision=study.model.revision, allow_patterns=file_patterns)
    with create_project(workload_name) as root:
        pytest_run = run_module(root, "pytest", "--verdicts", "--verdicts-device", "cpu", exit_codes=VERDICT_EXIT_CODES)
        logged_answers = read_logged_answers(root)
        for peer in args.peers:
            command = [*PEER_COMMANDS[peer], workload_name]
            if peer != "transformers":
                run_module(root, *command, "--convert")
            elif args.batch_size:
                command.append(f"--batch-size={args.batch_size}")
            if args.conditions:
                command.append(f"--conditions={args.conditions}")
            peer_run = run_module(root, *command)
            output = json.loads(peer_run.stdout)
            peer_seconds = peer_run.seconds + output["correction_seconds"]
            answers = set(map(tuple, output["answers"]))
            yield (
                workload_name,
                study.items.n,
                len(logged_answers),
                round(pytest_run.seconds),
                peer,
                f"{'about ' if args.conditions else ''}{peer_seconds:.0f}",
                ", ".join(output["settings"]),
                f"{peer_seconds / pytest_run.seconds:.1f}x",
                f"{len(answers & logged_answers)} of {len(answers)}",
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"any of {list(WORKLOADS)}; the default is all")
    parser.add_argument("--peers", nargs="+", choices=PEER_COMMANDS, default=["transformers"])
    parser.add_argument("--conditions", type=int, help="run a peer in this many conditions, and extrapolate its time")
    parser.add_argument("--batch-size", type=int, help="the batch size for transformers, instead of a search")
    arguments = parser.parse_args()
    print(describe_machine(), flush=True)
    rows = []
    for name in arguments.workloads or WORKLOADS:
        for row in compare_with_peers(name, arguments):
            print(*row, file=sys.stderr)
            rows.append(row)
    print(tabulate(rows, HEADERS, tablefmt="github"))
