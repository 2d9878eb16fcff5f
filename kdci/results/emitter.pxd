cimport cython
from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memcpy

from kdci.datatypes.labels cimport Labels
from kdci.results.top_k cimport TopKThreshold
from kdci.results.records cimport (
    BITSETS, ROWS, Bitset, BitsetRecord, Field, Record, get_next_record, get_items
)
from kdci.results.scheduler cimport Scheduler, WorkerState, Task
from kdci.runtime.memory cimport Buffer


cdef enum:
    N_SIZE_SLOTS = 4096
    # Keeps a batch below the size at which the allocator uses mmap.
    BATCH_SIZE = 28 << 10


cdef struct PathEntry:
    # Cumulative totals from the root to this level.
    uint32_t n_items
    uint32_t n_extensions
    size_t width  # mean line width in bytes
    Bitset item_set  # these two only if the consumer accepts bitset records
    Bitset extension_set


cdef struct RecordSizeCount:
    uint32_t n_items
    uint32_t n_extensions
    uint64_t n_records


@cython.final
cdef class Emitter:
    # The items and perfect extensions of the current path, root first. The miner writes them.
    cdef uint32_t* items
    cdef uint32_t* perfect_extensions
    cdef PathEntry* levels
    cdef size_t min_length
    cdef size_t max_length
    cdef uint64_t min_count
    cdef TopKThreshold top_k
    cdef WorkerState worker
    cdef Task* task
    cdef Scheduler scheduler

    cdef object executor
    cdef list sinks
    cdef Labels labels
    cdef Buffer item_buffer
    cdef Buffer level_buffer
    cdef Buffer size_counts
    cdef size_t max_length_seen
    cdef Buffer batch
    cdef size_t batch_size
    cdef size_t n_levels_in_batch  # leading levels of the path that are already in the batch
    cdef size_t text_size  # estimated size of the batch as text
    cdef size_t output_buffer_size
    cdef size_t line_overhead
    cdef Buffer scratch
    cdef const Bitset* item_bitsets  # by item; NULL unless results become bitset records

    cdef int enter_level(self, size_t depth, size_t n_items, size_t n_extensions) except -1 nogil
    cdef int emit(self, size_t depth, uint64_t count) except -1 nogil
    cdef int emit_itemset(
        self, const uint32_t* items, size_t n_items, uint64_t count
    ) except -1 nogil
    cdef int emit_row(
        self, const uint32_t* items, size_t n_items, uint64_t count, const Field* fields,
        size_t n_fields
    ) except -1 nogil
    cdef size_t estimate_line_width(self, const uint32_t* items, size_t n_items) noexcept nogil
    cdef void* reserve_space(self, size_t size) except NULL nogil
    cdef int commit_results(
        self, size_t size, size_t n_results, size_t length, size_t line_width
    ) except -1 nogil
    cdef int flush(self) except -1 nogil
    cdef inline size_t _sum_label_widths(
        self, const uint32_t* items, size_t start, size_t end
    ) noexcept nogil
    cdef int _replace_slot(
        self, RecordSizeCount* slot, RecordSizeCount new_entry
    ) except -1 with gil
    cdef int _emit_tree_records(self, size_t depth, uint64_t count) except -1 nogil
    cdef int _emit_in_parts(self, PathEntry level, uint64_t count) except -1 nogil
    cdef int _emit_top_k(self, PathEntry level, uint64_t count) except -1 nogil
    cdef inline int _append_record(
        self, Record header, const uint32_t* items, const uint32_t* extensions
    ) except -1 nogil


cdef inline int count_records(
    Emitter emitter, uint32_t n_items, uint32_t n_extensions, size_t n
) except -1 nogil:
    cdef RecordSizeCount* slot = <RecordSizeCount*>emitter.size_counts.data + (
        (n_items + 67 * n_extensions) % <uint32_t>N_SIZE_SLOTS
    )
    if slot.n_items != n_items or slot.n_extensions != n_extensions:
        if slot.n_records or n_items + n_extensions > emitter.max_length_seen:
            emitter._replace_slot(slot, RecordSizeCount(n_items, n_extensions, 0))
        slot[0] = RecordSizeCount(n_items, n_extensions, 0)
    slot.n_records += n
    return 0


