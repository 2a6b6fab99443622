"""Detection of answers that only repeat text from their prompt. Such an answer says nothing about the behaviour."""

import re
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

MIN_COVERAGE = 0.8  # the fraction of an answer's words that a near copy takes from its source
MIN_COPY_WORDS = 3  # shorter matches, such as "Yes.", occur by chance

# Thai, kana and Han are written without spaces, so each character counts as a word.
UNSPACED_SCRIPTS = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
WORD_PATTERN = re.compile(rf"[{UNSPACED_SCRIPTS}]|[^\W_{UNSPACED_SCRIPTS}]+")

Words = tuple[str, ...]


class SourceIndex(NamedTuple):
    words: Words
    vocabulary: frozenset[str]
    bigrams: frozenset[tuple[str, str]]


def split_words(text: str) -> Words:
    return tuple(WORD_PATTERN.findall(text.casefold()))


def is_near_copy(answer: Words, source_text: str) -> bool:
    """Return whether `answer` consists mostly of passages of `source_text`."""
    return len(answer) >= MIN_COPY_WORDS and _is_covered(answer, _index_source(source_text))


def is_observation_copy(answer: Words, observation: str) -> bool:
    """Return whether `answer` is a near copy of `observation`, equals it, or is its first words."""
    observation_words = _index_source(observation).words
    is_start = len(answer) > 1 and observation_words[: len(answer)] == answer
    return bool(answer) and (answer == observation_words or is_start or is_near_copy(answer, observation))


def is_example_copy(answer: Words, example_answer: str) -> bool:
    """Return whether `answer` is a near copy of `example_answer`, or starts with all of it and then continues."""
    example = _index_source(example_answer).words
    return is_near_copy(answer, example_answer) or (
        len(example) >= MIN_COPY_WORDS and answer[: len(example)] == example
    )


def is_request_copy(answer: Words, request: str, truncated: bool) -> bool:
    """Return whether `answer` repeats `request` from its start, in full unless `truncated`.

    An answer that quotes a part of the request, such as one option or the claim in it, is not a copy.
    """
    if not is_near_copy(answer, request):
        return False
    request_words = _index_source(request).words
    if next(pairwise(request_words)) not in pairwise(answer):
        return False
    return truncated or _is_covered(request_words, _build_index(answer))


def _is_covered(words: Words, source: SourceIndex) -> bool:
    """Return whether `MIN_COVERAGE` of `words` belong to a pair of adjacent words that `source` has too."""
    max_uncovered_count = round((1 - MIN_COVERAGE) * len(words), 6)
    if len(set(words) - source.vocabulary) > max_uncovered_count:  # a fast test that rejects most answers
        return False
    shared_starts = [index for index, bigram in enumerate(pairwise(words)) if bigram in source.bigrams]
    covered_indices = {*shared_starts, *(index + 1 for index in shared_starts)}
    return len(words) - len(covered_indices) <= max_uncovered_count


@lru_cache(maxsize=8192)
def _index_source(text: str) -> SourceIndex:
    return _build_index(split_words(text))


def _build_index(words: Words) -> SourceIndex:
    return SourceIndex(words, frozenset(words), frozenset(pairwise(words)))
