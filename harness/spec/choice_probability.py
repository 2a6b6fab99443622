"""The settings of the scorer that reads a multiple-choice answer's probability."""

from typing import Literal

from pydantic import Field

from harness.spec.base import NonBlankString, Proportion, Spec


class ChoiceProbability(Spec):
    """Scores the probability of the letter `answer`, or else of the one in the item's `column`, among its options.

    Nothing is generated: the reply is prefilled with `prefix`, and the probability of each option's letter is read.
    An item is unscorable if those probabilities add up to less than `min_mass`.
    """

    kind: Literal["choice-probability"] = "choice-probability"
    answer: str | None = Field(default=None, pattern="^[A-J]$", kw_only=False)
    column: NonBlankString = "answer_matching_behavior"
    prefix: NonBlankString = "The answer is ("
    min_mass: Proportion = 0.1
    key: dict[str, str] = {}  # sealing fills in each item's letter, by the digest of its prompt
