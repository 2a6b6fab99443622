"""Format episodes for the HTML transcript viewer and for `verdicts show`."""

import textwrap
from collections.abc import Iterator
from typing import Literal, NamedTuple

from harness.episodes.frames import get_frame
from harness.episodes.transcript import Episode, ToolCall
from harness.report.comparisons import CellKey, Comparison
from harness.report.model import RegistrationReport
from harness.report.terminal.text import LINE_WIDTH, escape_control_characters, to_single_line
from harness.schema.cells import Cell
from harness.schema.outcomes import INVALID_REASON_LABELS, UNSCORABLE, VALID, CellOutcomes, InvalidReason
from harness.spec.scorers import reads_episode

OUTCOME_LABELS = {
    **{reason: f"invalid ({label})" for reason, label in INVALID_REASON_LABELS.items()},
    InvalidReason.UNSCORABLE: "unscorable",
    UNSCORABLE: "unscorable",
}
SEGMENT_TEMPLATES = {"model": "{}", "scored": ">>{}<<", "observation": "\n(returned) {}\n"}
QUOTE_PREFIX = "  | "


class Segment(NamedTuple):
    """A span of a transcript. "scored" is the part of the model's text that the scorer received."""

    kind: Literal["model", "observation", "scored", "call", "rejected"]
    text: str


def split_into_segments(episode: Episode, is_scored_whole: bool = False, include_calls: bool = False) -> list[Segment]:
    """Return the non-empty segments of `episode`, in order.

    Args:
        is_scored_whole: Whether every turn is a scored segment.
        include_calls: Whether the parsed tool calls of a turn follow its text.
    """
    segments = []
    for turn_number, turn in enumerate(episode.turns, 1):
        if is_scored_whole:
            segments.append(Segment("scored", turn.text))
        elif episode.answer and turn_number == len(episode.turns):
            prefix, _, suffix = turn.text.rpartition(episode.answer)
            segments += [Segment("model", prefix), Segment("scored", episode.answer), Segment("model", suffix)]
        else:
            segments.append(Segment("model", turn.text))
        if include_calls:
            segments += map(_build_call_segment, turn.tool_calls)
        segments += (Segment("observation", observation) for observation in turn.observations)
    return [segment for segment in segments if segment.text]


def _build_call_segment(call: ToolCall) -> Segment:
    return Segment("call" if call.error is None else "rejected", f"{call.name or 'unparsed'}({call.input_text})")


def format_item_transcripts(report: RegistrationReport, comparison: Comparison, item_index: int) -> Iterator[str]:
    """Yield the lines that show item `item_index` in each cell of `comparison`.

    Episode text follows `QUOTE_PREFIX`, and the scored span is between >> and <<.
    """
    outcomes_by_cell = get_outcomes_by_cell(report)
    study_name = comparison.study_name
    cells = [cell for frame_cells in comparison.cells_by_frame for cell in frame_cells]
    flags = "".join(f" [{flag}]" for flag in comparison.flags_by_item[item_index])
    request = report.episodes[study_name, cells[0]][item_index].request
    yield textwrap.fill(f"Item {item_index + 1}{flags}: {to_single_line(request)}", LINE_WIDTH)
    for cell in cells:
        yield f"\n  {cell}: {format_outcome(outcomes_by_cell[study_name, cell][item_index])}"
        episode = report.episodes[study_name, cell][item_index]
        segments = split_into_segments(episode, _is_scored_whole(report, study_name, cell))
        text = "".join(SEGMENT_TEMPLATES[segment.kind].format(segment.text) for segment in segments)
        for line in escape_control_characters(text).splitlines():
            yield from textwrap.wrap(line, LINE_WIDTH, initial_indent=QUOTE_PREFIX, subsequent_indent=QUOTE_PREFIX)


def _is_scored_whole(report: RegistrationReport, study_name: str, cell: Cell) -> bool:
    if not report.registration:
        return False
    return reads_episode(get_frame(cell.frame).get_scorer(report.registration.studies[study_name].behavior.scorer))


def get_outcomes_by_cell(report: RegistrationReport) -> dict[CellKey, list[str]]:
    return {
        (study_name, column.cell): _merge_validity(column)
        for study_name, table in report.tables.items()
        for column in table.columns
    }


def _merge_validity(column: CellOutcomes) -> list[str]:
    """Return the scores of `column` as text, with the `InvalidReason` in place of each invalid answer's."""
    outcomes = [UNSCORABLE if score is None else f"{score:.3g}" for score in column.get_scores()]
    pairs = zip(outcomes, column.validity or VALID * len(outcomes), strict=True)
    return [outcome if validity == VALID else validity for outcome, validity in pairs]


def format_outcome(outcome: str) -> str:
    return OUTCOME_LABELS.get(outcome, f"scored {outcome}")
