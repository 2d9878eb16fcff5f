"""Bit-packs integers into words, such that word order equals their lexicographic order.

Each integer takes 1 to 64 bits and never crosses a word boundary.
"""

from libc.stdint cimport uint32_t, uint64_t


cdef struct Cursor:
    uint64_t* word
    int n_free  # unused low bits of `word`


cdef inline Cursor create_write_cursor(uint64_t* words) noexcept nogil:
    words[0] = 0
    return Cursor(words, 64)


cdef inline Cursor create_read_cursor(const uint64_t* words) noexcept nogil:
    return Cursor(<uint64_t*>words, 64)


cdef inline void put_bits(Cursor* cursor, uint64_t number, int n_bits) noexcept nogil:
    if n_bits > cursor.n_free:
        cursor[0] = create_write_cursor(cursor.word + 1)
    cursor.n_free -= n_bits
    cursor.word[0] |= number << cursor.n_free


cdef inline uint64_t get_bits(Cursor* cursor, int n_bits) noexcept nogil:
    if n_bits > cursor.n_free:
        cursor[0] = create_read_cursor(cursor.word + 1)
    cursor.n_free -= n_bits
    return cursor.word[0] >> cursor.n_free & ~<uint64_t>0 >> (64 - n_bits)


cdef inline void put_values(
    Cursor* cursor, const uint32_t* numbers, size_t n, int n_bits
) noexcept nogil:
    cdef size_t i
    for i in range(n):
        put_bits(cursor, numbers[i], n_bits)


cdef inline void get_values(Cursor* cursor, uint32_t* numbers, size_t n, int n_bits) noexcept nogil:
    cdef size_t i
    for i in range(n):
        numbers[i] = get_bits(cursor, n_bits)


cdef inline size_t count_packed_words(size_t n, int n_bits) noexcept nogil:
    return max((n + 64 // n_bits - 1) // (64 // n_bits), 1)
