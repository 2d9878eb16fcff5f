"""Parses and samples the values of numeric columns for binning."""

cimport cython
from libc.math cimport INFINITY, NAN, isinf
from libc.stdint cimport uint64_t

from kdci.datatypes.values cimport MAX_READINGS, Number, is_missing, read_numbers
from kdci.readers.tables.cells cimport Cells, get_cell
from kdci.runtime.intrinsics cimport mix_bits

from kdci.datatypes.labels import create_labels
from kdci.datatypes.values import describe_ambiguous_number


cdef enum:
    MAX_SAMPLE_SIZE = 1 << 15


cdef double parse_number(
    RowReader reader, size_t row, size_t column, Label cell, char decimal_mark
) except? -1 nogil:
    """Return the value of `cell`, or NaN if it is missing."""
    cdef Number readings[MAX_READINGS]
    cdef int n_readings = read_numbers(cell, decimal_mark, readings)
    if n_readings == 1 and not isinf(readings[0].value):
        return readings[0].value
    if is_missing(cell, True):
        return NAN
    with gil:
        return reader.reject_cell(row, column, cell, describe_invalid_number(cell, n_readings))


cdef describe_invalid_number(Label cell, int n_readings):
    if n_readings > 1:
        return describe_ambiguous_number(cell.text[:cell.length].decode())
    return "is not a finite number, which the column's bins require"


cdef bint is_text(Label cell, char decimal_mark) noexcept nogil:
    cdef Number readings[MAX_READINGS]
    return not (read_numbers(cell, decimal_mark, readings) or is_missing(cell, True))


@cython.final
cdef class Bins:
    """The labeled bins of one column. `starts` are their lower bounds, in ascending order."""

    def __init__(self, budget, starts, labels, str decimal_mark):
        cdef size_t i
        self.labels = create_labels(budget, labels)
        self.starts = Buffer(budget, len(starts) * sizeof(double))
        self.decimal_mark = ord(decimal_mark or "\0")
        for i, start in enumerate(starts):
            (<double*>self.starts.data)[i] = start


cdef Label get_bin_label(Bins bins, double number) noexcept nogil:
    cdef size_t i, bin_index = 0
    for i in range(1, bins.labels.n_items):
        bin_index += (<double*>bins.starts.data)[i] <= number
    return bins.labels.get_label(bin_index)


cdef struct Sample:
    char decimal_mark
    bint may_have_text
    bint has_text
    double minimum
    double maximum
    size_t n_seen
    size_t n_sampled
    uint64_t max_hash  # a number is sampled if its hash does not exceed this
    double numbers[MAX_SAMPLE_SIZE]
    uint64_t hashes[MAX_SAMPLE_SIZE]


BYTES_PER_SAMPLE = sizeof(Sample)


@cython.final
cdef class NumberSampler(RowReader):
    """Collects each column's numbers, or a uniform sample of at most `MAX_SAMPLE_SIZE`.

    Text is an error, except in the columns for which `may_have_text` is set.
    """

    cdef Buffer samples

    def __init__(self, budget, selection, decimal_marks, may_have_text):
        cdef Sample* sample
        cdef size_t i
        super().__init__(budget, selection)
        self.samples = Buffer(budget, self.n_columns * sizeof(Sample))
        for i in range(self.n_columns):
            sample = <Sample*>self.samples.data + i
            sample.decimal_mark = ord(decimal_marks[i] or "\0")
            sample.may_have_text = may_have_text[i]
            sample.minimum, sample.maximum, sample.max_hash = INFINITY, -INFINITY, ~<uint64_t>0

    def sample_cells(self, Cells cells not None):
        cdef size_t row, i
        with nogil:
            for row in range(cells.n_rows):
                for i in range(self.n_columns if self.is_data(cells, row) else 0):
                    self._sample_cell(row, i, get_cell(cells, row, self.indices[i]))

    cdef inline int _sample_cell(self, size_t row, size_t column, Label cell) except -1 nogil:
        cdef Sample* sample = <Sample*>self.samples.data + column
        if sample.may_have_text and (sample.has_text or is_text(cell, sample.decimal_mark)):
            sample.has_text = True
            return 0
        cdef double number = parse_number(self, row, column, cell, sample.decimal_mark)
        if number == number:
            add_number(sample, number)
        return 0

    def get_sample(self, size_t column):
        """Return the sample of `column` with its minimum and maximum, or none if it has text."""
        cdef Sample* sample = <Sample*>self.samples.data + column
        if sample.has_text:
            return []
        sampled = [number for number in sample.numbers[:sample.n_sampled]]
        return (
            sampled if sample.n_sampled == sample.n_seen
            else [sample.minimum, *sampled, sample.maximum]
        )


cdef void add_number(Sample* sample, double number) noexcept nogil:
    cdef size_t i
    sample.minimum, sample.maximum = min(sample.minimum, number), max(sample.maximum, number)
    sample.n_seen += 1
    while sample.n_sampled == MAX_SAMPLE_SIZE:
        sample.max_hash, sample.n_sampled = sample.max_hash >> 1, 0
        for i in range(<size_t>MAX_SAMPLE_SIZE):
            sample.numbers[sample.n_sampled] = sample.numbers[i]
            sample.hashes[sample.n_sampled] = sample.hashes[i]
            sample.n_sampled += sample.hashes[i] <= sample.max_hash
    sample.numbers[sample.n_sampled] = number
    sample.hashes[sample.n_sampled] = mix_bits(sample.n_seen)
    sample.n_sampled += sample.hashes[sample.n_sampled] <= sample.max_hash
