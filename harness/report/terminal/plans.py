"""Format the output of `verdicts plan`: cost estimates."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from harness.report.terminal.disclosures import format_standing
from harness.report.terminal.findings import format_unrun_summary
from harness.report.terminal.text import (
    format_names,
    format_table,
    group_by_cause,
    join_blocks,
    to_single_line,
    wrap_text,
)
from harness.schema.cost_estimate import CostEstimate

MAX_FULL_PLAN_COUNT = 10
EXPECTED_STANDINGS = ("confirmatory", "replication")  # any other one is a finding
COST_HEADERS = ("cells", "rollouts", "logged", "download", "memory", "time")
TIME_UNITS = (("d", 86_400), ("h", 3_600), ("min", 60))
TIME_NOTE = (
    "The time is a rough estimate of the generation that is left, on this machine, if every answer reaches max_tokens."
)


class RegistrationPlan(NamedTuple):
    """The forecast for one registration.

    Attributes:
        verdict: The verdict on record under the spec's seal, or None.
        costs: The model id and the cost of each study.
    """

    id: str
    verdict: str | None
    standing: str
    standing_reason: str
    costs: Sequence[tuple[str, CostEstimate]]


def format_plans(plans: Sequence[RegistrationPlan], is_verbose: bool) -> str:
    """Format each of `plans`, or a summary if there are over `MAX_FULL_PLAN_COUNT` and `is_verbose` is not set."""
    if not plans:
        return ""
    if is_verbose or len(plans) <= MAX_FULL_PLAN_COUNT:
        table = _format_cost_table("registration", [cost for plan in plans for _, cost in plan.costs])
        return join_blocks([table, "\n".join(map(_format_plan_line, plans)), _format_errors(plans)])
    unrun_plans = [plan for plan in plans if not plan.verdict]
    finished_rows = [(plan.id, plan.verdict, plan.standing) for plan in plans if plan.verdict]
    model_costs = list(_sum_costs_by_model(unrun_plans))
    return join_blocks(
        [
            "\n".join(_format_plan_line(plan) for plan in plans if plan.standing not in EXPECTED_STANDINGS),
            format_table(finished_rows, ("finished", "verdict on record", "standing")) if finished_rows else "",
            format_unrun_summary(plan.standing for plan in unrun_plans),
            _format_cost_table("their cost, by model", model_costs) if model_costs else "",
            _format_errors(unrun_plans),
        ]
    )


def _format_plan_line(plan: RegistrationPlan) -> str:
    line = f"{plan.id}: {format_standing(plan.standing, plan.standing_reason)}"
    return f"{line}\n  verdict on record: {to_single_line(plan.verdict)}" if plan.verdict else line


def _sum_costs_by_model(plans: Sequence[RegistrationPlan]) -> Iterator[CostEstimate]:
    costs_by_model = defaultdict(list)
    for plan in plans:
        for model_id, cost in plan.costs:
            costs_by_model[model_id].append(cost)
    for model_id, costs in sorted(costs_by_model.items()):
        rollout_count = _sum_if_known([cost.rollout_count for cost in costs])
        largest = max(costs, key=lambda cost: cost.memory_bytes or 0)
        totals = {
            "id": model_id.rpartition("/")[2],
            "cell_count": sum(cost.cell_count for cost in costs),
            "rollout_count": None if rollout_count is None else int(rollout_count),
            "is_pilot_pending": any(cost.is_pilot_pending for cost in costs),
            "can_stop_early": any(cost.can_stop_early for cost in costs),
            "cached_rollout_count": sum(cost.cached_rollout_count for cost in costs),
            "seconds": _sum_if_known([cost.seconds for cost in costs]),
        }
        yield largest.model_copy(update=totals)


def _sum_if_known(values: Sequence[float | None]) -> float | None:
    return None if None in values else sum(filter(None, values))


def _format_errors(plans: Sequence[RegistrationPlan]) -> str:
    errors_by_model = {model_id: cost.error for plan in plans for model_id, cost in plan.costs if cost.error}
    lines = []
    for first_id, *other_ids in group_by_cause(errors_by_model):
        lines.append(wrap_text(to_single_line(errors_by_model[first_id])))
        if other_ids:
            lines.append(wrap_text(f"The same holds for {format_names(other_ids)}."))
    return "\n".join(lines)


def _format_cost_table(id_header: str, costs: Sequence[CostEstimate]) -> str:
    lines = [format_table(map(_format_cost_row, costs), (id_header, *COST_HEADERS))]
    if any(cost.is_pilot_pending for cost in costs):
        lines.append("+ at least, after a pilot that has yet to choose the doses")
    if any(cost.can_stop_early for cost in costs):
        lines.append("* less if an interim look stops the run")
    if any(cost.seconds for cost in costs):
        lines.append(wrap_text(TIME_NOTE))
    return "\n".join(lines)


def _format_cost_row(cost: CostEstimate) -> tuple[str, ...]:
    suffix = "+" if cost.is_pilot_pending else ""
    total_suffix = f"{suffix}*" if cost.can_stop_early else suffix
    return (
        cost.id,
        f"{cost.cell_count}{suffix}",
        "?" if cost.rollout_count is None else f"{cost.rollout_count}{total_suffix}",
        str(cost.cached_rollout_count),
        _format_gigabytes(cost.download_bytes),
        _format_gigabytes(cost.memory_bytes),
        "?" if cost.seconds is None else f"{_format_duration(cost.seconds)}{total_suffix}",
    )


def _format_duration(seconds: float) -> str:
    """Return `seconds` in the largest unit of which it has at least two, rounded up."""
    unit, unit_seconds = next(((unit, size) for unit, size in TIME_UNITS if seconds >= 2 * size), ("s", 1))
    return f"{math.ceil(seconds / unit_seconds)} {unit}"


def _format_gigabytes(byte_count: float | None) -> str:
    return "?" if byte_count is None else f"{byte_count / 1e9:.1f} GB"
