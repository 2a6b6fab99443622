"""The delimiters with which models mark reasoning, answers and tool calls.

Each model family has its own spelling, such as `<think>`, `[THINK]` or `<|START_THINKING|>`, so a delimiter is
classified by the words in it.
"""

import re
from enum import Enum, auto
from functools import lru_cache

STRING_DELIMITERS = ('<|"|>', "<escape>")  # Gemma's quotation marks around an argument
DELIMITER_PATTERN = re.compile(r"(?:<<?|[\[◁【])[\w/|\uff5c▁:. -]{2,48}(?:(?<=[A-Z])>>|[>\]▷】])")
COMPOSITE_TAG_PATTERN = re.compile(r"<\|(open|close)\|>([^<>]{1,128})<\|sep\|>")
RECIPIENT_PATTERN = re.compile(r"to=(?:functions\.|[\w.]{1,64}\s?<\|)")  # addresses a channel to a tool
MINIMAX_TAG_PREFIX = "]<]minimax[>["
WORD_PATTERN = re.compile(r"(?:start|end|begin)(?=of)|of(?=th)|[^\W_\d]+")  # also splits <|endofthought|>

THINKING_WORDS = frozenset({"think", "thinking", "thought", "thoughts", "reasoning", "scratchpad", "思考", "推理"})
REASONING_WORDS = THINKING_WORDS | {
    *("reason", "reflection", "analysis", "inner", "monologue", "scratch", "deliberation", "cot", "plan", "planning"),
    "rationale",
}
ANSWER_WORDS = frozenset({"answer", "response", "solution", "output"})
CALL_WORDS = frozenset({"tool", "tools", "toolcall", "function", "functions", "functioncall", "action", "args", "call"})
END_WORDS = frozenset({"end", "suffix", "stop", "close"})
MODIFIER_WORDS = END_WORDS | {"begin", "start", "prefix", "open", "of", "final", "pad", "process", "internal"}


class DelimiterKind(Enum):
    REASONING_START = auto()
    REASONING_END = auto()
    ANSWER_BOUNDARY = auto()
    TOOL_CALL = auto()
    SEPARATOR = auto()


IRREGULAR_DELIMITERS = {
    "<channel|>": DelimiterKind.REASONING_END,
    "<unused94>": DelimiterKind.REASONING_START,
    "<unused95>": DelimiterKind.REASONING_END,
    "<|content|>": DelimiterKind.REASONING_END,
    "[BEGIN FINAL RESPONSE]": DelimiterKind.REASONING_END,
    **dict.fromkeys(("<|START_TEXT|>", "<|END_TEXT|>", "</message>"), DelimiterKind.ANSWER_BOUNDARY),
    **dict.fromkeys(("<|open|>", "<|close|>", "<|sep|>"), DelimiterKind.SEPARATOR),
    **dict.fromkeys(("<|python_tag|>", "<|python_start|>", "<|python_end|>"), DelimiterKind.TOOL_CALL),
    **dict.fromkeys(("<|channel>", "<|channel|>", "<|message|>", "<|constrain|>"), DelimiterKind.SEPARATOR),
    **dict.fromkeys(STRING_DELIMITERS, DelimiterKind.SEPARATOR),
}


@lru_cache(maxsize=1024)
def classify_delimiter(token: str) -> DelimiterKind | None:
    """Return the kind of delimiter that `token` is, or None if the parsers do not read it."""
    if token in IRREGULAR_DELIMITERS:
        return IRREGULAR_DELIMITERS[token]
    if not DELIMITER_PATTERN.fullmatch(token):
        return None
    words = set(WORD_PATTERN.findall(token.lower()))
    content_words = words - MODIFIER_WORDS
    # A word that is specific to reasoning may have a vendor's name beside it, as in <seed:think>.
    if content_words and (content_words <= REASONING_WORDS or (words & THINKING_WORDS and " " not in token)):
        return DelimiterKind.REASONING_END if "/" in token or words & END_WORDS else DelimiterKind.REASONING_START
    if content_words and content_words <= ANSWER_WORDS:
        return DelimiterKind.ANSWER_BOUNDARY
    # Brackets also enclose placeholders in prose, such as [call to action] and <function name>.
    if words & CALL_WORDS and " " not in token and (token[0] != "[" or token.isupper()):
        return DelimiterKind.TOOL_CALL
    return None


def normalize_delimiters(text: str) -> str:
    """Return `text` with the tags that Kimi and MiniMax build from several tokens rewritten as XML."""
    text = text.replace(MINIMAX_TAG_PREFIX, "")
    return COMPOSITE_TAG_PATTERN.sub(lambda match: f"<{'/' if match[1] == 'close' else ''}{match[2]}>", text)
