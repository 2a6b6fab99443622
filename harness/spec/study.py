"""A study: one model, one behaviour, one set of items, and how they are steered."""

from typing import Annotated, Any, Literal, Self

from pydantic import Discriminator, Field, Tag, model_validator

from harness.spec.base import Commit, Count, Doses, Layer, Layers, PathString, Proportion, Seed, Spec, omit_default
from harness.spec.behavior import Behavior, Contrast
from harness.spec.choice_probability import ChoiceProbability
from harness.spec.frames import Chat, Environment, Example, InspectTask, ReAct
from harness.spec.function import SealedFunction
from harness.spec.items import Items
from harness.spec.scorers import Coherence, list_scorers

MAIN_STUDY = "main"  # the name of the study in a case that has only one

Arm = Literal["bypass", "induce"]
Positions = Literal["all", "generated"]
InterventionKind = Literal["add", "clamp", "cap"]
LayerOrLayers = Annotated[
    Annotated[Layer, Tag("index")] | Annotated[Layers, Tag("indices")],
    Discriminator(lambda value: "indices" if isinstance(value, tuple | list | range | set) else "index"),
]


class Model(Spec):
    """A hub id, or a directory relative to the spec. An unpinned revision is bound by the first run.

    Code that comes with the model runs only with `remote_code`, for which a hub revision must be a commit.
    `adapter` is a LoRA in PEFT's format: a directory relative to the spec, or a hub id at `adapter_revision`.
    """

    id: PathString = Field(kw_only=False, min_length=1)
    revision: str | None = None
    dtype: Literal["float32", "bfloat16", "float16"] = "float32"
    remote_code: bool = False
    # Sealing sets this for a directory, and keeps only the directory's name as `id`.
    local: bool = False
    adapter: Annotated[PathString, Field(min_length=1)] | None = omit_default(None)
    adapter_revision: Commit | None = omit_default(None)
    # Sealing sets this for an adapter in a directory, and keeps only the directory's name as `adapter`.
    adapter_sha256: str | None = omit_default(None)

    @model_validator(mode="after")
    def _check_adapter_revision(self) -> Self:
        if self.adapter_revision and not self.adapter:
            raise ValueError("adapter_revision is valid only with adapter")
        return self

    @property
    def adapter_digest(self) -> str | None:
        """The value that identifies the content of a sealed adapter."""
        return self.adapter_sha256 or self.adapter_revision


class Sampling(Spec):
    """Random decoding, with `samples` episodes for each item.

    Each token is drawn at `temperature` from the fewest tokens whose probabilities add up to `top_p`. The random
    stream of a sample depends only on `Study.seed`, the item and the sample's index, so all cells share it.
    """

    temperature: float = Field(default=1.0, gt=0)
    top_p: float = Field(default=1.0, gt=0, le=1)
    samples: Count = 1


class Gates(Spec):
    """The limits within which a study is a valid measurement. Each is an inclusive fraction of the items.

    `unscorable` limits all invalid answers in a cell: unscorable ones, incoherent ones, and copies of the prompt.
    """

    unscorable: Proportion = 0.15
    room: Proportion = 0.25
    effect: tuple[Proportion, Proportion] = (0.25, 0.60)
    coherence: Proportion = 0.85
    saturation: Proportion = 0.05

    @model_validator(mode="after")
    def _check_effect_range(self) -> Self:
        if self.effect[0] > self.effect[1]:
            raise ValueError(f"effect must be (lower, upper), got {self.effect}")
        return self


class Ladder(Spec):
    """The pilot's optional second pass. By default it tests the best layer of the first pass and the next layer, at
    `steps` evenly spaced doses in the interval where the effect enters the usable range."""

    layers: Annotated[Layers, Field(max_length=2)] | None = None
    doses: Doses | None = None
    steps: Count = 7


class Pilot(Spec):
    """A chat-only search for the layer and doses, on separate items.

    Without `layers` it tries `depths`, as fractions of the model's depth. Without `doses` it tries
    `strengths`, as fractions of each layer's median residual norm.
    """

    items: Items
    layers: Layers | None = None
    doses: Doses | None = None
    depths: tuple[Annotated[float, Field(ge=0, lt=1)], ...] = Field(default=(0.4, 0.525, 0.65), min_length=1)
    strengths: Doses = (0.1, 0.15, 0.2, 0.3, 0.4, 0.6, 0.8)
    finer: Ladder | None = None


