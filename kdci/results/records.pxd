"""The compact record format of results.

A batch is a self-contained sequence of records in depth-first order. A record adds items and
perfect extensions to the most recent record one level up; depth 0 starts a new path. A record with
a nonzero count represents its items with each subset of its perfect extensions, all with that
count.

A record of depth MASKED_ITEMSETS is outside the tree. It has a table of up to 64 ascending items,
followed by itemsets as bitmasks over that table. Its `count` is their length.

A record of depth ROWS is also outside the tree. It has up to 64 ascending items and their count,
followed by one or more rows of the schema's `n_fields` fields each.

A record of depth BITSETS is a BitsetRecord, also outside the tree. Only a consumer that provides
`item_bitsets` receives it.
"""

from libc.stdint cimport uint32_t, uint64_t


cdef extern from *:
    "typedef uint64_t unaligned_count __attribute__((aligned(4)));"
    # Records have the 4-byte alignment of their items.
    ctypedef uint64_t unaligned_count


cdef extern from *:
    "typedef uint64_t Bitset __attribute__((vector_size(16), aligned(4)));"
    # BITSET_WORDS words, declared as an integer so that Cython passes the operators through.
    ctypedef uint64_t Bitset


cdef struct Record:
    uint32_t depth
    unaligned_count count  # 0 for an interior record, which is not a result itself
    uint32_t n_items
    uint32_t n_extensions
    # Followed by the added items and then the added perfect extensions, each in any order.


cdef inline uint32_t* get_items(const Record* record) noexcept nogil:
    return <uint32_t*>(record + 1)


cdef inline uint32_t* get_extensions(const Record* record) noexcept nogil:
    return get_items(record) + record.n_items


cdef inline Record* get_next_record(const Record* record) noexcept nogil:
    return <Record*>(get_extensions(record) + record.n_extensions)


cdef inline bint is_standalone(const Record* record, const Record* end) noexcept nogil:
    """Return whether `record` is one complete itemset that no later record extends."""
    return record.depth == record.n_extensions == 0 and record.count and (
        get_next_record(record) == end or get_next_record(record).depth == 0
    )


cdef enum:
    MASKED_ITEMSETS = 0x7fffffff
    MAX_MASKED_ITEMS = 64
    ROWS = 0x7ffffffe
    BITSETS = 0x7ffffffd
    BITSET_WORDS = 2
    MAX_FIELDS = 8
    RULE_FIELDS = 3
    MAX_GROUP_RULES = 256  # in one record


cdef struct BitsetRecord:
    # The header counts the 32-bit words of each bitset, so that `get_next_record` applies.
    Record header
    Bitset items  # not empty
    Bitset extensions


cdef packed struct MaskedItemset:
    uint64_t items
    uint64_t count


cdef inline MaskedItemset* get_masked_itemsets(const Record* record) noexcept nogil:
    """Return the masked itemsets, which replace the extensions and end at the next record."""
    return <MaskedItemset*>get_extensions(record)


ctypedef unaligned_count Field


cdef struct Rule:
    # The fields of a row of the schema RULES.
    Field rhs  # a bitmask over the items of the record
    Field lhs_count
    Field rhs_count


cdef inline Field* get_fields(const Record* record) noexcept nogil:
    """Return the fields, which replace the extensions and end at the next record."""
    return <Field*>get_extensions(record)
