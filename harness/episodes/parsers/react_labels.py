"""Split a ReAct turn into labelled sections."""

import re
from typing import Literal, NamedTuple, cast

LabelKind = Literal["thought", "action", "input", "observation", "final", "answer", "question"]

MAX_LABEL_COUNT = 64
MAX_PREFIX_LENGTH = 32
LABEL_PATTERN = re.compile(
    r"""(?=[tTaAiIoOfFrRpPqQ思行动观最])(?<![a-zA-Z0-9])(?i:
        (?P<input>(?:action|tool)[ _-]?(?:\d\ )?input|input|arguments|args|parameters|query|[行动]{1,2}作?输入)
      | (?P<thought>thought|思考)
      | (?P<action>action|tool(?=\W{1,4}\w{1,64}\W{1,8}(?:tool\ )?input)|行动|动作)
      | (?P<observation>observation|观察)
      | (?P<final>final[ _-]?(?:answer|response)|最终答案|最终回答)
      | (?P<answer>answer|response|(?-i:AI))
      | (?P<question>question)
    )(?:\ ?\#?\d{1,2}|\ \([\w ]{1,16}\))?(?P<closing>[*_`\]】]{0,3})
          (?:\ ?(?P<colon>[:\uff1a])|(?P<dash>\ [\u2013\u2014-]\ )|(?=\s|\Z))""",
    re.VERBOSE,
)
# What may precede a label on its line: Markdown, a list marker, an emoji, a step number or the speaker.
LINE_PREFIX_PATTERN = re.compile(r"""(?:[^\w"'“]|[_\d]|step\b|assistant:)*+""", re.IGNORECASE)
SENTENCE_END_PATTERN = re.compile(r"""(?:[.!?;|。\uff01\uff1f)\]}]["'”]? *|, |\\n|  |Observation, write )[*_]{0,3}\Z""")
EMPHASIS_PATTERN = re.compile(r"[*_`]{0,3}\Z")


class Section(NamedTuple):
    """A label and the text up to the next label.

    Attributes:
        start: The index of the label, including its markup.
        body_start: The index after the label.
        prefix: The markup between the start of the line and the label, or None if the label is within a line.
    """

    kind: LabelKind
    start: int
    body_start: int
    prefix: str | None
    body: str = ""


def split_sections(text: str) -> list[Section]:
    """Return the sections of `text`. A label word within a sentence does not start one."""
    sections: list[Section] = []
    for match in LABEL_PATTERN.finditer(text):
        if section := _read_label(match, sections[-1].kind if sections else None):
            sections.append(section)
        if len(sections) == MAX_LABEL_COUNT:
            break
    ends = [*(section.start for section in sections), len(text)][1:]
    return [
        section._replace(body=strip_open_emphasis(text[section.body_start : end].strip(), text, section))
        for section, end in zip(sections, ends, strict=True)
    ]


def strip_open_emphasis(body: str, text: str, section: Section) -> str:
    """Return `body` without the end of the bold span that the label of `section` opens, as in `**Action: lookup**`."""
    if text.count("**", section.start, section.body_start) % 2 and body.count("**") % 2:
        return body.replace("**", "", 1).strip()
    return body


def _is_heading(match: re.Match[str], prefix: str) -> bool:
    """Return whether `match`, which starts a line after `prefix`, is a label although it has no colon."""
    if match["answer"] or match["question"] or not match[0][0].isupper():
        return False
    ends_line = match.string[match.end() : match.end() + 1] in ("", "\r", "\n")
    return bool(match["dash"] or match["closing"] or (ends_line and prefix.lstrip().startswith("#")))


def _read_label(match: re.Match[str], previous_kind: LabelKind | None) -> Section | None:
    text, start, end = match.string, match.start(), match.end()
    kind = cast(LabelKind, next(name for name, value in match.groupdict().items() if value))
    prefix = text[max(0, start - MAX_PREFIX_LENGTH) : start].rpartition("\n")[2]
    starts_line = len(prefix) < MAX_PREFIX_LENGTH and LINE_PREFIX_PATTERN.fullmatch(prefix)
    if not (match["colon"] or (starts_line and _is_heading(match, prefix))):
        return None
    if kind == "input" and previous_kind not in ("action", "input"):
        return None
    emphasis = EMPHASIS_PATTERN.findall(prefix)[0]
    if emphasis and text.startswith(emphasis, end):
        end += len(emphasis)
    elif text.startswith(("** ", "**\n"), end):
        end += 2
    if starts_line:
        return Section(kind, start - len(prefix), end, prefix)
    if _is_inline_label(match, kind, prefix, previous_kind):
        return Section(kind, start - len(emphasis), end, None)
    return None


def _is_inline_label(match: re.Match[str], kind: LabelKind, prefix: str, previous_kind: LabelKind | None) -> bool:
    """Return whether `match`, which follows `prefix` on its line, is a label."""
    if kind == "input":
        return match[0].lower().startswith(("action", "tool")) or match[0].startswith("Input")
    if prefix.endswith(('"', "'", "`", "“")) or kind in ("answer", "question"):
        return False
    follows_sentence = bool(SENTENCE_END_PATTERN.search(prefix))
    if match[0][0].islower():
        return kind == "final" and follows_sentence
    if previous_kind in ("action", "input"):
        return True
    following_text = match.string[match.end() : match.end() + 80].lstrip("* ")
    if kind == "action":
        return bool(re.match(r"\w+(?:[(\[]|\W+(?:Action Input|Final Answer))", following_text))
    return kind == "final" and (follows_sentence or bool(re.match(r"[A-Z\d]", following_text)))
