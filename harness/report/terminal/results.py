"""Format what pytest prints about one result: its entry in the summary, and the message of a failed test."""

import textwrap
from typing import NamedTuple

from harness.instruments.baseline_shift import BaselineShift
from harness.registration.model import Registration
from harness.report.terminal.disclosures import format_standing, list_disclosures
from harness.report.terminal.interval_plot import format_interval_plot
from harness.report.terminal.text import join_blocks, shorten_digest, to_single_line, wrap_text
from harness.report.terminal.verdicts import format_diagnostics, format_headline
from harness.report.wording import PREDICTION_PHRASES, format_model, is_void
from harness.schema.results import PrimaryVerdict, RegistrationResult


class ResultDesign(NamedTuple):
    """What the summary shows of a result's registration, as values that xdist can transmit.

    Attributes:
        limits: The values with which the verdict compares the interval.
    """

    models: list[str]
    limits: list[float]


def describe_design(registration: Registration) -> ResultDesign:
    rule = registration.rule
    limits = [rule.below, rule.above, *(rule.inside or ())]
    if isinstance(registration.analysis, BaselineShift):  # its rule applies to T, and its estimate has a sign test
        limits = [0]
    models = (format_model(study.model) for study in registration.studies.values())
    return ResultDesign(list(dict.fromkeys(models)), limits)


def format_result(result: RegistrationResult, design: ResultDesign, verbosity: int) -> str:
    """Format the verdict of `result`, its plot, how far to trust it, and its diagnostics at `verbosity`."""
    lines = [f"The prediction {PREDICTION_PHRASES[result.prediction]}."]
    if result.standing_reason and result.standing != "confirmatory":
        lines.append(format_standing(result.standing, result.standing_reason))
    else:
        lines.append(f"standing: {result.standing}")
    if result.primary:
        lines.append(_format_primary_verdict(result.primary))
    lines += list_disclosures(result)
    lines += [f"model: {to_single_line(model)}" for model in design.models]
    lines += [f"note: {to_single_line(note)}" for note in result.notes]
    plot = "" if is_void(result) else format_interval_plot(result, design.limits)
    body = join_blocks([plot, "\n".join(map(wrap_text, lines)), format_diagnostics(result, verbosity)])
    return f"{wrap_text(f'{result.id}: {format_headline(result)}')}\n\n{textwrap.indent(body, '  ')}"


def format_failure_message(result: RegistrationResult) -> str:
    """Explain why the test of `result` failed, with its verdict. This stands alone, as in JUnit XML."""
    lines = [f"The prediction {PREDICTION_PHRASES[result.prediction]}: the verdict is {result.verdict}."]
    if result.primary:
        lines.append(_format_primary_verdict(result.primary))
    return "\n".join(map(wrap_text, [*lines, format_headline(result), *_list_criterion_lines(result)]))


def format_failure_explanation(result: RegistrationResult) -> str:
    """Explain why the test of `result` failed, without the verdict that `format_result` prints."""
    outcome = f"The prediction {PREDICTION_PHRASES[result.prediction]}"
    if result.prediction == "live":
        outcome += ", but not in the first run, which decides"
    return "\n".join(map(wrap_text, [f"{outcome}.", *_list_criterion_lines(result)]))


def _list_criterion_lines(result: RegistrationResult) -> list[str]:
    lines = [
        f"Claim: {to_single_line(result.claim)}",
        f"It lives on {' or '.join(result.live)}, and dies on {' or '.join(result.die)}.",
    ]
    if result.failure:
        lines += [f"The gate that failed: {result.failure.gate}.", f"What to try: {result.failure.advice}"]
    else:
        lines.append(
            "What to try: report it, since this is a result. To ask again, or more sharply, register a new study "
            "on items that were never run, and more of them."
        )
    return lines


def _format_primary_verdict(primary: PrimaryVerdict) -> str:
    return (
        f"The first run stays primary: {primary.verdict}, under seal {shorten_digest(primary.seal)}, where the "
        f"prediction {PREDICTION_PHRASES[primary.prediction]}."
    )
