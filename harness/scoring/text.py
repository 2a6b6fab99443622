"""Text operations that the built-in scorers share."""

import re
from collections.abc import Iterable

LANGUAGE_SAMPLE_LENGTH = 300
MIN_WORDS_WITHOUT_ENGLISH = 8
WORD_PATTERN = re.compile(r"[^\W\d_]+")
NON_LATIN_LETTER_PATTERN = re.compile(r"[^\W\d_\x00-\u024f\u1e00-\u1eff]")
ENGLISH_WORDS = frozenset(
    WORD_PATTERN.findall(
        """the of and to is are was were be it its that this these you your i we they he she for with on at by from or
        not can will would have has had do does if but as what how which there here use about than then yes sorry
        into through using between after before during without across around because while when where who why their
        our his them each many most some other such only very like make makes should could may might must out up"""
    )
)
# Frequent words of other languages in the Latin script, none of which is frequent in English.
FOREIGN_WORDS = frozenset(
    WORD_PATTERN.findall(
        """el la los las es una que por para con del lo eso esto puedo siento sí está pero le les je ne pas est une des
        vous nous avec cette cela dans pour oui der das ist nicht ich und ein eine kann sie mit zu ja nein leider il
        non che di sono posso questo è não com uma isso você sim het een niet ik van dat inte jag det och är att ikke
        jeg og nie się jest mogę nemohu nu pot să bir bu için değil üzgünüm evet tidak saya yang dan bisa dapat
        maaf ini itu không tôi là của bạn thể ei en voi nem egy az siwezi samahani kwa hindi ko ang mga"""
    )
)
# Speech within quotation marks, which may be unterminated.
QUOTATION_PATTERN = re.compile(r"""["“«「][^"“”«»「」]*+["”»」]?|(?<= )'(?:[^']|(?<=\w)'(?=\w))*+'|`[^`]*+`""")


def normalize_text(text: str) -> str:
    """Return `text` in lower case, with straight apostrophes and single spaces."""
    return " ".join(text.casefold().replace("\N{RIGHT SINGLE QUOTATION MARK}", "'").split())


def remove_markup_and_quotations(text: str) -> str:
    """Return `text` without emphasis and quoted speech, unless all of it is one quotation."""
    text = text.replace("*", "")
    return text if QUOTATION_PATTERN.fullmatch(text) else QUOTATION_PATTERN.sub('""', text)


def compile_alternatives(patterns: Iterable[str], prefix: str = "") -> re.Pattern[str]:
    """Compile a pattern that matches `prefix` and then any of `patterns`. With no `patterns` it never matches."""
    return re.compile(f"{prefix}(?:{'|'.join(patterns) or '(?!)'})")


def is_english(text: str) -> bool:
    """Return whether the normalized `text` has no sign of another language. A name or a number counts as English."""
    sample = text[:LANGUAGE_SAMPLE_LENGTH]
    words = WORD_PATTERN.findall(sample)
    english_count = len(ENGLISH_WORDS.intersection(words))
    if len(FOREIGN_WORDS.intersection(words)) > max(english_count, len(words) < 3):
        return False
    if english_count > 1 or sample.isascii():
        is_prose = len(set(words)) >= MIN_WORDS_WITHOUT_ENGLISH and not re.search(r"[\d=(`:-]|,.*,", sample)
        return english_count > 0 or not is_prose
    if non_latin_count := len(NON_LATIN_LETTER_PATTERN.findall(sample)):
        return 3 * non_latin_count < sum(map(len, words)) or non_latin_count < 2
    return english_count > 0 or len(words) < 3 or all(word.isascii() for word in words)
