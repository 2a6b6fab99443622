"""Print the simulated coverage, bias and error rates of curves, clusters and interim looks, or time them."""

import argparse
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.optimize import brentq
from tabulate import tabulate

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "support"))

import curve_simulations as simulations
from curve_simulations import CurveScenario, compute_coverage, measure_curves
from planted_outcomes import evaluate_studies

from harness.instruments.coupling import Coupling
from harness.instruments.dose_response import Efficacy, EquivalentDose, Potency
from harness.instruments.effect import Effect

CHAT_DOSE = 8
CURVE_SCENARIOS = {
    "Hill, slope 3": CurveScenario(),
    "each item has its own threshold": CurveScenario(has_thresholds=True),
    "potency 2, agent's top 40 points": CurveScenario(potency=2, efficacy=4 / 7),
    "N = 60": CurveScenario(item_count=60),
    **{shape: CurveScenario(shape) for shape in simulations.SHAPES if shape != "Hill"},
    "exponential, doses 1.6 to 60": CurveScenario("exponential", doses=(1.6, 3, 5.5, 10, 18, 33, 60)),
    "probit in chat, ramp in the agent": CurveScenario("probit", "ramp"),
}


def print_table(rows: list[list[str]], headers: list[str]) -> None:
    print(tabulate(rows, headers, tablefmt="github"), end="\n\n", flush=True)


def find_equivalent_dose(scenario: CurveScenario) -> float:
    chat_effect = scenario.get_effect(True, CHAT_DOSE)
    return float(brentq(lambda dose: scenario.get_effect(False, dose) - chat_effect, 0.1, 100))


def print_curves(study_count: int) -> None:
    rows = []
    for name, scenario in CURVE_SCENARIOS.items():
        row = [name]
        for instrument, true_value in (
            (Potency(), scenario.potency),
            (Efficacy(), scenario.efficacy),
            (EquivalentDose(dose=CHAT_DOSE), find_equivalent_dose(scenario)),
        ):
            measurements = measure_curves(instrument, scenario, study_count)
            errors = np.array([each.estimate / true_value - 1 for each in measurements if each.estimate])
            if len(row) == 1:
                row.append(f"{len(errors) / study_count:.0%}")
            coverage = compute_coverage(measurements, true_value)
            row.append(f"{coverage:.1%}, {np.median(errors):+.0%}, {np.mean(abs(errors) <= 0.2):.0%}")
        rows.append(row)
    print("Each instrument's column has its coverage, its median error, and the share of estimates within 20%.")
    print_table(rows, ["true curves", "with an estimate", "potency", "efficacy", "equivalent dose"])


def print_undetermined_curves(study_count: int) -> None:
    rows = []
    for shape in simulations.UNDETERMINED_SHAPES:
        measurements = measure_curves(Potency(), CurveScenario(agent_shape=shape, potency=1), study_count)
        rows.append([shape, f"{np.mean([each.estimate is not None for each in measurements]):.1%}"])
    print_table(rows, ["the agent's curve", "with an estimate"])


def print_clusters(study_count: int) -> None:
    rows = []
    for name, group_count, group_size, grouping in (
        ("20 clusters of 10", 20, 10, {"cluster_size": 10}),
        ("10 clusters of 20", 10, 20, {"cluster_size": 20}),
        ("50 items with 4 samples", 50, 4, {"sample_count": 4}),
    ):
        row = [name]
        for instrument, true_value in ((Coupling(), 1), (Effect(), 40)):
            for options in ({}, grouping):
                rng = np.random.RandomState(0)
                studies = (
                    simulations.simulate_groups(instrument, rng, group_count, group_size, **options)
                    for _ in range(study_count)
                )
                row.append(f"{compute_coverage([evaluate_studies(instrument, s) for s in studies], true_value):.1%}")
        rows.append(row)
    print_table(rows, ["coverage", "T, by row", "T, whole", "effect, by row", "effect, whole"])


def print_looks(study_count: int) -> None:
    rows = []
    for true_ratio in (1, 0.43, 1.45, 2):
        measurements = simulations.measure_with_looks(true_ratio, study_count, resample_count=10_000)
        rate = np.mean([each.verdict in ("AMPLIFY", "ATTENUATE") for each in measurements])
        rows.append([f"{true_ratio:g}", f"{rate:.1%}", f"{simulations.compute_saved_fraction(measurements):.0%}"])
    print_table(rows, ["true T", "directional verdicts", "rollouts saved"])


def print_times(study_count: int) -> None:
    rows = []
    for item_count in (40, 200, 5000):
        for invalid_count in (0, 2):
            scenario = replace(CurveScenario(has_thresholds=True), item_count=item_count)
            study = scenario.simulate(Potency(), np.random.RandomState(0))
            coherent = "0" * invalid_count + "1" * (item_count - invalid_count)
            columns = tuple(column.model_copy(update={"coherent": coherent}) for column in study.table.columns)
            study = study._replace(table=study.table.model_copy(update={"columns": columns}))
            start = time.perf_counter()
            evaluate_studies(Potency(), study, resamples=10_000)
            rows.append([str(item_count), str(invalid_count), f"{time.perf_counter() - start:.2f} s"])
    print_table(rows, ["items", "invalid in each cell", "potency, 7 doses and 10,000 resamples"])


TABLES = {
    "curves": print_curves,
    "undetermined": print_undetermined_curves,
    "clusters": print_clusters,
    "looks": print_looks,
    "times": print_times,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=TABLES)
    parser.add_argument("--studies", type=int, default=200, help="per scenario")
    args = parser.parse_args()
    for table_name in args.tables:
        TABLES[table_name](args.studies)
