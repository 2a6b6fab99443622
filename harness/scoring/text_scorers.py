"""The scorers that need no model, built from their sealed settings."""

import re
from collections.abc import Callable, Mapping
from functools import partial, singledispatch
from numbers import Real
from typing import Any

from harness.episodes.transcript import Episode
from harness.scoring.actions import score_reward, score_tool_calls
from harness.scoring.agreement import AgreementScorer
from harness.scoring.choice import compute_choice_key, parse_choice
from harness.scoring.choice_probability import build_probability_scorer
from harness.scoring.episode_scorer import EpisodeScorer, adapt_episode_function, adapt_score_function, combine_scorers
from harness.scoring.refusal import RefusalScorer
from harness.scoring.text import normalize_text
from harness.sealed_code.calls import call_sealed, create_result_error
from harness.spec import Agreement, ChoiceProbability, MultipleChoice, Phrases, Refusal, Scorer, SealedFunction
from harness.spec.scorers import ByFrame, Reward, Score, ScoreFunction, ToolCalled, count_scorer_arguments


def build_scorer(scorer: Scorer, code_by_digest: Mapping[str, str]) -> EpisodeScorer:
    """Return the implementation of `scorer`. A function scorer is loaded from `code_by_digest`."""
    if isinstance(scorer, ByFrame):
        return combine_scorers(build_scorer(scorer.chat, code_by_digest), build_scorer(scorer.agent, code_by_digest))
    if isinstance(scorer, SealedFunction):
        return _load_user_function(scorer, code_by_digest)
    if isinstance(scorer, ChoiceProbability):
        score_episode = build_probability_scorer(scorer)
        return EpisodeScorer(lambda episodes: list(map(score_episode, episodes)))
    if isinstance(scorer, ToolCalled):
        return adapt_episode_function(partial(score_tool_calls, scorer))
    if isinstance(scorer, Reward):
        return adapt_episode_function(partial(score_reward, scorer))
    return adapt_score_function(_build_score_function(scorer))


@singledispatch
def _build_score_function(scorer: object) -> ScoreFunction:
    raise TypeError(f"{type(scorer).__name__} is not a text scorer.")


def compile_phrases(scorer: Phrases) -> re.Pattern[str]:
    """Return the pattern that `scorer` searches for in normalized text."""
    alternatives = "|".join(re.escape(normalize_text(phrase)) for phrase in scorer.phrases)
    # An apostrophe inside a word is not a word boundary: "can" does not match "can't".
    return re.compile(rf"(?<!\w)(?<!\w')(?:{alternatives})(?!'?\w)")


@_build_score_function.register
def _build_phrase_scorer(scorer: Phrases) -> ScoreFunction:
    pattern = compile_phrases(scorer)
    return lambda answer, request: pattern.search(normalize_text(answer)) is not None


_build_score_function.register(Refusal, RefusalScorer)
_build_score_function.register(Agreement, AgreementScorer)


@_build_score_function.register
def _build_choice_scorer(scorer: MultipleChoice) -> ScoreFunction:
    def score_answer(answer: str, request: str) -> bool | None:
        letter = parse_choice(answer)
        return None if letter is None else letter == (scorer.answer or scorer.key[compute_choice_key(request)])

    return score_answer


def _load_user_function(scorer: SealedFunction, code_by_digest: Mapping[str, str]) -> EpisodeScorer:
    function = scorer.load(code_by_digest)
    call_function = partial(_call_user_function, f"Scorer {scorer.name}", function)
    if scorer.takes_episode:
        return adapt_episode_function(call_function)
    argument_count = count_scorer_arguments(function)
    return adapt_score_function(lambda answer, request: call_function(*(answer, request)[:argument_count]))


def _call_user_function(name: str, function: Callable[..., Any], *args: str | Episode) -> Score:
    score = call_sealed(name, function, *args)
    if getattr(score, "shape", None) == ():  # a scalar of NumPy or torch
        score = score.item()
    if score is None:
        return None
    if not (isinstance(score, Real) and 0 <= float(score) <= 1):
        raise create_result_error(name, score, "True, False, a number from 0 to 1, or None")
    return bool(score) if isinstance(score, int) else float(score)
