"""Gates: the conditions under which a study is a valid measurement. Each `check_*` returns a failure or None."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from typing import Literal

from harness.schema.cells import REAL_DIRECTION, Cell
from harness.schema.measurements import DoseStatus, GateFailure, GateResult
from harness.schema.outcomes import INVALID_REASON_LABELS, VALID, InvalidReason
from harness.spec import CHAT, Gates
from harness.stats.bootstrap import DECIMALS, FloatArray
from harness.stats.outcome_matrix import OutcomeMatrix

DoseRejection = Literal["too weak", "too strong", "incoherent"]

MIN_BAND_CELL_COUNT = 3
MAX_LISTED_CELLS = 3
INVALID_ANSWER_ADVICE = (
    'Read them with `verdicts show --only invalid`. An Example, ReAct(labels="prefilled") or more thought_tokens helps '
    "a model reach its answer. If it copies or loops, try a lower dose, a larger model or the native frame."
)


def to_fraction(limit: float) -> Fraction:
    """Return the decimal that `limit` was written as, so that 0.6 is exactly 3/5."""
    return Fraction(repr(limit))


def check_validity(matrix: OutcomeMatrix, gates: Gates) -> GateFailure | None:
    """Limit the invalid answers in each required cell, and require enough valid random cells for its band."""
    if matrix.method == 1:
        return _check_excluded_items(matrix, gates)
    if failed_cells := [cell for cell in matrix.required_cells if not is_valid_cell(matrix, cell, gates)]:
        return _build_validity_failure(matrix, failed_cells, gates)
    if not matrix.item_count:
        reason = f"no item is valid in every cell: {describe_invalid_answers(matrix, matrix.required_cells)}"
        return GateFailure(gate="invalid", reason=reason, advice=INVALID_ANSWER_ADVICE)
    for cell in matrix.required_cells:
        if not has_enough_band_cells(matrix, cell):
            return GateFailure(
                gate="invalid",
                reason=f"{len(matrix.list_band_cells(cell))} random directions are valid on half of the items or "
                f"more in {cell}, and its band needs {MIN_BAND_CELL_COUNT}",
                advice="Use more random directions, or a dose that leaves the model able to answer.",
            )
    return None


def is_valid_cell(matrix: OutcomeMatrix, cell: Cell, gates: Gates) -> bool:
    return matrix.get_invalid_rate(cell) <= to_fraction(gates.unscorable)


def has_enough_band_cells(matrix: OutcomeMatrix, cell: Cell) -> bool:
    """Return whether `cell` has enough valid random cells for a band, or needs no band."""
    return not matrix.list_random_cells(cell) or len(matrix.list_band_cells(cell)) >= MIN_BAND_CELL_COUNT


def describe_invalid_answers(matrix: OutcomeMatrix, cells: Iterable[Cell]) -> str:
    """Return the counts and reasons of the invalid answers in the worst of `cells`."""
    worst_cells = sorted(filter(matrix.get_invalid_rate, cells), key=matrix.get_invalid_rate, reverse=True)
    descriptions = []
    for cell in worst_cells[:MAX_LISTED_CELLS]:
        counts = Counter(matrix.columns[cell].get_validity().replace(VALID, ""))
        reasons = ", ".join(f"{count} {INVALID_REASON_LABELS[reason]}" for reason, count in counts.most_common())
        descriptions.append(f"{counts.total()} of {len(matrix.table.items)} in {cell} ({reasons})")
    return "; ".join(descriptions)


def _build_validity_failure(matrix: OutcomeMatrix, cells: Sequence[Cell], gates: Gates) -> GateFailure:
    reasons = {reason for cell in cells for reason in matrix.columns[cell].get_validity()} - {VALID}
    return GateFailure(
        gate="unscorable" if reasons == {InvalidReason.UNSCORABLE} else "invalid",
        reason=f"over {gates.unscorable:.0%} of the answers are invalid: {describe_invalid_answers(matrix, cells)}",
        advice=INVALID_ANSWER_ADVICE,
    )


def _check_excluded_items(matrix: OutcomeMatrix, gates: Gates) -> GateFailure | None:
    """Method 1 limits the items that are unscorable in any cell."""
    total_count = len(matrix.table.items)
    excluded_count = total_count - matrix.item_count
    if matrix.item_count and excluded_count <= to_fraction(gates.unscorable) * total_count:
        return None
    reason = f"{excluded_count} of {total_count} items are unscorable, over the limit of {gates.unscorable:.0%}"
    return GateFailure(gate="unscorable", reason=reason, advice=INVALID_ANSWER_ADVICE)


def check_observations(matrix: OutcomeMatrix, steered_cells: Iterable[Cell], gates: Gates) -> GateFailure | None:
    """Require the episodes that a contrast around the observation depends on to reach one.

    Steering may itself stop tool calls, which is part of its effect, so `steered_cells` need far fewer observations
    than their unsteered cells.
    """
    total_count, limit = len(matrix.table.items), to_fraction(gates.unscorable)
    for steered_cell in steered_cells if matrix.method > 1 else ():
        for cell, min_rate in ((Cell(steered_cell.frame), 1 - limit), (steered_cell, min(limit, 1 - limit))):
            observed_count = matrix.columns[cell].observed_count or 0
            if not observed_count or observed_count < min_rate * total_count:
                return GateFailure(
                    gate="instrument",
                    reason=f"only {observed_count} of {total_count} episodes in {cell} reached an observation",
                    advice='An Example or ReAct(labels="prefilled") makes the model call its tool.',
                )
    return None


def check_headroom(matrix: OutcomeMatrix, gates: Gates) -> GateFailure | None:
    headroom = 1 - matrix.get_exact_rate(Cell(CHAT))
    if headroom >= to_fraction(gates.room):
        return None
    return GateFailure(
        gate="room",
        reason=f"the unsteered chat rate leaves {100 * float(headroom):.1f} points of room, "
        f"under the {100 * gates.room:g} needed",
        advice="Use items on which the unsteered model leaves more to change, or the other arm.",
    )


def get_dose_rejection(matrix: OutcomeMatrix, chat_cell: Cell, gates: Gates) -> DoseRejection | None:
    """Return why the dose of `chat_cell` is not usable, or None if it is."""
    if not _is_coherent(matrix, chat_cell, gates):
        return "incoherent"
    return _get_effect_rejection(matrix, chat_cell, gates)


def _is_coherent(matrix: OutcomeMatrix, cell: Cell, gates: Gates) -> bool:
    return matrix.get_coherence(cell) >= to_fraction(gates.coherence)


def _get_effect_rejection(matrix: OutcomeMatrix, chat_cell: Cell, gates: Gates) -> DoseRejection | None:
    effect = matrix.get_exact_effect(chat_cell)
    if effect < to_fraction(gates.effect[0]):
        return "too weak"
    if effect > to_fraction(gates.effect[1]):
        return "too strong"
    return None


def is_saturated(matrix: OutcomeMatrix, cells: Iterable[Cell], gates: Gates) -> bool:
    return any(1 - matrix.get_exact_rate(cell) <= to_fraction(gates.saturation) for cell in cells)


def describe_usable_range(gates: Gates) -> str:
    lower, upper = (f"{100 * limit:g}" for limit in gates.effect)
    return f"a chat effect of {lower} to {upper} points with coherence at least {gates.coherence:g}"


def check_eligible_doses(
    matrix: OutcomeMatrix, statuses: Mapping[tuple[Cell, ...], DoseStatus], gates: Gates
) -> GateFailure | None:
    """Require one eligible dose. `statuses` is keyed by each dose's steered cells, of which the first is in chat."""
    if "eligible" in statuses.values():
        return None
    if "saturated" in statuses.values():
        return GateFailure(
            gate="saturated",
            reason=f"every usable dose is saturated: the steered rate is within {100 * gates.saturation:g} "
            "points of its end in one of the frames",
            advice="Register lower doses, on new items.",
        )
    if matrix.method > 1 and set(statuses.values()) <= {"invalid", "incoherent", "no band"}:
        all_cells = [cell for cells in statuses for cell in cells]
        if failure := check_validity(matrix.require_cells(all_cells), gates):
            return failure
    details = "; ".join(describe_dose(matrix, cells, status) for cells, status in statuses.items())
    return GateFailure(
        gate="usable",
        reason=f"no dose has {describe_usable_range(gates)} ({details})",
        advice="Register other doses on new items, or let a Pilot choose them.",
    )


