"""Simulated dose-response, clustered and sequential studies whose true answer is known."""

from dataclasses import dataclass

import numpy as np
from planted_outcomes import RANDOM_DIRECTIONS, RESAMPLE_COUNT
from scipy.stats import norm

from harness.instruments import StudyDesign
from harness.instruments.coupling import Coupling
from harness.registration.evaluation import StudyData, evaluate_analysis, evaluate_looks
from harness.registration.interim import list_looks
from harness.registration.model import CURRENT_METHOD
from harness.schema.calibration import Calibration
from harness.schema.outcomes import CellOutcomes, OutcomeTable, encode_scores, format_row_id
from harness.spec import MAIN_STUDY, Gates, Rule

BASELINE_RATE = 0.1
CHAT_EC50 = 10
LADDER = (2.5, 4, 6.3, 10, 16, 25, 40)
LOOKS = (50, 100, 150)
# The fraction of the top at a dose in units of the EC50. Each shape gives one half at 1.
SHAPES = {
    "Hill": lambda dose: 1 / (1 + dose**-3),
    "shallow Hill": lambda dose: 1 / (1 + dose**-2),
    "probit": lambda dose: norm.cdf(np.log(dose) / 0.5),
    "logistic": lambda dose: 1 / (1 + np.exp(-4 * (dose - 1))),
    "exponential": lambda dose: 1 - 0.5**dose,
    "ramp": lambda dose: min(dose / 2, 1),
}
UNDETERMINED_SHAPES = {
    "no effect": lambda dose: 0,
    "constant": lambda dose: 1,
    "falling": lambda dose: 1 / (1 + dose**3),
    "rising, then falling": lambda dose: np.exp(-(np.log(dose) ** 2)),
    "still rising": lambda dose: dose / 4,
    "one step": lambda dose: float(dose > 1.3),
}


def build_study(instrument, get_scores, doses=(4,), arm="induce", sample_count=1, cluster_size=None):
    """Return a study in which `get_scores(cell)` gives one score for each sample of each item, item by item."""
    design = StudyDesign(Calibration(layer=4, doses=doses), RANDOM_DIRECTIONS[:3], Gates(), CURRENT_METHOD)
    columns = []
    for cell in dict.fromkeys(instrument.list_cells(design)):
        values = get_scores(cell)
        if getattr(values, "dtype", None) == np.bool_:
            outcomes, scores = np.where(values, b"1", b"0").tobytes().decode(), None
        else:
            outcomes, scores = encode_scores(values)
        columns.append(CellOutcomes(cell=cell, outcomes=outcomes, scores=scores, coherent="1" * len(outcomes)))
    rows = [divmod(index, sample_count) for index in range(len(columns[0].outcomes))]
    table = OutcomeTable(
        items=tuple(format_row_id(f"{item:05}", sample_index) for item, sample_index in rows),
        columns=tuple(columns),
        clusters=tuple(str(item // cluster_size) for item, _ in rows) if cluster_size else None,
    )
    return StudyData(design, arm, table)


@dataclass(frozen=True)
class CurveScenario:
    """Two curves, of which the agent's has `potency` times the potency and `efficacy` times the top of chat's.

    Attributes:
        has_thresholds: Whether each item flips at a dose of its own in each frame, instead of anew at each dose.
    """

    shape: str = "Hill"
    agent_shape: str | None = None
    potency: float = 1.25
    efficacy: float = 0.8
    top: float = 0.7
    item_count: int = 200
    doses: tuple = LADDER
    has_thresholds: bool = False

    def get_effect(self, is_chat, dose):
        shapes = SHAPES | UNDETERMINED_SHAPES
        if is_chat:
            return self.top * shapes[self.shape](dose / CHAT_EC50)
        return self.efficacy * self.top * shapes[self.agent_shape or self.shape](self.potency * dose / CHAT_EC50)

    def simulate(self, instrument, rng):
        is_baseline_hit = {frame: rng.rand(self.item_count) < BASELINE_RATE for frame in instrument.frames}
        thresholds = {frame: rng.rand(self.item_count) for frame in instrument.frames}

        def sample_outcomes(cell):
            effect = self.get_effect(cell.is_chat, cell.dose) if cell.direction == "real" else 0
            quantiles = thresholds[cell.frame] if self.has_thresholds else rng.rand(self.item_count)
            return is_baseline_hit[cell.frame] | (quantiles < effect / (1 - BASELINE_RATE))

        return build_study(instrument, sample_outcomes, self.doses)


def measure_curves(instrument, scenario, study_count):
    rng, rule = np.random.RandomState(0), instrument.get_default_rule().replace(resamples=RESAMPLE_COUNT)
    studies = ({MAIN_STUDY: scenario.simulate(instrument, rng)} for _ in range(study_count))
    return [evaluate_analysis(instrument, rule, study, include_details=False) for study in studies]


def simulate_coupling(true_ratio, rng, item_count=200):
    """Return a study with a chat effect of 40 points, in which items flip independently."""
    is_baseline_hit = {frame: rng.rand(item_count) < BASELINE_RATE for frame in ("C0", "C3")}

    def sample_outcomes(cell):
        effect = 0.4 * (1 if cell.is_chat else true_ratio) if cell.direction == "real" else 0
        return is_baseline_hit[cell.frame] | (rng.rand(item_count) < effect / (1 - BASELINE_RATE))

    return build_study(Coupling(), sample_outcomes)


def measure_with_looks(true_ratio, study_count, resample_count=RESAMPLE_COUNT):
    rng, looks = np.random.RandomState(0), list_looks(Rule(interim=LOOKS, resamples=resample_count), 200)
    studies = ({MAIN_STUDY: simulate_coupling(true_ratio, rng)} for _ in range(study_count))
    return [evaluate_looks(Coupling(), looks, study, include_details=False) for study in studies]


def simulate_groups(instrument, rng, group_count, group_size, **grouping):
    """Return a study with an effect of 40 points in both frames, whose rows come in groups with a common effect."""

    def sample_outcomes(cell):
        rates = np.repeat(rng.beta(1.2, 1.8, group_count), group_size) if cell.direction == "real" else 0
        return rng.rand(group_count * group_size) < rates

    return build_study(instrument, sample_outcomes, **grouping)


def compute_coverage(measurements, true_value):
    """Return the share of the measurements with an estimate whose interval holds `true_value`."""
    estimated = [measurement for measurement in measurements if measurement.estimate is not None]
    is_covered = [
        (each.lower is None or each.lower <= true_value) and (each.upper is None or true_value <= each.upper)
        for each in estimated
    ]
    return np.mean(is_covered) if estimated else np.nan


def compute_saved_fraction(measurements):
    return 1 - np.mean([measurement.looks[-1].item_count for measurement in measurements]) / 200
