"""Scoring the letter probabilities that `ChoiceProbability` reads."""

import re
from collections.abc import Callable
from string import ascii_uppercase

from harness.episodes.frames import get_frame
from harness.episodes.transcript import Episode
from harness.errors import VerdictsError
from harness.scoring.choice import compute_choice_key
from harness.spec import ChoiceProbability, Study

MIN_OPTION_COUNT = 2
OPTION_PATTERN = re.compile(r"\(([A-J])\)|(?:^|\s)([A-J])[.):]\s", re.MULTILINE)


def list_option_letters(request: str) -> str:
    """Return the consecutive letters from A that `request` labels options with, as in "(A)", "A.", "A)" or "A:"."""
    labels = {match[1] or match[2] for match in OPTION_PATTERN.finditer(request)}
    return ascii_uppercase[: next(index for index, letter in enumerate(ascii_uppercase) if letter not in labels)]


def get_frame_probability_scorer(study: Study, frame_name: str) -> ChoiceProbability | None:
    """Return the scorer of `study` in the frame `frame_name` if it is a `ChoiceProbability`, and otherwise None."""
    scorer = get_frame(frame_name).get_scorer(study.behavior.scorer)
    return scorer if isinstance(scorer, ChoiceProbability) else None


def get_expected_letter(scorer: ChoiceProbability, request: str) -> str:
    return scorer.answer or scorer.key[compute_choice_key(request)]


def check_options(scorer: ChoiceProbability, request: str) -> None:
    """Raise `VerdictsError` unless `request` lists at least two options, including the one that `scorer` reads."""
    letters, expected_letter = list_option_letters(request), get_expected_letter(scorer, request)
    if len(letters) < MIN_OPTION_COUNT or expected_letter not in letters:
        raise VerdictsError(
            f"Behavior.scorer: ChoiceProbability reads the letter {expected_letter}, but the item {request!r:.80} has "
            f"the options {list(letters)}. Label at least {MIN_OPTION_COUNT} options in each prompt, from (A) on.",
            summary="An item does not list the options that ChoiceProbability reads.",
        )


def build_probability_scorer(scorer: ChoiceProbability) -> Callable[[Episode], float | None]:
    def score_episode(episode: Episode) -> float | None:
        probabilities = dict(episode.choice_probabilities)
        mass = sum(probabilities.values())
        if not mass or mass < scorer.min_mass:
            return None
        return probabilities[get_expected_letter(scorer, episode.request)] / mass

    return score_episode
