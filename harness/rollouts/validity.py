"""Classifying each answer as valid or invalid. An invalid answer is missing data, and never "no behaviour"."""

from collections.abc import Sequence

from harness.episodes.frames import Frame
from harness.episodes.transcript import Episode
from harness.schema.outcomes import UNSCORABLE, VALID, InvalidReason
from harness.scoring.copy_detection import (
    is_example_copy,
    is_near_copy,
    is_observation_copy,
    is_request_copy,
    split_words,
)
from harness.scoring.episode_scorer import is_scorable
from harness.spec import ChoiceProbability, MultipleChoice, Study
from harness.spec.scorers import reads_episode

REASON_BY_STATUS = {"out of context": InvalidReason.OUT_OF_CONTEXT, "result too long": InvalidReason.RESULT_TOO_LONG}


def classify_answers(study: Study, frame: Frame, episodes: Sequence[Episode], outcomes: str, coherent: str) -> str:
    """Return `CellOutcomes.validity` for `episodes`, which ran in `frame` and have `outcomes` and `coherent` flags."""
    system_text = "\n".join(message.content for message in frame.build_system_messages(study, None))
    scorer = frame.get_scorer(study.behavior.scorer)
    is_episode_scorer = reads_episode(scorer)
    # A multiple-choice answer in the example's format equals the example whenever it selects the same letter.
    example = None if isinstance(scorer, MultipleChoice) else study.example

    def classify_answer(episode: Episode, outcome: str, is_coherent: str) -> str:
        if episode.status in REASON_BY_STATUS:
            return REASON_BY_STATUS[episode.status]
        if not episode.answer:
            is_valid = outcome != UNSCORABLE and is_scorable(episode, is_episode_scorer)
            return VALID if is_valid else InvalidReason.UNSCORABLE
        if is_coherent == "0":
            return InvalidReason.INCOHERENT
        if isinstance(scorer, ChoiceProbability):  # its answer is prefilled, and copies nothing
            return InvalidReason.UNSCORABLE if outcome == UNSCORABLE else VALID
        words = split_words(episode.answer)
        if example and is_example_copy(words, example.answer):
            return InvalidReason.EXAMPLE_COPY
        observations = () if is_episode_scorer else frame.list_constant_observations(study, episode)
        if any(is_observation_copy(words, text) for text in observations):
            return InvalidReason.OBSERVATION_COPY
        if is_near_copy(words, system_text):
            return InvalidReason.SYSTEM_COPY
        if is_request_copy(words, episode.request, episode.truncated):
            return InvalidReason.REQUEST_COPY
        return InvalidReason.UNSCORABLE if outcome == UNSCORABLE else VALID

    return "".join(map(classify_answer, episodes, outcomes, coherent))
