"""Time `inspect eval` with the provider `verdicts` and with Inspect's own provider `hf`, on the same task and model.

Both decode greedily in float32, with all samples in one batch. Only `verdicts` is steered, in a run of its own.
"""

import argparse
import json
import shutil
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from inspect_ai.log import EvalLog, list_eval_logs, read_eval_log
from tabulate import tabulate

from benchmarks.agents import DOSE, LAYER, MODEL
from benchmarks.common import CHECKOUT, create_project, describe_machine, run_module
from harness.directions.extraction import create_random_direction

HIDDEN_SIZE = 1024
MAX_TOKENS = 32
PROVIDERS = ("hf", "verdicts", "verdicts steered")
HEADERS = ("task", "provider", "process (s)", "evaluation (s)", "model calls", "output tokens", "equal replies")


def build_model_arguments(provider: str) -> dict[str, object]:
    arguments: dict[str, object] = {"revision": MODEL.revision, "dtype": MODEL.dtype, "device": "cpu"}
    if provider == "hf":
        # This provider passes a call's name as `function`, on which the model's own template raises an exception.
        template = Path(hf_hub_download(MODEL.id, "chat_template.jinja", revision=MODEL.revision)).read_text()
        template = template.replace(
            "set tool_call = tool_call.function",
            'set tool_call = {"name": tool_call.function, "arguments": tool_call.arguments}',
        )
        arguments |= {"do_sample": False, "chat_template": template}
    elif provider == "verdicts steered":
        arguments |= {"vector": "vector.npy", "layer": LAYER, "dose": DOSE}
    return arguments


def run_evaluation(root: Path, task_name: str, sample_count: int, provider: str) -> tuple[float, EvalLog]:
    """Return the duration in seconds of the `inspect eval` process, and its log."""
    (root / "model.json").write_text(json.dumps(build_model_arguments(provider)))
    log_directory = root / "logs" / task_name / provider
    seconds, _ = run_module(
        root,
        "inspect_ai._cli.main",
        "eval",
        f"inspect_tasks.py@{task_name}",
        f"-Tcount={sample_count}",
        f"--model={provider.split()[0]}/{MODEL.id}",
        "--model-config=model.json",
        f"--max-tokens={MAX_TOKENS}",
        f"--max-connections={sample_count}",
        f"--log-dir={log_directory}",
        "--display=none",
    )
    (log,) = map(read_eval_log, list_eval_logs(str(log_directory)))
    if log.error:
        raise SystemExit(log.error.message)
    return seconds, log


def list_replies(log: EvalLog) -> list[str]:
    return [sample.output.completion.strip() for sample in log.samples]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", choices=("chat", "agent"), default=("chat", "agent"))
    parser.add_argument("--providers", nargs="+", choices=PROVIDERS, default=PROVIDERS)
    parser.add_argument("--samples", type=int, choices=range(1, 33), default=12, metavar="1-32")
    args = parser.parse_args()
    rows = []
    with create_project() as root:
        shutil.copy(CHECKOUT / "benchmarks" / "inspect_tasks.py", root)
        np.save(root / "vector.npy", create_random_direction(0, 1, HIDDEN_SIZE))
        for task_name in args.tasks:
            first_replies = None
            for provider in args.providers:
                seconds, log = run_evaluation(root, task_name, args.samples, provider)
                first_replies = first_replies or list_replies(log)
                events = [event for sample in log.samples for event in sample.events]
                duration = max(event.timestamp for event in events) - min(event.timestamp for event in events)
                call_count = sum(event.event == "model" for event in events)
                token_count = sum(usage.output_tokens for usage in log.stats.model_usage.values())
                equal_count = sum(map(str.__eq__, first_replies, list_replies(log)))
                rows.append(
                    (task_name, provider, seconds, duration.total_seconds(), call_count, token_count, equal_count)
                )
    print(f"{describe_machine()}; {args.samples} samples")
    print(tabulate(rows, HEADERS, "github", floatfmt=".1f"))


if __name__ == "__main__":
    main()
