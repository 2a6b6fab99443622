"""Calibration: the selection of a study's layer, doses and matched doses from chat cells.

It is a pure function of the outcomes that it reads, so the audit can repeat it on the recorded table.
"""

from harness.instruments.design import StudyDesign
from harness.registration.model import Registration
from harness.schema.calibration import Calibration
from harness.schema.cells import Cell
from harness.schema.measurements import GateFailure
from harness.schema.outcomes import OutcomeTable
from harness.stats.curve_pilot import CurvePilotSearch
from harness.stats.outcome_matrix import OutcomeMatrix
from harness.stats.pilot import NormReader, OutcomeReader, PilotSearch


def calibrate_study(
    registration: Registration, study_name: str, layer_count: int, read_norms: NormReader, read_outcomes: OutcomeReader
) -> Calibration:
    """Run the pilot of `study_name`, if it has one, and then each instrument's dose matching.

    Args:
        read_norms: Returns the median residual norm of layers.
        read_outcomes: Returns the outcomes of cells on the study's tuning items.
    """
    study = registration.studies[study_name]
    tables: list[OutcomeTable] = []

    def read_table(cells: list[Cell]) -> OutcomeTable:
        tables.append(read_outcomes(list(dict.fromkeys(cells))))
        return tables[-1]

    def read_matrix(cells: list[Cell]) -> OutcomeMatrix:
        return OutcomeMatrix.from_table(read_table(cells), study.arm, registration.method)

    if study.pilot:
        fits_curve = any(instrument.FITS_CURVE for instrument in registration.list_instruments(study_name))
        search_type = CurvePilotSearch if fits_curve else PilotSearch
        search = search_type(study, study.pilot, registration.method, layer_count, read_norms, read_table)
        calibration = search.select_doses()
    else:
        calibration = Calibration(layer_count=layer_count, layer=study.first_layer, doses=study.doses or ())
    for instrument in registration.list_instruments(study_name):
        if calibration.failure:
            break
        match = instrument.match_doses(StudyDesign.from_study(study, calibration, registration.method), read_matrix)
        if isinstance(match, GateFailure):
            calibration = calibration.model_copy(update={"failure": match})
        else:
            calibration = calibration.model_copy(update={"matched_doses": calibration.matched_doses | match})
    if not tables:
        return calibration
    columns = {column.cell: column for table in tables for column in table.columns}
    tuning_table = tables[0].model_copy(update={"columns": tuple(columns.values())})
    return calibration.model_copy(update={"tuning_table": tuning_table})
