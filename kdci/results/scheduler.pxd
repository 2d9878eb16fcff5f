cimport cython
from libc.stdint cimport uint32_t

from kdci.results.records cimport Record
from kdci.runtime.locks cimport pthread_cond_t, pthread_mutex_t
from kdci.runtime.memory cimport Budget, Buffer


cdef enum:
    SINKS_PER_WORKER = 3


cdef enum TaskState:
    PENDING
    RUNNING
    DONE


cdef struct QueuedBatch:
    QueuedBatch* next
    size_t size  # of the records, which follow


cdef struct WorkerState:
    # The scheduling state of one thread.
    uint32_t split_requested  # asks the thread to requeue the remainder of its task
    size_t grain_size  # the number of siblings per task
    double start_time
    void* sinks[SINKS_PER_WORKER]


cdef struct Task:
    Task* next
    TaskState state
    WorkerState* worker
    QueuedBatch* first
    QueuedBatch* last
    size_t n_batches
    size_t n_bytes
    # The children start..end of the node at a path of `depth` child indices, which follow the task.
    size_t start
    size_t end
    size_t depth


cdef inline uint32_t* get_task_path(Task* task) noexcept nogil:
    return <uint32_t*>(task + 1)


@cython.final
cdef class Scheduler:
    cdef Budget budget
    cdef Task* head
    cdef size_t n_bytes
    cdef size_t memory_limit
    cdef size_t max_backlog
    cdef size_t n_waiting
    cdef bint is_stopped
    cdef readonly size_t n_requeued
    cdef Buffer ring  # rendered sinks, by ticket
    cdef size_t ring_size
    cdef size_t n_tickets
    cdef size_t n_delivered
    cdef bint is_delivering
    cdef pthread_mutex_t mutex
    cdef pthread_cond_t condition

    cdef Task* take_task(self, WorkerState* worker, Task* finished_task) except? NULL nogil
    cdef int submit(self, Task* task, const Record* records, size_t size) except -1 nogil
    cdef int requeue_subtask(
        self, Task* task, const uint32_t* path, size_t depth, size_t start, size_t end
    ) except -1 nogil
    cdef Task* _create_task(
        self, const uint32_t* path, size_t depth, size_t start, size_t end
    ) except NULL nogil
    cdef void _free_task(self, Task* task) noexcept nogil
    cdef Task* _find_runnable_task(self) noexcept nogil
    cdef int _start_task(self, Task* task, WorkerState* worker) except -1 nogil
    cdef bint _has_capacity(self, size_t n_bytes_ahead) noexcept nogil
    cdef bint _can_continue(self, Task* task) noexcept nogil
    cdef int _render_next_batch(self, WorkerState* worker) except -1 nogil
    cdef int _deliver_rendered_sinks(self) except -1 nogil
    cdef void _wait(self) noexcept nogil
    cdef void _notify_all(self) noexcept nogil


cdef int raise_cancelled() except -1 with gil
