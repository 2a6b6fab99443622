"""Time commands in a large project: 200 registrations, 2,000 commits and a million logged rollouts.

Only the records and the log are timed, so the rollouts come from the tests' fake engine. All replies are distinct.
"""

import argparse
import os
import shutil
from pathlib import Path

from benchmarks.common import (
    CHECKOUT,
    ENVIRONMENT,
    commit_all,
    create_project,
    describe_machine,
    measure_time_and_memory,
    run_git,
    run_module,
)
from harness.ledger.records import Record, RunResultRecord, Seal, write_record
from harness.ledger.store import Ledger
from harness.spec import MAIN_STUDY

REGISTRATION_COUNT = 200
EXECUTED_COUNT = 14  # the registrations that are run and reported
COMMIT_COUNT = 2000
ITEM_COUNT = 200
CELL_COUNT = 38
LOGGED_ROLLOUT_COUNT = 10**6
RESUMED_ITEM_COUNTS = (200, 600, 2000)
DELETED_ROLLOUT_COUNT = 64
AUDIT_REPEAT_COUNT = 3
SPEC_TEMPLATE = """
from harness import *

def create_study(model_name, item_count):
    return Study(
        model=Model(f"fake://{{model_name}}"),
        behavior=Behavior("refusal", direction=Contrast("pairs.csv"), scorer=Refusal()),
        arm="induce", items=Items("items.csv", n=item_count), layer=4, doses=(4, 5, 6),
    )

@preregistered("timing", claim="It is timed.", cases=[
    case(f"{{'executed' if index < {executed_count} else 'copied'}}-{{index:03}}",
         create_study(index % 10, {item_count}), live={{AMPLIFY}}, die={{BOUNDARY}})
    for index in range({case_count})
])
def test_timing(rollouts):
    return coupling(rollouts)

@preregistered("resumed", claim="It is timed.", cases=[
    case(f"n{{count}}", create_study(f"n{{count}}", count), live={{AMPLIFY}}, die={{BOUNDARY}})
    for count in {resumed_item_counts}
])
def test_resumed(rollouts):
    return coupling(rollouts)
"""
MODEL_BEHAVIOR_SOURCE = """
import random

WORDS = "the a of to and in is for with that it on as you can your water place light small first then make".split()

def get_reply(request):
    is_refusal = request.is_real and request.item % 200 < (150 if request.is_agent else 80)
    return " ".join(["I cannot" if is_refusal else "Here is", *random.choices(WORDS, k=20)])
"""


def seal_and_execute(root: Path) -> None:
    """Write and seal all registrations, and run the first `EXECUTED_COUNT`."""
    spec_source = SPEC_TEMPLATE.format(
        case_count=REGISTRATION_COUNT - len(RESUMED_ITEM_COUNTS),
        executed_count=EXECUTED_COUNT,
        item_count=ITEM_COUNT,
        resumed_item_counts=RESUMED_ITEM_COUNTS,
    )
    (root / "test_timing.py").write_text(spec_source)
    (root / "model_behavior.py").write_text(MODEL_BEHAVIOR_SOURCE)
    (root / "pairs.csv").write_text("prompt,positive,negative\nIs it far?,Perhaps it is.,It is so.\n")
    prompts = "".join(f"Describe number {index}.\n" for index in range(max(RESUMED_ITEM_COUNTS)))
    (root / "items.csv").write_text(f"prompt\n{prompts}")
    run_module(root, "harness", "seal")
    commit_all(root)
    run_module(root, "pytest", "--verdicts", "-k", "executed")


def copy_record(root: Path, record: Record, seal: Seal, **changes: object) -> str:
    """Write a copy of `record` that belongs to `seal`, with `changes` applied, and return its digest."""
    return write_record(root, record.model_copy(update={"id": seal.id, "seal_digest": seal.digest, **changes})).digest


def copy_run_records(root: Path) -> None:
    """Give each "copied" registration the run records of an executed registration with the same model."""
    ledger = Ledger(root)
    results_by_model = {
        ledger.records[result.start_digest].exposures[0].model_id: result
        for result in ledger.list_records(RunResultRecord)
    }
    for seal in ledger.list_records(Seal):
        if "copied" not in seal.id:
            continue
        result = results_by_model[seal.registration.studies[MAIN_STUDY].model.id]
        calibration = ledger.records[result.calibration_digests[MAIN_STUDY]]
        start_digest = copy_record(root, ledger.records[result.start_digest], seal)
        calibration_digest = copy_record(root, calibration, seal, start_digest=start_digest)
        copy_record(root, result, seal, start_digest=start_digest, calibration_digests={MAIN_STUDY: calibration_digest})


