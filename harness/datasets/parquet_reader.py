"""Read Parquet files."""

from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow
import pyarrow.parquet

from harness.datasets.files import MAX_FILE_BYTES, check_file_size
from harness.datasets.rows import Row, create_row, normalize_column_name
from harness.errors import VerdictsError

MAX_BATCH_ROW_COUNT = 10_000


def parse_parquet(content: bytes, file_name: str, columns: Sequence[str]) -> Iterator[Row]:
    """Yield the rows of the Parquet file `content`, each with those of `columns` that the file has."""
    decoded_byte_count = 0
    try:
        for number, entry in enumerate(_iterate_entries(content, file_name, columns), 1):
            named_values = [
                (normalize_column_name(name), value.decode() if isinstance(value, bytes) else value)
                for name, value in entry
            ]
            decoded_byte_count += sum(len(str(value).encode()) for _, value in named_values)
            check_file_size(f"{file_name}, once decompressed,", decoded_byte_count)
            yield create_row(f"{file_name}, entry {number}", named_values)
    except UnicodeDecodeError as error:
        raise VerdictsError(
            f"{file_name} has a value that is not valid UTF-8, such as one with a lone surrogate: "
            f"{error.object!r:.80}. Correct it."
        ) from None
    except (pyarrow.ArrowException, OSError) as error:
        raise VerdictsError(f"{file_name} is not a Parquet file: {error}") from None


def _iterate_entries(content: bytes, file_name: str, columns: Sequence[str]) -> Iterator[list[tuple[str, Any]]]:
    """Yield the names and values in each row, without decoding more than `MAX_FILE_BYTES` at once."""
    file = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(content), pre_buffer=False)
    fields = [field for field in file.schema_arrow if normalize_column_name(field.name) in columns]
    for field in fields:
        if pyarrow.types.is_nested(field.type):
            raise VerdictsError(f"{file_name}: {field.name} is a list or an object. Replace it with a string.")
    names = [field.name for field in fields]
    for group_index in range(file.num_row_groups if names else 0):
        chunks = map(file.metadata.row_group(group_index).column, range(file.metadata.num_columns))
        encoded_byte_count = sum(chunk.total_uncompressed_size for chunk in chunks if chunk.path_in_schema in names)
        check_file_size(f"{file_name}, once decompressed,", encoded_byte_count)
        # Dictionary and prefix encodings store a repeated value once, so each row may be as large as its whole group.
        batch_size = min(MAX_BATCH_ROW_COUNT, MAX_FILE_BYTES // max(encoded_byte_count, 1))
        for batch in file.iter_batches(batch_size, [group_index], names, use_threads=False):
            for values in zip(*(column.to_pylist() for column in batch.columns), strict=True):
                yield list(zip(batch.schema.names, values, strict=True))
