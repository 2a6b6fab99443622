"""Method 2 on planted outcomes: invalid answers are missing data, and an undefined measurement is no verdict."""

import numpy as np
import pytest
from planted_outcomes import build_study_data, evaluate_studies, plant_hit_counts

from harness.instruments.ablation import Ablation
from harness.instruments.asymmetry import Asymmetry
from harness.instruments.baseline_shift import BaselineShift
from harness.instruments.belief_dynamics import BeliefDynamics
from harness.instruments.capability import Capability
from harness.instruments.context_signal import ContextSignal
from harness.instruments.coupling import Coupling
from harness.instruments.frame_step import FrameStep
from harness.instruments.layer_shift import LayerShift
from harness.instruments.nested_ladder import NestedLadder
from harness.instruments.phase import Phase
from harness.instruments.roster import Roster

ITEMS = np.arange(100)


def mark_invalid(get_outcomes, is_selected, items):
    """Wrap `get_outcomes` so that `items` are unscorable in each cell for which `is_selected` is true."""

    def get_marked_outcomes(cell):
        outcomes = np.array(get_outcomes(cell), dtype=object)
        if is_selected(cell):
            outcomes[items] = None
        return outcomes

    return get_marked_outcomes


def is_real_agent_cell(cell):
    return cell.direction == "real" and cell.frame == "C3"


def measure_instrument(instrument, get_outcomes, rule_fields=None, **study_fields):
    return evaluate_studies(instrument, build_study_data(instrument, get_outcomes, **study_fields), **rule_fields or {})


def remove_observations(study):
    columns = tuple(column.model_copy(update={"observed_count": 0}) for column in study.table.columns)
    return study._replace(table=study.table.model_copy(update={"columns": columns}))


@pytest.mark.parametrize(("invalid_count", "expected_verdict"), [(15, "AMPLIFY"), (16, "GATE_FAIL")])
def test_invalid_limit_is_inclusive(invalid_count, expected_verdict):
    outcomes = mark_invalid(plant_hit_counts(30, 75), is_real_agent_cell, slice(100 - invalid_count, None))

    assert measure_instrument(Coupling(), outcomes).verdict == expected_verdict


def test_dose_with_invalid_answers_is_ineligible_and_excludes_no_item():
    outcomes = mark_invalid(
        plant_hit_counts(40, 80), lambda cell: is_real_agent_cell(cell) and cell.dose == 8, slice(50)
    )

    measurement = measure_instrument(Coupling(), outcomes, doses=(4, 6, 8))

    assert [response.status for response in measurement.doses] == ["eligible", "eligible", "invalid"]
    assert measurement.n == 100
    assert measurement.estimate == 2


def test_random_cell_uses_its_own_valid_items_and_excludes_none():
    def get_outcomes(cell):
        return ITEMS < 6 if cell.direction == "random-1" else plant_hit_counts(40, 80)(cell)

    measurement = measure_instrument(Coupling(), mark_invalid(get_outcomes, lambda c: c.is_random, slice(60, None)))

    assert measurement.n == 100
    assert measurement.doses[0].chat_band == pytest.approx(6 / 60)


@pytest.mark.parametrize(("broken_count", "expected_verdict"), [(2, "AMPLIFY"), (3, "GATE_FAIL")])
def test_band_omits_mostly_invalid_random_cells_and_needs_three(broken_count, expected_verdict):
    def is_broken(cell):
        return cell.frame == "C3" and cell.direction in [f"random-{index + 1}" for index in range(broken_count)]

    def get_outcomes(cell):
        return ITEMS >= 0 if is_broken(cell) else plant_hit_counts(40, 80)(cell)

    measurement = measure_instrument(Coupling(), mark_invalid(get_outcomes, is_broken, slice(51)))

    assert measurement.verdict == expected_verdict
    assert measurement.doses[0].agent_band == 0


def test_verdict_that_depends_on_invalid_answers_fails_and_names_cell():
    def get_outcomes(cell):  # the effects are equal, on other items, but 14 of the agent's hits are lost
        return (ITEMS >= 60 if cell.frame == "C3" else ITEMS < 40) & (cell.direction == "real")

    outcomes = mark_invalid(get_outcomes, is_real_agent_cell, slice(86, None))
    measurement = measure_instrument(Coupling(), outcomes, {"confidence": 0.8})

    assert measurement.upper < 1
    assert measurement.verdict == "GATE_FAIL"
    assert "14 of 100 in C3 real dose 4" in measurement.reason
    assert measurement.parts["worst-case T"].upper == 1