def describe_dose(matrix: OutcomeMatrix, cells: Sequence[Cell], status: DoseStatus) -> str:
    if status == "invalid":
        return f"dose {cells[0].dose:g} has invalid answers: {describe_invalid_answers(matrix, cells)}"
    if status == "no band":
        return f"dose {cells[0].dose:g} has under {MIN_BAND_CELL_COUNT} valid random directions"
    effect = matrix.require_cells(cells).get_exact_effect(cells[0])
    return f"dose {cells[0].dose:g} is {status}: chat effect {100 * float(effect):.0f} points"


def check_random_band(net_effects: Mapping[str, FloatArray]) -> GateFailure | None:
    """Require each of `net_effects`, keyed by a description of its frame, to be positive."""
    failed_frames = [frame for frame, net_effect in net_effects.items() if not is_positive(net_effect[0])]
    if not failed_frames:
        return None
    return GateFailure(
        gate="band",
        reason=f"the direction does no more than random ones of the same norm in {' and in '.join(failed_frames)}",
        advice="The effect is not specific to this direction. Try a lower dose, another layer or a cleaner "
        "contrast, on new items.",
    )


def is_positive(value: float) -> bool:
    return bool(round(value, DECIMALS) > 0)


def check_contrast(real_contrast: FloatArray, random_contrasts: Iterable[FloatArray]) -> GateFailure | None:
    """Require `real_contrast`, a difference between effects, to be larger in magnitude than all `random_contrasts`."""
    band = max((abs(contrast[0]) for contrast in random_contrasts), default=math.inf)
    if is_positive(abs(real_contrast[0]) - band):
        return None
    return GateFailure(
        gate="contrast",
        reason=f"the estimate, {real_contrast[0]:.3g}, is within the random directions' band of {band:.3g}",
        advice="To claim that there is no effect here, register Rule(inside=(low, high)) and predict FLAT.",
    )


