"""The pickled state of a result: a dict of built-in types, with a format version."""

from fractions import Fraction
from typing import Any

import numpy as np

from kdci.api.origin import InputIdentity, Origin
from kdci.datatypes.config import JobConfig, select_options
from kdci.datatypes.result_batch import ItemLists, ResultBatch
from kdci.datatypes.schema import ResultSchema
from kdci.datatypes.statistics import DatasetStatistics
from kdci.errors import DataError

FORMAT_VERSION = 2
# The options that the HTML report displays.
STORED_OPTIONS = select_options("k", "type", "rules", "constraints", "max_transaction")
del STORED_OPTIONS["longest"], STORED_OPTIONS["without_file"]
_OFFSET, _ITEM, _COUNT = "<i8", "<i4", "<i8"


def encode_columns(schema: ResultSchema, lists: Any, counts: Any) -> dict[str, Any]:
    encoded = [
        (offsets.astype(_OFFSET, copy=False).tobytes(), items.astype(_ITEM, copy=False).tobytes())
        for offsets, items in lists
    ] + [column.astype(_COUNT, copy=False).tobytes() for column in counts]
    return dict(zip((*schema.lists, *schema.counts), encoded, strict=True))


def encode_state(batch: ResultBatch, origin: Origin) -> dict[str, Any]:
    options = {name: getattr(origin.config, name) for name in STORED_OPTIONS}
    return origin._asdict() | {
        "version": FORMAT_VERSION,
        "columns": encode_columns(batch.schema, batch.lists, batch.counts),
        "config": {
            name: float(value) if isinstance(value, Fraction) else value
            for name, value in options.items()
        },
        "statistics": tuple(origin.statistics),
        "input_file": origin.input_file and origin.input_file.paths,
    }


def decode_state(schema: ResultSchema, state: dict[str, Any]) -> tuple[ResultBatch, Origin]:
    if state["version"] > FORMAT_VERSION:
        raise DataError(f"the pickle has format version {state['version']}; upgrade kdci")
    paths = state["input_file"]  # a single path in older pickles
    origin = Origin(*(state[name] for name in Origin._fields))._replace(
        config=JobConfig.parse(state["config"], STORED_OPTIONS),
        statistics=DatasetStatistics(*state["statistics"]),
        input_file=InputIdentity.find([paths] if isinstance(paths, str) else paths or ()),
    )
    lists = [
        ItemLists(np.frombuffer(offsets, _OFFSET), np.frombuffer(items, _ITEM))
        for offsets, items in (state["columns"][name] for name in schema.lists)
    ]
    counts = [np.frombuffer(state["columns"][name], _COUNT) for name in schema.counts]
    batch = ResultBatch(schema, [*lists, *counts])
    if not _is_consistent(batch, origin):
        raise DataError("the pickle's arrays do not match each other or its labels")
    return batch, origin


def _is_consistent(batch: ResultBatch, origin: Origin) -> bool:
    """Validate the array lengths and indices, since kernels do not check bounds."""
    return (
        len(origin.labels) == len(origin.texts)
        and all(len(column) == batch.n_rows for column in batch.counts)
        and all(
            len(offsets) == batch.n_rows + 1
            and (offsets[0], offsets[-1]) == (0, len(items))
            and np.all(offsets[:-1] <= offsets[1:])
            and np.all((items >= 0) & (items < len(origin.labels)))
            for offsets, items in batch.lists
        )
    )
