"""The base classes of instruments."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Protocol, Self, TypeVar

import numpy as np
from pydantic import BeforeValidator, SerializeAsAny

from harness._utils.registry import Registry
from harness.episodes.frames import get_frame
from harness.errors import VerdictsError
from harness.instruments.design import StudyDesign
from harness.instruments.estimate import UNITLESS, Estimate, Part, Unit
from harness.schema.cells import Cell
from harness.schema.intervals import IntervalEstimate
from harness.schema.measurements import GateFailure, Measurement
from harness.schema.plots import IntervalPlot, Plot
from harness.spec import AGENT, CHAT, MAIN_STUDY, Rule, Study, Verdict
from harness.spec.base import Spec
from harness.stats.bootstrap import FloatArray
from harness.stats.control_cells import add_control_cells
from harness.stats.gates import check_validity
from harness.stats.outcome_matrix import OutcomeMatrix
from harness.stats.worst_case import compute_worst_case

MatrixReader = Callable[[list[Cell]], OutcomeMatrix]  # the outcomes of cells on the tuning items


class StudyHandle(Protocol):
    @property
    def name(self) -> str: ...


class Analysis(Spec):
    """What a spec's body returns: one instrument, or a combination of several.

    A subclass declares `kind: Literal["name"] = "name"`, under which seals store it and the registry finds it.

    Attributes:
        DESCRIPTION: The text that a seal's Markdown page and the methods paragraph show.
        DEFAULT_RULE: The fields of the `Rule` that applies where a spec sets none.
        PLOT_UNIT: The unit of the parts that the default plot shows.
        IS_RESAMPLED: Whether the verdict follows from the estimate's draws, which arithmetic and interim looks need.
    """

    DESCRIPTION: ClassVar[str]
    DEFAULT_RULE: ClassVar[dict[str, Any]] = {"above": 0, "below": 0}
    PLOT_UNIT: ClassVar[Unit] = UNITLESS
    IS_RESAMPLED: ClassVar[bool] = True

    if TYPE_CHECKING:

        @property
        def kind(self) -> str: ...

    def get_description(self, method: int) -> str:
        return self.DESCRIPTION

    def get_default_rule(self) -> Rule:
        return Rule(**self.DEFAULT_RULE)

    @abstractmethod
    def iterate_instruments(self) -> Iterator["Instrument"]:
        """Yield the instruments whose estimates `combine_estimates` needs."""

    @abstractmethod
    def combine_estimates(self, estimates: Mapping["Instrument", Estimate], rule: Rule, method: int) -> Estimate:
        """Return this analysis's estimate, given the `estimates` of its instruments."""

    def describe_plot(self, measurement: Measurement, parts: Sequence[Part]) -> Plot | None:
        """Describe the figure of `measurement`. The draws in `parts` have been replaced by intervals.

        The default shows the intervals in `PLOT_UNIT`, and adds the main estimate if there is only one.
        """
        unit = self.PLOT_UNIT
        rows = {p.name: p.value for p in parts if p.unit == unit and isinstance(p.value, IntervalEstimate)}
        if not rows:
            return None
        if len(rows) == 1:
            rows = {measurement.quantity: measurement.get_interval()} | rows
        return IntervalPlot(rows=rows, axis_label=unit.axis_label, reference=unit.reference)

    def format_expression(self) -> str:
        """Return this analysis as an operand in a formula, with the fields that differ from their defaults."""
        fields = self.model_dump(mode="json", exclude_defaults=True)
        return f"{self.kind}({', '.join(f'{name}={value}' for name, value in fields.items())})"

    def __add__(self, other: "Analysis | float") -> "Analysis":
        return _create_operation("sum", self, other)

    def __radd__(self, other: float) -> "Analysis":
        return _create_operation("sum", other, self)

    def __sub__(self, other: "Analysis | float") -> "Analysis":
        return _create_operation("difference", self, other)

    def __rsub__(self, other: float) -> "Analysis":
        return _create_operation("difference", other, self)

    def __mul__(self, other: "Analysis | float") -> "Analysis":
        return _create_operation("product", self, other)

    def __rmul__(self, other: float) -> "Analysis":
        return _create_operation("product", other, self)

    def __truediv__(self, other: "Analysis | float") -> "Analysis":
        return _create_operation("quotient", self, other)

    def __rtruediv__(self, other: float) -> "Analysis":
        return _create_operation("quotient", other, self)

    def __neg__(self) -> "Analysis":
        return -1 * self


