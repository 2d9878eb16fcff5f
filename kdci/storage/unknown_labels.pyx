"""Recodes the labels that a batch stores as text because they overflowed the vocabulary."""

from libc.stdint cimport uint64_t
from libc.string cimport memmove

from kdci.datatypes.transactions cimport TransactionBatch
from kdci.datatypes.vocabulary cimport UNKNOWN, Label, read_label


def recode_unknown(TransactionBatch batch not None, find_code):
    """Replace each unknown label with `find_code(label)`, unless that is None."""
    cdef const char* record = batch.unknown.data
    cdef size_t i, size
    cdef uint64_t key
    cdef Label label
    batch.unknown_size = 0
    for i in range(batch.length):
        if batch.codes[i] == UNKNOWN:
            size = read_label(record, &key, &label)
            code = find_code(label.text[:label.length].decode())
            if code is not None:
                batch.codes[i] = code
            else:
                memmove(batch.unknown.data + batch.unknown_size, record, size)
                batch.unknown_size += size
            record += size
