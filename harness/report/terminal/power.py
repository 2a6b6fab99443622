"""Format the output of `verdicts plan --power`."""

from collections.abc import Sequence

from harness.registration.model import Registration
from harness.registration.power import MAX_ITEM_COUNT, PowerEstimate
from harness.report.terminal.text import format_table, wrap_text

MIN_FALSIFICATION_PROBABILITY = 0.25


def format_power_table(registration: Registration, estimates: Sequence[PowerEstimate]) -> str:
    """Format the probability of each verdict of `registration`. `estimates` has one entry for each true value."""
    quantity, has_looks = estimates[0].quantity, bool(registration.rule.interim)
    headers = [f"true {quantity}", *estimates[0].verdict_probabilities, "lives", "dies"]
    if has_looks:
        headers.append("rollouts saved")
    lines = [
        wrap_text(f"{registration.id}: with N = {registration.get_item_count()} and {estimates[0].assumptions}"),
        format_table((_format_power_row(estimate, has_looks) for estimate in estimates), headers),
    ]
    for estimate in estimates:
        if estimate.required_item_count != 0:
            required_count = estimate.required_item_count or f"over {MAX_ITEM_COUNT}"
            lines.append(
                f"At {quantity} = {estimate.true_value:.3g}, an 80% chance of {estimate.true_verdict} takes "
                f"N = {required_count}, {'gates and interim looks' if has_looks else 'gates'} aside."
            )
    max_die_probability = max(estimate.die_probability for estimate in estimates)
    if max_die_probability < MIN_FALSIFICATION_PROBABILITY:
        caution = f"caution: this prediction could hardly die: at most {max_die_probability:.0%} under these truths."
        lines.append(wrap_text(caution))
    if any(study.items.cluster or study.sample_count > 1 for study in registration.studies.values()):
        lines.append("caution: the simulation has independent items, with one sample each.")
    return "\n".join(lines)


def _format_power_row(estimate: PowerEstimate, has_looks: bool) -> list[str]:
    fractions = [*estimate.verdict_probabilities.values(), estimate.live_probability, estimate.die_probability]
    if has_looks:
        fractions.append(estimate.saved_fraction)
    return [f"{estimate.true_value:.3g}", *(f"{fraction:.0%}" for fraction in fractions)]