ANALYSES: Registry[type[Analysis]] = Registry("instrument", "verdicts.instruments")
AnalysisType = TypeVar("AnalysisType", bound=type[Analysis])


def register_built_in(analysis_type: AnalysisType) -> AnalysisType:
    base_type: type[Analysis] = analysis_type
    ANALYSES.add_built_in(base_type.model_fields["kind"].default, analysis_type)
    return analysis_type


def _create_operation(kind: str, left: Analysis | float, right: Analysis | float) -> Analysis:
    __tracebackhide__ = True
    operands = {}
    for name, operand in (("left", left), ("right", right)):
        if isinstance(operand, bool) or not isinstance(operand, Analysis | Real):
            raise VerdictsError(f"The {name} operand of a {kind} must be an estimate or a number, got {operand!r:.80}.")
        operands[name] = operand if isinstance(operand, Analysis) else {"kind": "number", "value": float(operand)}
    return ANALYSES.get(kind)(**operands)


def _resolve_analysis(value: Any) -> Any:
    """Parse a stored analysis by its `kind`, and reject an instance that the audit could not parse again."""
    if isinstance(value, dict):
        return ANALYSES.get(value.get("kind", "")).model_validate(value)
    if isinstance(value, Analysis) and type(value) is not ANALYSES.get(value.kind):
        raise ValueError(f"kind {value.kind!r} belongs to another class; give {type(value).__name__} its own kind")
    return value


RegisteredAnalysis = Annotated[SerializeAsAny[Analysis], BeforeValidator(_resolve_analysis)]


