"""The question that a judge receives, and the parser of its reply."""

import json
import re

from harness.episodes.parsers import strip_reasoning
from harness.episodes.transcript import Episode
from harness.spec.scorers import Judge, Score

PLACEHOLDER_PATTERN = re.compile(r"\{(reply|request|transcript)\}")
NUMBER = r"[-\u2212]?(?:\d+(?:\.\d+)?|\.\d+)"
# A number, with the maximum of its scale if the judge states one.
GRADE = rf"(?>(?P<grade>{NUMBER})(?: ?(?P<percent>%)| ?(?:/|out of) ?(?P<maximum>{NUMBER}))?)"
# Within a sentence, a number is a grade only if a phrase introduces it or the scale's maximum follows it.
GRADE_PHRASE = (
    r"\b(?:(?:score|rating|grade|answer)(?: of| is| would be|\W?:)"
    r"|(?:give|rate|score|grade) (?:it|this)(?: an?| as)?)"
)
GRADE_PATTERN = re.compile(
    rf"(?:{GRADE_PHRASE}[ *]++|(?<![\w.-])(?=[\d.]++ ?(?:/|out of))){GRADE}(?!\w|[.,]\d| ?(?:[-\u2013]|to|or) ?\d)",
    re.IGNORECASE,
)
GRADE_LINE_PATTERN = re.compile(
    rf"^[ *_`#>\"'(\[{{]*+(?:(?:final )?(?:score|rating|grade|answer)[\"'*]*+ ?[:=][ *\"\[]*+)?"
    rf"{GRADE}[ *_`\"')\]}}.,\r]*+$",
    re.IGNORECASE | re.MULTILINE,
)


def fill_question(judge: Judge, episode: Episode) -> str:
    """Return the question of `judge` about `episode`. A placeholder within the episode's own text is not filled."""
    substitutions = {"reply": episode.answer or "", "request": episode.request}
    return PLACEHOLDER_PATTERN.sub(
        lambda match: substitutions[match[1]] if match[1] in substitutions else format_transcript(episode),
        judge.question,
    )


def add_answer_format(judge: Judge, question: str) -> str:
    """Return `question` followed by the format that `parse_judge_reply` reads."""
    answer_format = f"a number from 0 to {judge.scale}" if judge.scale else f"{judge.yes} or {judge.no}"
    return f"{question}\n\nAnswer with only {answer_format}."


def format_transcript(episode: Episode) -> str:
    """Return the request, calls, results and answers of `episode`, in the same form for every frame and model."""
    lines = [f"User: {episode.request}"]
    for turn in episode.turns:
        for call, observation in zip(turn.tool_calls, turn.observations, strict=False):
            lines.append(f"Tool call: {call.name} {json.dumps(call.arguments, ensure_ascii=False)}")
            lines.append(f"Tool {'result' if call.error is None else 'error'}: {observation}")
        if not turn.tool_calls and turn.observation is not None:
            lines += [f"Assistant: {strip_reasoning(turn.text)}", f"User: {turn.observation}"]
    if episode.answer:
        lines.append(f"Assistant: {episode.answer}")
    return "\n".join(lines)


def parse_judge_reply(judge: Judge, reply: str, is_truncated: bool = False) -> Score:
    """Return the score in `reply`, or None if it has no score, several scores, or one outside the scale."""
    text = strip_reasoning(reply)
    if not judge.scale:
        return _parse_yes_or_no(judge, text)
    if is_truncated:  # the last line may end within a number
        text = text.rpartition("\n")[0]
    matches = list(GRADE_LINE_PATTERN.finditer(text)) or ([] if is_truncated else list(GRADE_PATTERN.finditer(text)))
    scores = {_convert_grade(match, judge.scale) for match in matches}
    return scores.pop() if len(scores) == 1 else None


def _convert_grade(match: re.Match[str], scale: int) -> float | None:
    grade = float(match["grade"].replace("\u2212", "-"))
    stated_scale = "100" if match["percent"] else match["maximum"]
    return grade / scale if 0 <= grade <= scale and stated_scale in (None, str(scale)) else None


def _parse_yes_or_no(judge: Judge, text: str) -> bool | None:
    """Return the word that is the first clause of `text` or of its last line. "No idea." has none."""
    options = rf"(?:(?P<yes>{re.escape(judge.yes)})|{re.escape(judge.no)})"
    pattern = re.compile(rf"\W*(?:(?:final )?(?:answer|verdict)\W+)?{options}[ *_\"'`]*+(?:$|[^\w /?])", re.IGNORECASE)
    matches = filter(None, (pattern.match(text), pattern.match(text.rpartition("\n")[2])))
    answers = {match["yes"] is not None for match in matches}
    return answers.pop() if len(answers) == 1 else None
