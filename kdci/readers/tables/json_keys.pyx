"""The tree of the keys of JSON objects, in which a nested key is a child of the enclosing one."""

cimport cython
from libc.string cimport memcpy

from kdci.readers.tables.cells cimport hash_label
from kdci.readers.tables.escapes cimport unescape_text
from kdci.runtime.intrinsics cimport hash_fibonacci
from kdci.runtime.memory cimport reserve_buffer

from kdci.text import normalize_label


@cython.final
cdef class KeyTable:
    """A hash table from a parent and a key's source text to a key index."""

    def __init__(self, budget):
        self.names = Buffer(budget)
        self.reset()

    def get_traits(self):
        """Return the traits of each path, in order of first occurrence."""
        cdef uint32_t key
        traits = {}
        for key in range(1, self.n_keys):
            path = self.get_path(key)
            traits[path] = traits.get(path, 0) | self.keys[key].traits
        return traits

    cdef int reset(self) except -1:
        self.key_buffer = Buffer(self.names.budget, sizeof(Key))
        self.table = Buffer(self.names.budget)
        self.keys = <Key*>self.key_buffer.data
        self.keys[ROOT_KEY].parent = ~<uint32_t>0  # so that it matches no text
        self.n_keys, self.names_size = 1, 0
        return self._rehash(64)

    cdef uint32_t* probe(self, uint32_t parent, Label name) noexcept nogil:
        """Return the table entry that has this key, or the empty one that would receive it."""
        cdef uint32_t* entries = <uint32_t*>self.table.data
        cdef size_t index = hash_label(name, hash_fibonacci(parent)) & self.mask
        while entries[index] and not is_key_at(
            self, entries[index], parent, name.text, name.text + name.length
        ):
            index = (index + 1) & self.mask
        return entries + index

    cdef Py_ssize_t find_or_add(self, uint32_t parent, Label name) except -1 nogil:
        """Return the index of the key. A new key invalidates pointers into `keys`."""
        cdef uint32_t* entry = self.probe(parent, name)
        if entry[0]:
            return entry[0]
        reserve_buffer(self.names, self.names_size + name.length)
        reserve_buffer(self.key_buffer, (self.n_keys + 1) * sizeof(Key))
        memcpy(self.names.data + self.names_size, name.text, name.length)
        self.keys = <Key*>self.key_buffer.data
        self.keys[self.n_keys] = Key(self.names_size, name.length, parent, 0, 0, 0, 0)
        entry[0] = self.n_keys
        self.names_size += name.length
        self.n_keys += 1
        if 2 * self.n_keys > self.mask:
            self._rehash(2 * (self.mask + 1))
        return self.n_keys - 1

    cdef int _rehash(self, size_t n_entries) except -1 nogil:
        cdef uint32_t key
        cdef Label name
        self.table.resize(0)
        self.table.resize(n_entries * sizeof(uint32_t))
        self.mask = n_entries - 1
        for key in range(1, self.n_keys):
            name = Label(self.names.data + self.keys[key].start, self.keys[key].length)
            self.probe(self.keys[key].parent, name)[0] = key
        return 0

    cdef get_path(self, uint32_t key):
        """Return the column name of `key`, such as `a.b`, or None if it has an invalid escape."""
        cdef bytearray name
        cdef char* text
        cdef Py_ssize_t length
        names = []
        while key != ROOT_KEY:
            length = self.keys[key].length - 1
            text = name = bytearray((self.names.data + self.keys[key].start)[:length])
            length = unescape_text(text, text, text + length, False)
            if length < 0:
                return None
            names.append(normalize_label(name[:length].decode()))
            key = self.keys[key].parent
        return ".".join(reversed(names))
