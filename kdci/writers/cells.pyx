"""Formats columns as one string per row, and joins such columns into lines."""

from libc.math cimport fabs, isfinite
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from kdci.datatypes.labels cimport Labels
from kdci.runtime.digits cimport (
    RoundedDecimal,
    format_as_repr,
    format_integer,
    format_rounded,
    format_six_digits,
    round_to_six_digits,
)
from kdci.runtime.memory cimport Budget, Buffer
from kdci.writers.text_sink cimport copy_padded


def format_integers(Budget budget not None, const int64_t[::1] values not None):
    cdef Labels cells = Labels(budget, values.shape[0], 4 * values.shape[0])
    cdef char text[64]
    cdef size_t row, length
    for row in range(values.shape[0]):
        length = format_integer(text, values[row]) - <char*>text
        copy_padded(cells.add(length), text, length)
    return cells


def format_floats(Budget budget not None, const double[::1] values not None, style):
    cdef Labels cells = Labels(budget, values.shape[0], 12 * values.shape[0])
    cdef bint is_brief = style.is_brief
    cdef char text[64]
    cdef size_t row, length
    cdef char* end
    cdef RoundedDecimal number
    cdef bytes placeholder
    for row in range(values.shape[0]):
        if not isfinite(values[row]):
            placeholder = (style.infinite if fabs(values[row]) > 0 else style.missing).encode()
            memcpy(cells.add(len(placeholder)), <char*>placeholder, len(placeholder))
            continue
        if not is_brief:
            end = format_as_repr(text, values[row])
        else:
            number = round_to_six_digits(values[row])
            end = (
                format_rounded(text, number) if number.digits
                else format_six_digits(text, values[row])
            )
        length = end - <char*>text
        copy_padded(cells.add(length), text, length)
    return cells


def format_lists(lists, Labels labels not None, style):
    """Format each item list. Each of `labels` ends with the separator of `style`."""
    cdef const int64_t[::1] offsets = lists.offsets
    cdef const int[::1] items = lists.items
    cdef bytes closing = style.closing.encode()
    cdef size_t row, i, length, n_rows = offsets.shape[0] - 1, n_closing = len(closing)
    cdef Labels cells = Labels(labels.text.budget, n_rows, 0)
    cdef char* out
    for row in range(n_rows):
        length = 0
        for i in range(offsets[row], offsets[row + 1]):
            length += labels.widths[items[i]]
        out = cells.add(max(length, n_closing))
        for i in range(offsets[row], offsets[row + 1]):
            copy_padded(out, labels.text.data + labels.starts[items[i]], labels.widths[items[i]])
            out += labels.widths[items[i]]
        memcpy(out - min(length, n_closing), <char*>closing, n_closing)
    return cells


def join_columns(list columns not None, Labels delimiters not None):
    """Return the lines. `delimiters` has the text before each column, and then the line end."""
    cdef size_t row, i, n_rows = len(columns[0]), n_columns = len(columns)
    cdef size_t size = sum([column.n_bytes for column in columns]) + n_rows * delimiters.n_bytes
    cdef Buffer lines = Buffer(delimiters.text.budget, size)
    cdef char* out = lines.data
    cdef Labels cells
    for row in range(n_rows):
        for i in range(n_columns):
            cells = <Labels>columns[i]
            out = append_text(append_text(out, delimiters, i), cells, row)
        out = append_text(out, delimiters, n_columns)
    return memoryview(lines)


cdef inline char* append_text(char* out, Labels texts, size_t index) noexcept:
    copy_padded(out, texts.text.data + texts.starts[index], texts.widths[index])
    return out + texts.widths[index]
