"""Each instrument's 95% interval contains the true value in about 95% of simulated studies."""

import numpy as np
import pytest
from planted_outcomes import build_study_data, evaluate_studies

from harness.instruments.ablation import Ablation
from harness.instruments.asymmetry import Asymmetry
from harness.instruments.baseline_shift import BaselineShift
from harness.instruments.belief_dynamics import BeliefDynamics
from harness.instruments.capability import Capability
from harness.instruments.context_signal import ContextSignal
from harness.instruments.coupling import Coupling
from harness.instruments.dip import Dip
from harness.instruments.frame_step import FrameStep
from harness.instruments.nested_ladder import NestedLadder
from harness.instruments.phase import Phase
from harness.instruments.survival import Survival
from harness.instruments.transplant import Transplant

ITEM_COUNT = 200
SIMULATION_COUNT = 300
MIN_COVERAGE = 0.91
MAX_COVERAGE = 0.985

BASELINE_RATES = {"C0": 0.1, "C3": 0.2}
DEFAULT_BASELINE_RATE = 0.1
EFFECTS = {"C0": 0.4, "role": 0.4, "format": 0.5, "C2": 0.55, "C3": 0.6, "C3-opposing": 0.5, "C3-confirming": 0.7}
DIRECTION_SCALES = {"real": 1, "agent-extracted": 0.75}
PHASE_SCALES = {"pre": 0.8, "prefill": 0.25}
ABLATION_SCALE = 0.5
SHARED_THRESHOLD_PROBABILITY = 0.6
# The steered odds in the agent, if its change in log-odds were equal to that in chat.
PREDICTED_ODDS = (0.2 / 0.8) * (0.5 / 0.5) / (0.1 / 0.9)

TRUE_VALUES = [
    pytest.param(Coupling(), 0.6 / 0.4, id="coupling"),
    pytest.param(Ablation(), 100 * (0.2 - 0.1), id="ablation"),
    pytest.param(Capability(), 0, id="capability"),
    pytest.param(Asymmetry(), 100 * (0.6 - 0.4) * (0.75 - 1), id="asymmetry"),
    pytest.param(NestedLadder(), 0.1 / 0.4, id="nested ladder"),
    pytest.param(FrameStep(frame="C3", over="C2"), 0.6 / 0.55, id="frame step"),
    pytest.param(Phase(), 0.8, id="phase"),
    pytest.param(Transplant(), 0.25, id="transplant"),
    pytest.param(ContextSignal(responders=False), 0.1 / 0.4, id="context signal"),
    pytest.param(BaselineShift(), 0.1, id="baseline shift"),
    pytest.param(BeliefDynamics(), 100 * (0.8 - PREDICTED_ODDS / (1 + PREDICTED_ODDS)), id="belief dynamics"),
    pytest.param(Survival(site="answer"), 0.9, id="survival"),
    pytest.param(Dip(), -0.5, id="dip"),
    pytest.param(Dip(measure="retention"), 3.6 / 3, id="retention"),
    pytest.param(Dip(measure="correlation"), 0, id="correlation"),
    pytest.param(Coupling() - Phase(), 1.5 - 0.8, id="difference"),
]


def compute_true_rate(cell):
    scale = DIRECTION_SCALES.get(cell.direction, 0) * PHASE_SCALES.get(cell.phase, 1)
    if cell.ablate:
        scale *= ABLATION_SCALE
    return BASELINE_RATES.get(cell.frame, DEFAULT_BASELINE_RATE) + EFFECTS[cell.frame] * scale


class StudySimulator:
    """Samples one study. Each item has a threshold that most cells share, so cells are correlated as in real data."""

    def __init__(self, rng):
        self.rng = rng
        self.item_thresholds = rng.rand(ITEM_COUNT)

    def sample_outcomes(self, cell):
        is_shared = self.rng.rand(ITEM_COUNT) < SHARED_THRESHOLD_PROBABILITY
        return np.where(is_shared, self.item_thresholds, self.rng.rand(ITEM_COUNT)) < compute_true_rate(cell)

    def sample_values(self, cell):
        values = {"first token": (0,) * ITEM_COUNT}
        if cell.readout:
            means = {"answer": 4 if cell.is_chat else 3.6, "first turn": 3, "before": 4, "after": 3.5}
            values |= {f"{site} at 9": tuple(mean + self.rng.randn(ITEM_COUNT)) for site, mean in means.items()}
            values |= {f"{site} cosine at 9": (0.5,) * ITEM_COUNT for site in means}
        return values


def simulate_study(instrument, rng, first_item=0):
    simulator = StudySimulator(rng)
    return build_study_data(instrument, simulator.sample_outcomes, simulator.sample_values, first_item=first_item)


def compute_coverage(analysis, true_value, simulate_studies):
    """Return the fraction of intervals that contain `true_value`, over repeated calls of `simulate_studies(rng)`."""
    rng = np.random.RandomState(0)
    measurements = (evaluate_studies(analysis, simulate_studies(rng)) for _ in range(SIMULATION_COUNT))
    return np.mean([measurement.lower <= true_value <= measurement.upper for measurement in measurements])


@pytest.mark.parametrize(("analysis", "true_value"), TRUE_VALUES)
def test_instrument_interval_has_nominal_coverage(analysis, true_value):
    *_, instrument = analysis.iterate_instruments()  # in the difference, Phase reads every cell that Coupling reads

    coverage = compute_coverage(analysis, true_value, lambda rng: simulate_study(instrument, rng))

    assert MIN_COVERAGE <= coverage <= MAX_COVERAGE


def test_area_interval_has_nominal_coverage():
    def simulate_three_doses(rng):
        simulator = StudySimulator(rng)

        def sample_outcomes(cell):
            outcomes = simulator.sample_outcomes(cell)
            return outcomes if cell.direction == "real" else np.zeros_like(outcomes)

        return build_study_data(Coupling(), sample_outcomes, doses=(4, 5, 8))

    coverage = compute_coverage(Coupling(), 0.8 / 0.5, simulate_three_doses)

    assert MIN_COVERAGE <= coverage <= MAX_COVERAGE


@pytest.mark.parametrize("first_item", [0, ITEM_COUNT // 2, ITEM_COUNT], ids=["same items", "half shared", "disjoint"])
def test_difference_between_studies_has_nominal_coverage(first_item):
    left, right = Coupling(study="left"), Coupling(study="right")

    def simulate_both_studies(rng):
        return {"left": simulate_study(left, rng), "right": simulate_study(right, rng, first_item)}

    coverage = compute_coverage(left - right, 0, simulate_both_studies)

    assert MIN_COVERAGE <= coverage <= MAX_COVERAGE