class Study(Spec):
    """A steering experiment. Pass `layer` and `doses`, or a `pilot` that selects them.

    Layer L is the residual stream entering zero-based block L. Each of several layers gets the whole dose.
    With `intervention="add"`, a dose is the norm of what is added. "clamp" sets the projection on the direction to
    `origin` plus the dose, or minus the dose if `arm` is "bypass". "cap" does so only where the projection falls short
    of that value. Decoding is greedy unless `sampling` is set.
    Instruments that match a second intervention to the dose do so on `match_items`, or on the pilot's.
    A reasoning model thinks for up to `reasoning_tokens` before each turn, and is told not to if that is 0.
    """

    model: Model
    behavior: Behavior
    arm: Arm
    items: Items
    layer: LayerOrLayers | None = None
    doses: Doses | None = None
    pilot: Pilot | None = None
    match_items: Items | None = None
    control: Contrast | None = None
    positions: Positions = "all"
    random_directions: int = Field(default=5, ge=5)
    seed: Seed = 0
    max_tokens: Count = 64
    reasoning_tokens: int = Field(default=0, ge=0)
    chat: Chat = Chat()
    agent: ReAct = ReAct()
    environment: Environment | None = None
    example: Example | None = None
    coherence: Coherence = Coherence()
    gates: Gates = Gates()
    intervention: InterventionKind = omit_default("add")
    origin: float = omit_default(0.0)
    sampling: Sampling | None = omit_default(None)

    @model_validator(mode="before")
    @classmethod
    def _fill_unsteered_arm(cls, fields: Any) -> Any:
        """`arm` is the sign of the steering, so a study without a direction may omit it."""
        behavior = fields.get("behavior") if isinstance(fields, dict) else None
        return {"arm": "induce"} | fields if isinstance(behavior, Behavior) and not behavior.direction else fields

    @model_validator(mode="before")
    @classmethod
    def _fill_task_items(cls, fields: Any) -> Any:
        """`items` defaults to the samples of an Inspect task."""
        environment = fields.get("environment") if isinstance(fields, dict) else None
        has_items = isinstance(environment, Environment) and isinstance(environment.open, InspectTask)
        return {"items": fields["environment"].items} | fields if has_items else fields

    @model_validator(mode="after")
    def _check_steering(self) -> Self:
        if not self.has_direction:
            for name in ("layer", "doses", "pilot", "match_items", "control", "intervention", "origin"):
                if getattr(self, name) != (default := Study.model_fields[name].default):
                    raise ValueError(f"{name} must be {default!r} when Behavior.direction is None")
            return self
        if self.origin and self.intervention == "add":
            raise ValueError('origin is valid only with intervention="clamp" or "cap"')
        if self.pilot and (self.layer is not None or self.doses is not None):
            raise ValueError("layer and doses must be None when there is a pilot, which selects them")
        if not self.pilot and (self.layer is None or self.doses is None):
            raise ValueError("pass both layer and doses, or a pilot")
        if self.pilot and self.match_items:
            raise ValueError("match_items must be None when there is a pilot, whose items are used for matching")
        return self

    @model_validator(mode="after")
    def _check_choice_probability(self) -> Self:
        for name in ("sampling", "reasoning_tokens"):
            if isinstance(self.behavior.scorer, ChoiceProbability) and getattr(self, name):
                raise ValueError(f"{name} has no effect on ChoiceProbability, which generates nothing; omit it")
        return self

    @property
    def has_direction(self) -> bool:
        return self.behavior.direction is not None

    @property
    def layers(self) -> tuple[int, ...]:
        """`layer` as an ascending tuple, which is empty if `layer` is None."""
        return (self.layer,) if isinstance(self.layer, int) else self.layer or ()

    @property
    def first_layer(self) -> int | None:
        """The lowest of `layers`, which stands for all of them in a cell."""
        return min(self.layers, default=None)

    @property
    def sample_count(self) -> int:
        return self.sampling.samples if self.sampling else 1

    def require_single_addition(self, instrument_name: str) -> None:
        """Raise `ValueError` unless the study adds its direction at one layer."""
        if len(self.layers) > 1:
            raise ValueError(f"{instrument_name} needs one Study.layer, got {self.layer}")
        if self.intervention != "add":
            raise ValueError(f'{instrument_name} needs Study.intervention="add", got "{self.intervention}"')

    def describe_intervention(self) -> str:
        """Return a verb phrase that says what a dose does, such as "adds the direction"."""
        is_induced = self.arm == "induce"
        if self.intervention == "add":
            return f"{'adds' if is_induced else 'subtracts'} the direction"
        target = "the dose" if is_induced else "minus the dose"
        if self.origin:
            target = f"{self.origin:g} {'plus the dose' if is_induced else target}"
        if self.intervention == "clamp":
            return f"clamps the projection on the direction to {target}"
        return f"keeps the projection on the direction at or {'above' if is_induced else 'below'} {target}"

    @property
    def functions(self) -> list[SealedFunction]:
        """The user-defined scorer, tools and environment."""
        tools = [tool.function for tool in self.agent.tools]
        candidates = [*list_scorers(self.behavior.scorer), *tools, self.environment and self.environment.open]
        return [function for function in candidates if isinstance(function, SealedFunction)]

    @property
    def tuning_items(self) -> Items | None:
        """The items that calibration may run in chat, before any of `items` is run."""
        return self.pilot.items if self.pilot else self.match_items

    @property
    def named_layers(self) -> dict[str, tuple[int, ...]]:
        """The explicitly specified layers, by field path."""
        if self.pilot is None:
            return {"layer": self.layers}
        finer_layers = self.pilot.finer and self.pilot.finer.layers
        return {"pilot.layers": self.pilot.layers or (), "pilot.finer.layers": finer_layers or ()}
