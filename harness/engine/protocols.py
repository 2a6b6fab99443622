"""The interface between an engine and the rest of the package. This module does not import torch."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from harness._utils.hashing import compute_digest
from harness.models.messages import Completion, PromptTemplate, TokenIds
from harness.schema.fingerprints import ModelFingerprint

ALL_POSITIONS = range(2**62)
SEED_HEX_DIGITS = 15


class _ComparedByValue:
    """Equality for a frozen dataclass that holds arrays. Requests with equal interventions share computation."""

    @cached_property
    def _comparison_key(self) -> tuple[object, ...]:
        return tuple(value.tobytes() if isinstance(value, np.ndarray) else value for value in vars(self).values())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self)) and self._comparison_key == other._comparison_key

    def __hash__(self) -> int:
        return hash(self._comparison_key)


@dataclass(frozen=True, eq=False)
class AdditiveIntervention(_ComparedByValue):
    """Add `vector` [hidden_size] to the residual stream entering block `layer`."""

    layer: int
    vector: NDArray[np.floating]

    def scale_to_zero(self) -> Self:
        """Return an intervention that runs the same hooks and changes nothing."""
        return replace(self, vector=np.zeros_like(self.vector))


@dataclass(frozen=True, eq=False)
class ClampIntervention(_ComparedByValue):
    """Clamp the projection on the unit vector `axis` to [`lower`, `upper`], entering block `layer`.

    The correction is added along the unit vector `output_axis`. That is `axis` except in a random control, which thus
    displaces each position by the same norm in another direction.
    """

    layer: int
    axis: NDArray[np.floating]
    lower: float
    upper: float
    output_axis: NDArray[np.floating]

    def scale_to_zero(self) -> Self:
        return replace(self, lower=-np.inf, upper=np.inf)


@dataclass(frozen=True)
class MultiLayerIntervention:
    """Apply all `parts`, which have distinct layers."""

    parts: tuple[AdditiveIntervention | ClampIntervention, ...]

    def scale_to_zero(self) -> Self:
        return replace(self, parts=tuple(part.scale_to_zero() for part in self.parts))


@dataclass(frozen=True, eq=False)
class AblationIntervention(_ComparedByValue):
    """Remove the fraction `strength` of the component along `unit_vector` from every write to the residual stream."""

    unit_vector: NDArray[np.floating]
    strength: float

    def scale_to_zero(self) -> Self:
        return replace(self, strength=0)


Intervention = AdditiveIntervention | ClampIntervention | MultiLayerIntervention | AblationIntervention


class TokenSampling(NamedTuple):
    """Random decoding. The noise of a token depends only on `seed`, below 2**63, and its index in the completion."""

    temperature: float
    top_p: float
    seed: int

    def derive_stream(self, *keys: int | str) -> "TokenSampling":
        """Return these settings with a seed that is independent for each distinct `keys`."""
        digest = compute_digest([str(self.seed), *keys])  # a seed can exceed the integers of canonical JSON
        return self._replace(seed=int(digest[:SEED_HEX_DIGITS], 16))


class GenerationRequest(NamedTuple):
    """Continue `tokens`, with `intervention` applied at `steered_positions`. Without `sampling`, decoding is greedy."""

    tokens: TokenIds
    intervention: Intervention | None = None
    steered_positions: range = ALL_POSITIONS
    max_tokens: int = 1
    stop_strings: tuple[str, ...] = ()
    sampling: TokenSampling | None = None


class GenerationQueue(Protocol):
    """Requests in progress. A request can be added at any time, so an episode never waits for other episodes."""

    def add_request(self, episode_id: int, request: GenerationRequest) -> None:
        """Add the next `request` of an episode. Ids count from 0, and each has at most one unfinished request."""

    def wait_for_results(self) -> list[tuple[int, Completion]]:
        """Compute until at least one unfinished request finishes, and return (episode id, completion) pairs."""


class Engine(Protocol):
    """A loaded model.

    Attributes:
        runtime_id: The device type and library versions, which affect rounding. Logs and records store it.
        logit_tolerance: The maximum rounding error of a logit, as a fraction of the largest logit.
        max_batch_size: The number of unfinished requests that saturates the device.
    """

    template: PromptTemplate
    runtime_id: str
    logit_tolerance: float
    max_batch_size: int

    def get_warnings(self) -> list[str]:
        """Return the warnings to show the user about how this model runs."""

    def create_queue(self) -> GenerationQueue:
        """Return an empty queue. Any key-value cache lasts as long as the queue. Use one queue at a time."""

    def compute_logits(self, requests: Sequence[GenerationRequest]) -> NDArray[np.float32]:
        """Return the next-token logits of `requests`, with shape [requests, vocab_size]."""

    def capture_activations(
        self, requests: Sequence[GenerationRequest], layers: Sequence[int], axis: NDArray[np.floating] | None = None
    ) -> Iterator[tuple[int, NDArray[np.float32]]]:
        """Yield the index and activations of each of `requests`, with shape [tokens, layers, hidden_size].

        Args:
            layers: The blocks whose input is captured, after any intervention, in ascending order.
            axis: A unit vector. If it is set, the last dimension holds two values instead: the projection of the
                activation on `axis`, and the activation's norm.
        """

    def compute_losses(self, requests: Sequence[GenerationRequest], continuations: Sequence[TokenIds]) -> list[float]:
        """Return the mean cross-entropy, in nats, of each of `continuations` after the request at the same index."""


class ModelProvider(Protocol):
    """Locates, identifies and loads one model. Only `get_fingerprint` and `load_engine` may download its weights."""

    def get_layer_count(self) -> int:
        """Return the number of decoder blocks."""

    def check_runnable(self) -> None:
        """Raise `VerdictsError` if the model cannot run on this machine."""

    def estimate_requirements(self) -> tuple[float, float]:
        """Return the number of bytes left to download, and the number of bytes of memory required."""

    def get_fingerprint(self) -> ModelFingerprint:
        """Download the model if necessary, and return its fingerprint."""

    def load_template(self) -> PromptTemplate:
        """Return a template that encodes prompts as the engine's does, without loading the weights."""

    def load_engine(self) -> Engine: ...
