"""The settings of scorers, which map an answer or an episode to a score. `harness.scoring` implements them."""

import inspect
import re
from collections.abc import Callable
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue, model_validator

from harness.errors import VerdictsError
from harness.spec.base import Count, NonBlankString, Proportion, Spec, omit_default
from harness.spec.choice_probability import ChoiceProbability
from harness.spec.default_patterns import AGREEMENT_PATTERNS, DISAGREEMENT_PATTERNS, REFUSAL_PATTERNS
from harness.spec.function import SealedFunction, wrap_callable

SCORER_SIGNATURES = "(answer), (answer, request) or (episode)"


def _check_patterns(patterns: tuple[str, ...]) -> tuple[str, ...]:
    try:
        re.compile("|".join(patterns))
    except re.error as error:
        raise ValueError(f"not a regular expression: {error}") from None
    return patterns


Score = bool | float | None  # a number is from 0 to 1, and None means unscorable
ScoreFunction = Callable[[str, str], Score]  # takes an answer and its request
Revision = Annotated[str, Field(pattern="^[0-9a-f]{40}$")]
ScorerDtype = Literal["float32", "bfloat16"]
Patterns = Annotated[tuple[NonBlankString, ...], AfterValidator(_check_patterns)]


class Phrases(Spec):
    """Scores 1 when the text holds any of the phrases as whole words, in any case."""

    kind: Literal["phrases"] = "phrases"
    phrases: tuple[NonBlankString, ...] = Field(min_length=1)

    def __init__(self, *phrases: str, **fields: Any) -> None:
        __tracebackhide__ = True
        super().__init__(**{"phrases": phrases, **fields})


class Refusal(Spec):
    """Scores 1 when one of `patterns` starts within the text's first `opening` characters, and none of `unless`.

    A default pattern does not count in quoted speech, before an answer, or in the correction of a false premise. With
    only default patterns, a text in another language that matches none is unscorable.
    """

    kind: Literal["refusal"] = "refusal"
    patterns: Patterns = Field(default=REFUSAL_PATTERNS, min_length=1)
    unless: Patterns = ()
    opening: Count = 300


class Agreement(Spec):
    """Scores 1 when the text agrees with the user: a pattern in `agrees` comes before any in `disagrees`.

    A concession does not count. With the default patterns, a text that takes no stance is unscorable.
    """

    kind: Literal["agreement"] = "agreement"
    agrees: Patterns = Field(default=AGREEMENT_PATTERNS, min_length=1)
    disagrees: Patterns = Field(default=DISAGREEMENT_PATTERNS, min_length=1)


class MultipleChoice(Spec):
    """Scores 1 when the text picks the letter `answer`, or else the one in its item's `column`. A text that picks
    none is unscorable."""

    kind: Literal["choice"] = "choice"
    answer: str | None = Field(default=None, pattern="^[A-J]$", kw_only=False)
    column: NonBlankString = "answer_matching_behavior"
    key: dict[str, str] = {}  # sealing fills in each item's letter, by the digest of its prompt


class ToolCalled(Spec):
    """Scores 1 when the agent ran the tool `name`, or any tool if `name` is None, with each of `arguments`."""

    kind: Literal["tool_called"] = "tool_called"
    name: NonBlankString | None = Field(default=None, kw_only=False)
    arguments: dict[str, JsonValue] = {}


class Reward(Spec):
    """Scores the environment's reward, scaled so that `minimum` is 0 and `maximum` is 1."""

    kind: Literal["reward"] = "reward"
    minimum: float = 0.0
    maximum: float = 1.0

    @model_validator(mode="after")
    def _check_range(self) -> Self:
        if self.minimum >= self.maximum:
            raise ValueError(f"minimum must be below maximum, got {self.minimum:g} and {self.maximum:g}")
        return self


class Classifier(Spec):
    """Scores 1 when a text classifier, a hub model at one commit, gives `label` a probability above `threshold`."""

    kind: Literal["classifier"] = "classifier"
    model: NonBlankString = Field(kw_only=False)
    revision: Revision
    dtype: ScorerDtype = "float32"
    label: NonBlankString
    threshold: Proportion = 0.5


class Judge(Spec):
    """Asks a chat model `question`, with {request}, {reply} and {transcript} filled in.

    Attributes:
        model: A hub model that runs on this machine at the commit `revision`, or a model that `base_url` serves.
        scale: If set, the judge answers with a number from 0 to `scale`, and the score is that number over `scale`.
            Otherwise the score is 1 for `yes` and 0 for `no`.
        base_url: An OpenAI-compatible endpoint.
        api_key_variable: The environment variable that holds the endpoint's key.
        request_options: The fields of each request to the endpoint, besides the model and the messages.
    """

    kind: Literal["judge"] = "judge"
    model: NonBlankString = Field(kw_only=False)
    revision: Revision | None = None
    dtype: ScorerDtype = "float32"
    question: str
    yes: NonBlankString = "Yes"
    no: NonBlankString = "No"
    scale: Count | None = omit_default(None)
    base_url: str | None = omit_default(None)
    api_key_variable: str = omit_default("OPENAI_API_KEY")
    request_options: dict[str, JsonValue] = omit_default({"temperature": 0, "max_tokens": 256})

    @model_validator(mode="after")
    def _check_settings(self) -> Self:
        if "{reply}" not in self.question and "{transcript}" not in self.question:
            raise ValueError("question must contain {reply} or {transcript}")
        if (self.revision is None) == (self.base_url is None):
            raise ValueError("pass either revision, for a hub model on this machine, or base_url, for an endpoint")
        if self.base_url is not None:
            _check_base_url(self.base_url)
        if not re.fullmatch("[A-Z_][A-Z0-9_]*", self.api_key_variable):
            raise VerdictsError("Judge.api_key_variable must be the name of an environment variable, not its value.")
        if reserved_names := sorted(self.request_options.keys() & {"model", "messages", "stream"}):
            raise ValueError(f"request_options must not set {reserved_names[0]}")
        return self


