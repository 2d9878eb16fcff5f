"""Doubles a block of lines by inserting one label at the same offset in a copy of each."""

from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memcpy

from kdci.datatypes.vocabulary cimport Label
from kdci.runtime.intrinsics cimport LANES, broadcast_word, copy32, lanes
from kdci.writers.text_sink cimport copy_padded, copy_short, copy_spliced, get_splice_mask


cdef enum:
    # Vector stores at a multiple of 4 are over twice as fast as others on some processors, and
    # loads are not affected. A copy therefore starts up to 3 bytes early.
    STORE_ALIGNMENT = 4
    MIN_ALIGNED_LINES = 4  # fewer lines do not amortize the setup of aligned copies


cdef struct LineBlock:
    # Consecutive lines with the same last STORE_ALIGNMENT bytes.
    char* start
    char* end
    uint32_t* lengths
    size_t n_lines
    size_t max_length


cdef inline char* repeat_lines(
    const LineBlock* block, const char* head, size_t head_length, size_t label_length,
    size_t head_end, size_t splice_end, size_t span
) noexcept nogil:
    """Append `span` bytes per line: `head`, and then the line shifted by `label_length`.

    The head ends between the offsets `head_end` and `splice_end` at every alignment. All lines copy
    the same span, so that no branch depends on the line length.
    """
    cdef const uint32_t* length = block.lengths + block.n_lines
    cdef const uint32_t* lengths_end = length + block.n_lines
    cdef const char* mask = get_splice_mask(head_length - head_end)
    cdef char* out = block.end
    cdef char* aligned
    cdef Py_ssize_t shift, source_distance = block.start - block.end
    cdef size_t offset
    while length < lengths_end:
        aligned = <char*>(<size_t>out & -<size_t>STORE_ALIGNMENT)
        shift = aligned - out
        source_distance -= label_length
        for offset in range(0, head_end, 32):
            copy32(aligned + offset, head + shift + offset)
        for offset in range(head_end, splice_end, 32):
            copy_spliced(
                aligned + offset, head + shift + offset, aligned + source_distance + offset,
                mask + shift + (offset - head_end),
            )
        for offset in range(splice_end, span, 32):
            copy32(aligned + offset, aligned + source_distance + offset)
        out += length[0]
        length += 1
    return out


cdef inline void double_aligned(
    LineBlock* block, Label label, size_t offset, char* scratch
) noexcept nogil:
    cdef char* head = scratch + <size_t>STORE_ALIGNMENT
    cdef size_t i, width = label.length, length = offset + width
    cdef size_t max_end = length + STORE_ALIGNMENT - 1
    cdef size_t span = block.max_length + width + STORE_ALIGNMENT - 1
    memcpy(scratch, block.start + block.lengths[0] - <size_t>STORE_ALIGNMENT, STORE_ALIGNMENT)
    copy_padded(head, block.start, offset)
    copy_short(head + offset, label.text, width)
    cdef lanes* new_lengths = <lanes*>(block.lengths + block.n_lines)
    cdef const lanes* lengths = <lanes*>block.lengths
    for i in range((block.n_lines - 1) // (2 * LANES) + 1):
        new_lengths[i] = lengths[i] + broadcast_word(<uint64_t>width << 32 | width)
    # Constant spans let the compiler unroll the copies.
    if span <= 64 and max_end <= 32:
        block.end = repeat_lines(block, head, length, width, 0, 32, 64)
    elif span <= 64:
        block.end = repeat_lines(block, head, length, width, 0, 64, 64)
    elif span <= 96 and max_end <= 32:
        block.end = repeat_lines(block, head, length, width, 0, 32, 96)
    elif span <= 128 and max_end <= 32:
        block.end = repeat_lines(block, head, length, width, 0, 32, 128)
    else:
        block.end = repeat_lines(
            block, head, length, width, length // 32 * 32, (max_end + 31) // 32 * 32, span
        )


cdef inline void double_unaligned(LineBlock* block, Label label, size_t offset) noexcept nogil:
    cdef const char* line = block.start
    cdef char* out = block.end
    cdef size_t i, length
    for i in range(block.n_lines):
        length = block.lengths[i]
        copy_padded(out, block.start, offset)
        copy_short(out + offset, label.text, label.length)
        copy_padded(out + offset + label.length, line + offset, block.max_length - offset)
        block.lengths[block.n_lines + i] = length + label.length
        line += length
        out += length + label.length
    block.end = out


cdef inline void double_lines(
    LineBlock* block, Label label, size_t offset, char* scratch
) noexcept nogil:
    """Append a copy of each line with `label` at `offset`, before which all lines are equal.

    `scratch` must hold the longest new line. The copies may overrun by one such line.
    """
    if block.n_lines < MIN_ALIGNED_LINES:
        double_unaligned(block, label, offset)
    else:
        double_aligned(block, label, offset, scratch)
    block.n_lines *= 2
    block.max_length += label.length
