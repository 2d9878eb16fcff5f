"""Distributes a search tree over threads, and delivers the results in sequential order.

Tasks form a linked list in result order, and queue their batches until they reach its head. Any
thread renders batches from the head. Subtree sizes are not estimated: an idle thread requests a
split of the earliest running task, whose worker requeues the siblings that it has not started.

Private methods are called with the mutex held. They release it while they render, deliver or wait,
and an error leaves it released.
"""

cimport cython
from libc.string cimport memcpy
from posix.time cimport CLOCK_MONOTONIC, clock_gettime, timespec

from kdci.results.sink cimport Sink
from kdci.runtime.intrinsics cimport release_store
from kdci.runtime.locks cimport (
    lock,
    pthread_cond_broadcast,
    pthread_cond_init,
    pthread_cond_wait,
    pthread_mutex_init,
    unlock,
)
from kdci.runtime.memory cimport BUFFER_PADDING, allocate, release, try_allocate

from kdci.runtime.threads import CancelledError

# This task duration amortizes the scheduling overhead. Timing never affects the results.
cdef double TASK_SECONDS = 0.0005


cdef double get_monotonic_time() noexcept nogil:
    cdef timespec time
    clock_gettime(CLOCK_MONOTONIC, &time)
    return time.tv_sec + time.tv_nsec * 1e-9


cdef inline size_t get_task_size(size_t depth) noexcept nogil:
    return sizeof(Task) + depth * sizeof(uint32_t)


cdef inline size_t get_batch_size(size_t n_bytes) noexcept nogil:
    """Return the allocation size, padded because sinks load vectors past the last record."""
    return sizeof(QueuedBatch) + n_bytes + BUFFER_PADDING


cdef void merge_tasks(Task* task, Task* successor) noexcept nogil:
    if successor.first:
        if task.first:
            task.last.next = successor.first
        else:
            task.first = successor.first
        task.last = successor.last
    task.n_batches += successor.n_batches
    task.n_bytes += successor.n_bytes
    task.next = successor.next
    successor.first = NULL


