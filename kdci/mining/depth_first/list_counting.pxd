"""Counts the extensions of a child in its parent's occurrence lists."""

from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memset

from kdci.datatypes.item_table cimport ItemEntry
from kdci.datatypes.transactions cimport ROW_END
from kdci.mining.depth_first.costs cimport is_forced
from kdci.mining.depth_first.node cimport (
    SearchContext,
    SearchNode,
    keeps_order,
    mark_duplicate,
    should_mark_duplicates,
)
from kdci.mining.depth_first.occurrence_lists cimport gather_strip, read_gathered
from kdci.mining.tidlist cimport word
from kdci.runtime.arena cimport arena_allocate
from kdci.runtime.intrinsics cimport LANES, broadcast_word, lanes, lanes_any, popcount


cdef enum:
    UNROLL_COUNT = 4


cdef struct CodeCounter:
    # For a child of at most 64 rows, a code's tidlist replaces its count.
    uint32_t* counts
    word* tidlists
    size_t first_code
    size_t end_code
    uint32_t own_code
    # Whether to list each code as it becomes frequent, in any order, instead of scanning all.
    bint lists_codes


cdef inline uint32_t get_code_count(const CodeCounter* counter, uint32_t code) noexcept nogil:
    return popcount(counter.tidlists[code]) if counter.tidlists else counter.counts[code]


cdef inline void reset_code(const CodeCounter* counter, uint32_t code, bint is_full) noexcept nogil:
    """Set the count of `code` to 0, or if `is_full` to at least the number of rows."""
    if counter.tidlists:
        counter.tidlists[code] = -<word>is_full
    else:
        counter.counts[code] = <uint32_t>is_full << 31


