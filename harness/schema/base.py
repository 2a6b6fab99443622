"""The base class of stored data."""

from typing import Any

from pydantic import ConfigDict, Field

from harness.spec import FrozenModel


def json_key(key: str) -> Any:
    """Return the field annotation that stores the field under `key`, whatever its Python name is."""
    return Field(validation_alias=key, serialization_alias=key)


class StoredModel(FrozenModel):
    """A model whose JSON keys are a published format. Each field is annotated with `json_key`."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        for name, field in cls.model_fields.items():
            if field.serialization_alias is None and not field.exclude:
                raise TypeError(f"{cls.__name__}.{name} must be annotated with json_key().")
