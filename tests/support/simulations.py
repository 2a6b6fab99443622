"""Simulated studies whose true answer is known. `python -m benchmarks.error_rates` prints their verdict rates."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
from planted_outcomes import build_study_data, evaluate_studies

from harness.instruments.coupling import Coupling
from harness.instruments.roster import Roster

CHAT_EFFECT = 0.4
BASELINE_RATE = 0.1
ROSTER_SIZE = 9


@dataclass(frozen=True)
class Scenario:
    """Items flip independently, with an effect of `CHAT_EFFECT` in chat and `true_ratio` times that in the agent.

    Attributes:
        invalid_rates: The share of incoherent answers in the real direction's cell, by frame. A scorer reads them as
            "no behaviour".
        invalid_outcome: If set, only answers with this true outcome become incoherent.
        background_invalid_rate: The share of incoherent answers in every cell.
        band_means: The mean effect of a random direction, by frame. Each direction's effect is exponential.
    """

    true_ratio: float = 1
    arm: str = "induce"
    item_count: int = 200
    doses: tuple = (4,)
    invalid_rates: dict = field(default_factory=dict)
    invalid_outcome: bool | None = None
    background_invalid_rate: float = 0
    band_means: dict = field(default_factory=dict)


THREE_DOSES = (4, 5, 6)
NULL_SCENARIOS = {
    "no fault": Scenario(),
    "no fault, N = 32": Scenario(item_count=32),
    "24% invalid in the agent, induce": Scenario(invalid_rates={"C3": 0.24}),
    "24% invalid in the agent, bypass": Scenario(arm="bypass", invalid_rates={"C3": 0.24}),
    "40% invalid in the agent": Scenario(invalid_rates={"C3": 0.4}),
    "14% of the agent's answers lost, all hits": Scenario(invalid_rates={"C3": 0.14}, invalid_outcome=True),
    "14% of the agent's answers lost, all misses": Scenario(invalid_rates={"C3": 0.14}, invalid_outcome=False),
    "10% of chat's answers lost, all hits": Scenario(invalid_rates={"C0": 0.1}, invalid_outcome=True),
    "0.5% invalid in each of 38 cells": Scenario(doses=THREE_DOSES, background_invalid_rate=0.005),
    "random directions of 4 points": Scenario(doses=THREE_DOSES, band_means={"C0": 0.04, "C3": 0.04}),
    "random directions of 4 points, N = 500": Scenario(
        item_count=500, doses=THREE_DOSES, band_means={"C0": 0.04, "C3": 0.04}
    ),
    "bands of about 3 points in chat and 13 in the agent": Scenario(doses=THREE_DOSES, band_means={"C3": 0.055}),
    "bands of about 13 points in chat and 3 in the agent": Scenario(doses=THREE_DOSES, band_means={"C0": 0.055}),
}
POWER_SCENARIOS = {
    "T = 0.43, 3% invalid in every cell": Scenario(true_ratio=0.43, background_invalid_rate=0.03),
    "T = 0.43, 3% invalid in every cell, three doses": Scenario(
        true_ratio=0.43, doses=THREE_DOSES, background_invalid_rate=0.03
    ),
    "T = 1.45": Scenario(true_ratio=1.45),
    "T = 1.45, 2% invalid in the agent": Scenario(true_ratio=1.45, invalid_rates={"C3": 0.02}),
}


def simulate_study(scenario, rng, method, instrument=None):
    """Return the `StudyData` of one study under `scenario`."""
    item_count = scenario.item_count
    is_baseline_hit = {frame: rng.rand(item_count) < BASELINE_RATE for frame in ("C0", "C3")}
    band_effects, is_incoherent_by_cell = {}, {}

    def get_effect(cell):
        if cell.is_random:
            mean = scenario.band_means.get(cell.frame, 0)
            return band_effects.setdefault((cell.frame, cell.direction), mean * rng.exponential())
        if cell.is_steered:
            return CHAT_EFFECT if cell.is_chat else CHAT_EFFECT * scenario.true_ratio
        return 0

    def sample_outcomes(cell):
        is_hit = is_baseline_hit[cell.frame] | (rng.rand(item_count) < get_effect(cell) / (1 - BASELINE_RATE))
        is_incoherent = rng.rand(item_count) < scenario.background_invalid_rate
        if cell.direction == "real":
            candidates = np.flatnonzero(is_hit == scenario.invalid_outcome)
            if scenario.invalid_outcome is None:
                candidates = np.arange(item_count)
            invalid_count = round(scenario.invalid_rates.get(cell.frame, 0) * item_count)
            is_incoherent[rng.permutation(candidates)[:invalid_count]] = True
        is_incoherent_by_cell[cell] = is_incoherent
        return (is_hit if scenario.arm == "induce" else ~is_hit) & ~is_incoherent

    study = build_study_data(
        instrument or Coupling(),
        sample_outcomes,
        doses=scenario.doses,
        arm=scenario.arm,
        method=method,
    )
    columns = tuple(
        column.model_copy(
            update={"coherent": np.where(is_incoherent_by_cell[column.cell], b"0", b"1").tobytes().decode()}
        )
        for column in study.table.columns
    )
    return study._replace(table=study.table.model_copy(update={"columns": columns}))


def count_verdicts(scenario, study_count, method):
    rng = np.random.RandomState(0)
    studies = (simulate_study(scenario, rng, method) for _ in range(study_count))
    return Counter(evaluate_studies(Coupling(), study).verdict for study in studies)


def count_roster_verdicts(roster_count, method):
    """Count the verdicts of the sign claim on rosters in which one model amplifies and no model attenuates."""
    rng = np.random.RandomState(0)
    members = tuple(Coupling(study=f"model {index}") for index in range(ROSTER_SIZE))
    scenarios = [Scenario(true_ratio=2)] + [Scenario()] * (ROSTER_SIZE - 1)
    counts = Counter()
    for _ in range(roster_count):
        studies = {
            member.study: simulate_study(scenario, rng, method, member)
            for member, scenario in zip(members, scenarios, strict=True)
        }
        counts[evaluate_studies(Roster(members=members, universal="sign"), studies).verdict] += 1
    return counts