@cython.final
@cython.no_gc_clear
cdef class Scheduler:
    """Schedules the root's children start..end. Queued batches stay within `memory_limit`."""

    def __init__(
        self, Budget budget not None, size_t start, size_t end, size_t n_workers,
        size_t memory_limit
    ):
        self.budget = budget
        self.memory_limit = memory_limit
        # Batches left at the head for other threads to render while its worker keeps producing.
        self.max_backlog = 2 * (n_workers - 1)
        self.ring_size = n_workers * SINKS_PER_WORKER
        self.ring = Buffer(budget, self.ring_size * sizeof(void*))
        pthread_mutex_init(&self.mutex, NULL)
        pthread_cond_init(&self.condition, NULL)
        self.head = self._create_task(NULL, 0, start, end)

    def __dealloc__(self):
        cdef Task* task
        while self.head:
            task, self.head = self.head, self.head.next
            self._free_task(task)

    def stop(self):
        """Request all workers to exit, abandoning the remaining tasks."""
        cdef Task* task
        with nogil:
            lock(&self.mutex)
            self.is_stopped = True
            task = self.head
            while task:
                if task.state == RUNNING:
                    release_store(&task.worker.split_requested, True)
                task = task.next
            self._notify_all()
            unlock(&self.mutex)

    def request_head_split(self):
        """Request a split of the head task, so that it flushes slowly produced results."""
        with nogil:
            lock(&self.mutex)
            if self.head and self.head.state == RUNNING:
                release_store(&self.head.worker.split_requested, True)
            unlock(&self.mutex)

    cdef Task* take_task(self, WorkerState* worker, Task* finished_task) except? NULL nogil:
        """Return the next task for `worker`, or NULL if all are done or after `stop`."""
        cdef Task* task = NULL
        cdef double seconds = get_monotonic_time() - worker.start_time
        if seconds < TASK_SECONDS:
            worker.grain_size = min(2 * worker.grain_size, <size_t>1 << 20)
        elif seconds > 2 * TASK_SECONDS:
            worker.grain_size = max(<size_t>(worker.grain_size * TASK_SECONDS / seconds), 1)
        lock(&self.mutex)
        if finished_task:
            finished_task.state = DONE
            self._notify_all()
        while task == NULL and not self.is_stopped:
            if self._render_next_batch(worker):
                continue
            if self.head == NULL:
                break
            task = self._find_runnable_task()
            if task:
                self._start_task(task, worker)
            else:
                self._wait()
        unlock(&self.mutex)
        worker.start_time = get_monotonic_time()
        return task

    cdef int submit(self, Task* task, const Record* records, size_t size) except -1 nogil:
        """Queue a copy of `records`. Raise CancelledError if the scheduler is stopped."""
        cdef QueuedBatch* batch = <QueuedBatch*>allocate(
            &self.budget.usage, get_batch_size(size), False
        )
        cdef Task queued
        cdef bint is_blocked
        batch[0] = QueuedBatch(NULL, size)
        memcpy(batch + 1, records, size)
        queued.first = queued.last = batch
        queued.n_batches = 1
        queued.n_bytes = get_batch_size(size)
        lock(&self.mutex)
        queued.next = task.next
        merge_tasks(task, &queued)
        self.n_bytes += queued.n_bytes
        if task == self.head:
            self._notify_all()
        while not self.is_stopped:
            is_blocked = not self._can_continue(task)
            if is_blocked or self.head.state == DONE or self.head.n_batches > self.max_backlog:
                if self._render_next_batch(task.worker):
                    continue
                is_blocked = not self._can_continue(task)
            if not is_blocked:
                break
            # Split rather than block, so that this worker can take a task nearer the head.
            if task != self.head and not task.worker.split_requested:
                release_store(&task.worker.split_requested, True)
                break
            self._wait()
        unlock(&self.mutex)
        if self.is_stopped:
            raise_cancelled()
        return 0

    cdef int requeue_subtask(
        self, Task* task, const uint32_t* path, size_t depth, size_t start, size_t end
    ) except -1 nogil:
        """Insert a task directly after `task`, and so before its previously requeued subtasks."""
        cdef Task* remainder = self._create_task(path, depth, start, end)
        lock(&self.mutex)
        remainder.next, task.next = task.next, remainder
        self.n_requeued += 1
        unlock(&self.mutex)
        return 0

    cdef Task* _create_task(
        self, const uint32_t* path, size_t depth, size_t start, size_t end
    ) except NULL nogil:
        cdef Task* task = <Task*>allocate(&self.budget.usage, get_task_size(depth))
        task.start, task.end, task.depth = start, end, depth
        if depth:
            memcpy(get_task_path(task), path, depth * sizeof(uint32_t))
        return task

    cdef void _free_task(self, Task* task) noexcept nogil:
        cdef QueuedBatch* batch
        while task.first:
            batch, task.first = task.first, task.first.next
            release(&self.budget.usage, batch, get_batch_size(batch.size))
        release(&self.budget.usage, task, get_task_size(task.depth))

    cdef Task* _find_runnable_task(self) noexcept nogil:
        """Return the first pending task with queue capacity, or request a split and return NULL."""
        cdef Task* task = self.head
        cdef Task* running = NULL
        cdef Task* successor
        cdef size_t n_bytes_ahead = 0
        while task:
            while task.state == DONE and task.next and task.next.state == DONE:
                successor = task.next
                merge_tasks(task, successor)
                self._free_task(successor)
            n_bytes_ahead += task.n_bytes
            if not self._has_capacity(n_bytes_ahead):
                break
            if task.state == PENDING:
                return task
            if task.state == RUNNING and running == NULL and not task.worker.split_requested:
                running = task
            task = task.next
        if running:
            release_store(&running.worker.split_requested, True)
        return NULL

    cdef int _start_task(self, Task* task, WorkerState* worker) except -1 nogil:
        cdef size_t n_children = min(worker.grain_size, max((task.end - task.start) // 8, 1))
        cdef size_t end = task.end
        cdef Task* remainder
        if self.max_backlog and task.start + n_children < end:
            # If the allocation fails, the worker runs the whole task.
            remainder = <Task*>try_allocate(&self.budget.usage, get_task_size(task.depth))
            if remainder:
                memcpy(remainder, task, get_task_size(task.depth))
                remainder.start = task.end = task.start + n_children
                task.next = remainder
        task.state = RUNNING
        task.worker = worker
        worker.split_requested = False
        self._notify_all()
        return 0

    cdef bint _has_capacity(self, size_t n_bytes_ahead) noexcept nogil:
        # Bytes queued ahead of a task count twice. Tasks far from the head therefore fill only half
        # of `memory_limit`, which leaves capacity for tasks nearer the head.
        return n_bytes_ahead == 0 or self.n_bytes + n_bytes_ahead < self.memory_limit

    cdef bint _can_continue(self, Task* task) noexcept nogil:
        cdef size_t n_bytes_ahead = task.n_bytes
        cdef Task* predecessor = self.head
        if 2 * self.n_bytes < self.memory_limit:
            return True
        while predecessor != task:
            n_bytes_ahead += predecessor.n_bytes
            predecessor = predecessor.next
        return self._has_capacity(n_bytes_ahead)

    cdef int _render_next_batch(self, WorkerState* worker) except -1 nogil:
        """Render the first queued batch. Return False if there is no batch or no idle sink."""
        cdef Task* task
        cdef void* sink = NULL
        cdef int i
        while self.head and self.head.state == DONE and self.head.first == NULL:
            task, self.head = self.head, self.head.next
            self._free_task(task)
            self._notify_all()
        for i in reversed(range(<int>SINKS_PER_WORKER)):
            if worker.sinks[i] and not (<Sink>worker.sinks[i]).is_busy:
                sink = worker.sinks[i]
        if self.head == NULL or self.head.first == NULL or sink == NULL:
            return False
        cdef QueuedBatch* batch = self.head.first
        cdef size_t size = get_batch_size(batch.size)
        cdef size_t ticket = self.n_tickets
        self.head.first = batch.next
        self.head.n_batches -= 1
        self.head.n_bytes -= size
        self.n_bytes -= size
        self.n_tickets += 1
        (<Sink>sink).is_busy = True
        unlock(&self.mutex)
        try:
            (<Sink>sink).render(<Record*>(batch + 1), <Record*>(<char*>(batch + 1) + batch.size))
        finally:
            release(&self.budget.usage, batch, size)
        lock(&self.mutex)
        (<void**>self.ring.data)[ticket % self.ring_size] = sink
        if not self.is_delivering:
            self._deliver_rendered_sinks()
        return True

    cdef int _deliver_rendered_sinks(self) except -1 nogil:
        cdef void** slot = <void**>self.ring.data + self.n_delivered % self.ring_size
        self.is_delivering = True
        while slot[0] and not self.is_stopped:
            unlock(&self.mutex)
            (<Sink>slot[0]).deliver()
            lock(&self.mutex)
            (<Sink>slot[0]).is_busy = False
            slot[0] = NULL
            self.n_delivered += 1
            slot = <void**>self.ring.data + self.n_delivered % self.ring_size
            self._notify_all()
        self.is_delivering = False
        return 0

    cdef void _wait(self) noexcept nogil:
        self.n_waiting += 1
        pthread_cond_wait(&self.condition, &self.mutex)
        self.n_waiting -= 1

    cdef void _notify_all(self) noexcept nogil:
        if self.n_waiting:
            pthread_cond_broadcast(&self.condition)


cdef int raise_cancelled() except -1 with gil:
    raise CancelledError
