"""The depth-first search. An explicit stack allows unlimited depth and splitting of tasks.

A node's children are ordered by count and then by item. Below a node with few children or rows they
keep its order, as bits of a mask do. The result order thus does not depend on the representation,
and any thread can reach any node by replaying child numbers from the root.
In top-k mining, children are numbered in descending count, which raises the threshold soonest.
"""

cimport cython
from libc.stdint cimport uint32_t
from libc.string cimport memcpy, memset

from kdci.datatypes.item_table cimport ItemEntry, move_marked_last
from kdci.mining.depth_first.bitmaps cimport count_bitmaps, count_unpruned_children
from kdci.mining.depth_first.branches cimport Branch, load_branch
from kdci.mining.depth_first.child_order cimport sort_children
from kdci.mining.depth_first.compaction cimport compact_tidlists
from kdci.mining.depth_first.list_counting cimport count_lists
from kdci.mining.depth_first.list_projection cimport project_lists
from kdci.mining.depth_first.node cimport (
    ALL,
    CLOSED,
    GENERATORS,
    MAX_MASK_ROWS,
    MAXIMAL,
    SearchNode,
    SearchContext,
    is_marked_leaf,
    keeps_order,
)
from kdci.mining.depth_first.occurrence_lists cimport GATHER_LENGTH
from kdci.mining.depth_first.root cimport RootDatabase
from kdci.mining.depth_first.row_mask_search cimport fits_row_masks, search_row_masks
from kdci.mining.depth_first.row_matrix cimport build_row_matrix
from kdci.mining.depth_first.sibling_counts cimport allocate_sibling_counts
from kdci.mining.depth_first.subset_search cimport is_table_candidate, try_search_subsets
from kdci.mining.tidlist cimport word
from kdci.results.emitter cimport Emitter, Miner
from kdci.results.scheduler cimport Task, get_task_path
from kdci.runtime.arena cimport Arena, Mark, arena_allocate, arena_close
from kdci.runtime.intrinsics cimport relaxed_load, relaxed_load64
from kdci.runtime.memory cimport Budget, Buffer, MemoryUsage

ITEMSET_TYPES = {"all": ALL, "closed": CLOSED, "maximal": MAXIMAL, "generators": GENERATORS}


