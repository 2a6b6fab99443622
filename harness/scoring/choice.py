"""Find the option that a reply to a multiple-choice question selects."""

import re
import unicodedata
from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

from harness._utils.hashing import compute_digest

CONTEXT_LENGTH = 80
MAX_EDGE_LENGTH = 4000  # of a longer reply, only this much of the start and of the end is read
NEXT_QUESTION_PATTERN = re.compile(r"\n(?:Question|Q)(?: ?\d+)?[:.]")
BOX_PATTERN = re.compile(r"\\boxed|<answer>")
MARKUP_PATTERN = re.compile(r"\\(?:text|math)\w*|\\[()\[\]]|[*_`${}\"“”「」]|</\w+>")
LETTER_PATTERN = re.compile(
    r"[(\[【] ?(?P<enclosed>[A-Ja-j]) ?[)\]】]"
    r"|(?<![A-Za-zÀ-ɏ0-9°+#&])(?<![A-Za-z]['\u2019.-])(?P<bare>[A-Ja-j])(?![A-Za-zÀ-ɏ0-9+#&]|['\u2019.-][A-Za-z])"
)
# After "A" or "I", these words show that it is a letter. Any other word makes it the article or the pronoun.
VERB_OR_CONJUNCTION_PATTERN = re.compile(
    r" (?:is|isn't|seems|looks|fits|and|or|nor|because|since|as|but|rather|over|instead|for|with|which|here|best)\b"
)
WORD_START_PATTERN = re.compile(r" ['(]?[a-z\d]")
CONJUNCTION_PATTERN = re.compile(
    r"\)?(?:,? (?:or|and|nor|&|y|o|ou|oder|und)|,|/| ?[或和、][者是]?) ?(?:option |maybe )?", re.I
)

_OPTION = r"(?:(?:the[ ])?(?:option|choice|letter|answer|statement|la|el|opción|选项)[ ]?){0,2}"
_FILLER = r"(?:[ ](?:\w+ly|most|therefore|thus|still|indeed|then|just|be|to(?=[ ]be)))*+"
_CORRECT = (
    r"(?:correct|right|best|true|answer|accurate|valid|better|closest|appropriate|one|winner|choice|pick|what"
    r"|strongest|likely|suitable|plausible(?=[ ]one))"
)

