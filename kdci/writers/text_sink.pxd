from libc.stdint cimport uint64_t
from libc.string cimport memcpy

from kdci.results.sink cimport Sink
from kdci.runtime.intrinsics cimport copy32
from kdci.runtime.memory cimport Buffer


cdef extern from "intrinsics.h":
    # Declared as an integer so that Cython passes the operators through.
    ctypedef uint64_t bytes32


cdef extern from *:
    "static const uint64_t SPLICE_MASKS[20] = {~0ULL,~0ULL,~0ULL,~0ULL,~0ULL,~0ULL,~0ULL,~0ULL};"
    # 64 bytes of ones, followed by zeros.
    const uint64_t* SPLICE_MASKS


cdef enum:
    TEXT_START = 64  # the offset of the text in `buffer`, since vector loads may start before it


cdef class BufferedTextSink(Sink):
    cdef Buffer buffer
    cdef size_t n_buffered  # the offset of the end of the text
    cdef object destination
    cdef int descriptor
    cdef bint can_write_directly  # bypass `destination` and write to `descriptor`

    cdef int _write_to_destination(self) except -1 with gil
    cdef int _handle_write_error(self, int error) except -1 with gil


cdef inline void copy_padded(char* out, const char* text, size_t length) noexcept nogil:
    """Copy `length` bytes. May read and write up to 63 bytes past the end of both buffers."""
    cdef size_t offset
    copy32(out, text)
    if length > 32:
        copy32(out + 32, text + 32)
        for offset in range(64, length, 32):
            copy32(out + offset, text + offset)


cdef inline char* copy_short(char* out, const char* text, size_t length) noexcept nogil:
    """Like `copy_padded`, but faster for up to 16 bytes. Return the end of the copy."""
    if length <= 16:
        memcpy(out, text, 16)
    else:
        copy_padded(out, text, length)
    return out + length


cdef inline const char* get_splice_mask(Py_ssize_t n_left) noexcept nogil:
    """Return a mask of `n_left` bytes of ones, at most 64, and then at least 96 zeros."""
    return <const char*>SPLICE_MASKS + 64 - n_left


cdef inline void copy_spliced(
    char* out, const char* left, const char* right, const char* mask
) noexcept nogil:
    """Copy 32 bytes: from `left` where `mask` has ones, and from `right` where it has zeros."""
    cdef bytes32 ones = (<const bytes32*>mask)[0]
    (<bytes32*>out)[0] = ones & (<const bytes32*>left)[0] | ~ones & (<const bytes32*>right)[0]