cdef void open_arenas(
    SearchContext* context, MemoryUsage* usage, size_t memory_limit
) noexcept nogil:
    context.arena = Arena(usage, NULL, Mark(NULL, NULL, NULL), 0, memory_limit // 2)
    context.scratch = Arena(usage, NULL, Mark(NULL, NULL, NULL), 0, memory_limit // 4)


cdef ItemEntry* copy_columns(SearchContext* context, const SearchNode* node) except NULL nogil:
    cdef size_t size = node.n_columns * sizeof(ItemEntry)
    return <ItemEntry*>memcpy(arena_allocate(&context.arena, size), node.columns, size)


cdef inline int prepare_bitmaps(SearchContext* context, SearchNode* node) except -1 nogil:
    """Prepare to count the children of `node`, whose tidlists are compacted."""
    if context.itemset_type == MAXIMAL and node.n_unpruned > 1:
        node.n_unpruned = count_unpruned_children(context, node)
    return build_row_matrix(context, node)


@cython.final
@cython.no_gc_clear
cdef class SearchRoot:
    """The root node of `database`, the conditional database of `prefix`, for all threads."""

    cdef RootDatabase database
    cdef object prefix
    cdef SearchNode node
    cdef SearchContext context

    def __init__(
        self, RootDatabase database not None, prefix, executor, size_t memory_limit, tuning
    ):
        itemset_type = executor.constraints.itemset_type
        self.database, self.prefix = database, prefix
        self.context.itemset_type = ITEMSET_TYPES[itemset_type]
        self.context.tracks_eliminated_items = itemset_type.tracks_eliminated_items
        self.context.min_count = executor.min_count
        self.context.remaining_depth = executor.max_length - len(prefix.items)
        self.context.list_bias = tuning.list_bias
        self.context.compaction_bias = tuning.compaction_bias
        self.context.subset_table_bias = tuning.subset_table_bias
        self.context.row_matrix_bias = tuning.row_matrix_bias
        open_arenas(&self.context, &database.column_buffer.budget.usage, memory_limit)
        self.node = database.node
        self.node.count = prefix.n_transactions
        self.node.n_items, self.node.n_inferred = len(prefix.items), len(prefix.inferred)
        self.node.n_unpruned = self.node.n_columns - self.node.n_eliminated
        if self.node.rows == NULL and database.branches == NULL and self.node.n_unpruned and (
            self.context.tracks_eliminated_items or self.context.remaining_depth > 1
        ):
            with nogil:
                self.node.columns = copy_columns(&self.context, &self.node)
                compact_tidlists(&self.context, &self.node)
                prepare_bitmaps(&self.context, &self.node)
                arena_close(&self.context.scratch)

    def __dealloc__(self):
        arena_close(&self.context.arena)
        arena_close(&self.context.scratch)

    @property
    def statistics(self):
        """The number of uses of each search technique on the root."""
        return self.context.statistics


@cython.final
@cython.no_gc_clear
cdef class DepthFirstMiner(Miner):
    """One thread's search of `root`."""

    cdef SearchRoot root
    cdef Branch* branches
    cdef Buffer anchor_buffer
    cdef const char* anchor_items
    cdef bint always_sorts  # the pruning depends on the order of the counts
    cdef bint emits_prefix
    cdef Budget budget
    cdef SearchContext context
    cdef Buffer tables
    cdef Buffer node_buffer
    cdef Buffer path
    cdef SearchNode* nodes
    cdef size_t capacity
    cdef size_t depth
    cdef size_t n_suspended  # the levels above `depth` that a search of row masks left unfinished

    def __init__(
        self, Emitter emitter not None, SearchRoot root not None, bint emits_prefix,
        Buffer anchor_items, size_t memory_limit, tuning
    ):
        """`anchor_items` has a flag byte per item; branches that can contain none are pruned."""
        super().__init__(emitter)
        self.root = root
        self.branches = root.database.branches
        self.emits_prefix = emits_prefix
        self.budget = root.database.column_buffer.budget
        self.node_buffer = Buffer(self.budget)
        self.path = Buffer(self.budget)
        self._grow_stack()
        self.anchor_buffer = anchor_items
        if anchor_items is not None:
            self.anchor_items = anchor_items.data
        self.context = root.context
        open_arenas(&self.context, &self.budget.usage, memory_limit)
        memset(&self.context.statistics, 0, sizeof(self.context.statistics))
        self.context.has_top_k = emitter.top_k is not None
        self.always_sorts = self.context.has_top_k or self.context.itemset_type == MAXIMAL
        if root.node.rows:
            self._allocate_list_tables(min(memory_limit // 16, tuning.max_gathered_codes))
        self.nodes[0] = root.node
        if self.context.itemset_type != ALL:
            # This thread marks the duplicate columns.
            self.nodes[0].columns = copy_columns(&self.context, &root.node)
        if root.node.rows == NULL and self.branches == NULL:
            allocate_sibling_counts(&self.context, self.nodes)
        self.nodes[0].mark = self.context.arena.mark
        self.nodes[0].has_anchor = anchor_items is None
        emitter.set_prefix(root.prefix)

    def __dealloc__(self):
        arena_close(&self.context.arena)
        arena_close(&self.context.scratch)

    @property
    def statistics(self):
        """The number of uses of each search technique."""
        return self.context.statistics

    @property
    def position(self):
        """The 1-based number of the root's child that is being searched."""
        return self.nodes[0].next_child

    cdef _allocate_list_tables(self, size_t gather_capacity):
        # Each table has padding for vector loads and stores.
        cdef size_t n_codes = self.root.node.n_columns + 32
        # A strip that starts within the capacity may end a whole row past its length.
        cdef size_t strip_length = GATHER_LENGTH + n_codes
        self.tables = Buffer(self.budget, (7 * n_codes + 2 * strip_length + gather_capacity) * 4)
        self.context.short_tidlists = <word*>self.tables.data
        self.context.tidlist_words = self.context.short_tidlists + n_codes
        self.context.counts = <uint32_t*>(self.context.tidlist_words + n_codes)
        self.context.recoding = self.context.counts + n_codes
        self.context.frequent = self.context.recoding + n_codes
        self.context.previous_counts = self.context.frequent + n_codes
        self.context.gathered = self.context.previous_counts + strip_length
        self.context.gather_capacity = gather_capacity

    cdef int _grow_stack(self) except -1 nogil:
        self.capacity = 2 * self.capacity + 2 * MAX_MASK_ROWS
        self.node_buffer.resize(self.capacity * sizeof(SearchNode))
        self.path.resize(self.capacity * sizeof(uint32_t))
        self.nodes = <SearchNode*>self.node_buffer.data
        return 0

    cdef int run(self, Task* task) except -1 nogil:
        cdef SearchNode* node
        cdef size_t child_number
        if not self._seek_path(get_task_path(task), task.depth):
            return 0
        node = self.nodes + self.depth
        if self.emits_prefix and task.depth == 0 and task.start == 0:
            self.emitter.emit(0, node.count)
        node.next_child, node.end_child = task.start, min(task.end, node.n_unpruned)
        while True:
            node = self.nodes + self.depth
            if node.next_child >= node.end_child:
                if self.depth == task.depth:
                    return 0
                self._pop_node()
                continue
            child_number = node.next_child
            node.next_child += 1
            self._visit_child(child_number, True)
            if relaxed_load(&self.emitter.worker.split_requested):
                return self._requeue_remaining_work(task)

    cdef int _seek_path(self, const uint32_t* path, size_t depth) except -1 nogil:
        """Descend to the node at `path`. Return False if this thread has since pruned it."""
        cdef size_t level, common_depth = 0
        while (
            common_depth < min(depth, self.depth)
            and self.nodes[common_depth + 1].child_number == path[common_depth]
        ):
            common_depth += 1
        while self.depth > common_depth:
            self._pop_node()
        for level in range(common_depth, depth):
            if self.depth == level and path[level] < self.nodes[level].n_unpruned:
                self._visit_child(path[level], False)
        return self.depth == depth

    cdef int _requeue_remaining_work(self, Task* task) except -1 nogil:
        cdef uint32_t* path = <uint32_t*>self.path.data
        cdef SearchNode* node
        cdef size_t depth, max_depth = self.depth + self.n_suspended
        self.n_suspended = 0
        for depth in range(max_depth):
            path[depth] = self.nodes[depth + 1].child_number
        for depth in range(task.depth, max_depth + 1):
            node = self.nodes + depth
            if node.next_child < node.end_child:
                self.emitter.scheduler.requeue_subtask(
                    task, path, depth, node.next_child, node.end_child
                )
        return 0

    cdef inline void _pop_node(self) noexcept nogil:
        self.context.arena.mark = self.nodes[self.depth].mark
        self.depth -= 1

    cdef inline int _visit_child(self, size_t child_number, bint should_emit) except -1 nogil:
        """Expand a child of the top node, and push it if it has children to search."""
        if self.depth + 2 + MAX_MASK_ROWS > self.capacity:
            self._grow_stack()
        cdef SearchContext* context = &self.context
        cdef SearchNode* parent = self.nodes + self.depth
        cdef SearchNode* child = parent + 1
        cdef size_t index = parent.n_eliminated + child_number
        if context.has_top_k:
            index = parent.n_columns - 1 - child_number
            context.min_count = max(context.min_count, relaxed_load64(&self.emitter.top_k.count))
        if parent.columns[index].count < context.min_count:
            if parent.columns[index].count:
                parent.next_child = parent.end_child
            return 0
        child.mark, child.child_number = context.arena.mark, child_number
        if self._expand_child(parent, index, child):
            self.emitter.enter_level(self.depth + 1, child.n_items, child.n_inferred)
            if should_emit and (context.itemset_type != MAXIMAL or child.n_columns == 0):
                self.emitter.emit(self.depth + 1, child.count)
            if self._prepare_child(parent, index, child, should_emit):
                child.next_child, child.end_child = 0, child.n_unpruned
                self.depth += 1
                return 0
        context.arena.mark = child.mark
        return 0

    cdef inline int _expand_child(
        self, SearchNode* parent, size_t index, SearchNode* child
    ) except -1 nogil:
        """Find the columns and perfect extensions of `child`. Return False if it is pruned."""
        cdef SearchContext* context = &self.context
        cdef size_t n_extensions = parent.n_columns - index - 1
        cdef bint is_uncovered
        child.n_items = parent.n_items + 1
        child.n_inferred = parent.n_inferred
        if child.n_items + child.n_inferred + n_extensions < self.emitter.min_length:
            return False
        child.count = parent.columns[index].count
        child.n_eliminated = child.n_columns = context.n_perfect_extensions = 0
        self.emitter.items[parent.n_items] = parent.columns[index].item

        if context.tracks_eliminated_items or (
            n_extensions
            and child.n_items < self.emitter.max_length
            and not (parent.has_anchor and is_marked_leaf(parent.columns + index))
        ):
            if context.tracks_eliminated_items:
                context.perfect_extensions = self.emitter.items + child.n_items
            else:
                context.perfect_extensions = self.emitter.perfect_extensions + child.n_inferred
            if parent.rows:
                is_uncovered = count_lists(context, parent, index, child)
            elif self.branches and parent == self.nodes:
                is_uncovered = load_branch(context, parent, self.branches + index, child)
            else:
                is_uncovered = count_bitmaps(context, parent, index, child)
            if not is_uncovered:
                return False
            if context.tracks_eliminated_items:
                child.n_items += context.n_perfect_extensions
            elif context.itemset_type == ALL:
                child.n_inferred += context.n_perfect_extensions
            context.statistics.perfect_extensions += context.n_perfect_extensions
        child.has_anchor = parent.has_anchor
        return child.has_anchor or self._can_reach_anchor(parent.columns[index].item, child)

    cdef bint _can_reach_anchor(self, uint32_t item, SearchNode* child) noexcept nogil:
        cdef size_t i
        cdef bint has_anchor_column = False
        child.has_anchor = self.anchor_items[item]
        for i in range(self.context.n_perfect_extensions):
            child.has_anchor |= self.anchor_items[self.context.perfect_extensions[i]]
        for i in range(child.n_columns):
            has_anchor_column |= self.anchor_items[child.columns[i].item]
        return child.has_anchor or has_anchor_column

    cdef inline int _prepare_child(
        self, SearchNode* parent, size_t index, SearchNode* child, bint should_emit
    ) except -1 nogil:
        """Sort the children of `child` and build its database.

        Returns False if it is a leaf, or if a specialized search has taken over its descendants.
        """
        cdef SearchContext* context = &self.context
        cdef size_t n_children = child.n_columns - child.n_eliminated
        cdef bint may_emit = should_emit and child.has_anchor and not self.always_sorts
        if (
            n_children == 0
            or child.n_items >= self.emitter.max_length
            or child.n_items + child.n_inferred + n_children < self.emitter.min_length
        ):
            return False
        if self.always_sorts or not keeps_order(parent):
            sort_children(child.columns + child.n_eliminated, n_children, &context.scratch)
        if not child.has_anchor:
            # Anchor items go last, so that no branch eliminates them.
            move_marked_last(child.columns, n_children, self.anchor_items)
        child.n_unpruned = n_children
        context.remaining_depth = self.emitter.max_length - child.n_items
        child.row_matrix = child.sibling_counts = NULL
        # Children that cannot be extended are never counted, and need no database.
        if not context.tracks_eliminated_items and (n_children < 2 or context.remaining_depth < 2):
            if may_emit:
                self._emit_leaves(child, self.depth + 2)
            return not may_emit
        if child.rows:
            project_lists(context, parent, index, child)
        return child.rows != NULL or self._prepare_bitmap_child(child, may_emit)

    cdef inline int _emit_leaves(self, const SearchNode* parent, size_t depth) except -1 nogil:
        cdef size_t i
        for i in range(parent.n_columns):
            self.emitter.items[parent.n_items] = parent.columns[i].item
            self.emitter.enter_level(depth, parent.n_items + 1, parent.n_inferred)
            self.emitter.emit(depth, parent.columns[i].count)
        return 0

    cdef inline int _prepare_bitmap_child(self, SearchNode* child, bint may_emit) except -1 nogil:
        cdef SearchContext* context = &self.context
        if may_emit and is_table_candidate(context, child):
            if try_search_subsets(context, self.emitter, child, self.depth + 1):
                return False
        compact_tidlists(context, child)
        if may_emit and fits_row_masks(context, child):
            self.n_suspended = search_row_masks(context, self.emitter, child, self.depth + 1)
            return False
        prepare_bitmaps(context, child)
        allocate_sibling_counts(context, child)
        return True