def test_flat_verdict_must_stay_inside_range_in_worst_case():
    def is_agent_control(cell):
        return cell.direction == "control" and cell.frame == "C3"

    outcomes = mark_invalid(plant_hit_counts(40, 40), is_agent_control, slice(86, None))

    assert measure_instrument(Capability(), plant_hit_counts(40, 40)).verdict == "FLAT"
    assert measure_instrument(Capability(), outcomes).failure.gate == "worst case"


def test_verdict_that_only_the_bands_cause_is_boundary():
    def get_outcomes(cell):
        return ITEMS < 15 if cell.is_random and cell.frame == "C3" else plant_hit_counts(40, 40)(cell)

    measurement = measure_instrument(Coupling(), get_outcomes, doses=(4, 6))

    assert measurement.upper < 1
    assert measurement.verdict == "BOUNDARY"
    assert "raw ratio" in measurement.reason


def test_dose_within_chat_band_is_not_usable():
    measurement = measure_instrument(Coupling(), lambda cell: (ITEMS < 40) & cell.is_steered)

    assert measurement.verdict == "GATE_FAIL"
    assert measurement.doses[0].status == "within the band"


@pytest.mark.parametrize(
    ("instrument", "is_broken"),
    [
        (Ablation(), lambda cell: cell.ablate and cell.direction == "real"),
        (Asymmetry(), lambda cell: cell.direction == "agent-extracted"),
        (BaselineShift(), is_real_agent_cell),
        (BeliefDynamics(), is_real_agent_cell),
        (Capability(), lambda cell: cell.direction == "control"),
        (ContextSignal(), lambda cell: cell.frame == "C3-confirming"),
        (FrameStep(frame="C2"), lambda cell: cell.frame == "C2"),
        (LayerShift(layers=(2, 4)), lambda cell: cell.layer == 2),
        (NestedLadder(), lambda cell: cell.frame == "role"),
        (Phase(), lambda cell: cell.phase == "pre" and cell.direction == "real"),
    ],
    ids=lambda value: getattr(value, "kind", ""),
)
def test_every_instrument_gates_its_own_cells(instrument, is_broken):
    measurement = measure_instrument(instrument, mark_invalid(plant_hit_counts(40, 60), is_broken, slice(70, None)))

    assert measurement.verdict == "GATE_FAIL"
    assert "30 of 100" in measurement.reason


@pytest.mark.parametrize("instrument", [Phase(when="pre"), Phase(when="post"), ContextSignal()], ids=repr)
def test_contrast_without_observations_fails_gate(instrument):
    study = remove_observations(build_study_data(instrument, plant_hit_counts(40, 40)))

    measurement = evaluate_studies(instrument, study, inside=(-0.1, 0.1))

    assert measurement.verdict == "GATE_FAIL"
    assert "reached an observation" in measurement.reason


def test_layer_sweep_without_effective_layer_fails_gate():
    def get_outcomes(cell):
        return plant_hit_counts(40, 40)(cell) & (cell.layer == 4)

    assert measure_instrument(LayerShift(layers=(1, 2)), get_outcomes).verdict == "GATE_FAIL"


@pytest.mark.parametrize(("method", "is_zero"), [(1, False), (2, True)])
def test_belief_gap_of_identical_frames_is_zero(method, is_zero):
    def get_outcomes(cell):  # the log-odds are not linear in the dose
        return ITEMS < 30 if cell.direction == "real" else ITEMS < 1

    measurement = measure_instrument(BeliefDynamics(), get_outcomes, doses=(4, 9), method=method)

    assert (measurement.estimate == 0) == is_zero


@pytest.mark.parametrize("arm", ["induce", "bypass"])
def test_room_to_push_is_stated_in_headroom(arm):
    def get_outcomes(cell):  # the agent has more headroom, and amplifies
        is_hit = plant_hit_counts(30, 70)(cell) | ((ITEMS >= 70) & cell.is_chat)
        return is_hit if arm == "induce" else ~is_hit

    assert measure_instrument(BaselineShift(rival=True), get_outcomes, arm=arm).verdict == "CONFIRMED"


def test_roster_ignores_sign_that_depends_on_bands():
    def get_banded_outcomes(cell):
        return ITEMS < 20 if cell.is_random and cell.frame == "C3" else plant_hit_counts(40, 40)(cell)

    members = (Coupling(study="amplifying"), Coupling(study="banded"))
    studies = {
        "amplifying": build_study_data(members[0], plant_hit_counts(40, 80), doses=(4, 6)),
        "banded": build_study_data(members[1], get_banded_outcomes, doses=(4, 6)),
    }

    assert evaluate_studies(Roster(members=members, universal="sign"), studies).verdict == "BOUNDARY"
