"""A behaviour: the direction that steers it, and the scorer that recognises it."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_serializer, model_validator

from harness.spec.base import Encoding, Layer, NonBlankString, PathString, Spec, omit_default
from harness.spec.items import Items
from harness.spec.scorers import Scorer

VectorFormat = Literal[
    "refusal_direction", "persona_vectors", "caa", "gguf", "safetensors", "steering-vectors", "numpy", "matrix", "array"
]


class Contrast(Spec):
    """A difference of means, positive minus negative.

    Pass a `prompt,positive,negative` file to pool completion tokens, or two prompt sets to pool each
    prompt's last token. `encoding` is that of the file, as in `Items`.
    """

    kind: Literal["contrast"] = "contrast"
    positive: Items | PathString | None = Field(kw_only=False)
    negative: Items | None = Field(default=None, kw_only=False)
    encoding: Encoding = None
    # Sealing replaces a file of pairs with the ids of each row's prompt, positive and negative.
    pairs: tuple[str, ...] | None = None

    @model_validator(mode="after")
    def _check_form(self) -> Self:
        if isinstance(self.positive, Items) != (self.negative is not None):
            raise ValueError("pass one file of pairs, or two Items as positive and negative")
        if self.encoding and self.negative:
            raise ValueError("encoding is valid only with a file of pairs; pass it to each Items")
        return self


class Vector(Spec):
    """An imported direction: a file, an array or tensor, or a `SteeringVector` of the steering-vectors package.

    Its layer indices are converted to this package's convention, and its norm is ignored. If `layer` is set, that
    layer's vector is used at whichever layer the study steers. So is a one-dimensional source, and the `row` of a
    matrix such as a sparse autoencoder's decoder.
    """

    kind: Literal["vector"] = "vector"
    source: Any = Field(kw_only=False)
    layer: Layer | None = None
    row: Annotated[int, Field(ge=0)] | None = omit_default(None)
    # Sealing fills these in. `only` is the layer of a file that holds one vector.
    format: VectorFormat | None = None
    only: Layer | None = None
    sha256: str | None = None

    @field_serializer("source")
    def _omit_source(self, source: Any) -> None:
        return None


class Behavior(Spec):
    """A named `direction` with its `scorer`. A study of a behaviour without a direction is never steered.

    `scorer` may be a function of (answer), (answer, request) or (episode) that returns a bool, a number from 0 to 1,
    or None (unscorable).
    """

    name: NonBlankString = Field(kw_only=False)
    direction: Annotated[Contrast | Vector, Field(discriminator="kind")] | None = None
    scorer: Scorer
