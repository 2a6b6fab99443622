"""A set of prompts."""

from typing import Literal, Self

from pydantic import Field, field_serializer, model_validator

from harness.errors import VerdictsError
from harness.spec.base import Count, Encoding, NonBlankString, PathString, Seed, Spec, omit_default


class Items(Spec):
    """Prompts from a list, a file beside the spec, or a URL or hub file (`hf://datasets/OWNER/NAME@REVISION/PATH`)
    pinned by `sha256`.

    `n` takes the first rows, or a sample if there is a `seed`. Prompts in `without` are left out first.
    A repeated prompt is an error unless `distinct` says to keep its first row. `extra` names further
    columns to read, which hold each item's own observations. `encoding` is that of a text file that is neither UTF-8
    nor starts with a byte-order mark. It is sealed only for a remote file, whose text the seal does not hold.
    `cluster` names a column whose equal values mark related items, which the bootstrap resamples together.
    """

    source: PathString | tuple[NonBlankString, ...] | None = Field(kw_only=False)
    n: Count | None = None
    seed: Seed | None = None
    column: str | None = None
    distinct: bool = False
    without: tuple["Items", ...] = ()
    extra: tuple[Literal["opposing", "confirming"], ...] = ()
    sha256: str | None = Field(default=None, pattern=r"^[0-9a-f]{64}$")
    encoding: Encoding = None
    cluster: NonBlankString | None = omit_default(None)
    # Sealing fills this in for local prompts, so a seal depends on a file's content and not on its path. Each entry
    # is the prompt's id, followed by the ids of its extra columns.
    ids: tuple[str, ...] | None = None
    clusters: tuple[str, ...] | None = omit_default(None)  # the hash of the `cluster` value of each of `ids`

    @property
    def is_remote(self) -> bool:
        return isinstance(self.source, str) and self.source.startswith(("https://", "http://", "hf://"))

    @property
    def count(self) -> int | None:
        """The number of items, if it is known without reading or downloading them."""
        return len(self.ids or ()) or self.n

    def split(self, *sizes: int, seed: int = 0) -> tuple[Self, ...]:
        """Return disjoint random samples with the given `sizes`, drawn with `seed`."""
        __tracebackhide__ = True
        if self.n is not None:
            raise VerdictsError(f"Items.split samples from all rows, so n must be None, got {self.n}.")
        parts: list[Self] = []
        for size in sizes:
            # One seed gives one row order, so the earlier parts together are the first rows in that order.
            excluded = [self.replace(n=sum(sizes[: len(parts)]), seed=seed)] if parts else []
            parts.append(self.replace(n=size, seed=seed, without=(*self.without, *excluded)))
        return tuple(parts)

    def replace_source_with_ids(self, ids: tuple[str, ...], clusters: tuple[str, ...] | None = None) -> Self:
        """Return the sealed form of local items, which has their `ids` and nothing about how the file was saved."""
        fields = {name: getattr(self, name) for name in self.model_fields_set - {"encoding"}}
        fields.update(source=None, without=(), ids=ids, clusters=clusters)
        return type(self)(**fields)

    @field_serializer("source")
    def _omit_local_source(self, source: object) -> object:
        return source if self.is_remote else None

    @model_validator(mode="after")
    def _check_source(self) -> Self:
        if self.is_remote != (self.sha256 is not None):
            raise ValueError("sha256 is valid only with a URL, and a URL needs it: pass both or neither")
        if self.source is None and self.ids is None:
            raise ValueError("source must be a list, a file or a URL")
        if self.cluster and isinstance(self.source, tuple):
            raise ValueError("cluster names a column, so source must be a file or a URL, not a list")
        return self
