"""Loads a pickled result of any format version, resolving only allowlisted globals."""

import os
import pickle
from functools import partial
from typing import Any
from zoneinfo import ZoneInfo

from kdci.api.itemsets import Itemsets
from kdci.api.rule_set import Rules
from kdci.api.state import STORED_OPTIONS, encode_columns
from kdci.errors import DataError

# The globals that pickled arrays and labels refer to, by module.
_LIBRARY_NAMES = {
    "_codecs": "encode",
    "builtins": "bytearray bytes complex frozenset object set tuple",
    "copyreg": "_reconstructor",
    "datetime": "date datetime time timedelta timezone",
    "decimal": "Decimal",
    "fractions": "Fraction",
    "numpy": "dtype ndarray",
    "numpy._core.multiarray": "_reconstruct scalar",
    "numpy._core.numeric": "_frombuffer",
    "pandas": "Interval Timedelta Timestamp",
    "pandas._libs.tslibs.timedeltas": "_timedelta_unpickle",
    "pandas._libs.tslibs.timestamps": "_unpickle_timestamp",
    "uuid": "UUID",
}
# Version 1 has named tuples and enumerations of its own modules.
_VERSION_1_TUPLES = "Batch Census ItemLists Job Origin Query ReadOptions RuleQuery Support"
_VERSION_1_ENUMS = "Layout Order Strategy Target"
_VERSION_1_QUERY = (
    "support type min_length max_length k with_ without top sort keep_empty max_transaction"
)
_VERSION_1_RULES = "confidence min_lift lhs rhs target max_rhs non_redundant significant by"


class _Fields(tuple[Any, ...]):
    def __new__(cls, *fields: Any) -> _Fields:
        return super().__new__(cls, fields)


def _migrate_version_1(result_type: type[Itemsets | Rules], batch: Any, origin: Any) -> Any:
    (query, _, rules), name, read_as, statistics, labels, texts, steps = origin
    options = dict(zip(_VERSION_1_QUERY.split(), query, strict=False))
    options |= dict(zip(_VERSION_1_RULES.split(), rules or (), strict=False))
    options[options["type"]] = True
    result = result_type.__new__(result_type)
    result.__setstate__(
        {
            "version": 1,
            "columns": encode_columns(result_type.schema, *batch),
            "config": {name: options.get(name) for name in STORED_OPTIONS},
            "name": name,
            "read_as": read_as,
            "statistics": statistics,
            "labels": labels,
            "texts": texts,
            "steps": steps,
            "input_file": None,
        }
    )
    return result


def _get_zone_constructor(owner: object, name: str) -> Any:
    """Replace `getattr`, through which a time zone is pickled."""
    if owner is not ZoneInfo or name != "_unpickle":
        raise pickle.UnpicklingError(f"it gets the attribute {name!r}")
    return lambda key, _is_cached: ZoneInfo(key)


_REPLACEMENTS = {
    "kdci.Itemsets": Itemsets,
    "kdci.Rules": Rules,
    "kdci.api.itemsets.Itemsets": partial(_migrate_version_1, Itemsets),
    "kdci.api.rule_set.Rules": partial(_migrate_version_1, Rules),
    "builtins.getattr": _get_zone_constructor,
    "zoneinfo.ZoneInfo": ZoneInfo,
}


class _RestrictedUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        # The names of Python 2, which protocols 0 to 2 use.
        module = {"__builtin__": "builtins", "copy_reg": "copyreg"}.get(module, module)
        if replacement := _REPLACEMENTS.get(f"{module}.{name}"):
            return replacement
        if module.startswith("kdci.") and name in _VERSION_1_TUPLES.split():
            return _Fields
        if module.startswith("kdci.") and name in _VERSION_1_ENUMS.split():
            return str
        if name in _LIBRARY_NAMES.get(module, "").split():
            return super().find_class(module, name)
        raise pickle.UnpicklingError(f"it refers to {module}.{name}, which a result does not use")


def read(path: str | os.PathLike[str]) -> Itemsets | Rules:
    """Load a result that any release of kdci has pickled."""
    try:
        with open(path, "rb") as file:
            result = _RestrictedUnpickler(file).load()
    except OSError as error:
        raise DataError(f"cannot read {os.fspath(path)}: {error.strerror}") from None
    except Exception as error:  # damaged data makes pickle raise any exception type
        raise DataError(f"{os.fspath(path)} is not a pickled result: {error}") from None
    if not isinstance(result, Itemsets | Rules) or not vars(result):
        raise DataError(f"{os.fspath(path)} contains a {type(result).__name__}, not a result")
    return result
