"""Base classes and shared field types."""

import codecs
import os
import re
from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from harness.errors import VerdictsError
from harness.spec.limits import MAX_ROW_COUNT

SURROGATE_PATTERN = re.compile("[\ud800-\udfff]")


def describe_lone_surrogate(text: str) -> str | None:
    """Return the predicate of an error message if `text` has a lone surrogate, which no tokenizer accepts."""
    if text.isascii() or not (match := SURROGATE_PATTERN.search(text)):
        return None
    context = text[max(0, match.start() - 20) : match.end()]
    return (
        f"has the lone surrogate U+{ord(match[0]):04X}, which is half of a character, at the end of {context!r}. "
        "Delete it, or restore the whole character."
    )


def normalize_encoding(name: str) -> str:
    """Return the canonical name of the text encoding `name`. Raise `ValueError` if there is none."""
    try:
        "".encode(name)
    except LookupError:
        raise ValueError('must be the name of a Python text encoding, such as "cp1252"') from None
    return codecs.lookup(name).name


def _sort_distinct(values: tuple[float, ...]) -> tuple[float, ...]:
    if not values or len(set(values)) < len(values):
        raise ValueError("must have at least one value and no duplicates")
    return tuple(sorted(values))


def _convert_path(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def omit_default(default: Any) -> Any:
    """Return a field that is not serialized while it is `default`, so that adding it changes no seal or cache key."""
    return Field(default=default, exclude_if=lambda value: value == default)


NonBlankString = Annotated[str, Field(pattern=r"\S")]
PathString = Annotated[str, BeforeValidator(_convert_path)]
# An unset encoding is not serialized, so that a seal without one is the same in every version.
Encoding = Annotated[Annotated[str, AfterValidator(normalize_encoding)] | None, Field(exclude_if=lambda name: not name)]
Commit = Annotated[str, Field(pattern="^[0-9a-f]{40}$")]
Proportion = Annotated[float, Field(ge=0, le=1)]
Count = Annotated[int, Field(gt=0)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
Layer = Annotated[int, Field(ge=0)]
Layers = Annotated[tuple[Layer, ...], AfterValidator(_sort_distinct)]
Doses = Annotated[tuple[Annotated[float, Field(gt=0)], ...], AfterValidator(_sort_distinct)]


class FrozenModel(BaseModel):
    """Immutable data that round-trips through JSON."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


class Spec(FrozenModel):
    """Data that users write. Fields with `kw_only=False` may be passed by position.

    A seal that lacks a field is read with the field's default, so the default of a new field must reproduce the
    behaviour from before the field existed.
    """

    def __init__(self, *args: Any, **fields: Any) -> None:
        __tracebackhide__ = True
        class_name = type(self).__name__
        positional_names = [name for name, field in type(self).model_fields.items() if field.kw_only is False]
        if len(args) > len(positional_names):
            raise VerdictsError(
                f"{class_name} takes {len(positional_names)} positional arguments, got {len(args)}. "
                "Pass the others by keyword."
            )
        positional_fields = dict(zip(positional_names, args, strict=False))
        _check_argument(class_name, positional_fields | fields)
        try:
            super().__init__(**positional_fields, **fields)
        except ValidationError as error:
            messages = (_format_field_error(class_name, details) for details in error.errors())
            raise VerdictsError("\n".join(messages)) from None

    def replace(self, **changes: Any) -> Self:
        """Return a validated copy with the fields in `changes` replaced."""
        __tracebackhide__ = True
        return type(self)(**{name: getattr(self, name) for name in self.model_fields_set} | changes)


def _check_argument(field_path: str, value: Any) -> None:
    """Raise `VerdictsError` if `value` contains a lone surrogate, or a list that is too long to validate."""
    __tracebackhide__ = True
    if isinstance(value, str):
        if description := describe_lone_surrogate(value):
            raise VerdictsError(f"{field_path} {description}")
    elif isinstance(value, Mapping):
        for name, child in value.items():
            _check_argument(f"{field_path}.{name}", child)
    elif isinstance(value, list | tuple | set | range):
        if len(value) > MAX_ROW_COUNT:
            raise VerdictsError(
                f"{field_path} has {len(value):,} values, which is over the limit of {MAX_ROW_COUNT:,}."
            )
        for index, child in enumerate(value):
            _check_argument(f"{field_path}.{index}", child)


def _format_field_error(class_name: str, details: Any) -> str:
    field_path = ".".join([class_name, *map(str, details["loc"])])
    message = details["msg"].removeprefix("Value error, ")
    if details["type"] == "extra_forbidden":
        return f"{field_path}: there is no such field."
    if details["type"] == "missing" or not details["loc"]:
        return f"{field_path}: {message}."
    if isinstance(details["input"], str) and (description := describe_lone_surrogate(details["input"])):
        return f"{field_path} {description}"  # from an iterable that `_check_argument` does not consume
    return f"{field_path}: {message} (got {details['input']!r:.80})."