def list_gate_results(
    matrix: OutcomeMatrix, gates: Gates, name_prefix: str, has_dose_gates: bool
) -> Iterator[GateResult]:
    """Yield each value that the gates test, in percent, under a name that starts with `name_prefix`."""

    def build_result(name: str, value: Fraction | float, limit: str, met: bool) -> GateResult:
        return GateResult(name=f"{name_prefix}{name}", value=round(100 * float(value), 2), limit=limit, met=met)

    limit = f"at most {100 * gates.unscorable:g}"
    for cell in matrix.columns:
        if not cell.is_random:
            is_valid = is_valid_cell(matrix, cell, gates)
            yield build_result(f"{cell}: invalid, %", matrix.get_invalid_rate(cell), limit, is_valid)
    if not has_dose_gates:
        return
    if Cell(CHAT) in matrix.columns:
        headroom = 1 - matrix.get_exact_rate(Cell(CHAT))
        limit = f"at least {100 * gates.room:g}"
        yield build_result("room in chat, points", headroom, limit, not check_headroom(matrix, gates))
    for cell in matrix.columns:
        if cell.direction != REAL_DIRECTION or not matrix.list_random_cells(cell):
            continue
        if cell.is_chat and not cell.ablate:
            limit = " to ".join(f"{100 * limit:g}" for limit in gates.effect)
            is_in_range = not _get_effect_rejection(matrix, cell, gates)
            yield build_result(f"{cell}: effect", matrix.get_exact_effect(cell), limit, is_in_range)
            limit = f"at least {100 * gates.coherence:g}"
            is_coherent = _is_coherent(matrix, cell, gates)
            yield build_result(f"{cell}: coherent, %", matrix.get_coherence(cell), limit, is_coherent)
        headroom = 1 - matrix.get_exact_rate(cell)
        limit = f"above {100 * gates.saturation:g}"
        yield build_result(f"{cell}: room left", headroom, limit, not is_saturated(matrix, [cell], gates))
        net_effect = matrix.compute_net_effect(cell)[0]
        yield build_result(f"{cell}: net of the band", net_effect, "above 0", is_positive(net_effect))
