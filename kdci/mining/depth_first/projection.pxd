"""Projects tidlists onto the transactions that contain the prefix."""

from libc.stdint cimport uint32_t
from libc.string cimport memset

from kdci.mining.depth_first.node cimport SearchNode, SearchContext
from kdci.mining.tidlist cimport word, get_word_count
from kdci.runtime.arena cimport arena_try_allocate
from kdci.runtime.intrinsics cimport extract_bits, popcount


cdef inline size_t project_words(
    word* out, size_t n_bits, const word* tidlist, const word* mask, const uint32_t* word_indices,
    size_t n_words
) noexcept nogil:
    """Append the bits that `mask` selects to the `n_bits` of `out`, and return the new total.

    May write one word past the last bit. Word i of `mask` applies to word `word_indices[i]` of
    `tidlist`, or to word i if `word_indices` is NULL.
    """
    cdef word bits, carry, pending = out[n_bits // 64] if n_bits % 64 else 0
    cdef size_t i, offset
    for i in range(n_words):
        bits = extract_bits(tidlist[word_indices[i] if word_indices else i], mask[i])
        offset = n_bits % 64
        pending |= bits << offset
        out[n_bits // 64] = pending
        carry = bits >> 1 >> (63 - offset)
        n_bits += popcount(mask[i])
        pending = carry | pending & (<word>((offset + popcount(mask[i])) // 64) - 1)
    out[n_bits // 64] = pending
    return n_bits


cdef inline int project_tidlists(SearchContext* context, SearchNode* node) except -1 nogil:
    """Project the unweighted tidlists of `node`. Return False if they exceed the arena's limit."""
    cdef size_t i, n_words = get_word_count(node.count), n_full_words = node.count // 64
    cdef word* out = <word*>arena_try_allocate(
        &context.arena, (node.n_columns * n_words + 1) * sizeof(word)
    )
    if out == NULL:
        return False
    for i in range(node.n_columns):
        memset(out + n_full_words, 0, (n_words - n_full_words) * sizeof(word))
        project_words(out, 0, <word*>node.columns[i].data, node.prefix, NULL, node.n_words)
        node.columns[i].data = <size_t>out
        out += n_words
    node.prefix = NULL
    node.n_words = n_words
    context.statistics.projections += 1
    return True
