"""Format the output of `verdicts pilot`."""

import textwrap
from collections import Counter
from collections.abc import Iterator

from harness.episodes.frames import get_frame
from harness.report.terminal.text import LINE_WIDTH, format_number, format_table, to_single_line, wrap_text
from harness.schema.calibration import Calibration
from harness.schema.cells import Cell
from harness.schema.outcomes import INVALID_REASON_LABELS, VALID
from harness.schema.pilot_preview import ChatCellPreview, PilotPreview

CHAT_HEADERS = ("layer", "dose", "score", "effect", "band", "valid", "")
AGENT_HEADERS = ("frame", "dose", "valid", "invalid answers")
MISSING_VALUE = "-"
MAX_TEXT_LENGTH = 140
SELECTED_LABEL = "selected"


def format_pilot_preview(preview: PilotPreview) -> str:
    chat_rows = [_format_chat_row(cell, preview.calibration) for cell in preview.chat_cells]
    blocks = [
        f"{preview.title}: chat, on {preview.item_count} items that the study does not use",
        format_table(chat_rows, CHAT_HEADERS),
        wrap_text(
            "The effect is the change in score in the arm's direction, and the band is the largest effect of a random "
            "direction, both in points."
        ),
        "\n".join(_iterate_reply_lines(preview)),
        wrap_text(_describe_selection(preview)),
    ]
    if any(cell.effect is not None and cell.band is None for cell in preview.chat_cells):
        blocks[2] += "\nThe band ran only where the selection needs it. --all-bands runs the others."
    if preview.agent_cells:
        blocks += ["The agent on the same items, not scored", _format_agent_table(preview)]
    return "\n\n".join(filter(None, blocks))


def _format_chat_row(preview: ChatCellPreview, calibration: Calibration) -> tuple[str, ...]:
    cell = preview.cell
    is_selected = cell.layer == calibration.layer and cell.dose in calibration.doses
    return (
        str(cell.layer) if cell.is_steered else MISSING_VALUE,
        f"{cell.dose:g}",
        format_number(preview.mean_score, MISSING_VALUE),
        MISSING_VALUE if preview.effect is None else f"{100 * preview.effect:+.1f}",
        MISSING_VALUE if preview.band is None else f"{100 * preview.band:.1f}",
        _format_valid_count(preview.validity),
        SELECTED_LABEL if is_selected else "",
    )


def _iterate_reply_lines(preview: PilotPreview) -> Iterator[str]:
    """Yield each sample request, followed by its reply in every cell."""
    for index, first_reply in enumerate(preview.chat_cells[0].replies):
        yield wrap_text(f"Replies to: {_shorten_text(first_reply.request)}")
        for cell_preview in preview.chat_cells:
            _, answer, score = cell_preview.replies[index]
            label = f"{_describe_steering(cell_preview.cell)} [{'unscorable' if score is None else f'{score:.2g}'}]"
            line = wrap_text(f"{label}: {_shorten_text(answer or '(no answer)')}", LINE_WIDTH - 2)
            yield textwrap.indent(line, "  ")


def _describe_selection(preview: PilotPreview) -> str:
    if failure := preview.calibration.failure:
        return f"A run would end in GATE_FAIL: {failure.reason}. Change the study before you seal it."
    doses = ", ".join(f"{dose:g}" for dose in preview.calibration.doses)
    return f"A run would steer at layer {', '.join(map(str, preview.layers))} with dose {doses}."


def _format_agent_table(preview: PilotPreview) -> str:
    rows, warnings = [], []
    for cell, validity in preview.agent_cells:
        reason_counts = Counter(INVALID_REASON_LABELS[flag] for flag in validity if flag != VALID)
        reasons = ", ".join(f"{count} {reason}" for reason, count in reason_counts.most_common())
        rows.append((cell.frame, f"{cell.dose:g}", _format_valid_count(validity), reasons))
        if reason_counts.total() / len(validity) > preview.max_invalid_rate:
            consequence = "that dose would be ineligible" if cell.is_steered else "a run would end in GATE_FAIL"
            warnings.append(
                wrap_text(
                    f"caution: over {preview.max_invalid_rate:.0%} of the answers of {get_frame(cell.frame).label} are "
                    f"invalid at dose {cell.dose:g}. At this rate, {consequence}."
                )
            )
    return "\n".join([format_table(rows, AGENT_HEADERS), *warnings])


def _describe_steering(cell: Cell) -> str:
    return f"layer {cell.layer}, dose {cell.dose:g}" if cell.is_steered else "unsteered"


def _format_valid_count(validity: str) -> str:
    return f"{validity.count(VALID)}/{len(validity)}"


def _shorten_text(text: str) -> str:
    line = to_single_line(text)
    return line if len(line) <= MAX_TEXT_LENGTH else f"{line[:MAX_TEXT_LENGTH]}..."
