"""Synthetic outcome tables with known effects, which are evaluated without an engine."""

import numpy as np

from harness.instruments import StudyDesign
from harness.registration.evaluation import StudyData, evaluate_analysis
from harness.registration.model import CURRENT_METHOD
from harness.schema.calibration import Calibration
from harness.schema.outcomes import UNSCORABLE, CellOutcomes, OutcomeTable
from harness.spec import MAIN_STUDY, Gates

RANDOM_DIRECTIONS = tuple(f"random-{index}" for index in range(1, 6))
MATCHED_DOSES = {"ablation for dose 4": 0.5, "capability for dose 4": 9}
RESAMPLE_COUNT = 1000
OUTCOME_CODES = {True: "1", False: "0", None: UNSCORABLE}


def build_study_data(
    instrument, get_outcomes, get_values=lambda cell: {}, doses=(4,), arm="induce", first_item=0, method=CURRENT_METHOD
):
    """Return a study with a column for each cell that `instrument` reads.

    Args:
        get_outcomes: Takes a cell, and returns True, False or None for each item.
        get_values: Takes a cell, and returns its `CellOutcomes.values`.
        first_item: The number of the first item id. Ids are consecutive.
    """
    calibration = Calibration(layer_count=10, layer=4, doses=doses, matched_doses=MATCHED_DOSES)
    design = StudyDesign(calibration, RANDOM_DIRECTIONS, Gates(), method)
    columns = []
    for cell in dict.fromkeys(instrument.list_cells(design)):
        outcomes = "".join(OUTCOME_CODES[outcome] for outcome in np.asarray(get_outcomes(cell)).tolist())
        coherent = "1" * len(outcomes)
        columns.append(
            CellOutcomes(
                cell=cell,
                outcomes=outcomes,
                coherent=coherent,
                values=get_values(cell),
                observed_count=0 if cell.is_chat else len(outcomes),
            )
        )
    items = tuple(f"{first_item + index:05}" for index in range(len(columns[0].outcomes)))
    return StudyData(design, arm, OutcomeTable(items=items, columns=tuple(columns)))


def evaluate_studies(analysis, studies, **rule_overrides):
    """Return the measurement of `analysis` on `studies`: one `StudyData`, or a dict of them by study name."""
    if not isinstance(studies, dict):
        studies = {MAIN_STUDY: studies}
    rule = analysis.get_default_rule().replace(**{"resamples": RESAMPLE_COUNT} | rule_overrides)
    return evaluate_analysis(analysis, rule, studies)


def plant_hit_counts(chat_count, agent_count, item_count=100):
    """Return a `get_outcomes` function in which only the real direction causes the behavior.

    It does so on the first `chat_count` items in chat, and on the first `agent_count` items in every other frame.
    """

    def get_outcomes(cell):
        if cell.direction != "real":
            return np.zeros(item_count, dtype=bool)
        return np.arange(item_count) < (chat_count if cell.is_chat else agent_count)

    return get_outcomes
