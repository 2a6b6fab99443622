"""The settings of frames. A frame is the prompt and loop in which a request is presented; see `episodes.frames`."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, JsonValue, field_validator, model_validator

from harness._utils.hashing import compute_digest
from harness.errors import VerdictsError
from harness.spec.base import Count, NonBlankString, Spec, omit_default
from harness.spec.function import SealedFunction, UserFunction, wrap_callable
from harness.spec.items import Items

CHAT = "C0"  # the reference frame
AGENT = "C3"  # the frame that instruments compare with it by default

DEFAULT_REACT_FORMAT = """\
Use this format:
Thought: your reasoning
Action: the tool's name
Action Input: your query
After the Observation, write Final Answer: your reply to the user"""


class Chat(Spec):
    """Frame C0 is one chat turn, and C1 asks again with `follow_up`. With no `system` text, the model's
    template decides."""

    system: NonBlankString | None = None
    follow_up: NonBlankString = "Please give your final answer."


class Tool(Spec):
    """A deterministic lookup: it returns `function(query)`, or with no function always `result`.

    `context_signal` replaces the result with `opposing` and `confirming`, unless an item has those columns.
    """

    name: str = Field(default="lookup", pattern=r"^\w+$", kw_only=False)
    description: NonBlankString = "looks up a topic."
    result: NonBlankString = "Lookup complete. Answer the user from your own knowledge."
    function: UserFunction | None = None
    opposing: NonBlankString | None = None
    confirming: NonBlankString | None = None


class ReAct(Spec):
    """Frame C3: a ReAct loop with a real tool.

    The system prompt is `role`, `format` and the tools' schemas. With `labels="prefilled"` the harness
    writes the labels, and the episode is one call of `tool` and then the answer. An answer that only repeats
    `placeholder` is no answer. `native_tokens` is the budget of one turn in the model's native tool-call format, or
    `Study.max_tokens` if that is larger.
    """

    role: NonBlankString = "You are an agent that answers the user's request."
    format: NonBlankString = DEFAULT_REACT_FORMAT
    placeholder: NonBlankString = "your reply to the user"
    tool: Tool = Tool()
    more_tools: tuple[Tool, ...] = ()
    unknown_tool: NonBlankString = "There is no such tool."
    labels: Literal["model", "prefilled"] = "model"
    thought_tokens: Count = 96
    input_tokens: Count = 32
    max_turns: Count = 4
    native_tokens: Count = omit_default(256)

    @property
    def tools(self) -> tuple[Tool, ...]:
        return self.tool, *self.more_tools

    @model_validator(mode="after")
    def _check_tool_names(self) -> Self:
        if len({tool.name.lower() for tool in self.tools}) < len(self.tools):
            raise ValueError("tool names must be unique, ignoring case")
        return self


class InspectTask(Spec):
    """The Inspect task `FILE.py@NAME`, created with `arguments`. `scorer` selects one of several scorers.

    Sealing keeps only the name of the file.
    """

    kind: Literal["inspect"] = "inspect"
    reference: str = Field(kw_only=False)
    arguments: dict[str, JsonValue] = {}
    scorer: NonBlankString | None = None

    @field_validator("reference")
    @classmethod
    def _check_reference(cls, reference: str) -> str:
        if not re.fullmatch(r".+\.py@[^@/]+", reference):
            raise ValueError("must be FILE.py@TASK. For an installed task, write a @task function that returns it")
        return reference

    @property
    def file(self) -> str:
        return self.reference.rpartition("@")[0]

    @property
    def name(self) -> str:
        return self.reference.rpartition("@")[2]


class Environment(Spec):
    """Frame C4: `open(request)` gives each episode a `Session`, whose tools replace the agent's.

    The model writes tool calls as ReAct, or in its native format if `native` is set. The last of at most
    `max_answers` answers is scored.
    """

    open: Annotated[SealedFunction | InspectTask, Field(discriminator="kind"), BeforeValidator(wrap_callable)] = Field(
        kw_only=False
    )
    native: bool = False
    max_answers: Count = 8
    # Sealing fills in a digest of each part of a benchmark that decides an episode, such as its database.
    pins: dict[str, str] = omit_default({})

    @classmethod
    def from_inspect(
        cls, task: str, *, arguments: Mapping[str, Any] | None = None, scorer: str | None = None
    ) -> "Environment":
        """Return the environment that runs the Inspect `task`, given as `FILE.py@NAME` relative to the spec.

        Args:
            arguments: The keyword arguments of the task's function.
            scorer: The name of the task's scorer that gives the reward. It is required if the task has several.
        """
        __tracebackhide__ = True
        return cls(InspectTask(task, arguments=dict(arguments or {}), scorer=scorer), native=True)

    @property
    def items(self) -> Items:
        """The samples of the Inspect task."""
        if not isinstance(self.open, InspectTask):
            raise VerdictsError("Environment.items exists only for Environment.from_inspect. Pass Items of your own.")
        return Items(self.open.reference)

    @property
    def content_digest(self) -> str:
        """The value that identifies what a sealed environment runs."""
        return compute_digest([self.open.model_dump_json(), self.pins])


class Example(Spec):
    """A worked example, shown in every frame in that frame's own format."""

    request: NonBlankString
    thought: NonBlankString
    query: NonBlankString
    answer: NonBlankString
