"""The rows of a user's Parquet file, which may unpack to far more than its size."""

import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow
import pyarrow.compute
import pyarrow.parquet

from simultrans.data.text import open_bytes
from simultrans.errors import UserError

MAX_UNPACKED_BYTES = 256 << 20  # Of a file that is compressed as a whole.
MAX_ROW_GROUP_BYTES = 2 << 30
_MOST_BATCH_BYTES = 256 << 20
_ROWS = 1024


def parquet_rows(path: Path, compressed: bool) -> Iterator[dict[str, Any]]:
    with open_bytes(path) as raw:
        source: Any = path
        if compressed:  # Parquet is read from its end, which a compressed stream cannot seek to.
            source = io.BytesIO(content := raw.read(MAX_UNPACKED_BYTES + 1))
            if len(content) > MAX_UNPACKED_BYTES:
                raise UserError(
                    f"{path} unpacks to more than the limit of {MAX_UNPACKED_BYTES >> 20} MB. "
                    "Unpack it first."
                )
        try:
            yield from _rows(source, path)
        except UserError:
            raise
        except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
            reason = str(error).strip().partition("\n")[0][:200]
            raise UserError(f"{path} is not a Parquet file ({reason}). Export it again.") from None


def _rows(source: Any, path: Path) -> Iterator[dict[str, Any]]:
    metadata = pyarrow.parquet.read_metadata(source)
    too_large = UserError(f"{path} has row groups or cells far too large. Export smaller ones.")
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    if any(group.total_byte_size > MAX_ROW_GROUP_BYTES for group in groups):
        raise too_large
    # As dictionaries, so that a long text that every row repeats is seen before it is copied.
    texts = [
        field.name
        for field in metadata.schema.to_arrow_schema()
        if field.type in (pyarrow.string(), pyarrow.binary())
    ]
    for batch in pyarrow.parquet.ParquetFile(source, read_dictionary=texts).iter_batches(_ROWS):
        for column in filter(lambda c: pyarrow.types.is_dictionary(c.type), batch.columns):
            if column.type.value_type in (pyarrow.string(), pyarrow.binary()):
                lengths = pyarrow.compute.binary_length(column.dictionary).take(column.indices)
                if (pyarrow.compute.sum(lengths).as_py() or 0) > _MOST_BATCH_BYTES:
                    raise too_large
        yield from batch.to_pylist()
