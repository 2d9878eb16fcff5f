cimport cython
from libc.stdint cimport uint32_t, uint64_t

from kdci.datatypes.transactions cimport TransactionBatch
from kdci.runtime.locks cimport pthread_mutex_t, pthread_rwlock_t
from kdci.runtime.memory cimport Buffer


cdef enum:
    UNKNOWN = 1  # the code of a label that does not fit in the vocabulary
    FIRST_CODE = 2
    MAX_LABEL_SIZE = 64 << 10


cdef struct Label:
    const char* text
    size_t length


cdef struct Slot:
    uint64_t key  # the label if it has at most 8 bytes, or else its hash with a low byte of 0
    uint32_t biased_code  # the code plus 1, written last; 0 in an empty slot
    uint32_t offset  # of a long label's length and text


@cython.final
cdef class Vocabulary:
    cdef readonly size_t n_codes
    cdef readonly size_t first_code
    cdef readonly bint is_full
    cdef size_t memory_limit
    cdef size_t max_labels
    cdef Buffer table
    cdef Slot* slots
    cdef size_t n_slots
    cdef int shift
    cdef Buffer long_labels
    cdef size_t long_labels_size
    cdef pthread_rwlock_t resize_lock  # shared while encoding, exclusive while a buffer grows
    cdef pthread_mutex_t insert_lock

    cdef int encode(
        self, const char* text, const uint32_t* first_bytes, const uint32_t* last_bytes, size_t n,
        TransactionBatch batch
    ) except -1 nogil
    cdef uint32_t get_code(self, Label label) except? 0 nogil
    cdef Label get_slot_label(self, const Slot* slot) noexcept nogil
    cdef Slot* _probe(self, Label label, uint64_t key, uint32_t* biased_code) noexcept nogil
    cdef uint32_t _find_or_insert(self, Label label) except? 0 nogil
    cdef bint _has_capacity(self, Label label) noexcept nogil
    cdef void _insert(self, Slot* slot, Label label, uint64_t key, uint32_t code) noexcept nogil
    cdef int _grow(self, Label label) except -1 nogil
    cdef int _rehash(self, size_t n_slots) except -1 with gil


cdef size_t read_label(const char* stored, uint64_t* key, Label* label) noexcept nogil
