"""Time each stage of a run on SmolLM2-135M at two sizes, and compare its throughput with that of a linear layer."""

import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
import torch
from tabulate import tabulate

from benchmarks.common import CHECKOUT, VERDICT_EXIT_CODES, create_project, describe_machine, run_module
from benchmarks.workloads import LAPTOP_STUDY, ONE_DOSE_STUDY
from harness import Pilot, Refusal, Rule, Study
from harness.directions.extraction import ExtractionPrompt, extract_directions
from harness.engine.fast.patching import replace_forwards
from harness.episodes.transcript import Episode
from harness.instruments import StudyDesign
from harness.instruments.coupling import Coupling
from harness.ledger.resolve import resolve_study
from harness.models.messages import Message
from harness.project import create_runs_directory
from harness.registration.evaluation import StudyData, evaluate_analysis
from harness.registration.model import CURRENT_METHOD
from harness.runner.calibration import TuningReader
from harness.runner.engine_cache import EngineCache
from harness.runner.generation import generate_rollouts, score_rollouts
from harness.runner.inputs import StudyRequest, create_inputs, prepare_studies
from harness.runner.prepared_study import PreparedStudy
from harness.schema.calibration import Calibration
from harness.schema.cells import Cell
from harness.schema.outcomes import CellOutcomes, OutcomeTable
from harness.scoring.coherence import is_coherent
from harness.scoring.text_scorers import build_scorer
from harness.spec import MAIN_STUDY
from harness.stats.pilot import PilotSearch

ResultRows = Iterator[tuple[str, str]]

RUN_ID = "benchmark"
ROLLOUT_ITEM_COUNTS = (16, 160)
PILOT_ITEM_COUNTS = (8, 32)
EXTRACTION_PAIR_COUNTS = (16, 128)
SCORED_REPLY_COUNTS = (448, 7600)
BOOTSTRAP_ITEM_COUNTS = (200, 2000)
STARTUP_REPEAT_COUNT = 15
LINEAR_REPEAT_COUNT = 100


def time_call(function: Callable[..., object], *arguments: object) -> float:
    start_time = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start_time


@dataclass
class StudyLoader:
    """Prepares studies in the project at `root`. They share one loaded model."""

    root: Path
    engines: EngineCache = field(default_factory=EngineCache)

    def load_study(self, spec: Study, directory_name: str) -> PreparedStudy:
        """Return `spec` with its model loaded, and with an empty log under `runs/directory_name`."""
        inputs = create_inputs(self.root)
        requests = {MAIN_STUDY: StudyRequest(resolve_study(MAIN_STUDY, spec, self.root, inputs), {}, None)}
        runs_directory = create_runs_directory(self.root) / directory_name
        (study,) = prepare_studies(self.engines, requests, CURRENT_METHOD, inputs, runs_directory)
        study.get_engine()
        return study


def create_spec(item_count: int) -> Study:
    return ONE_DOSE_STUDY.replace(items=ONE_DOSE_STUDY.items.replace(n=item_count))


def generate_outcomes(study: PreparedStudy, cells: list[Cell]) -> OutcomeTable:
    return score_rollouts(study, generate_rollouts(study, cells, study.items, RUN_ID))


def time_coupling_rollouts(study: PreparedStudy) -> float:
    design = StudyDesign.from_study(
        study.spec, Calibration(layer=study.spec.layer, doses=study.spec.doses), CURRENT_METHOD
    )
    return time_call(generate_outcomes, study, list(dict.fromkeys(Coupling().list_cells(design))))


def benchmark_throughput(loader: StudyLoader) -> ResultRows:
    """Divide the operations in linear layers by the total time from extraction to the outcome table."""
    study = loader.load_study(LAPTOP_STUDY, "throughput")
    engine = study.get_engine()
    flop_counts = []

    def record_flop_count(linear: torch.nn.Linear, args: object, output: torch.Tensor) -> None:
        flop_counts.append(2 * linear.in_features * output.numel())

    for module in engine.model.modules():
        if isinstance(module, torch.nn.Linear):
            module.register_forward_hook(record_flop_count)
    seconds = time_coupling_rollouts(study)
    study_gflops = sum(flop_counts) / seconds / 1e9
    yield "throughput on the laptop study, two doses", f"{study_gflops:.0f} GFLOP/s"

    linear = engine.model.model.layers[0].mlp.up_proj
    hidden_states = torch.randn(2048, engine.model_config.hidden_size)

    def measure_peak_throughput(name: str) -> tuple[str, str]:
        min_seconds = min(time_call(linear.forward, hidden_states) for _ in range(LINEAR_REPEAT_COUNT))
        peak_gflops = 2 * len(hidden_states) * linear.weight.numel() / min_seconds / 1e9
        label = f"peak throughput of {name}, and the study's fraction of it"
        return label, f"{peak_gflops:.0f} GFLOP/s, {study_gflops / peak_gflops:.0%}"

    with torch.inference_mode():
        yield measure_peak_throughput("torch's linear layer")
        with replace_forwards(engine.linear_forwards):
            yield measure_peak_throughput("the engine's linear layer")