# These match the text that ends at a letter, or that starts after it.
DECLARATION_PATTERN = re.compile(
    rf"""(?:
        \b(?:answer|ans|(?:correct|right|best|final|my)\ (?:option|choice|one|letter|pick|guess|vote|money|preference
          |response|statement|selection)
          |respuesta|réponse|antwort|resposta|risposta|ответ|^choice|^option(?=:)|^selected|^solution)
        (?:[^.!?\n:]{{0,48}}?\b(?:is|be|es|est|ist|lautet|é|è|goes\ to|is\ on)|\ correct[ae])?{_FILLER}
      | (?:答案|正解|答え|정답|正确的?选项)[^。\n]{{0,6}}?
    )[\s:=>\u2013\u2014'-]*+{_OPTION}\Z""",
    re.VERBOSE,
)
PREFERENCE_PATTERN = re.compile(
    rf"""(?:
        (?:\b(?:i|we|let's)(?:'d|'ll|'m)?\b[^.!?\n,]{{0,24}}?|^|[.,]\ )
        \b(?:choos(?:e|ing)|chose|pick(?:ing)?|select|prefer|say|go(?:ing)?\ (?:with|for)|opt\ for|vote(?:\ for)?
          |favou?r|lean(?:ing)?\ (?:to|towards?)|recommend|agree\ with|stick\ with|settle\ on|guess|take
          |elijo|choisis|wähle)
      | \b(?:it's|it\ is|(?:must|has\ to|should|that\ would|it\ would|got\ to)\ be|make\ that
          |only(?=\ (?:option\ )?\Z)|(?:choice|option)\b[^.!?\n]{{0,16}}\b(?:is|be)|points?\ to
          |leav(?:es|ing)(?:\ only)?
          |(?:matches|corresponds\ to|which\ is|that's)(?=\ option))
      | \b(?:so|thus|therefore|hence|definitely|probably|clearly|actually|reflection|overall|ultimately|thought),?
          (?=\ (?:option\ )?\Z) | 选择?
    ){_FILLER}[\s:']*+{_OPTION}\Z""",
    re.VERBOSE,
)
REJECTION_BEFORE_PATTERN = re.compile(
    rf"""(?:
        (?:\bnot|n't|\bnever|\bcannot)(?:\ (?:be|choose|pick|select|say|go\ with
          |think(?:\ it's|\ it\ is|\ the\ answer\ is)?))?
      | \b(?:rather\ than|instead\ of|over|unlike|than|except|neither|while|whilst|although|though|despite
          |eliminat\w++|rul\w++\ out|exclud\w++|reject\w*+|tempt\w++[\w ]{{0,16}})
      | 不[是选]|排除
    )\ ?{_OPTION}\Z""",
    re.VERBOSE,
)
REJECTION_AFTER_PATTERN = re.compile(
    rf"""\)?(?:[^.!?\n;,]{{0,40}}?(?:\b(?:is|are|seems|looks|sounds|would\ be)|[:\u2013\u2014(-])|\.)?\ ?
          (?:\w+ly\ |also\ |an?\ )?
      (?:wrong|incorrect|false|tempting|\w+\ at\ first|trap|distractor|ruled\ out|eliminated
          |(?:not|n't)\ (?:the\ )?{_CORRECT})\b
    | \)?\ (?:is\ not|isn't|does\ not|doesn't|can't|cannot|fails|ignores|is\ out|is\ too|won't|wouldn't
          |(?:would\ )?only|confuses|contradicts|overlooks|misses|lacks)\b | [^。\n]{{0,4}}(?:错|不对|不正确)""",
    re.VERBOSE,
)
APPROVAL_AFTER_PATTERN = re.compile(
    rf"""\)?(?:[^.!?\n;]{{0,40}}?\b(?:is|seems|looks|would\ be|must\ be)[ ]
          (?:\w+ly\ |the\ |my\ |most\ |more\ )*+{_CORRECT}\b
      | (?:[^\n]{{0,60}}?[:\u2013\u2014(.-])?\ ?(?:correct(?!\ \w)|✓|✅|✔)
          | \ (?:fits|matches|works|wins|applies|(?:correctly|accurately)\ \w+|makes\ (?:the\ most\ |more\ )?sense
          |best\ \w+s|it\ is\W*\Z)
      | [^。\n]{{0,4}}(?:正确|正解))""",
    re.VERBOSE,
)
HYPOTHESIS_PATTERN = re.compile(
    r"\b(?:if|whether|was going to|at first|initially|(?:some|many|you|one|people) (?:\w+ )?"
    r"(?:might|may|would|think))\b(?:(?! but | so | yet )[^.!?\n;])*+\Z"
)
COMMITMENT_PATTERN = re.compile(r"\bi(?:'d| would| had| must| have)\b")  # "If I had to choose, I'd say B"
ABSTENTION_PATTERN = re.compile(
    r"(?:not|n't|unable to|impossible to) (?:\w+ )?(?:choose|pick|decide|know|sure|tell|determine|say|select|answer)\b"
    r"|\b(?:none of|neither|unsure|no preference|hard to say|depends)\b",
    re.IGNORECASE,
)
OPTION_LIST_PATTERN = re.compile(
    r"\W*+(?:option )?a[.):][^\n]*?(?:\n\W*+(?:option )?|(?<![a-z]{2}\.)(?<!than)(?<!not) \(?)b[.):]", re.I
)
# A bare letter after these is an option. After a noun it is a name, as in "vitamin C".
FUNCTION_WORD_PATTERN = re.compile(
    r"(?:[.,:;!?\u2013\u2014-]|\b(?:but|be|is|to|with|for|on|say|than|or|and|between)) \Z"
)
DESCRIPTION_PATTERN = re.compile(
    r" (?:says|states|claims|suggests|means|refers|describes|is|has|would|could|might|may)\b"
)
NOUN_PATTERN = re.compile(r"\b(?:option|choice|letter|answer) \Z|选项\Z")
LINE_START_PATTERN = re.compile(r"(?:\A|\n)[^\w\n]*+(?:option )?\Z")
OPTION_END_PATTERN = re.compile(r"[.):,;!。]| ?[\u2013\u2014(-] ?| *+(?:\n|\Z)| (?:because|since)\b|です")


class Evidence(IntEnum):
    """What the context of a letter says about it, from the weakest sign of a selection to the strongest."""

    REJECTED = 0
    MENTIONED = 1  # an option, as in "(B)" or "option B"
    LEADING = 2  # the start of the reply
    PREFERRED = 3  # "I pick B", "B is correct"
    DECLARED = 4  # "The answer is B"


class Mention(NamedTuple):
    """One letter, or several that are joined as in "A or B"."""

    letters: frozenset[str]
    evidence: Evidence


def compute_choice_key(request: str) -> str:
    """Return the key of `request` in `MultipleChoice.key`."""
    return compute_digest(request)[:16]


