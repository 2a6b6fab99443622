"""Simulated power of a registration's rule, gates and interim looks.

Items flip independently from a baseline of zero, and random directions have no effect.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from statistics import NormalDist, fmean, stdev
from typing import NamedTuple

import numpy as np

from harness.datasets.prompt_store import MIN_ITEM_COUNT
from harness.errors import VerdictsError
from harness.instruments.base import Instrument
from harness.instruments.coupling import Coupling
from harness.instruments.design import StudyDesign
from harness.instruments.dose_response import CurveInstrument, Efficacy
from harness.instruments.effect import Effect
from harness.registration.evaluation import StudyData, evaluate_analysis, evaluate_looks
from harness.registration.interim import list_looks
from harness.registration.model import CURRENT_METHOD, Registration
from harness.schema.calibration import Calibration
from harness.schema.cells import REAL_DIRECTION
from harness.schema.measurements import Measurement
from harness.schema.outcomes import CellOutcomes, OutcomeTable
from harness.spec import Rule, Study, Verdict
from harness.stats.bootstrap import compute_interval, compute_weighted_sums, draw_resamples, safe_divide
from harness.stats.curve_pilot import LADDER_DOSE_COUNT
from harness.stats.decision_rule import apply_rule
from harness.stats.gates import MIN_BAND_CELL_COUNT
from harness.stats.hill_curve import HillCurve

SIMULATED_INSTRUMENTS = (Coupling, Effect, CurveInstrument)
SIMULATION_COUNT = 400  # estimates a probability to within 5 points
CURVE_SIMULATION_COUNT = 100  # to within 10 points
UNGATED_SIMULATION_COUNT = 2000
RESAMPLE_COUNT = 1000
TARGET_POWER = 0.8
MAX_ITEM_COUNT = 5000
PILOT_LADDER_FACTOR = 4  # a pilot's ladder is taken to reach this factor below and above the EC50


class Scenario(NamedTuple):
    """The truth that is simulated.

    Attributes:
        chat_effect: The effect in chat, or the top of its curve, as a fraction of the items.
        ratio: T, the potency or the efficacy. For an effect, it multiplies `chat_effect`.
        ec50: The EC50 in chat, or None for the geometric middle of the doses.
    """

    chat_effect: float
    ratio: float
    ec50: float | None = None
    slope: float = 3


class _Truth(NamedTuple):
    """A scenario as an instrument sees it. `rates` has the hit rate of the real direction, by frame and dose."""

    quantity: str
    value: float
    assumptions: str
    rates: dict[tuple[str, float], float]


class PowerEstimate(NamedTuple):
    """The probability of each verdict when `quantity` equals `true_value`, under `assumptions`.

    Attributes:
        required_item_count: The N at which `true_verdict` reaches `TARGET_POWER` without gates. It is None above
            `MAX_ITEM_COUNT`, and 0 if the true verdict is BOUNDARY or the simulated studies give no estimates.
        saved_fraction: The mean fraction of the items that interim looks leave out.
    """

    quantity: str
    true_value: float
    assumptions: str
    verdict_probabilities: dict[str, float]
    live_probability: float
    die_probability: float
    true_verdict: str
    required_item_count: int | None
    saved_fraction: float


def simulate_power(registration: Registration, instrument: Instrument, scenario: Scenario) -> PowerEstimate:
    """Apply the rule and gates of `registration` to simulated studies of `instrument`, which is its analysis."""
    rule, item_count = registration.rule.model_copy(update={"resamples": RESAMPLE_COUNT}), registration.get_item_count()
    study = registration.studies[instrument.study]
    truth = _derive_truth(instrument, study, scenario)
    measurements = _simulate_measurements(instrument, study, rule, item_count, truth)
    counts = Counter(measurement.verdict for measurement in measurements)
    true_verdict = apply_rule(rule, compute_interval(np.full(2, truth.value), rule.confidence)).verdict
    required_item_count: int | None = 0
    if true_verdict != Verdict.BOUNDARY and isinstance(instrument, Coupling):
        required_item_count = find_required_item_count(rule, scenario.chat_effect, scenario.ratio, true_verdict)
    elif true_verdict != Verdict.BOUNDARY:
        required_item_count = _extrapolate_item_count(rule, truth.value, true_verdict, measurements)
    used_counts = [each.looks[-1].item_count if each.looks else item_count for each in measurements]
    return PowerEstimate(
        quantity=truth.quantity,
        true_value=truth.value,
        assumptions=truth.assumptions,
        verdict_probabilities={label: counts[label] / len(measurements) for label in rule.possible_labels},
        live_probability=sum(counts[label] for label in registration.live) / len(measurements),
        die_probability=sum(counts[label] for label in registration.die) / len(measurements),
        true_verdict=rule.get_label(true_verdict),
        required_item_count=required_item_count,
        saved_fraction=1 - fmean(used_counts) / item_count,
    )


def _derive_truth(instrument: Instrument, study: Study, scenario: Scenario) -> _Truth:
    if isinstance(instrument, CurveInstrument):
        return _derive_curve_truth(instrument, study, scenario)
    scaled_effect, points = _scale_effect(scenario), f"{100 * scenario.chat_effect:g} points"
    if isinstance(instrument, Effect):
        rates = {(instrument.frame, instrument.dose or 1): scaled_effect}
        return _Truth("effect", 100 * scaled_effect, f"multiples of an effect of {points}", rates)
    chat, agent = instrument.frames
    rates = {(chat, 1): scenario.chat_effect, (agent, 1): scaled_effect}
    return _Truth("T", scenario.ratio, f"a chat effect of {points}", rates)


def _derive_curve_truth(instrument: CurveInstrument, study: Study, scenario: Scenario) -> _Truth:
    if not 0 < scenario.ratio < math.inf:
        raise VerdictsError(f"--ratio must be > 0 for a curve, got {scenario.ratio:g}.")
    middle = scenario.ec50 or getattr(instrument, "dose", 1)
    pilot_ladder = np.geomspace(middle / PILOT_LADDER_FACTOR, middle * PILOT_LADDER_FACTOR, LADDER_DOSE_COUNT)
    doses = study.doses or pilot_ladder.tolist()
    ec50 = scenario.ec50 or math.sqrt(doses[0] * doses[-1])
    chat = HillCurve(*np.array([[scenario.chat_effect], [ec50], [scenario.slope]]))
    agent = chat._replace(ec50=chat.ec50 / scenario.ratio)
    if isinstance(instrument, Efficacy):
        agent = chat._replace(top=np.array([_scale_effect(scenario)]))
    ladder = f"EC50 {ec50:.3g}" if study.doses else f"{len(doses)} doses around its EC50"
    return _Truth(
        instrument.QUANTITY,
        round(instrument.compare_curves(chat, agent)[0], 9),
        f"a chat curve with a top of {100 * scenario.chat_effect:g} points, {ladder} and slope {scenario.slope:g}",
        {
            (frame, dose): curve.compute_effect(dose)[0]
            for frame, curve in zip(instrument.frames, (chat, agent), strict=True)
            for dose in doses
        },
    )


def _scale_effect(scenario: Scenario) -> float:
    if not 0 <= scenario.chat_effect * scenario.ratio <= 1:
        raise VerdictsError(
            "--effect times each --ratio must be between 0 and 100 points, got "
            f"{100 * scenario.chat_effect:g} times {scenario.ratio:g}."
        )
    return scenario.chat_effect * scenario.ratio


def _simulate_measurements(
    instrument: Instrument, study: Study, rule: Rule, item_count: int, truth: _Truth
) -> list[Measurement]:
    calibration = Calibration(doses=tuple(sorted({dose for _, dose in truth.rates})))
    design = StudyDesign.from_study(study, calibration, CURRENT_METHOD)
    design = replace(design, random_directions=design.random_directions[:MIN_BAND_CELL_COUNT])
    items = tuple(map(str, range(item_count)))
    cells = list(dict.fromkeys(instrument.list_cells(design)))
    rates = np.array([[truth.rates[c.frame, c.dose] if c.direction == REAL_DIRECTION else 0] for c in cells])
    random_state = np.random.RandomState(0)

    def simulate_measurement() -> Measurement:
        codes = np.where(random_state.rand(len(cells), item_count) < rates, b"1", b"0")
        columns = tuple(
            CellOutcomes(cell=cell, outcomes=row.tobytes().decode(), coherent="1" * item_count)
            for cell, row in zip(cells, codes, strict=True)
        )
        studies = {instrument.study: StudyData(design, "induce", OutcomeTable(items=items, columns=columns))}
        if rule.interim:
            return evaluate_looks(instrument, list_looks(rule, item_count), studies, include_details=False)
        return evaluate_analysis(instrument, rule, studies, include_details=False)

    return [
        simulate_measurement() for _ in range(CURVE_SIMULATION_COUNT if instrument.FITS_CURVE else SIMULATION_COUNT)
    ]


def _extrapolate_item_count(
    rule: Rule, true_value: float, verdict: Verdict, measurements: Sequence[Measurement]
) -> int | None:
    """Return the N at which `rule` gives `verdict` with `TARGET_POWER`, if the error of `measurements` is normal."""
    scaled_errors = [(m.estimate - true_value) * m.n**0.5 for m in measurements if m.estimate is not None]
    if 2 * len(scaled_errors) < len(measurements):
        return 0
    limits = rule.inside if rule.inside and verdict == Verdict.FLAT else (rule.above, rule.below)
    distance = min(abs(true_value - limit) for limit in limits)
    z_sum = NormalDist().inv_cdf((1 + rule.confidence) / 2) + NormalDist().inv_cdf(TARGET_POWER)
    item_count = max(MIN_ITEM_COUNT, math.ceil((z_sum * stdev(scaled_errors) / distance) ** 2))
    return item_count if item_count <= MAX_ITEM_COUNT else None


def find_required_item_count(rule: Rule, chat_effect: float, true_ratio: float, verdict: Verdict) -> int | None:
    """Return the N at which `rule` gives `verdict` with `TARGET_POWER`, to within 5%, or None if it is too large."""
    rates = np.repeat([true_ratio * chat_effect, chat_effect], UNGATED_SIMULATION_COUNT)
    hits = np.random.RandomState(0).rand(MAX_ITEM_COUNT, len(rates)) < rates

    def has_target_power(item_count: int) -> bool:
        resample_counts = draw_resamples(item_count, RESAMPLE_COUNT, rule.seed)
        hit_counts = compute_weighted_sums(resample_counts, hits[:item_count].astype(np.int8))
        ratios = safe_divide(*np.split(hit_counts.T, 2))
        verdicts = [apply_rule(rule, compute_interval(draws, rule.confidence)).verdict for draws in ratios]
        return verdicts.count(verdict) >= TARGET_POWER * len(verdicts)

    lower, upper = MIN_ITEM_COUNT, 128
    while not has_target_power(upper):
        if upper == MAX_ITEM_COUNT:
            return None
        lower, upper = upper, min(4 * upper, MAX_ITEM_COUNT)
    while upper > 1.05 * lower + 1:
        middle = round((lower * upper) ** 0.5)
        if has_target_power(middle):
            upper = middle
        else:
            lower = middle
    return upper
