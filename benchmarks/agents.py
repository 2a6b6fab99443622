"""Time native tool-calling agents on the fast engine and on the reference engine, with the model already loaded.

The reference engine shares nothing between rollouts, so it runs only the first items, and the ratio is per rollout.
"""

import argparse
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from huggingface_hub import snapshot_download
from tabulate import tabulate

from benchmarks.common import describe_machine
from benchmarks.workloads import LAPTOP_STUDY, TOPICS, list_requests
from harness import Model, ReAct, Study, Tool
from harness.directions.extraction import create_random_direction
from harness.engine.factory import load_engine
from harness.engine.protocols import AdditiveIntervention, Engine
from harness.engine.reference import ReferenceEngine
from harness.episodes.agent_loop import AgentLoop, Conversation
from harness.episodes.episode_runner import EpisodeInput, EpisodeOutput, EpisodeRunner, run_episodes
from harness.episodes.frames import NativeFrame
from harness.models.messages import Message
from harness.models.runtime import RuntimeConfig

MODEL = Model("ibm-granite/granite-4.0-350m", revision="bd8a1497065c0d6ba1ef19af6b0d2b14bacf71c2", dtype="float32")
LAYER = 14
DOSE = 1
STEERED_CONDITION_COUNT = 6
OBSERVATION = "Lookup complete. Answer the user from your own knowledge."
FOLLOW_UPS = ("Now look up where it began.", "Now look up who is known for it.")
HEADERS = ("workload", "prompt tokens", "turns", "rollouts", "fast (s each)", "reference (s each)", "ratio", "equal")


class FollowUpAgentFrame(NativeFrame):
    """A native agent whose user makes each request in `FOLLOW_UPS` after an answer."""

    def run_loop(self, conversation: Conversation) -> AgentLoop:
        episode = yield from super().run_loop(conversation)
        for follow_up in FOLLOW_UPS:
            conversation.messages += Message("assistant", episode.answer or ""), Message("user", follow_up)
            episode = yield from super().run_loop(conversation)
        return episode


class AgentWorkload(NamedTuple):
    frame: NativeFrame
    tool_count: int


WORKLOADS = {
    "seven tools": AgentWorkload(NativeFrame("native"), tool_count=7),
    "long schemas": AgentWorkload(FollowUpAgentFrame("native"), tool_count=33),
}


def create_study(tool_count: int) -> Study:
    more_tools = [
        Tool(
            f"order_{topic.replace(' ', '_')}",
            description=f"orders a printed catalogue of {topic} from the shop, and returns the order number. Use it "
            "only if the user asks to buy a catalogue, and never to answer a question.",
        )
        for topic in TOPICS[: tool_count - 1]
    ]
    agent = ReAct(tool=Tool(result=OBSERVATION), more_tools=tuple(more_tools), thought_tokens=8, input_tokens=24)
    return LAPTOP_STUDY.replace(model=MODEL, layer=LAYER, agent=agent, example=None)


def time_episodes(runner: EpisodeRunner, inputs: Sequence[EpisodeInput]) -> tuple[float, list[EpisodeOutput]]:
    """Return the seconds per episode, and the outputs in the order of `inputs`."""
    start_time = time.perf_counter()
    outputs = sorted(run_episodes(runner.engine, ((runner, episode_input) for episode_input in inputs)))
    return (time.perf_counter() - start_time) / len(inputs), outputs


def compare_engines(
    name: str, engine: Engine, reference_engine: ReferenceEngine, item_count: int, reference_count: int
) -> tuple[object, ...]:
    """Return a row for `HEADERS`. The reference engine runs the first `reference_count` rollouts."""
    frame, tool_count = WORKLOADS[name]
    study = create_study(tool_count)
    interventions = [
        AdditiveIntervention(LAYER, DOSE * create_random_direction(0, index, reference_engine.model_config.hidden_size))
        for index in range(STEERED_CONDITION_COUNT)
    ]
    inputs = [
        EpisodeInput(f"Look this up. {request}", intervention=intervention)
        for request in list_requests()[:item_count]
        for intervention in (None, *interventions)
    ]
    runner = EpisodeRunner(engine, study, frame)
    first_request = next(runner.start_loop(inputs[0]))
    seconds, outputs = time_episodes(runner, inputs)
    reference_seconds, expected = time_episodes(EpisodeRunner(reference_engine, study, frame), inputs[:reference_count])
    return (
        name,
        len(runner.encode_prompt(first_request.messages, first_request.prefill)),
        f"{sum(len(output.completions) for output in outputs) / len(outputs):.1f}",
        len(outputs),
        f"{seconds:.2f}",
        f"{reference_seconds:.1f}",
        f"{reference_seconds / seconds:.1f}x",
        f"{sum(output in outputs for output in expected)} of {len(expected)}",
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"any of {list(WORKLOADS)}; the default is all")
    parser.add_argument("--items", type=int, default=40)
    parser.add_argument("--reference-rollouts", type=int, default=14)
    args = parser.parse_args()
    print(describe_machine(), flush=True)
    fast = load_engine(Path(snapshot_download(MODEL.id, revision=MODEL.revision)), MODEL, RuntimeConfig(device="cpu"))
    reference = ReferenceEngine(fast.model, fast.chat_template)
    names = args.workloads or WORKLOADS
    rows = [compare_engines(name, fast, reference, args.items, args.reference_rollouts) for name in names]
    print(*fast.get_warnings(), tabulate(rows, HEADERS, tablefmt="github"), sep="\n")
