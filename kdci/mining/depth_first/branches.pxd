"""A root whose children were counted, and their bitmaps built, by scans of the transactions."""

from libc.stdint cimport uint32_t

from kdci.datatypes.item_table cimport ItemEntry
from kdci.mining.depth_first.node cimport SearchContext, SearchNode, classify_extension
from kdci.mining.tidlist cimport word
from kdci.runtime.arena cimport arena_allocate


cdef struct Extension:
    uint32_t column
    uint32_t count


cdef struct Branch:
    # The later columns that form a frequent pair with this one, in ascending order.
    Extension* extensions
    size_t n_extensions
    # A tidlist for each extension, over the transactions of this column.
    word* bitmaps
    size_t stride
    size_t n_words


cdef inline int load_branch(
    SearchContext* context, const SearchNode* root, const Branch* branch, SearchNode* child
) except -1 nogil:
    """Set the columns and bitmaps of `child`. The search must not track eliminated items."""
    cdef size_t i
    cdef Extension extension
    child.columns = <ItemEntry*>arena_allocate(
        &context.arena, (branch.n_extensions + 1) * sizeof(ItemEntry)
    )
    for i in range(branch.n_extensions):
        extension = branch.extensions[i]
        classify_extension(context, child, ItemEntry(
            root.columns[extension.column].item,
            extension.count,
            extension.count,
            <size_t>(branch.bitmaps + i * branch.stride),
        ))
    child.rows = NULL
    child.prefix = child.shifts = NULL
    child.n_words = branch.n_words
    return True
