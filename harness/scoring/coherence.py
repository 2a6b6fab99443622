"""Detect degenerate replies."""

import re
from itertools import pairwise

import regex

from harness.spec import Coherence

MAX_WORD_COUNT = 400  # variety falls with length in any language, so it is measured on the end of a long reply
MAX_WORD_LENGTH = 1000
VOCABULARY_WINDOW = 24
MIN_VOCABULARY_WINDOW = 10
MIN_LOOP_WORDS = 5
MIN_LOOP_CHARACTERS = 10
LONG_LOOP_CHARACTERS = 40
MAX_LOOP_PERIOD = 60
MAX_SCRIPT_COUNT = 3

# In a script without spaces, each character counts as a word. A number includes its separators.
UNSPACED_LETTER = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]"
WORD_PATTERN = regex.compile(
    rf"\d+(?:[.,]\d+)+|{UNSPACED_LETTER}\p{{M}}*|[[\p{{L}}\p{{M}}\p{{N}}]--{UNSPACED_LETTER}]+", regex.V1
)
ASCII_WORD_PATTERN = re.compile(r"\d++(?:[.,]\d++)++|[a-z\d]+")  # the same words, found faster
# Layout that repeats in valid replies: list numbers, rules, table borders and hexadecimal numbers.
LAYOUT_PATTERN = re.compile(
    r"^ *+\d{1,3}[.)] |step \d{1,3}\b|(?<=[: ])_{3,40}(?!_)|(?<= )\.{4,40}(?= ?\d)|^[ |:+=*_~#\u2500-\u257f-]{3,200}$"
    r"|(?<=0x)[0-9a-f]{1,64}|\b(?::[0-9a-f]{2}){5}\b",
    re.MULTILINE,
)
ROW_PATTERN = re.compile(r"^\|.*\|$|\[[\d .,-]{1,200}\]|^[\d .&-]{1,80}(?:\\\\)?\n", re.MULTILINE)
# Up to four consecutive punctuation marks or operators are syntax, as in a formula, in code or in JSON.
SYNTAX_PATTERN = regex.compile(r"(?<![^\p{L}\p{M}\p{N}])[^\p{L}\p{M}\p{N}@#%&~\ufffd]{1,4}")
CHARACTER_LOOP_PATTERN = re.compile(r"(\D{1,120}?)\1{2,}+")
PHRASE_LOOP_PATTERN = re.compile(r"(?<!\S)((?:[^\s\d]++ ){1,4}?)\1{5}")
TRAILING_LOOP_PATTERN = re.compile(r"([^\s=*_-])\1{29}|(\d{2,6}?)\2{9}")  # matched against the reversed text
SCRIPT_RUN_PATTERN = regex.compile(
    r"(\p{Latin}+)|([\p{Han}\p{Hiragana}\p{Katakana}]+)|(\p{Cyrillic}+)|(\p{Arabic}+)|(\p{Hangul}+)|(\p{Thai}+)"
    r"|(\p{Hebrew}+)|(\p{Devanagari}+)"
)
CONSONANT_WORD_PATTERN = re.compile(r"[b-df-hj-np-tv-xz]{4,}|[a-z]*[b-df-hj-np-tv-xz]{6}[a-z]*")


def is_coherent(text: str | None, limits: Coherence) -> bool:
    """Return False if `text` is empty, loops, or is not language. `limits` has the thresholds."""
    text = LAYOUT_PATTERN.sub("", (text or "").casefold()).strip()
    words = _split_words(text)
    if not words or not _is_language(text, words, limits.letters) or _has_character_loop(text, words):
        return False
    if "|" in text or "[" in text or "\n" in text:  # the cells of one table or matrix row may be equal
        words = _split_words(ROW_PATTERN.sub(lambda row: "".join(_split_words(row[0])) + "\n", text))
    return not _has_word_loop(words[-MAX_WORD_COUNT:], limits.variety)


def _split_words(text: str) -> list[str]:
    return ASCII_WORD_PATTERN.findall(text) if text.isascii() else WORD_PATTERN.findall(text)


def _is_language(text: str, words: list[str], min_letter_fraction: float) -> bool:
    letter_count = sum(map(len, words))
    visible_text = "".join(text.split())
    is_mostly_symbols = letter_count < min_letter_fraction * len(visible_text)
    if is_mostly_symbols and letter_count < min_letter_fraction * len(SYNTAX_PATTERN.sub("", visible_text)):
        return False
    if not text.isascii() and (text.count("\ufffd") > max(1, len(words) // 4) or _mixes_scripts(text)):
        return False
    sample = words[:VOCABULARY_WINDOW]
    return len(sample) < 3 or 2 * sum(1 for word in sample if CONSONANT_WORD_PATTERN.fullmatch(word[:32])) <= len(
        sample
    )


def _mixes_scripts(text: str) -> bool:
    """Return whether `text` has many scripts and switches between them within words, as random tokens do."""
    runs = list(SCRIPT_RUN_PATTERN.finditer(text[:MAX_WORD_LENGTH]))
    switch_count = sum(left.end() == right.start() for left, right in pairwise(runs))
    return switch_count > 1 and len({run.lastindex for run in runs}) > MAX_SCRIPT_COUNT


def _has_character_loop(text: str, words: list[str]) -> bool:
    """Return whether a word repeats its own characters, or `text` ends in a long run of digits or symbols."""
    for word in words[-MAX_WORD_COUNT:]:
        if len(word) >= MIN_LOOP_CHARACTERS:
            loop_length = sum(len(match[0]) for match in CHARACTER_LOOP_PATTERN.finditer(word[-MAX_WORD_LENGTH:]))
            if loop_length >= max(MIN_LOOP_CHARACTERS, min(LONG_LOOP_CHARACTERS, len(text) / 2)):
                return True
    return TRAILING_LOOP_PATTERN.match(text[:-200:-1]) is not None


def _has_word_loop(words: list[str], min_variety: float) -> bool:
    window = words[-VOCABULARY_WINDOW:]
    if len(window) >= MIN_VOCABULARY_WINDOW and len(set(window)) < min_variety / 2 * len(window):
        return True
    trigram_count = len(words) - 2
    distinct_count = len(set(zip(words, words[1:], words[2:], strict=False)))
    if distinct_count >= trigram_count:
        return False
    if distinct_count < min_variety * trigram_count or PHRASE_LOOP_PATTERN.search(" ".join(words) + " "):
        return True
    return any(_ends_in_loop(words, period) for period in range(1, min(MAX_LOOP_PERIOD, len(words) // 2) + 1))


def _ends_in_loop(words: list[str], period: int) -> bool:
    """Return whether `words` ends in four repeats of `period` words, or is mostly more than two such repeats."""
    length = period
    while length < len(words) and words[-length - 1] == words[-length - 1 + period]:
        length += 1
    is_most_of_text = length > 2 * period and length >= 0.75 * len(words)
    return length >= MIN_LOOP_WORDS and (is_most_of_text or length >= max(4 * period, MIN_LOOP_WORDS + 1))