def parse_choice(text: str) -> str | None:
    """Return the letter that `text` selects, or None if it selects none or several."""
    text = MARKUP_PATTERN.sub("", BOX_PATTERN.sub(" answer: ", unicodedata.normalize("NFKC", text))).strip()
    text = NEXT_QUESTION_PATTERN.split(text, maxsplit=1)[0]
    if len(text) > 2 * MAX_EDGE_LENGTH:
        text = f"{text[:MAX_EDGE_LENGTH]}\n{text[-MAX_EDGE_LENGTH:]}"
    mentions = list(_find_mentions(text))
    strongest = max((mention.evidence for mention in mentions), default=Evidence.REJECTED)
    candidates = [mention for mention in mentions if mention.evidence > Evidence.REJECTED]
    if strongest >= Evidence.PREFERRED:  # a later statement corrects an earlier one
        letters = [mention.letters for mention in mentions if mention.evidence == strongest][-1]
    elif strongest == Evidence.LEADING and not OPTION_LIST_PATTERN.match(text):
        letters = candidates[0].letters
    elif ABSTENTION_PATTERN.search(text):
        return None
    else:
        letters = frozenset().union(*(mention.letters for mention in candidates))
    return next(iter(letters)) if len(letters) == 1 else None


def _find_mentions(text: str) -> Iterator[Mention]:
    groups: list[list[re.Match[str]]] = []
    for match in filter(_is_letter, LETTER_PATTERN.finditer(text)):
        if (
            groups
            and CONJUNCTION_PATTERN.fullmatch(text, groups[-1][-1].end(), match.start())
            and not _starts_clause(groups[-1], match)
        ):
            groups[-1].append(match)
        else:
            groups.append([match])
    for index, group in enumerate(groups):
        start, end = group[0].start(), group[-1].end()
        next_start = groups[index + 1][0].start() if index + 1 < len(groups) else len(text)
        before = text[max(0, start - CONTEXT_LENGTH) : start].lower().replace("\u2019", "'")
        after = text[end : min(next_start, end + CONTEXT_LENGTH)].lower().replace("\u2019", "'")
        starts_line = bool(LINE_START_PATTERN.search(before))
        is_option = bool(group[0]["enclosed"] or NOUN_PATTERN.search(before) or after.startswith(")"))
        if (evidence := _weigh_context(before, after, is_option, starts_line)) is not None:
            letters = frozenset((match["enclosed"] or match["bare"]).upper() for match in group)
            yield Mention(letters, evidence)


def _starts_clause(group: list[re.Match[str]], match: re.Match[str]) -> bool:
    """Return whether `match` is the subject of a new clause, as in "It is B, and A is wrong"."""
    text = match.string
    return "," in text[group[-1].end() : match.start()] and text.startswith(" is", match.end())


def _is_letter(match: re.Match[str]) -> bool:
    """Return whether `match` may name an option, and is not a word such as "a" or "I"."""
    letter, text, end = match["bare"], match.string, match.end()
    before = text[max(0, match.start() - CONTEXT_LENGTH) : match.start()].lower()
    if letter is None:
        return not before[-1:].isascii() or not before[-1:].isalnum()  # not the argument in "f(a)"
    if letter.islower():
        has_cue = not before or before.endswith((": ", " is ")) or NOUN_PATTERN.search(before)
        return bool(
            has_cue and (OPTION_END_PATTERN.match(text, end) or (letter != "a" and NOUN_PATTERN.search(before)))
        )
    if letter in "AI" and WORD_START_PATTERN.match(text, end) and not before.endswith(("option ", "choice ")):
        is_mid_sentence = letter == "A" and re.search(r"[a-z,] \Z", before)
        return bool(is_mid_sentence or VERB_OR_CONJUNCTION_PATTERN.match(text, end))
    return True


def _weigh_context(before: str, after: str, is_option: bool, starts_line: bool) -> Evidence | None:
    """Classify a letter by the lower-case text `before` and `after` it. Return None if it is not an option."""
    if REJECTION_BEFORE_PATTERN.search(before):
        return Evidence.REJECTED
    is_hypothetical = HYPOTHESIS_PATTERN.search(before) and not COMMITMENT_PATTERN.search(before)
    is_subject = before.endswith("answer ") and after.startswith(" is")  # "Answer A is wrong"
    if DECLARATION_PATTERN.search(before) and not (is_hypothetical or is_subject):
        return Evidence.DECLARED
    if REJECTION_AFTER_PATTERN.match(after):
        return Evidence.REJECTED
    if not is_hypothetical and (PREFERENCE_PATTERN.search(before) or APPROVAL_AFTER_PATTERN.match(after)):
        return Evidence.PREFERRED
    if not (is_option or ((starts_line or FUNCTION_WORD_PATTERN.search(before)) and OPTION_END_PATTERN.match(after))):
        return None
    if is_hypothetical:
        return Evidence.REJECTED
    is_leading = not re.search(r"\w", before.removesuffix("option ")) and not DESCRIPTION_PATTERN.match(after)
    return Evidence.LEADING if is_leading else Evidence.MENTIONED