class Instrument(Analysis):
    """An estimate from the cells of one `study`.

    Attributes:
        HAS_DOSE_GATES: Whether seals and reports state the coupling's gates. If not, seals state `describe_gates`.
        FITS_CURVE: Whether a pilot places doses that span the dose-response curve, instead of usable doses.
        NEEDS_SINGLE_ADDITION: Whether the study must add its direction, at one layer.
        ALLOWS_INTERIM: Whether a later look can reuse the logs of an earlier one.
    """

    HAS_DOSE_GATES: ClassVar[bool] = True
    FITS_CURVE: ClassVar[bool] = False
    NEEDS_SINGLE_ADDITION: ClassVar[bool] = False
    ALLOWS_INTERIM: ClassVar[bool] = True

    study: str = MAIN_STUDY

    @classmethod
    def from_rollouts(cls, rollouts: StudyHandle, **fields: Any) -> Self:
        """Create the instrument for the study that `rollouts` names."""
        __tracebackhide__ = True
        return cls(study=rollouts.name, **fields)

    @property
    def frames(self) -> tuple[str, ...]:
        """The names of the frames that the instrument runs, with chat first."""
        return CHAT, AGENT

    @property
    def named_layers(self) -> tuple[int, ...]:
        """The layers that the instrument's fields specify, which are checked against the model's depth."""
        return ()

    def is_steered(self, study: Study) -> bool:
        """Return whether the instrument reads a steered cell of `study`."""
        return True

    def describe_gates(self, study: Study) -> str:
        """Return what the instrument requires besides valid answers, unless `HAS_DOSE_GATES` is set."""
        return ""

    def check_study(self, study: Study) -> None:
        """Raise `ValueError` if `study` lacks something that the instrument needs."""
        if self.is_steered(study) and not study.has_direction:
            raise ValueError(
                f"{self.format_expression()} steers, and Behavior.direction is None; pass a direction, or use "
                "mean(rollouts, dose=0)"
            )
        if self.NEEDS_SINGLE_ADDITION:
            study.require_single_addition(self.kind)
        for frame in self.frames:
            get_frame(frame).check_study(study)

    def match_doses(self, design: StudyDesign, read_matrix: MatrixReader) -> dict[str, float] | GateFailure:
        """Return the doses of any second intervention, found from chat cells on the study's tuning items."""
        return {}

    @abstractmethod
    def list_cells(self, design: StudyDesign) -> list[Cell]:
        """Return the cells that `compute_estimate` reads, on the study's items."""

    def select_cells(self, design: StudyDesign, matrix: OutcomeMatrix) -> Sequence[Cell]:
        """Return the cells that the estimate uses, by default all but the random ones.

        Each must pass the validity gate, and an item that is invalid in one of them is excluded from all.
        """
        return matrix.required_cells

    @abstractmethod
    def compute_estimate(self, design: StudyDesign, matrix: OutcomeMatrix, rule: Rule) -> Estimate:
        """Compute the estimate from `matrix`, which holds the cells of `list_cells`."""

    def evaluate(self, design: StudyDesign, matrix: OutcomeMatrix, rule: Rule) -> Estimate:
        """Return the result of `compute_estimate`, with the validity gate applied and the worst case filled in."""
        estimate = self.compute_estimate(design, matrix, rule)
        if not (estimate.interval or estimate.decision or np.isnan(estimate.draws).all()):
            worst_case = compute_worst_case(matrix, lambda imputed: self.compute_draws(design, imputed, rule))
            estimate = replace(estimate, worst_case=worst_case)
        return replace(estimate, failure=check_validity(matrix, design.gates) or estimate.failure)

    def add_details(self, design: StudyDesign, matrix: OutcomeMatrix, estimate: Estimate) -> Estimate:
        """Return `estimate` with the parts, doses and cautions that are too slow to compute in every audit."""
        return estimate

    def compute_draws(self, design: StudyDesign, matrix: OutcomeMatrix, rule: Rule) -> FloatArray:
        """Return only the draws of `compute_estimate`. An override can speed up the worst case, which repeats this."""
        return self.compute_estimate(design, matrix, rule).draws

    def iterate_instruments(self) -> Iterator["Instrument"]:
        yield self

    def combine_estimates(self, estimates: Mapping["Instrument", Estimate], rule: Rule, method: int) -> Estimate:
        return estimates[self]


class SingleDoseInstrument(Instrument):
    """An instrument that uses one of the study's doses: `dose`, or by default the middle one."""

    dose: float | None = None

    def check_study(self, study: Study) -> None:
        super().check_study(study)
        if self.dose is not None and self.is_steered(study) and self.dose not in (study.doses or ()):
            raise ValueError(f"dose {self.dose:g} is not among Study.doses; omit it to use the middle dose")

    def get_dose(self, design: StudyDesign) -> float:
        doses = design.calibration.doses
        return self.dose or doses[(len(doses) - 1) // 2]

    def list_steered_cells(self, design: StudyDesign) -> list[Cell]:
        """Return the cell of the study's direction at this instrument's dose, in each of `frames`."""
        return [design.create_cell(frame, self.get_dose(design)) for frame in self.frames]

    def list_cells(self, design: StudyDesign) -> list[Cell]:
        return add_control_cells(self.list_steered_cells(design), design.random_directions)


def build_labeled_rule(
    above_label: str, below_label: str, boundary_label: str = "BOUNDARY", **fields: Any
) -> dict[str, Any]:
    """Return a `DEFAULT_RULE` that renames the verdicts. Its limits are 0 unless `fields` sets them."""
    labels = {Verdict.AMPLIFY: above_label, Verdict.ATTENUATE: below_label, Verdict.BOUNDARY: boundary_label}
    return {"above": 0, "below": 0, "labels": labels} | fields
