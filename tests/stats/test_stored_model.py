"""The JSON keys of a `StoredModel` do not depend on its Python field names."""

from typing import Annotated

import pytest
from pydantic import Field

from harness.schema.base import StoredModel, json_key


class StoredCounter(StoredModel):
    row_count: Annotated[int, json_key("rows")]


def test_field_without_json_key_is_rejected():
    with pytest.raises(TypeError, match=r"MissingKey\.row_count must be annotated with json_key"):

        class MissingKey(StoredModel):
            row_count: int


def test_subclass_field_without_json_key_is_rejected():
    with pytest.raises(TypeError, match=r"MissingKey\.column_count must be annotated with json_key"):

        class MissingKey(StoredCounter):
            column_count: int = 0


def test_excluded_field_needs_no_json_key():
    class CachingCounter(StoredCounter):
        cached_total: int = Field(default=0, exclude=True)

    assert CachingCounter(row_count=3, cached_total=7).model_dump() == {"rows": 3}


def test_field_is_written_under_its_json_key():
    assert StoredCounter(row_count=3).model_dump() == {"rows": 3}


def test_field_is_read_from_its_json_key():
    assert StoredCounter.model_validate({"rows": 3}).row_count == 3