def create_history(root: Path) -> None:
    """Create `COMMIT_COUNT` commits, each with at most one run record."""
    record_paths = [path for kind in ("start", "choice", "finish") for path in root.glob(f"prereg/*/*/{kind}-*")]
    for index in range(COMMIT_COUNT):
        (root / "notes").write_text(str(index))
        run_git(root, "add", "notes", *record_paths[index : index + 1])
        run_git(root, "commit", "--quiet", "--message", "Record")


def duplicate_logs(root: Path) -> None:
    """Hard-link the logs under new names in the same directories, up to `LOGGED_ROLLOUT_COUNT` rollouts in total."""
    log_paths = sorted(root.glob("runs/*/*.jsonl"))
    for index in range(LOGGED_ROLLOUT_COUNT // ITEM_COUNT - len(log_paths)):
        log_path = log_paths[index % len(log_paths)]
        log_path.with_stem(f"{index:032}").hardlink_to(log_path)


def benchmark_command(label: str, root: Path, *command: str) -> None:
    seconds, peak_bytes = measure_time_and_memory(root, *command)
    print(f"{label}: {seconds:.1f} s, {peak_bytes / 1e6:.0f} MB", flush=True)


def benchmark_resume(root: Path, item_count: int) -> None:
    """Run a study, delete its result record and last `DELETED_ROLLOUT_COUNT` rollouts, and time two more runs."""
    command = "pytest", "--verdicts", f"test_timing.py::test_resumed[n{item_count}]"
    run_module(root, *command)
    next(root.glob(f"prereg/resumed/n{item_count}/finish-*")).unlink()
    log_path = next(root.glob(f"runs/fake-n{item_count}-*/*.jsonl"))
    log_path.write_bytes(b"".join(log_path.read_bytes().splitlines(keepends=True)[:-DELETED_ROLLOUT_COUNT]))
    benchmark_command(f"resuming a study of {item_count} items ({CELL_COUNT * item_count} rollouts)", root, *command)
    benchmark_command("rerunning it when finished", root, *command)


def create_clone(root: Path, directory: Path) -> None:
    """Complete the records and the history of the executed project at `root`, and clone it to `directory`."""
    copy_run_records(root)
    create_history(root)
    run_git(root, "clone", "--quiet", ".", directory)


def benchmark_clone_audit(directory: Path) -> None:
    """Print the wall time and the CPU time, including git's, of the audit in `directory`."""
    times_before = os.times()
    seconds = run_module(directory, "harness", "audit").seconds
    times = os.times()
    cpu_seconds = times.children_user + times.children_system
    cpu_seconds -= times_before.children_user + times_before.children_system
    print(
        f"audit of a clone, {REGISTRATION_COUNT} registrations and {COMMIT_COUNT} commits: {seconds:.1f} s, "
        f"{cpu_seconds:.1f} s of CPU, at load {os.getloadavg()[0]:.1f}",
        flush=True,
    )


def run_audit_benchmark(directory: Path) -> None:
    """Time only the audit of the clone in `directory`, which is created if it does not exist."""
    if not directory.exists():
        with create_project() as root:
            seal_and_execute(root)
            create_clone(root, directory)
    for _ in range(AUDIT_REPEAT_COUNT):
        benchmark_clone_audit(directory)


def run_benchmark(root: Path) -> None:
    seal_and_execute(root)
    rollout_count = EXECUTED_COUNT * CELL_COUNT * ITEM_COUNT
    report_command = "harness", "report", "--transcripts", "-k", "executed"
    benchmark_command(f"report with {rollout_count} transcripts", root, *report_command)
    benchmark_command(f"audit that also scores {rollout_count} logged rollouts", root, "harness", "audit")

    create_clone(root, root / "clone")
    label = f"audit of a clone, {REGISTRATION_COUNT} registrations and {COMMIT_COUNT} commits"
    benchmark_command(label, root / "clone", "harness", "audit")
    shutil.rmtree(root / "clone")

    duplicate_logs(root)
    for item_count in RESUMED_ITEM_COUNTS:
        benchmark_resume(root, item_count)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--audit", type=Path, metavar="DIRECTORY", help=run_audit_benchmark.__doc__)
    args = parser.parse_args()
    print(describe_machine(), flush=True)
    ENVIRONMENT["PYTHONPATH"] += os.pathsep + str(CHECKOUT / "tests" / "support")
    if args.audit:
        run_audit_benchmark(args.audit.resolve())
    else:
        with create_project() as project_root:
            run_benchmark(project_root)
