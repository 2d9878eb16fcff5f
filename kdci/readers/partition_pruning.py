"""Applies the conditions of --where to `key=value` directories, whose files are then not opened."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache

from kdci.datatypes.conditions import Condition, can_match, must_match
from kdci.readers.listing import Part
from kdci.readers.tables.headers import fold_name


def prune_parts(
    parts: list[Part], conditions: Sequence[Condition], read_names: Callable[[Part], Sequence[str]]
) -> tuple[list[Part], tuple[Condition, ...]]:
    """Return the parts that may have matching rows, and the conditions that remain to be tested.

    `read_names` returns the names of the columns that a part stores.
    """
    conditions_by_name = defaultdict(list)
    for condition in conditions:
        conditions_by_name[fold_name(condition.column)].append(condition)
    keys = [key for key in parts[0].partition if all(key in part.partition for part in parts)]
    tests = {key: (*conditions_by_name[fold_name(key)],) for key in keys}
    tests = {key: key_conditions for key, key_conditions in tests.items() if key_conditions}
    if not tests:
        return parts, (*conditions,)
    kept = _filter_parts(parts, tests)
    # A stored column takes precedence, and may be finer: dates below date=2024-01.
    stored_names = {*map(fold_name, read_names(max(kept or parts, key=lambda part: part.size)))}
    tests = {key: tests[key] for key in tests if fold_name(key) not in stored_names}
    if not (kept := _filter_parts(parts, tests)):
        return [max(parts, key=lambda part: part.size)], (*conditions,)  # supplies the columns
    satisfied = {
        condition
        for key, key_conditions in tests.items()
        if all(must_match(key_conditions, value) for value in {p.partition[key] for p in kept})
        for condition in key_conditions
    }
    return kept, tuple(condition for condition in conditions if condition not in satisfied)


def _filter_parts(parts: list[Part], tests: dict[str, tuple[Condition, ...]]) -> list[Part]:
    can_match_value = cache(lambda key, value: can_match(tests[key], value))
    return [part for part in parts if all(can_match_value(k, part.partition[k]) for k in tests)]
