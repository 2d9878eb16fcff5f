"""Assigns the frequent items their numbers, in output order.

Integers without a leading zero come first, by value, and then all other labels by code point.
"""

cimport cython
from libc.stdint cimport uint64_t
from libc.string cimport memcmp, memcpy

from kdci.datatypes.item_table cimport ItemTable
from kdci.datatypes.item_counts cimport ItemCounts
from kdci.datatypes.vocabulary cimport Slot, Vocabulary
from kdci.runtime.intrinsics cimport swap_bytes
from kdci.runtime.memory cimport Budget
from kdci.runtime.sorting cimport sort_by

from kdci.datatypes.vocabulary import to_nfc


cdef struct SortEntry:
    uint64_t sort_key  # the label type, an integer's length and the first bytes
    const char* text
    uint32_t length
    uint32_t code


cdef bint is_canonical_integer(Label label) noexcept nogil:
    cdef size_t i
    for i in range(label.length):
        if not c"0" <= label.text[i] <= c"9":
            return False
    return label.text[0] != c"0" or label.length == 1


cdef SortEntry create_sort_entry(Label label, uint32_t code) noexcept nogil:
    cdef uint64_t prefix = 0
    memcpy(&prefix, label.text, min(label.length, 8))
    prefix = swap_bytes(prefix)
    if is_canonical_integer(label):
        return SortEntry(
            <uint64_t>label.length << 40 | prefix >> 24, label.text, label.length, code
        )
    return SortEntry(<uint64_t>1 << 63 | prefix >> 1, label.text, label.length, code)


cdef bint entry_precedes(const SortEntry& left, const SortEntry& right) noexcept nogil:
    if left.sort_key != right.sort_key:
        return left.sort_key < right.sort_key
    cdef int order = memcmp(left.text, right.text, min(left.length, right.length))
    return order < 0 if order else left.length < right.length


@cython.final
cdef class Labels:
    """The label of each item, stored contiguously."""

    def __init__(self, Budget budget not None, size_t n_items, size_t n_bytes):
        self.text = Buffer(budget, n_bytes)
        self.start_buffer = Buffer(budget, (n_items + 1) * sizeof(size_t))
        self.width_buffer = Buffer(budget, n_items * sizeof(uint32_t))
        self.starts = <size_t*>self.start_buffer.data
        self.widths = <uint32_t*>self.width_buffer.data

    cdef char* add(self, size_t width) except NULL nogil:
        """Append a label of `width` bytes, and return the address to write it to."""
        cdef size_t start = self.starts[self.n_items]
        self.text.reserve(start + width)
        self.widths[self.n_items] = width
        self.max_width = max(self.max_width, width)
        self.n_items += 1
        self.starts[self.n_items] = start + width
        return self.text.data + start

    cdef Label get_label(self, size_t item) noexcept nogil:
        return Label(self.text.data + self.starts[item], self.widths[item])

    @property
    def n_bytes(self):
        return self.starts[self.n_items]

    def __len__(self):
        return self.n_items

    def find(self, str text not None):
        """Return the item whose label is `text`, or None."""
        cdef bytes encoded = to_nfc(text.encode(errors="replace"))
        cdef size_t item, length = len(encoded)
        for item in range(self.n_items):
            if (
                self.widths[item] == length
                and not memcmp(self.get_label(item).text, <char*>encoded, length)
            ):
                return item
        return None

    def take(self, const Py_ssize_t[::1] items not None):
        cdef Labels selected = Labels(self.text.budget, items.shape[0], 0)
        cdef size_t i
        cdef Label label
        for i in range(items.shape[0]):
            label = self.get_label(items[i])
            memcpy(selected.add(label.length), label.text, label.length)
        return selected

    def __iter__(self):
        cdef size_t i
        return iter([
            self.text.data[self.starts[i]:self.starts[i + 1]].decode() for i in range(self.n_items)
        ])

    def __getitem__(self, size_t item):
        if item >= self.n_items:
            raise IndexError(item)
        cdef Label label = self.get_label(item)
        return label.text[:label.length].decode()


cdef size_t collect_frequent_entries(
    SortEntry* entries, Vocabulary vocabulary, ItemCounts counts, uint32_t min_count
) noexcept nogil:
    cdef size_t i, n = 0
    cdef Slot* slot
    for i in range(vocabulary.n_slots):
        slot = vocabulary.slots + i
        # The top bit of the offset marks an alias, which has the code of another slot.
        if slot.biased_code > vocabulary.first_code and not slot.offset >> 31:
            if counts.counters[slot.biased_code - 1].count >= min_count:
                entries[n] = create_sort_entry(
                    vocabulary.get_slot_label(slot), slot.biased_code - 1
                )
                n += 1
    return n


def select_frequent_items(vocabularies, ItemCounts counts not None, uint32_t min_count):
    """Return the Labels and the ItemTable of the items with at least `min_count`."""
    cdef Budget budget = counts.buffer.budget
    cdef Vocabulary vocabulary
    cdef size_t item, code, n_items = 0, n_bytes = 0
    counts.reserve_codes(vocabularies[len(vocabularies) - 1].n_codes)
    cdef Buffer buffer = Buffer(budget, counts.count_frequent(min_count) * sizeof(SortEntry))
    cdef SortEntry* entries = <SortEntry*>buffer.data
    for vocabulary in vocabularies:
        with nogil:
            n_items += collect_frequent_entries(entries + n_items, vocabulary, counts, min_count)
    for item in range(n_items):
        n_bytes += entries[item].length
    cdef Labels labels = Labels(budget, n_items, n_bytes)
    cdef ItemTable item_table = ItemTable(budget, n_items, counts.n_codes)
    with nogil:
        sort_by(entries, entries + n_items, entry_precedes)
        for item in range(n_items):
            memcpy(labels.add(entries[item].length), entries[item].text, entries[item].length)
            code = entries[item].code
            item_table.add(item, counts.counters[code].count, code)
        item_table.finalize()
    return labels, item_table


def create_labels(Budget budget not None, texts):
    cdef list encoded = [label.encode() for label in texts]
    cdef Labels labels = Labels(budget, len(encoded), sum(map(len, encoded)))
    cdef bytes text
    for text in encoded:
        memcpy(labels.add(len(text)), <char*>text, len(text))
    return labels


def sort_labels(texts):
    cdef Labels labels = create_labels(Budget(2**62), texts)
    cdef Buffer buffer = Buffer(labels.text.budget, labels.n_items * sizeof(SortEntry))
    cdef SortEntry* entries = <SortEntry*>buffer.data
    cdef size_t i
    for i in range(labels.n_items):
        entries[i] = create_sort_entry(labels.get_label(i), i)
    sort_by(entries, entries + labels.n_items, entry_precedes)
    return [labels[entries[i].code] for i in range(labels.n_items)]
