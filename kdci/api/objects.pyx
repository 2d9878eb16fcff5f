"""Converts between ItemLists and Python collections of labels."""

from cpython.ref cimport Py_INCREF
from cpython.set cimport PyFrozenSet_New, PySet_Add
from cpython.tuple cimport PyTuple_New, PyTuple_SET_ITEM
from libc.stdint cimport int64_t

import numpy as np


def to_tuples(lists, list labels not None, size_t start, size_t end):
    cdef const int64_t[::1] offsets = lists.offsets
    cdef const int[::1] items = lists.items
    cdef size_t row, i
    cdef list result = []
    for row in range(start, min(end, <size_t>offsets.shape[0] - 1)):
        itemset = PyTuple_New(offsets[row + 1] - offsets[row])
        for i in range(offsets[row], offsets[row + 1]):
            label = labels[items[i]]
            Py_INCREF(label)
            PyTuple_SET_ITEM(itemset, i - offsets[row], label)
        result.append(itemset)
    return result


def to_frozensets(lists, list labels not None):
    """Return an object array with a frozenset of labels for each row of `lists`."""
    cdef const int64_t[::1] offsets = lists.offsets
    cdef const int[::1] items = lists.items
    cdef size_t row, i
    array = np.empty(offsets.shape[0] - 1, object)
    cdef object[::1] result = array
    for row in range(result.shape[0]):
        itemset = PyFrozenSet_New(())
        for i in range(offsets[row], offsets[row + 1]):
            PySet_Add(itemset, labels[items[i]])
        result[row] = itemset
    return array


def encode_sets(sets):
    """Return `sets` as offsets and item codes, and the label of each code."""
    cdef dict codes = {}
    cdef list items = [], offsets = [0]
    for collection in sets:
        for label in collection:
            items.append(codes.setdefault(label, len(codes)))
        offsets.append(len(items))
    return np.array(offsets, np.int64), np.array(items, np.int32), list(codes)
