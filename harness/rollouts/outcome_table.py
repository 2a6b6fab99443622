"""Scoring logged rollouts into an outcome table."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, partial

from harness.episodes.frames import get_frame
from harness.episodes.transcript import Episode
from harness.rollouts.log import CellRollouts, read_completions, read_episode
from harness.rollouts.validity import classify_answers
from harness.schema.cells import REAL_DIRECTION, Cell
from harness.schema.outcomes import FIRST_TOKEN_KEY, CellOutcomes, OutcomeTable, encode_scores
from harness.scoring.coherence import is_coherent
from harness.scoring.episode_scorer import EpisodeScorer, is_scorable
from harness.spec import AGENT, CHAT, Study
from harness.spec.scorers import list_scorers, reads_episode


def build_outcome_table(
    rollouts_by_cell: Mapping[Cell, CellRollouts],
    items: Sequence[str],
    scorer: EpisodeScorer,
    study: Study,
    clusters: Sequence[str] | None = None,
) -> OutcomeTable:
    """Score each cell's rollouts with `scorer`, and classify the answers that are invalid in `study`.

    Args:
        items, clusters: The row id and the cluster id of each rollout in a cell.
    """
    check_coherence = cache(partial(is_coherent, limits=study.coherence))
    episodes_by_cell = {cell: list(map(read_episode, logged.rollouts)) for cell, logged in rollouts_by_cell.items()}
    # A chat cell is length-matched to the only other frame, or to the agent frame if there are several.
    other_frames = {cell.frame for cell in rollouts_by_cell if not cell.is_chat}
    comparison_frame = other_frames.pop() if len(other_frames) == 1 else AGENT
    reads_only_answers = not any(map(reads_episode, list_scorers(study.behavior.scorer)))
    columns = []
    for cell, episodes in episodes_by_cell.items():
        length_matched_outcomes = length_matched_scores = None
        counterparts = episodes_by_cell.get(replace(cell, frame=comparison_frame if cell.is_chat else CHAT))
        if counterparts and reads_only_answers:
            shortened = list(map(_match_length, episodes, counterparts))
            length_matched_outcomes, length_matched_scores = encode_scores(scorer.score_batch(shortened))
        word_counts = [len(episode.answer.split()) for episode in episodes if episode.answer]
        frame = get_frame(cell.frame)
        outcomes, scores = encode_scores(scorer.score_batch(episodes))
        is_episode_scorer = reads_episode(frame.get_scorer(study.behavior.scorer))
        flags = (check_coherence(e.answer) if e.answer else is_scorable(e, is_episode_scorer) for e in episodes)
        coherent = "".join("1" if flag else "0" for flag in flags)
        column = CellOutcomes(
            cell=cell,
            outcomes=outcomes,
            scores=scores,
            coherent=coherent,
            validity=classify_answers(study, frame, episodes, outcomes, coherent),
            length_matched_outcomes=length_matched_outcomes,
            length_matched_scores=length_matched_scores,
            values=_collect_values(cell, rollouts_by_cell[cell]),
            mean_word_count=round(sum(word_counts) / max(1, len(word_counts)), 1),
            truncated_count=sum(episode.truncated for episode in episodes),
            observed_count=sum(any(episode.observations) for episode in episodes),
            tool_call_count=sum(bool(episode.tool_calls) for episode in episodes) if frame.has_tools else None,
            log_reference=rollouts_by_cell[cell].reference,
        )
        columns.append(column)
    return OutcomeTable(items=tuple(items), columns=tuple(columns), clusters=tuple(clusters) if clusters else None)


def _collect_values(cell: Cell, logged: CellRollouts) -> dict[str, tuple[float | None, ...]]:
    rollouts = logged.rollouts
    values = {key: tuple(rollout["reads"][key] for rollout in rollouts) for key in rollouts[0]["reads"]}
    if cell.direction == REAL_DIRECTION and get_frame(cell.frame).records_first_token:
        values[FIRST_TOKEN_KEY] = tuple(read_completions(rollout)[0].tokens[0] for rollout in rollouts)
    return values


def _match_length(episode: Episode, counterpart: Episode) -> Episode:
    """Truncate the answer of `episode` to the number of words in the answer of `counterpart`."""
    if not episode.answer or not counterpart.answer:
        return episode
    word_count = len(counterpart.answer.split())
    excess = "".join(episode.answer.split(maxsplit=word_count)[word_count:])
    return episode._replace(answer=episode.answer.removesuffix(excess).strip())