cdef inline bint has_valid_length(
    Emitter emitter, size_t n_items, size_t n_extensions
) noexcept nogil:
    """Return whether any itemset of a record is within the length limits."""
    return n_items <= emitter.max_length and n_items + n_extensions >= emitter.min_length


cdef inline bint fits_one_record(
    Emitter emitter, size_t n_items, size_t n_extensions, size_t width
) noexcept nogil:
    # The empty itemset is always in a record without perfect extensions. Whether a record has any
    # is unpredictable, so that test comes last.
    return n_items >= emitter.min_length and n_items + n_extensions <= emitter.max_length and (
        (n_items and n_extensions < 24 and width << n_extensions <= emitter.output_buffer_size)
        or n_extensions == 0
    )


cdef inline size_t estimate_mean_width(
    Emitter emitter, size_t n_items, size_t n_extensions
) noexcept nogil:
    """Bound the mean line width of a record. A perfect extension occurs in half of the lines."""
    return emitter.line_overhead + (2 * n_items + n_extensions) * emitter.labels.max_width // 2


cdef inline int add_text_size(Emitter emitter, size_t size) except -1 nogil:
    emitter.text_size += size
    if emitter.text_size >= emitter.output_buffer_size or emitter.batch_size >= BATCH_SIZE:
        emitter.flush()
    return 0


cdef inline int emit_bitsets(
    Emitter emitter, size_t n_items, size_t n_extensions, Bitset items, Bitset extensions,
    uint64_t count
) except -1 nogil:
    """Like `enter_level` and `emit`, for a nonempty path whose `item_bitsets` the caller united.

    The items and perfect extensions must be on the path, but it needs no entry for their level.
    """
    cdef size_t width = estimate_mean_width(emitter, n_items, n_extensions)
    if not has_valid_length(emitter, n_items, n_extensions):
        return 0
    count_records(emitter, n_items, n_extensions, 1)
    if not fits_one_record(emitter, n_items, n_extensions, width):
        return emitter._emit_in_parts(
            PathEntry(n_items, n_extensions, width, items, extensions), count
        )
    if emitter.batch_size + sizeof(BitsetRecord) > emitter.batch.capacity:
        emitter.reserve_space(sizeof(BitsetRecord))
    cdef BitsetRecord* record = <BitsetRecord*>(emitter.batch.data + emitter.batch_size)
    emitter.batch_size += sizeof(BitsetRecord)
    record.header.depth, record.header.count = BITSETS, count
    record.header.n_items = record.header.n_extensions = sizeof(Bitset) // sizeof(uint32_t)
    record.items, record.extensions = items, extensions
    return add_text_size(emitter, width << n_extensions)


cdef inline Record* begin_row_record(
    Emitter emitter, const uint32_t* items, size_t n_items, uint64_t count, size_t max_fields
) except NULL nogil:
    """Begin a ROWS record, whose fields the caller writes. Reads up to 16 items past the end."""
    cdef Record* record = <Record*>emitter.reserve_space(
        sizeof(Record) + n_items * sizeof(uint32_t) + max_fields * sizeof(Field)
    )
    cdef size_t offset
    record[0] = Record(ROWS, count, n_items, 0)
    for offset in range(0, n_items, 16):
        memcpy(get_items(record) + offset, items + offset, 16 * sizeof(uint32_t))
    return record


cdef inline int end_row_record(
    Emitter emitter, Record* record, size_t n_rows, size_t n_fields
) except -1 nogil:
    if n_rows == 0:
        return 0
    record.n_extensions = n_rows * n_fields * sizeof(Field) // sizeof(uint32_t)
    return emitter.commit_results(
        <char*>get_next_record(record) - <char*>record, n_rows, record.n_items,
        emitter.estimate_line_width(get_items(record), record.n_items),
    )


cdef class Miner:
    cdef readonly Emitter emitter

    cdef int run(self, Task* task) except -1 nogil
