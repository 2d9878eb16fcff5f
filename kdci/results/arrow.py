"""Converts result batches to and from Arrow record batches."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from kdci.datatypes.labels import Labels, create_labels
from kdci.datatypes.result_batch import ItemLists, ResultBatch
from kdci.datatypes.schema import ITEM, ITEM_LIST, ResultSchema
from kdci.runtime.memory import Budget

MAX_INT32_OFFSET = 2**31 - 1
# Each row group repeats its dictionary, so a larger one is reduced to the labels in use.
MAX_SHARED_LABELS = 1 << 14


def to_label_array(labels: Labels) -> pa.Array:
    """Return `labels` as a string array. Avoids `cast`, which imports pyarrow.compute (25 ms)."""
    starts, arrow_type = np.frombuffer(memoryview(labels.start_buffer), np.int64), pa.large_string()
    if labels.n_bytes <= MAX_INT32_OFFSET:
        starts, arrow_type = starts.astype(np.int32), pa.string()
    buffers = [None, pa.py_buffer(starts), pa.py_buffer(labels.text)]
    return pa.Array.from_buffers(arrow_type, len(labels), buffers)


def to_arrow_array(values: NDArray[Any]) -> pa.Array:
    """Return `values` as an Arrow array, with NaN as null.

    Avoids `pa.array`, which imports pandas and so takes longer than most runs.
    """
    is_valid = values == values if values.dtype.kind == "f" else np.ones(1, bool)
    validity = None if is_valid.all() else pa.py_buffer(np.packbits(is_valid, bitorder="little"))
    buffers = [validity, pa.py_buffer(np.ascontiguousarray(values))]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)


def to_list_column(lists: ItemLists, labels: pa.Array, encoded: bool) -> pa.Array:
    """Return `lists` as a list array of labels, dictionary-encoded if `encoded` is set."""
    values = (
        _encode_dictionary(lists.items, labels)
        if encoded
        else labels.take(to_arrow_array(lists.items))
    )
    if len(values) > MAX_INT32_OFFSET:
        return pa.LargeListArray.from_arrays(to_arrow_array(lists.offsets), values)
    return pa.ListArray.from_arrays(to_arrow_array(lists.offsets.astype(np.int32)), values)


def _encode_dictionary(items: NDArray[np.int32], labels: pa.Array) -> pa.Array:
    if len(labels) > MAX_SHARED_LABELS:
        is_used = np.zeros(len(labels), bool)
        is_used[items] = True
        used_items, codes = np.flatnonzero(is_used), np.empty(len(labels), np.int32)
        codes[used_items] = np.arange(len(used_items))
        items, labels = codes[items], labels.take(to_arrow_array(used_items))
    return pa.DictionaryArray.from_arrays(to_arrow_array(items), labels, safe=False)


def to_arrow(
    batch: ResultBatch, labels: pa.Array, n_transactions: int, encoded: bool
) -> pa.RecordBatch:
    """Return `batch` with labels and measures. An undefined measure (0/0) is null."""

    def convert_column(column_type: str, values: Any) -> pa.Array:
        if column_type == ITEM_LIST:
            return to_list_column(values, labels, encoded)
        if values.dtype == object:
            return to_label_array(create_labels(Budget(2**62), values))
        return (
            labels.take(to_arrow_array(values)) if column_type == ITEM else to_arrow_array(values)
        )

    columns = batch.compute_columns(n_transactions)
    arrays = [
        convert_column(batch.schema.columns[name], values) for name, values in columns.items()
    ]
    return pa.record_batch(arrays, names=[*columns])


def from_arrow(batch: pa.RecordBatch, schema: ResultSchema) -> ResultBatch:
    """Return the ResultBatch for a record batch that `to_coded_arrow` created."""
    lists = []
    for column in (batch[name] for name in schema.lists):
        offsets = column.offsets.to_numpy().astype(np.int64)
        lists.append(ItemLists(offsets - offsets[0], column.flatten().to_numpy()))
    return ResultBatch(schema, [*lists, *(batch[name].to_numpy() for name in schema.counts)])


def to_coded_arrow(batch: ResultBatch) -> pa.RecordBatch:
    """Return `batch` with item codes instead of labels, and without measures."""
    lists = [
        pa.ListArray.from_arrays(item_lists.offsets.astype(np.int32), item_lists.items)
        for item_lists in batch.lists
    ]
    return pa.record_batch([*lists, *batch.counts], names=[*batch.columns])
