cimport cython
from libc.stdint cimport uint8_t, uint64_t

from kdci.datatypes.label_cache cimport LabelCache
from kdci.datatypes.values cimport Number, Timestamp
from kdci.datatypes.vocabulary cimport Label


# Three-valued logic, in which AND is the minimum and OR the maximum.
cdef enum:
    REJECTED = 0
    UNDECIDED = 1  # the cell is ambiguous, or is not of the type of the condition's value
    ACCEPTED = 2


cdef enum:
    MAX_REPEATED_LENGTH = 40
    OUTCOME_CACHE_BITS = 10


cdef enum ValueType:
    MISSING
    TEXT
    UNICODE_TEXT  # other bytes may be equal to it in NFC
    NUMBER
    TIMESTAMP


cdef struct Term:
    ValueType value_type
    int accepted_orderings
    bint is_ordered  # its operator is neither = nor !=
    Label text
    Number number
    Timestamp timestamp
    LabelCache* cache  # of `UNICODE_TEXT` comparisons
    void* compare_text  # the Python function that fills `cache`


@cython.final
cdef class ColumnFilter:
    cdef list referenced_objects  # own the memory that `terms` point to
    cdef Term* terms
    cdef size_t n_terms
    cdef size_t n_alternatives  # the leading terms, with =, of which one must hold
    cdef char decimal_mark
    cdef int date_orders
    cdef bint is_na_missing
    cdef bint has_timestamps
    cdef bint has_only_dates  # the time of a cell then does not matter
    # Dates are slow to parse, and usually equal the one above.
    cdef char previous_text[MAX_REPEATED_LENGTH]
    cdef size_t previous_length
    cdef int previous_outcome
    # A direct-mapped cache for `test_short_cell`. The key of an unused slot is 0.
    cdef uint64_t cached_keys[1 << OUTCOME_CACHE_BITS]
    cdef uint8_t cached_outcomes[1 << OUTCOME_CACHE_BITS]

    cdef int test_short_cell(self, Label cell, uint64_t key) except -1 nogil
    cdef int test_cell(self, Label cell) except -1 nogil
    cdef inline int _evaluate_terms(self, Label cell) except -1 nogil
    cdef void* _allocate(self, size_t size) except NULL
    cdef int _parse_term(self, Term* term, condition, int value_orders) except -1
    cdef inline int _compare_cell(self, const Term* term, Label cell) except -1 nogil
