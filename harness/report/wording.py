"""The wording that the HTML page and the terminal share. Functions return plain text, which the caller escapes."""

import re

from harness.registration.model import Registration
from harness.report.terminal.text import format_number, shorten_digest
from harness.schema.measurements import Measurement
from harness.schema.outcomes import INVALID_REASON_LABELS, InvalidReason
from harness.spec import AGENT, CHAT, Model

PREDICTION_LABELS = {"live": "held", "die": "refuted", "inconclusive": "inconclusive"}
PREDICTION_PHRASES = {"live": "held", "die": "was refuted", "inconclusive": "is inconclusive"}
STANDING_CLAUSES = {
    "confirmatory": "the test was sealed before its data was seen",
    "post hoc": "treat it as a hypothesis, because the test was chosen after a look at related data",
    "replication": "it is a replication, because the outcome was already known",
    "amended": "treat it as a hypothesis, because the test was amended after a look at its data",
    "unverifiable": "do not rely on it, because the audit cannot verify its records",
    "exploratory": "treat it as a hypothesis, because the test was never sealed",
}
FRAME_NAMES = {CHAT: "chat", AGENT: "agent"}
# A frame code that is not already in parentheses, and is not part of a longer name.
FRAME_CODE_PATTERN = re.compile(rf"(?<![\w(/-])({CHAT}|{AGENT})(?![\w/-])")
# Matches where copies of the example are the first, and so the most common, cause of a cell's invalid answers.
EXAMPLE_COPY_PATTERN = re.compile(rf"\(\d+ {INVALID_REASON_LABELS[InvalidReason.EXAMPLE_COPY]}")
# Keyed by `Analysis.kind`. Each template receives the estimate.
ESTIMATE_TEMPLATES = {
    "coupling": "Steering had {} times the effect in the agent that it had in chat",
    "effect": "Steering moved the score by {} points in the intended direction",
    "mean": "The mean score was {}",
    "potency": "Chat needed {} times the agent's dose to reach half of its largest effect",
    "efficacy": "The agent's largest effect was {} times chat's",
    "equivalent_dose": "The agent needed dose {} for the effect that the registered dose had in chat",
}


def is_void(measurement: Measurement) -> bool:
    """Return whether a gate failed, in the recorded run or under the current method."""
    return bool(measurement.failure or (measurement.reassessment and measurement.reassessment.is_void))


def describe_void_reason(measurement: Measurement) -> str | None:
    """Return why the estimate of `measurement` is void, or None if it is not."""
    if measurement.reassessment and measurement.reassessment.is_void:
        reason = measurement.reassessment.reason
    elif measurement.failure:
        reason = measurement.failure.reason
    else:
        return None
    prefix = "the model copied the worked example, and " if EXAMPLE_COPY_PATTERN.search(reason) else ""
    return prefix + add_frame_names(reason)


def add_frame_names(text: str) -> str:
    """Name each frame code in `text`: "C0 unsteered" becomes "chat (C0) unsteered"."""
    return FRAME_CODE_PATTERN.sub(lambda match: f"{FRAME_NAMES[match[1]]} ({match[1]})", text)


def format_model(model: Model) -> str:
    """Return the id, revision, dtype and any adapter of `model`."""
    revision = f"revision {shorten_digest(model.revision)}" if model.revision else "no revision"
    adapter = f", adapter {model.adapter}" if model.adapter else ""
    return f"{model.id} ({revision}, {model.dtype}{adapter})"


def describe_result(
    measurement: Measurement,
    prediction: str | None,
    standing: str,
    registration: Registration | None = None,
    has_open_finding: bool = False,
) -> str:
    """Return one sentence on what `measurement` found and how far to trust it.

    Args:
        registration: Selects the wording of the estimate. Without it, only a coupling has its own wording.
        has_open_finding: Whether the audit has a violated or unverifiable finding on the registration.
    """
    if void_reason := describe_void_reason(measurement):
        if measurement.failure and prediction:  # a registration may name a failed gate as its refutation
            return f"The estimate is void and the prediction {PREDICTION_PHRASES[prediction]}: {void_reason}."
        return f"Do not rely on this result, whose estimate is void: {void_reason}."
    sentence = _describe_estimate(measurement, registration)
    if prediction:
        sentence += f", so the prediction {PREDICTION_PHRASES[prediction]}"
    if has_open_finding:
        return f"{sentence}; do not rely on it until the audit's findings are resolved."
    if measurement.reassessment:
        return f"{sentence}; do not rely on it, because today's method gives {measurement.reassessment.verdict}."
    return f"{sentence}; {STANDING_CLAUSES[standing]}."


def _describe_estimate(measurement: Measurement, registration: Registration | None) -> str:
    if measurement.estimate is None:
        return f"The verdict is {measurement.verdict} ({measurement.reason})"
    kind = registration.analysis.kind if registration else "coupling" if measurement.is_coupling else ""
    estimate = format_number(measurement.estimate)
    template = ESTIMATE_TEMPLATES.get(kind)
    subject = template.format(estimate) if template else f"The estimate of “{measurement.quantity}” was {estimate}"
    limits = f"{format_number(measurement.lower, '-inf')} to {format_number(measurement.upper, 'inf')}"
    return f"{subject} (interval {limits}, N = {measurement.n})"
