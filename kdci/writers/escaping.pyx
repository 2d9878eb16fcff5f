"""Escapes each label once for a text format."""

from libc.string cimport memcpy

from kdci.datatypes.labels cimport Labels
from kdci.datatypes.vocabulary cimport Label


cdef bint is_plain(Label label) noexcept:
    """Return whether `label` needs no escaping in any format."""
    cdef size_t i
    cdef bint result = label.text[0] != c"="
    for i in range(label.length):
        result &= (<signed char>label.text[i] > c")") & (label.text[i] not in b"\\;")
    return result


def escape_labels(Labels labels not None, style):
    """Return the labels, quoted where necessary and each followed by the separator."""
    cdef bytes prefix = style.quote_mark.encode()
    cdef bytes suffix = (style.quote_mark + style.separator).encode()
    cdef size_t item, prefix_length = len(prefix), suffix_length = len(suffix)
    cdef size_t n_bytes = labels.n_bytes + labels.n_items * (prefix_length + suffix_length)
    cdef Labels escaped_labels = Labels(labels.text.budget, labels.n_items, n_bytes)
    cdef Label label
    cdef bytes quoted
    cdef char* out
    for item in range(labels.n_items):
        label = labels.get_label(item)
        if is_plain(label):
            out = escaped_labels.add(prefix_length + label.length + suffix_length)
            memcpy(out, <char*>prefix, prefix_length)
            memcpy(out + prefix_length, label.text, label.length)
            memcpy(out + prefix_length + label.length, <char*>suffix, suffix_length)
        else:
            quoted = (style.quote(labels[item]) + style.separator).encode()
            memcpy(escaped_labels.add(len(quoted)), <char*>quoted, len(quoted))
    return escaped_labels
