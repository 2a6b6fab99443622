"""Reduce the per-cell gate values of a measurement to one list that says which gates bind."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from harness.registration.model import Registration
from harness.report.wording import add_frame_names
from harness.schema.measurements import GateResult, Measurement

GateStatus = Literal["failed", "passed", "not binding", "not reached"]


class GateSummary(NamedTuple):
    """One gate. Only the status "failed" voids an estimate, and "not reached" means that another gate failed first."""

    name: str
    status: GateStatus
    detail: str


class _GateKind(NamedTuple):
    """A gate whose values are recorded.

    Attributes:
        failure_names: The values of `GateFailure.gate` that belong to it. The first is its displayed name.
        suffixes: The endings of its `GateResult.name` values.
        scope: Why a value outside the limit can leave the verdict unchanged.
    """

    failure_names: tuple[str, ...]
    suffixes: tuple[str, ...]
    requirement: str
    scope: str


CELL_SCOPE = "the gate tests only the cells that the estimate uses"
# In the order in which instruments apply them.
GATE_KINDS = (
    _GateKind(("invalid", "unscorable"), ("invalid, %", "unscorable items, %"), "Few answers are invalid", CELL_SCOPE),
    _GateKind(("room",), ("room in chat, points",), "Unsteered chat leaves room for an effect", CELL_SCOPE),
    _GateKind(("usable",), (": effect", "coherent, %"), "A dose has a moderate, coherent effect in chat", CELL_SCOPE),
    _GateKind(("saturated",), ("room left",), "A steered score stays short of its maximum", CELL_SCOPE),
    _GateKind(
        ("band",),
        ("net of the band",),
        "The direction does more than random ones",
        f"{CELL_SCOPE}, and averages over their doses",
    ),
)
FINAL_GATE_NAMES = ("contrast", "worst case")  # applied after all of `GATE_KINDS`


def list_gate_summaries(measurement: Measurement, registration: Registration | None = None) -> list[GateSummary]:
    """Return the gates of `measurement`, with a failed one first, under the name that its failure has."""
    summaries = []
    failure, reassessment = measurement.failure, measurement.reassessment
    if reassessment and reassessment.is_void:
        name = f"today's gates (method {reassessment.method})"
        detail = f"They would void this verdict: {add_frame_names(reassessment.reason)}."
        summaries.append(GateSummary(name, "failed", detail))
    if failure:
        summaries.append(GateSummary(failure.gate, "failed", f"{add_frame_names(failure.reason)}."))
    has_pilot = bool(registration and all(study.pilot for study in registration.studies.values()))
    passed_count = _count_passed_kinds(failure.gate) if failure else len(GATE_KINDS)
    for index, kind in enumerate(GATE_KINDS):
        results = [result for result in measurement.gates if result.name.endswith(kind.suffixes)]
        if results and not (failure and failure.gate in kind.failure_names):
            summaries.append(_summarize_gate(kind, results, index < passed_count, has_pilot))
    if registration and not failure:  # an instrument without dose gates has its own, whose values are not recorded
        requirements = dict.fromkeys(
            instrument.describe_gates(registration.studies[instrument.study])
            for instrument in registration.analysis.iterate_instruments()
        )
        summaries += [GateSummary("instrument", "passed", f"It needs {text}.") for text in requirements if text]
    return summaries


def _count_passed_kinds(failed_gate: str) -> int:
    """Return how many of `GATE_KINDS` are known to have passed before `failed_gate` failed."""
    if failed_gate in FINAL_GATE_NAMES:
        return len(GATE_KINDS)
    return next((index for index, kind in enumerate(GATE_KINDS) if failed_gate in kind.failure_names), 0)


def _summarize_gate(kind: _GateKind, results: Sequence[GateResult], was_passed: bool, has_pilot: bool) -> GateSummary:
    name = "unscorable" if results[0].name.endswith("unscorable items, %") else kind.failure_names[0]
    if name == "unscorable":  # method 1 did not detect copied answers
        kind = kind._replace(requirement="Few items are unscorable")
    unmet = "; ".join(
        f"{add_frame_names(result.name)} is {result.value:.3g} (limit: {result.limit})"
        for result in results
        if not result.met
    )
    if name == "usable" and has_pilot:
        detail = "The pilot found these doses usable on its own items."
        return GateSummary(name, "not binding", f"{detail} Here, {unmet}." if unmet else detail)
    if not unmet:
        return GateSummary(name, "passed", f"{kind.requirement}.")
    if not was_passed:
        return GateSummary(name, "not reached", f"Another gate failed first. Here, {unmet}.")
    return GateSummary(name, "passed", f"{kind.requirement}. Not binding, because {kind.scope}: {unmet}.")
