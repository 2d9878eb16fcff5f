from libc.stdint cimport uint64_t
from libc.string cimport memcpy

from kdci.datatypes.vocabulary cimport Label
from kdci.runtime.intrinsics cimport load64, mix_bits


cdef enum:
    CACHE_SLOTS = 1024
    RESULT_MASK = 0xff


# A direct-mapped cache of a Python function from text to an integer below 255. A slot holds the
# text's hash, with the result plus 1 in its low byte.
cdef struct LabelCache:
    uint64_t slots[CACHE_SLOTS]


cdef inline int call_cached(LabelCache* cache, function, Label label) except -1 nogil:
    """Return `function` of the text of `label`, taking the GIL only on a cache miss."""
    cdef uint64_t hashed = mix_bits(label.length), tail = 0
    cdef size_t i
    for i in range(label.length // 8):
        hashed = mix_bits(hashed ^ load64(label.text + 8 * i))
    memcpy(&tail, label.text + label.length // 8 * 8, label.length % 8)
    hashed = mix_bits(hashed ^ tail)
    cdef uint64_t* slot = &cache.slots[hashed % CACHE_SLOTS]
    if (slot[0] ^ hashed) > RESULT_MASK or slot[0] == 0:
        with gil:
            i = function(label.text[:label.length].decode("utf-8", "replace"))
        slot[0] = hashed >> 8 << 8 | i + 1
    return (slot[0] & RESULT_MASK) - 1