cdef inline word count_strip(
    CodeCounter counter, const uint32_t* strip, size_t length, word row_bit, uint32_t* previous
) noexcept nogil:
    """Count `strip`, store each code's `previous` count unless NULL, and return the next row's bit.

    No address depends on a count, which would make the CPU order all loads after the stores.
    """
    cdef uint32_t codes[UNROLL_COUNT]
    cdef size_t block, i
    for block in range((length + UNROLL_COUNT - 1) // UNROLL_COUNT):
        for i in range(<size_t>UNROLL_COUNT):
            codes[i] = strip[block * UNROLL_COUNT + i]
        for i in range(<size_t>UNROLL_COUNT):
            if previous:
                previous[block * UNROLL_COUNT + i] = get_code_count(&counter, codes[i])
            if counter.tidlists:
                counter.tidlists[codes[i]] |= row_bit
                row_bit <<= codes[i] == ROW_END
            else:
                counter.counts[codes[i]] += 1
    return row_bit


cdef inline size_t scan_frequent_codes(
    CodeCounter counter, uint32_t min_count, uint32_t* out
) noexcept nogil:
    cdef size_t i, code = counter.first_code, n_frequent = 0
    # Counts are below 2^31, so adding this sets the high bit of the frequent ones.
    cdef lanes offsets = broadcast_word(((<word>1 << 31) - min_count) * 0x100000001ULL)
    while code < counter.end_code:
        if counter.tidlists or lanes_any(
            ((<lanes*>(counter.counts + code))[0] + offsets) & broadcast_word(0x8000000080000000ULL)
        ):
            for i in range(code, code + 2 * LANES):
                out[n_frequent] = i
                n_frequent += get_code_count(&counter, i) >= min_count
        code += 2 * LANES
    return n_frequent


cdef inline size_t count_codes(
    SearchContext* context, CodeCounter counter, const uint32_t* rows, const uint32_t* occurrences
) noexcept nogil:
    """Count the codes of a child. Return how many are frequent, and put them in `frequent`."""
    cdef uint32_t* frequent = context.frequent
    cdef uint32_t* previous = context.previous_counts
    cdef uint32_t* strip
    cdef size_t i, length, cursor = 0, n_frequent = 0
    cdef uint32_t min_count = context.min_count
    cdef word row_bit = 1
    # These two never rise to `min_count`, so they are not listed.
    reset_code(&counter, ROW_END, True)
    reset_code(&counter, counter.own_code, True)
    context.n_gathered = 0
    while cursor < occurrences[0]:
        strip = context.gathered
        if context.n_gathered <= context.gather_capacity:
            strip += context.n_gathered
        length = gather_strip(strip, rows, occurrences, &cursor)
        context.n_gathered += length
        for i in range(<size_t>UNROLL_COUNT):
            strip[length + i] = counter.own_code
        if counter.lists_codes:
            row_bit = count_strip(counter, strip, length, row_bit, previous)
            for i in range(length):
                frequent[n_frequent] = strip[i]
                n_frequent += previous[i] == min_count - 1
        else:
            row_bit = count_strip(counter, strip, length, row_bit, NULL)
    reset_code(&counter, ROW_END, False)
    reset_code(&counter, counter.own_code, False)
    return n_frequent if counter.lists_codes else scan_frequent_codes(counter, min_count, frequent)


cdef inline void clear_counter(
    SearchContext* context, CodeCounter counter, const SearchNode* parent, size_t index
) noexcept nogil:
    cdef size_t i, length, cursor = 0, n_codes = counter.end_code - counter.first_code
    cdef const uint32_t* codes = context.gathered
    if counter.lists_codes and n_codes > 4 * context.n_gathered:
        while length := read_gathered(context, parent, index, &cursor):
            for i in range(length):
                reset_code(&counter, codes[i], False)
    elif counter.tidlists:
        memset(counter.tidlists + counter.first_code, 0, n_codes * sizeof(word))
    else:
        memset(counter.counts + counter.first_code, 0, n_codes * sizeof(uint32_t))


cdef inline void mark_duplicate_codes(
    SearchContext* context, CodeCounter counter, SearchNode* parent, size_t index, size_t n_frequent
) noexcept nogil:
    """Mark all but the first of the columns of `parent` with the rows of column `index`."""
    cdef uint64_t count = parent.columns[index].count
    cdef size_t i, other
    for i in range(n_frequent):
        other = context.frequent[i] - 1
        if (get_code_count(&counter, other + 1) == count) & (parent.columns[other].count == count):
            mark_duplicate(context, parent.columns + max(index, other))
            index = min(index, other)


cdef inline bint add_counted_columns(
    SearchContext* context, CodeCounter counter, const SearchNode* parent, SearchNode* child,
    size_t n_frequent
) noexcept nogil:
    """Classify the frequent codes. Return False if an eliminated item is a perfect extension.

    A column's `data` is its tidlist, or else its code.
    """
    cdef const uint32_t* codes = context.frequent
    cdef const ItemEntry* parent_columns = parent.columns
    cdef ItemEntry* columns = child.columns
    cdef word* tidlists = context.tidlist_words
    cdef uint32_t* perfect_extensions = context.perfect_extensions
    cdef uint64_t child_count = child.count
    cdef size_t i, position, n_eliminated = 0, n_perfect = 0, eliminated_end = 0, children_end
    cdef uint32_t code, count
    cdef bint is_eliminated, is_covered = False
    for i in range(n_frequent):
        n_eliminated += codes[i] < counter.own_code
    children_end = n_eliminated
    for i in range(n_frequent):
        code = codes[i]
        count, is_eliminated = get_code_count(&counter, code), code < counter.own_code
        if counter.tidlists:
            tidlists[i] = counter.tidlists[code]
        perfect_extensions[n_perfect] = parent_columns[code - 1].item
        position = children_end ^ (children_end ^ eliminated_end) & -<size_t>is_eliminated
        # Rows of occurrence lists have the weight 1.
        columns[position] = ItemEntry(
            parent_columns[code - 1].item, count, count,
            <size_t>(tidlists + i) if counter.tidlists else code,
        )
        is_covered |= is_eliminated & (count == child_count)
        eliminated_end += is_eliminated
        children_end += (not is_eliminated) & (count != child_count)
        n_perfect += count == child_count
    child.n_eliminated, child.n_columns = n_eliminated, children_end
    context.n_perfect_extensions = n_perfect
    return not is_covered


cdef inline int count_child(
    SearchContext* context, SearchNode* parent, size_t index, SearchNode* child, word* tidlists
) except -1 nogil:
    cdef const uint32_t* occurrences = <uint32_t*>parent.columns[index].data
    cdef size_t first_code = 1 if context.tracks_eliminated_items else index + 2
    cdef size_t codes_per_row = 8 if tidlists else 64  # scanned in the time to list a row's codes
    cdef CodeCounter counter = CodeCounter(
        context.counts, tidlists, first_code, parent.n_columns + 1, index + 1,
        not keeps_order(parent) and first_code + codes_per_row * occurrences[0] < parent.n_columns,
    )
    cdef size_t n_frequent = count_codes(context, counter, parent.rows, occurrences)
    child.columns = <ItemEntry*>arena_allocate(&context.arena, (n_frequent + 1) * sizeof(ItemEntry))
    cdef bint is_uncovered = add_counted_columns(context, counter, parent, child, n_frequent)
    if should_mark_duplicates(context, child):
        mark_duplicate_codes(context, counter, parent, index, n_frequent)
    clear_counter(context, counter, parent, index)
    return is_uncovered


cdef inline int count_lists(
    SearchContext* context, SearchNode* parent, size_t index, SearchNode* child
) except -1 nogil:
    """Count the columns of `child`. Return False if an eliminated item is a perfect extension.

    With at most 64 rows, `child` gets its bitmaps at once, in `tidlist_words`. Otherwise it has its
    parent's `rows` until `project_lists`.
    """
    cdef size_t n_occurrences = (<uint32_t*>parent.columns[index].data)[0]
    cdef word* tidlists = context.short_tidlists
    context.statistics.list_nodes += 1
    if n_occurrences < context.min_count:
        child.columns = parent.columns
        return True  # too many of its rows end with its item
    if tidlists and n_occurrences <= 64 and not is_forced(context.list_bias):
        child.rows = NULL
        child.prefix = child.shifts = NULL
        child.n_words = 1
        return count_child(context, parent, index, child, tidlists)
    child.rows = parent.rows
    return count_child(context, parent, index, child, NULL)
