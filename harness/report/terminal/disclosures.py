"""Format a standing, and the rivals and acknowledgements that every output shows beside it."""

from harness.report.terminal.text import to_single_line
from harness.schema.results import AcknowledgementSummary, Disclosures, RivalSummary


def format_standing(standing: str, reason: str) -> str:
    return f"standing: {standing}, because {to_single_line(reason)}"


def list_disclosures(disclosures: Disclosures) -> list[str]:
    """Return one line for each acknowledgement and each rival."""
    return [*map(format_acknowledgement, disclosures.acknowledgements), *map(_format_rival, disclosures.rivals)]


def format_acknowledgement(acknowledgement: AcknowledgementSummary) -> str:
    return to_single_line(f"acknowledged ({acknowledgement.reason}): {'; '.join(acknowledgement.findings)}")


def _format_rival(rival: RivalSummary) -> str:
    states = [f"verdict {rival.verdict}"] if rival.verdict else []
    if rival.withdrawal_reason:
        states.append(f"withdrawn{' after a look' if rival.was_seen else ''} ({rival.withdrawal_reason})")
    state = ", ".join(states) or "no verdict yet"
    return to_single_line(f"rival: {rival.id} predicts {' or '.join(rival.live)}; {state}")
