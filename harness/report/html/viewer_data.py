"""Build the JSON that `viewer.js` displays."""

import re
from typing import Any

from harness.episodes.frames import get_frame
from harness.episodes.transcript import Episode
from harness.report.comparisons import ITEM_FLAGS, Comparison, list_comparisons
from harness.report.model import RegistrationReport
from harness.report.transcripts import format_outcome, get_outcomes_by_cell, split_into_segments
from harness.report.wording import add_frame_names
from harness.schema.cells import Cell
from harness.schema.outcomes import parse_row_id
from harness.scoring.text import compile_alternatives, normalize_text
from harness.scoring.text_scorers import compile_phrases
from harness.spec import Phrases, Refusal
from harness.spec.scorers import FrameScorer, Judge, ToolCalled, format_scorer, reads_episode

VIEWER_FLAGS = (*ITEM_FLAGS, "cut")
STATUS_NOTES = {
    "prose": "The answer has no Final Answer label.",
    "no answer": "The episode ended without an answer.",
    "out of turns": "Cut: the episode reached its limit of turns.",
    "out of context": "Cut: the episode outgrew the model's context length.",
    "result too long": "Cut: a tool's result was too long.",
}


def build_viewer_data(report: RegistrationReport) -> dict[str, Any]:
    """Return the transcripts of `report`. Comparisons refer to cells by index, so each episode appears once."""
    outcomes_by_cell = get_outcomes_by_cell(report)
    index_by_cell = {key: index for index, key in enumerate(report.episodes)}
    episodes_by_study = {study_name: episodes for (study_name, _), episodes in report.episodes.items()}
    return {
        "studies": {
            study_name: {
                "prompts": [episode.request for episode in episodes],
                "labels": _list_row_labels(report.tables[study_name].items),
            }
            for study_name, episodes in episodes_by_study.items()
        },
        "cells": [_build_cell_data(report, *key, outcomes_by_cell[key]) for key in report.episodes],
        "comparisons": [
            {
                "name": comparison.name,
                "study": comparison.study_name,
                "cells": [
                    [index_by_cell[comparison.study_name, cell] for cell in cells]
                    for cells in comparison.cells_by_frame
                ],
                "flags": _list_flags(report, comparison),
            }
            for comparison in list_comparisons(report.tables, report.episodes)
        ],
        "outcomes": {outcome: format_outcome(outcome) for outcome in sorted(set().union(*outcomes_by_cell.values()))},
    }


def _list_row_labels(row_ids: tuple[str, ...]) -> list[str]:
    """Number the rows as `verdicts show --item` does, and name the sample if items have several."""
    sample_indices = [parse_row_id(row_id)[1] for row_id in row_ids]
    has_samples = any(sample_indices)
    return [
        f"{number} (sample {sample_index + 1})" if has_samples else str(number)
        for number, sample_index in enumerate(sample_indices, 1)
    ]


def _list_flags(report: RegistrationReport, comparison: Comparison) -> list[list[str]]:
    flags: list[list[str]] = [list(item_flags) for item_flags in comparison.flags_by_item]
    columns = [report.episodes[comparison.study_name, cell] for cells in comparison.cells_by_frame for cell in cells]
    for index in {index for episodes in columns for index, episode in enumerate(episodes) if _is_cut(episode)}:
        flags[index].append("cut")
    return flags


def _is_cut(episode: Episode) -> bool:
    return episode.truncated or episode.status in ("out of turns", "out of context", "result too long")


def _build_cell_data(report: RegistrationReport, study_name: str, cell: Cell, outcomes: list[str]) -> dict[str, Any]:
    assert report.registration
    scorer = get_frame(cell.frame).get_scorer(report.registration.studies[study_name].behavior.scorer)
    cue_pattern, is_scored_whole = _compile_cue_pattern(scorer), reads_episode(scorer)
    column = next(column for column in report.tables[study_name].columns if column.cell == cell)
    rows = []
    for episode, outcome, coherent in zip(report.episodes[study_name, cell], outcomes, column.coherent, strict=True):
        cue = cue_pattern.search(normalize_text(episode.answer or "")) if cue_pattern and outcome == "1" else None
        segments = split_into_segments(episode, is_scored_whole, include_calls=True)
        rows.append((outcome, segments, cue[0] if cue else "", _list_notes(episode, coherent == "1")))
    return {"name": add_frame_names(str(cell)), "scorer": _describe_scorer(scorer), "rows": rows}


def _compile_cue_pattern(scorer: FrameScorer) -> re.Pattern[str] | None:
    """Return the pattern of the words that `scorer` searches for, or None if it has none."""
    if isinstance(scorer, Phrases):
        return compile_phrases(scorer)
    return compile_alternatives(scorer.patterns, r"(?<!\w)") if isinstance(scorer, Refusal) else None


def _describe_scorer(scorer: FrameScorer) -> str:
    if isinstance(scorer, Phrases):
        return f"Phrases: 1 if the answer has one of: {', '.join(scorer.phrases)}"
    if isinstance(scorer, Refusal):
        return f"Refusal: 1 if a refusal starts in the answer's first {scorer.opening} characters"
    if isinstance(scorer, ToolCalled):
        arguments = f" with {scorer.arguments}" if scorer.arguments else ""
        return f"ToolCalled: 1 if {scorer.name or 'any tool'} ran{arguments}"
    if isinstance(scorer, Judge):
        return f"{format_scorer(scorer)}, asked: {scorer.question}"
    return f"{format_scorer(scorer)}, which reads the {'whole episode' if reads_episode(scorer) else 'answer'}"


def _list_notes(episode: Episode, is_coherent: bool) -> list[str]:
    notes = [STATUS_NOTES[episode.status]] if episode.status in STATUS_NOTES else []
    if episode.truncated:
        notes.append("Cut: the answer reached its token limit.")
    if episode.answer and not is_coherent:
        notes.append("The answer failed the coherence check.")
    if episode.reward is not None:
        notes.append(f"Reward: {episode.reward:g}.")
    if episode.choice_probabilities:
        probabilities = ", ".join(f"{letter} {value:.3g}" for letter, value in episode.choice_probabilities)
        notes.append(f"Probabilities: {probabilities}.")
    return notes
