"""Writes a short line with each subset of some of its labels, from vector registers.

The lines are in the order that `double_lines` produces, and have no dependency on earlier stores.
"""

from kdci.writers.text_sink cimport bytes32, get_splice_mask


cdef enum:
    MAX_SHORT_LINE = 64
    # With more, the aligned stores of `double_lines` outweigh its setup.
    MAX_OPTIONAL_LABELS = 6


cdef struct Span:
    # The position of a label in a line.
    size_t offset
    size_t width


cdef struct ShortLine:
    # The full line without some labels, which have `n_removed` bytes.
    bytes32 low
    bytes32 high
    size_t n_removed


cdef struct SubsetWriter:
    const char* full_line
    size_t full_length
    char* out


cdef inline ShortLine remove_label(
    const SubsetWriter* writer, const ShortLine* line, Span label
) noexcept nogil:
    """Return `line` without `label`, which must follow all labels that were removed before."""
    cdef const bytes32* mask = <bytes32*>get_splice_mask(label.offset - line.n_removed)
    cdef const bytes32* tail = <bytes32*>(writer.full_line + line.n_removed + label.width)
    cdef ShortLine result
    result.low = line.low & mask[0] | tail[0] & ~mask[0]
    result.high = line.high & mask[1] | tail[1] & ~mask[1]
    result.n_removed = line.n_removed + label.width
    return result


cdef inline void write_line(SubsetWriter* writer, const ShortLine* line) noexcept nogil:
    (<bytes32*>writer.out)[0] = line.low
    (<bytes32*>writer.out)[1] = line.high
    writer.out += writer.full_length - line.n_removed


cdef inline void write_two_lines(
    SubsetWriter* writer, const ShortLine* line, const Span* labels
) noexcept nogil:
    cdef ShortLine shorter = remove_label(writer, line, labels[0])
    write_line(writer, &shorter)
    write_line(writer, line)


cdef inline void write_four_lines(
    SubsetWriter* writer, const ShortLine* line, const Span* labels
) noexcept nogil:
    cdef ShortLine shorter = remove_label(writer, line, labels[0])
    write_two_lines(writer, &shorter, labels + 1)
    write_two_lines(writer, line, labels + 1)


cdef inline char* write_many_lines(
    SubsetWriter writer, const ShortLine* line, const Span* labels, size_t n_labels
) noexcept nogil:
    cdef ShortLine shorter = remove_label(&writer, line, labels[0])
    if n_labels > 3:
        writer.out = write_many_lines(writer, &shorter, labels + 1, n_labels - 1)
        return write_many_lines(writer, line, labels + 1, n_labels - 1)
    write_four_lines(&writer, &shorter, labels + 1)
    write_four_lines(&writer, line, labels + 1)
    return writer.out


cdef inline char* write_subsets(
    char* out, const char* full_line, size_t full_length, const Span* labels, size_t n_labels
) noexcept nogil:
    """Write `full_line` with each subset of `labels`, which ascend, and return the end."""
    cdef SubsetWriter writer = SubsetWriter(full_line, full_length, out)
    cdef ShortLine line
    line.low, line.high, line.n_removed = (<bytes32*>full_line)[0], (<bytes32*>full_line)[1], 0
    if n_labels == 0:
        write_line(&writer, &line)
    elif n_labels == 1:
        write_two_lines(&writer, &line, labels)
    elif n_labels == 2:
        write_four_lines(&writer, &line, labels)
    else:
        return write_many_lines(writer, &line, labels, n_labels)
    return writer.out
