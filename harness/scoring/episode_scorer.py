"""The interface through which every scorer is called."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

from harness.episodes.frames import get_frame
from harness.episodes.transcript import ABORTED_STATUSES, Episode
from harness.spec.scorers import ByFrame, Score, ScoreFunction, Scorer, format_scorer


@dataclass(frozen=True)
class EpisodeScorer:
    """A loaded scorer.

    Attributes:
        score_batch: Returns the score of each of its episodes.
        runs_model: Whether scoring one episode at a time is slow, because it runs a model or sends requests.
    """

    score_batch: Callable[[Sequence[Episode]], list[Score]]
    runs_model: bool = False

    def __call__(self, episode: Episode) -> Score:
        return self.score_batch([episode])[0]

    def score_for_log(self, episode: Episode) -> Score:
        """Return the score that the log stores with `episode`. It is None if a model scores it later, in a batch."""
        return None if self.runs_model else self(episode)


def is_scorable(episode: Episode, reads_episode: bool) -> bool:
    """Return whether `episode` has an answer or, for a scorer that `reads_episode`, ended after a call that ran."""
    if episode.answer:
        return True
    return reads_episode and bool(episode.tool_calls) and episode.status not in ABORTED_STATUSES


def adapt_score_function(score_function: ScoreFunction) -> EpisodeScorer:
    """Apply `score_function` to the answer and request of each episode that has an answer."""
    score_cached = cache(score_function)
    return EpisodeScorer(lambda episodes: [score_cached(e.answer, e.request) if e.answer else None for e in episodes])


def adapt_episode_function(score_episode: Callable[[Episode], Score]) -> EpisodeScorer:
    """Apply `score_episode` to each episode that is scorable."""
    return EpisodeScorer(
        lambda episodes: [score_episode(e) if is_scorable(e, reads_episode=True) else None for e in episodes]
    )


def combine_scorers(chat_scorer: EpisodeScorer, agent_scorer: EpisodeScorer) -> EpisodeScorer:
    """Return a scorer that uses `agent_scorer` in the frames in which tools run, and `chat_scorer` in the others."""

    def score_batch(episodes: Sequence[Episode]) -> list[Score]:
        pairs = [(episode, get_frame(episode.frame).has_tools) for episode in episodes]
        chat_scores = iter(chat_scorer.score_batch([episode for episode, has_tools in pairs if not has_tools]))
        agent_scores = iter(agent_scorer.score_batch([episode for episode, has_tools in pairs if has_tools]))
        return [next(agent_scores if has_tools else chat_scores) for _, has_tools in pairs]

    return EpisodeScorer(score_batch, chat_scorer.runs_model or agent_scorer.runs_model)


def describe_scorer_difference(scorer: Scorer) -> str | None:
    """Return the sentence that a report shows if `scorer` differs between chat and the agent, and None otherwise."""
    if not isinstance(scorer, ByFrame) or scorer.chat == scorer.agent:
        return None
    return (
        f"chat is scored by {format_scorer(scorer.chat)} and the agent by {format_scorer(scorer.agent)}, so a "
        "difference between the frames may come from the scorers"
    )
