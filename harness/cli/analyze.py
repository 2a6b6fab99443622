"""`verdicts analyze`: compute a post hoc verdict from a table of outcomes."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from harness.cli.common import EXIT_SUCCESS, add_encoding_argument, add_json_argument, print_json
from harness.errors import VerdictsError
from harness.report.terminal.text import wrap_text
from harness.report.terminal.verdicts import format_diagnostics, format_headline
from harness.schema.calibration import Calibration
from harness.schema.cells import NO_DIRECTION, REAL_DIRECTION
from harness.schema.measurements import Measurement
from harness.spec import AGENT, CHAT, MAIN_STUDY, Arm, Gates

if TYPE_CHECKING:
    from harness.instruments.base import Instrument

NAME = "analyze"
HELP = "Give a post hoc verdict on outcomes that were produced elsewhere."

KIND_BY_INSTRUMENT_NAME = {
    "coupling": "coupling",
    "baseline-shift": "baseline",
    "belief-dynamics": "belief",
    "effect": "effect",
    "potency": "potency",
    "efficacy": "efficacy",
    "equivalent-dose": "equivalent_dose",
}
PLOT_SUFFIXES = (".svg", ".pdf", ".png")
MIN_RANDOM_DIRECTION_COUNT = 5
STANDING = "post hoc"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, help="a table with the columns item, frame, direction, dose and outcome")
    parser.add_argument("--arm", required=True, choices=("bypass", "induce"))
    parser.add_argument(
        "--instrument", default="coupling", type=lambda name: name.replace("_", "-"), choices=KIND_BY_INSTRUMENT_NAME
    )
    parser.add_argument("--frame", type=str.upper, choices=(CHAT, AGENT), help=f"for effect (default: {CHAT})")
    parser.add_argument(
        "--dose", type=float, help="for equivalent-dose, and for effect and belief-dynamics (default: the middle one)"
    )
    parser.add_argument("--plot", type=Path, metavar="FILE", help="write the figure as .svg, .pdf or .png")
    add_encoding_argument(parser)
    add_json_argument(parser)


def run_command(args: argparse.Namespace) -> int:
    if args.plot and args.plot.suffix.lower() not in PLOT_SUFFIXES:
        raise VerdictsError(f"--plot must end in one of {', '.join(PLOT_SUFFIXES)}, got {args.plot.name}.")
    measurement = analyze_outcomes(args.file, args.arm, args.instrument, args.encoding, args.frame, args.dose)
    if args.json:
        print_json(measurement.model_dump(mode="json") | {"standing": STANDING})
    else:
        print(f"{wrap_text(format_headline(measurement))}\nstanding: {STANDING}\n\n{format_diagnostics(measurement)}")
    if args.plot:
        _write_plot(measurement, args.plot)
    return EXIT_SUCCESS


def analyze_outcomes(
    path: Path,
    arm: Arm,
    instrument_name: str = "coupling",
    encoding: str | None = None,
    frame: str | None = None,
    dose: float | None = None,
) -> Measurement:
    """Evaluate the table at `path` with the default gates and rule of a key of `KIND_BY_INSTRUMENT_NAME`."""
    from harness.datasets.outcome_reader import read_outcomes
    from harness.instruments.base import SingleDoseInstrument
    from harness.instruments.design import StudyDesign
    from harness.registration.evaluation import StudyData, evaluate_analysis
    from harness.registration.model import CURRENT_METHOD

    instrument = _create_instrument(instrument_name, frame, dose)
    table = read_outcomes(path, encoding)
    cells = [column.cell for column in table.columns if column.cell.frame in instrument.frames]
    doses = sorted({cell.dose for cell in cells if cell.direction == REAL_DIRECTION})
    random_directions = sorted({cell.direction for cell in cells} - {NO_DIRECTION, REAL_DIRECTION})
    if not doses or not random_directions:
        raise VerdictsError(
            f"{path.name} needs rows for the {REAL_DIRECTION} direction, and for the random-K directions of its band, "
            f"in frame {' and '.join(instrument.frames)}."
        )
    if isinstance(instrument, SingleDoseInstrument) and dose is not None and dose not in doses:
        raise VerdictsError(f"--dose must be one of {', '.join(f'{each:g}' for each in doses)}, got {dose:g}.")
    design = StudyDesign(Calibration(doses=tuple(doses)), random_directions, Gates(), CURRENT_METHOD)
    studies = {MAIN_STUDY: StudyData(design, arm, table)}
    measurement = evaluate_analysis(instrument, instrument.get_default_rule(), studies)
    if len(random_directions) >= MIN_RANDOM_DIRECTION_COUNT:
        return measurement
    caution = (
        f"the band has {len(random_directions)} random directions, "
        f"and the protocol asks for {MIN_RANDOM_DIRECTION_COUNT}"
    )
    return measurement.model_copy(update={"cautions": (*measurement.cautions, caution)})


def _create_instrument(name: str, frame: str | None, dose: float | None) -> "Instrument":
    from harness.instruments.base import ANALYSES, Instrument

    instrument_type = ANALYSES.get(KIND_BY_INSTRUMENT_NAME[name])
    assert issubclass(instrument_type, Instrument)
    dose_field = instrument_type.model_fields.get("dose")
    if frame and name != "effect":
        raise VerdictsError(f"--frame is valid only with --instrument effect, got --instrument {name}.")
    if dose is not None and not dose_field:
        raise VerdictsError(f"--dose is not valid with --instrument {name}, which uses every dose.")
    if dose is None and dose_field and dose_field.is_required():
        raise VerdictsError(f"--instrument {name} needs --dose, the dose in chat.")
    fields = {"frame": frame, "dose": dose}
    return instrument_type.model_validate({key: value for key, value in fields.items() if value is not None})


def _write_plot(measurement: Measurement, path: Path) -> None:
    from harness._utils.atomic_write import write_atomic
    from harness.report.figures.drawing import render_figure, use_report_style
    from harness.report.figures.measurement_plots import draw_measurement_plot

    with use_report_style():
        figure = draw_measurement_plot(measurement)
        if figure is None:
            raise VerdictsError(f"--plot: this result has no figure, so {path} was not written.")
        write_atomic(path, render_figure(figure, path.suffix.lower().removeprefix(".")))
