"""A user-defined function: a scorer, a tool or an environment."""

from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from harness.sealed_code.loader import load_namespace
from harness.spec.base import Spec, omit_default


class SealedFunction(Spec):
    """A function, identified by its source.

    Attributes:
        parts: The source digest of each name that the function uses, which sealing fills in.
        takes_episode: Whether it is a scorer whose argument is the episode, and not the answer.
    """

    kind: Literal["function"] = "function"
    name: str
    parts: dict[str, str] = {}
    takes_episode: bool = omit_default(False)
    call: Callable[..., Any] | None = Field(default=None, exclude=True)

    def load(self, code_by_digest: Mapping[str, str]) -> Callable[..., Any]:
        """Execute the sealed sources in `code_by_digest` and return the function, to be called with `call_sealed`.

        The live object is not used, so changes to its module after sealing have no effect.
        """
        function: Callable[..., Any] = self.load_namespace(code_by_digest)[self.name]
        return function

    def load_namespace(self, code_by_digest: Mapping[str, str]) -> dict[str, Any]:
        """Execute the sealed sources in `code_by_digest` and return their global variables."""
        return load_namespace(self.name, [code_by_digest[digest] for digest in self.parts.values()])


def wrap_callable(value: Any) -> Any:
    """Wrap `value` in a `SealedFunction` if it is callable, and return any other value unchanged."""
    if isinstance(value, type):
        raise ValueError(f"expected an instance, not a class; call it: {value.__name__}()")
    return SealedFunction(name=getattr(value, "__name__", ""), call=value) if callable(value) else value


UserFunction = Annotated[SealedFunction, BeforeValidator(wrap_callable)]
