cimport cython
from libc.stdint cimport int32_t, uint32_t
from libc.string cimport memcmp

from kdci.datatypes.vocabulary cimport Label
from kdci.readers.tables.cells cimport load_first_word
from kdci.runtime.memory cimport Buffer


cdef enum:
    ROOT_KEY = 0  # stands for the row itself


cdef struct Key:
    size_t start  # of its source text, with the closing quote, in `KeyTable.names`
    uint32_t length
    uint32_t parent
    uint32_t first_child  # the key that came first in this key's last object
    uint32_t next_sibling  # the key that last followed this one
    int32_t slot
    uint32_t traits


@cython.final
cdef class KeyTable:
    cdef Key* keys
    cdef readonly size_t n_keys
    cdef Buffer key_buffer
    cdef Buffer names
    cdef readonly size_t names_size
    cdef Buffer table  # open addressing; has key indices, of which `ROOT_KEY` means empty
    cdef size_t mask

    cdef int reset(self) except -1
    cdef uint32_t* probe(self, uint32_t parent, Label name) noexcept nogil
    cdef Py_ssize_t find_or_add(self, uint32_t parent, Label name) except -1 nogil
    cdef int _rehash(self, size_t n_entries) except -1 nogil
    cdef get_path(self, uint32_t key)


cdef inline bint is_key_at(
    KeyTable table, uint32_t key, uint32_t parent, const char* text, const char* end
) noexcept nogil:
    """Return whether `key` is a child of `parent`, and its source text starts at `text`."""
    cdef const Key* entry = table.keys + key
    cdef Label name = Label(table.names.data + entry.start, entry.length)
    return (
        entry.parent == parent
        and text + name.length <= end
        and load_first_word(name) == load_first_word(Label(text, name.length))
        and (name.length <= 8 or not memcmp(name.text, text, name.length))
    )


cdef inline void add_traits(KeyTable table, uint32_t key, uint32_t traits) noexcept nogil:
    table.keys[key].traits |= traits
