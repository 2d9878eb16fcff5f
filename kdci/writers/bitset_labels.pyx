"""Formats an itemset over a small catalog with one table lookup per byte of its bitset.

Each byte represents a group of up to 8 consecutive items, whose labels fit one table entry.
"""

cimport cython
from libc.stdint cimport uint64_t

from kdci.datatypes.labels cimport Labels
from kdci.datatypes.vocabulary cimport Label


def create_bitset_labels(Labels labels not None, size_t memory_limit):
    """Return the BitsetLabels of `labels`, or None if they exceed a bitset or `memory_limit`."""
    cdef size_t item, bit = 0, width = 0
    cdef list bits = []
    if not 0 < labels.n_items <= 8 * MAX_GROUPS or labels.max_width > MAX_GROUP_WIDTH:
        return None
    for item in range(labels.n_items):
        if bit % 8 == 0 or width + labels.widths[item] > MAX_GROUP_WIDTH:
            bit, width = (bit + 7) // 8 * 8, 0
        bits.append(bit)
        bit, width = bit + 1, width + labels.widths[item]
    cdef size_t n_groups = (bit + 15) // 16 * 2
    if n_groups > MAX_GROUPS or n_groups * sizeof(GroupText) > memory_limit:
        return None
    return BitsetLabels(labels, bits, n_groups)


@cython.final
cdef class BitsetLabels:
    """Item i has the bit `bits[i]`, and `item_bitsets` has its bitset."""

    def __init__(self, Labels labels not None, list bits not None, size_t n_groups):
        cdef size_t item, bit
        budget = labels.text.budget
        self.item_bitsets = Buffer(budget, labels.n_items * sizeof(Bitset))
        self.group_buffer = Buffer(budget, n_groups * sizeof(GroupText))
        self.groups, self.n_groups = <GroupText*>self.group_buffer.data, n_groups
        cdef uint64_t* words = <uint64_t*>self.item_bitsets.data
        for item, bit in enumerate(bits):
            self.items[bit], self.widths[bit] = item, labels.widths[item]
            words[BITSET_WORDS * item + bit // 64] = <uint64_t>1 << bit % 64
            add_label(self.groups + bit // 8, 1 << bit % 8, labels.get_label(item))


cdef void add_label(GroupText* group, size_t n_entries, Label label) noexcept:
    """Double the first `n_entries` of `group` by appending `label` to a copy of each."""
    cdef size_t i
    for i in range(n_entries):
        memcpy(group.texts[n_entries + i], group.texts[i], MAX_GROUP_WIDTH)
        memcpy(group.texts[n_entries + i] + group.widths[i], label.text, label.length)
        group.widths[n_entries + i] = group.widths[i] + label.length