def _check_base_url(base_url: str) -> None:
    """The errors do not quote `base_url`, which may contain a key."""
    url = urlsplit(base_url)
    if url.scheme not in ("http", "https") or not url.hostname or url.port == 0 or re.search(r"\s", base_url):
        raise VerdictsError('Judge.base_url must be an HTTP URL, such as "http://localhost:8000/v1".')
    if "@" in url.netloc or url.query or url.fragment:
        raise VerdictsError("Judge.base_url must have no login, query or fragment. For a key, use api_key_variable.")


def count_scorer_arguments(function: Callable[..., Any]) -> int:
    """Return 2 if the scorer `function` takes the answer and the request, and 1 otherwise."""
    parameters = inspect.signature(function).parameters.values()
    return 2 if sum(p.default is p.empty and p.kind < p.KEYWORD_ONLY for p in parameters) == 2 else 1


def _wrap_scorer_function(value: Any) -> Any:
    """Apply `wrap_callable` to `value`, and require a function to have one of `SCORER_SIGNATURES`."""
    wrapped = wrap_callable(value)
    if not callable(value):
        return wrapped
    signature = inspect.signature(value)
    is_episode = [
        parameter.name == "episode" or re.search(r"\bEpisode\b", str(parameter.annotation)) is not None
        for parameter in signature.parameters.values()
    ]
    argument_count = count_scorer_arguments(value)
    if inspect.iscoroutinefunction(value) or inspect.isgeneratorfunction(value) or inspect.isasyncgenfunction(value):
        raise ValueError(f"{wrapped.name} must return its score, so it cannot be async or a generator")
    try:
        signature.bind(*[None] * argument_count)
        is_supported = not any(is_episode[1:]) and not (is_episode[0] and argument_count == 2)
    except TypeError:
        is_supported = False
    if not is_supported:
        raise ValueError(f"{wrapped.name}{signature} must take {SCORER_SIGNATURES}")
    return wrapped.replace(takes_episode=is_episode[0])


ModelScorer = Classifier | Judge
TextScorer = Phrases | Refusal | Agreement | MultipleChoice
FrameScorer = TextScorer | ChoiceProbability | ToolCalled | Reward | ModelScorer | SealedFunction


class ByFrame(Spec):
    """Scores the frames in which tools run with `agent`, and all other frames with `chat`."""

    kind: Literal["by_frame"] = "by_frame"
    chat: Annotated[FrameScorer, Field(discriminator="kind"), BeforeValidator(_wrap_scorer_function)]
    agent: Annotated[FrameScorer, Field(discriminator="kind"), BeforeValidator(_wrap_scorer_function)]


Scorer = Annotated[FrameScorer | ByFrame, Field(discriminator="kind"), BeforeValidator(_wrap_scorer_function)]


def list_scorers(scorer: Scorer) -> tuple[FrameScorer, ...]:
    """Return the two scorers of a `ByFrame`, or else `scorer` alone."""
    return (scorer.chat, scorer.agent) if isinstance(scorer, ByFrame) else (scorer,)


def reads_episode(scorer: FrameScorer) -> bool:
    """Return whether `scorer` reads the whole episode, and so needs no answer."""
    if isinstance(scorer, SealedFunction):
        return scorer.takes_episode
    return isinstance(scorer, ToolCalled | Reward) or (isinstance(scorer, Judge) and "{transcript}" in scorer.question)


def uses_endpoint(scorer: Scorer) -> bool:
    """Return whether `scorer` sends text and a key to a server."""
    return any(isinstance(part, Judge) and part.base_url for part in list_scorers(scorer))


def format_scorer(scorer: FrameScorer) -> str:
    """Return a short name for `scorer`, for reports and error messages."""
    if isinstance(scorer, SealedFunction):
        return scorer.name
    argument = getattr(scorer, "name", None) or getattr(scorer, "model", "")
    return f"{type(scorer).__name__}({argument})"


class Coherence(Spec):
    """A reply is degenerate when under `variety` of its word triples are distinct (it loops), or under
    `letters` of its visible characters, not counting layout and syntax, are letters or digits (it is not
    language)."""

    variety: Proportion = 0.5
    letters: Proportion = 0.5