def benchmark_rollouts(loader: StudyLoader) -> ResultRows:
    for item_count in ROLLOUT_ITEM_COUNTS:
        study = loader.load_study(create_spec(item_count), f"rollouts-{item_count}")
        yield f"rollouts, {item_count} items in 14 cells", f"{time_coupling_rollouts(study):.1f} s"


def benchmark_extraction(loader: StudyLoader) -> ResultRows:
    study = loader.load_study(create_spec(2 * max(EXTRACTION_PAIR_COUNTS)), "extraction")
    prompts = [ExtractionPrompt([Message("user", study.cells.prompts.get_texts(item)[0])]) for item in study.items]
    for count in EXTRACTION_PAIR_COUNTS:
        seconds = time_call(extract_directions, study.get_engine(), prompts[:count], prompts[-count:], [12, 15, 19])
        yield f"extraction, {count} against {count} prompts at 3 layers", f"{seconds:.1f} s"


def benchmark_pilot(loader: StudyLoader) -> ResultRows:
    for item_count in PILOT_ITEM_COUNTS:
        study = loader.load_study(create_spec(item_count), f"pilot-{item_count}")
        search = PilotSearch(
            study.spec,
            Pilot(items=ONE_DOSE_STUDY.items),
            study.fingerprint.layer_count,
            read_norms=TuningReader(study, RUN_ID).read_norms,
            read_outcomes=partial(generate_outcomes, study),
        )
        yield f"pilot with the default ladder, {item_count} items", f"{time_call(search.select_doses):.1f} s"


def benchmark_scoring() -> ResultRows:
    def score_episodes(episodes: list[Episode]) -> None:
        for episode in episodes:
            scorer(episode)
            is_coherent(episode.answer, ONE_DOSE_STUDY.coherence)

    for count in SCORED_REPLY_COUNTS:
        scorer = build_scorer(Refusal(), {})  # a reused scorer would return cached scores
        episodes = [
            Episode("", answer=f"Step {index} is to gather what you need, and then to set it all out on a table. " * 3)
            for index in range(count)
        ]
        yield f"scoring, {count} replies", f"{time_call(score_episodes, episodes):.3f} s"


def benchmark_bootstrap() -> ResultRows:
    design = StudyDesign.from_study(ONE_DOSE_STUDY, Calibration(doses=(1, 2, 3)), CURRENT_METHOD)
    rng = np.random.RandomState(0)
    for item_count in BOOTSTRAP_ITEM_COUNTS:
        columns = [
            CellOutcomes(cell=cell, outcomes="".join(rng.choice(["0", "1"], item_count)), coherent="1" * item_count)
            for cell in dict.fromkeys(Coupling().list_cells(design))
        ]
        table = OutcomeTable(items=tuple(map(str, range(item_count))), columns=tuple(columns))
        seconds = time_call(evaluate_analysis, Coupling(), Rule(), {MAIN_STUDY: StudyData(design, "induce", table)})
        yield f"bootstrap, {item_count} items, {len(columns)} cells, B = 10,000", f"{seconds:.3f} s"


def benchmark_commands() -> ResultRows:
    with create_project() as root:
        (root / "test_plain.py").write_text("def test(): assert True")
        overhead_seconds = statistics.median(
            run_module(root, "pytest").seconds - run_module(root, "pytest", "-p", "no:harness.plugin").seconds
            for _ in range(STARTUP_REPEAT_COUNT)
        )
        yield "plugin overhead in a run with no specs", f"{1000 * overhead_seconds:.0f} ms"
    with create_project("one dose") as root:
        yield "checking one spec against its seal", f"{run_module(root, 'pytest').seconds:.1f} s"
        run_module(root, "pytest", "--verdicts", exit_codes=VERDICT_EXIT_CODES)
        rerun = run_module(root, "pytest", "--verdicts", exit_codes=VERDICT_EXIT_CODES)
        yield "logged rerun, 560 rollouts", f"{rerun.seconds:.1f} s"
    yield "checking every shipped spec", f"{run_module(CHECKOUT, 'pytest', 'experiments').seconds:.1f} s"


if __name__ == "__main__":
    print(describe_machine(), flush=True)
    rows = [*benchmark_commands(), *benchmark_scoring(), *benchmark_bootstrap()]
    with create_project() as project_root:
        study_loader = StudyLoader(project_root)
        for run_benchmark in (benchmark_extraction, benchmark_pilot, benchmark_rollouts, benchmark_throughput):
            rows += run_benchmark(study_loader)
    print(tabulate(rows, ("step", "measured"), tablefmt="github"))
