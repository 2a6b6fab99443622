"""Load any scorer. A model scorer's results are cached beside the logs, so that a rerun loads no model."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from harness._utils.hashing import compute_digest
from harness._utils.progress import track_progress
from harness.episodes.transcript import Episode
from harness.errors import VerdictsError
from harness.models.runtime import RuntimeConfig
from harness.scoring import model_scorers
from harness.scoring.episode_scorer import EpisodeScorer, combine_scorers, is_scorable
from harness.scoring.judge_text import fill_question, format_transcript
from harness.scoring.text_scorers import build_scorer
from harness.spec import Judge, Scorer
from harness.spec.scorers import ByFrame, ModelScorer, Score, format_scorer, reads_episode

CACHE_FILE_GLOB = "scores-*.txt"
CACHE_NAME_DIGEST_LENGTH = 32
# A fraction ends with a semicolon, so that a truncated line cannot be read as another score.
CACHE_LINE_PATTERN = re.compile(r"^(\w{64}) ([01-]|=[01]\.\d{6};)$", re.MULTILINE)
SCORE_SYMBOLS = {"1": True, "0": False, "-": None}
PROBE_EPISODE = Episode("Say hello.", answer="Hello.")


class ScoreNotCachedError(VerdictsError):
    """A score is missing from the cache, and the scorer may not load its model."""


def load_scorer(
    scorer: Scorer, code_by_digest: Mapping[str, str], config: RuntimeConfig | None, runs_directory: Path
) -> EpisodeScorer:
    """Return the implementation of `scorer`.

    Args:
        code_by_digest: The sealed sources of a user-defined scorer.
        config: Selects the device of a model scorer. If None, it only reads its cache, and raises
            `ScoreNotCachedError` for a score that is not there.
        runs_directory: The directory in which a model scorer's results are cached.
    """
    if isinstance(scorer, ByFrame):
        return combine_scorers(
            load_scorer(scorer.chat, code_by_digest, config, runs_directory),
            load_scorer(scorer.agent, code_by_digest, config, runs_directory),
        )
    if isinstance(scorer, ModelScorer):
        return EpisodeScorer(CachedModelScorer(scorer, config, runs_directory).score_batch, runs_model=True)
    return build_scorer(scorer, code_by_digest)


class CachedModelScorer:
    """A classifier or judge with an append-only cache file. Each line has a digest of the inputs, and the score."""

    def __init__(self, scorer: ModelScorer, config: RuntimeConfig | None, runs_directory: Path) -> None:
        self.scorer = scorer
        self.config = config
        self.reads_episode = reads_episode(scorer)
        scorer_digest = compute_digest(scorer.model_dump(mode="json"))
        self.cache_path = runs_directory / f"scores-{scorer_digest[:CACHE_NAME_DIGEST_LENGTH]}.txt"
        self._scores = self._read_cache()
        self._score_function: model_scorers.BatchScoreFunction | None = None
        if config and not self._scores:  # if the model is unavailable, the run must fail before it writes a record
            list(self._load_model()([self._build_text(PROBE_EPISODE)]))

    def score_batch(self, episodes: Sequence[Episode]) -> list[Score]:
        keys = [self._compute_key(e) if is_scorable(e, self.reads_episode) else None for e in episodes]
        if missing := {k: e for k, e in zip(keys, episodes, strict=True) if k and k not in self._scores}:
            self._score_missing(missing)
        return [self._scores[key] if key else None for key in keys]

    def _score_missing(self, episodes_by_key: Mapping[str, Episode]) -> None:
        score_function = self._load_model()
        keys_by_text: dict[str, list[str]] = {}
        for key, episode in episodes_by_key.items():
            keys_by_text.setdefault(self._build_text(episode), []).append(key)
        texts = list(keys_by_text)
        with track_progress(format_scorer(self.scorer), len(texts)) as on_progress, self.cache_path.open("a") as file:
            for index, score in score_function(texts):
                # The leading newline terminates any truncated line.
                file.write("".join(f"\n{key} {_format_score(score)}" for key in keys_by_text[texts[index]]))
                file.flush()
                on_progress(1)
        self._scores = self._read_cache()

    def _read_cache(self) -> dict[str, Score]:
        """Return the first score of each key, since an endpoint may give another process a different one."""
        content = self.cache_path.read_text(errors="replace") if self.cache_path.exists() else ""
        return {key: _parse_score(text) for key, text in reversed(CACHE_LINE_PATTERN.findall(content))}

    def _compute_key(self, episode: Episode) -> str:
        return compute_digest([format_transcript(episode) if self.reads_episode else episode.answer, episode.request])

    def _build_text(self, episode: Episode) -> str:
        return fill_question(self.scorer, episode) if isinstance(self.scorer, Judge) else episode.answer or ""

    def _load_model(self) -> model_scorers.BatchScoreFunction:
        if self.config is None:
            raise ScoreNotCachedError(f"{self.cache_path} lacks scores of {format_scorer(self.scorer)}.")
        if self._score_function is None:
            self._score_function = model_scorers.load_model_scorer(self.scorer, self.config)
        return self._score_function


def _format_score(score: Score) -> str:
    if score is None:
        return "-"
    return f"{score:d}" if isinstance(score, bool) else f"={abs(score):.6f};"


def _parse_score(text: str) -> Score:
    return SCORE_SYMBOLS[text] if text in SCORE_SYMBOLS else float(text[1:-1])
