"""Stores batches of records in order, so that the results can be replayed."""

cimport cython
from libc.string cimport memcpy

from kdci.results.emitter cimport Emitter, Miner
from kdci.results.records cimport Record
from kdci.results.scheduler cimport Task
from kdci.results.sink cimport Sink
from kdci.runtime.intrinsics cimport relaxed_load
from kdci.runtime.memory cimport reserve_buffer


@cython.final
cdef class Recording:
    def __init__(self, Spool spool not None):
        self.spool = spool
        self.offsets = Buffer(spool.budget, sizeof(size_t))

    def create_sink(self):
        return RecordingSink(self)

    def replay_range(self, RowSink sink not None, size_t start, size_t end):
        cdef Buffer buffer = Buffer(self.spool.budget)
        cdef size_t index
        with nogil:
            for index in range(start, min(end, self.n_batches)):
                self.replay_batch(index, sink, buffer)

    cdef int add_batch(self, const char* batch, size_t size) except -1 nogil:
        self.spool.write(self.spool.reserve_range(size), batch, size)
        self.n_batches += 1
        reserve_buffer(self.offsets, (self.n_batches + 1) * sizeof(size_t))
        (<size_t*>self.offsets.data)[self.n_batches] = self.spool.size
        return 0

    cdef int replay_batch(self, size_t index, RowSink sink, Buffer buffer) except -1 nogil:
        cdef const size_t* offsets = <size_t*>self.offsets.data + index
        reserve_buffer(buffer, offsets[1] - offsets[0])
        self.spool.read(offsets[0], buffer.data, offsets[1] - offsets[0])
        return sink.render(<Record*>buffer.data, <Record*>(buffer.data + offsets[1] - offsets[0]))


@cython.final
cdef class RecordingSink(Sink):
    cdef Recording recording
    cdef Buffer batch
    cdef size_t size

    def __init__(self, Recording recording):
        self.recording = recording
        self.batch = Buffer(recording.spool.budget)

    cdef int render(self, const Record* record, const Record* end) except -1 nogil:
        self.size = <char*>end - <char*>record
        reserve_buffer(self.batch, self.size)
        memcpy(self.batch.data, record, self.size)
        return 0

    cdef int deliver(self) except -1 nogil:
        return self.recording.add_batch(self.batch.data, self.size)


@cython.final
cdef class Replayer(Miner):
    """Replays ranges of batches into `sink`, which emits its own results through `emitter`."""

    cdef Recording recording
    cdef RowSink sink
    cdef Buffer buffer

    def __init__(
        self, Emitter emitter not None, Recording recording not None, RowSink sink not None
    ):
        super().__init__(emitter)
        self.recording, self.sink = recording, sink
        self.buffer = Buffer(recording.spool.budget)

    cdef int run(self, Task* task) except -1 nogil:
        cdef size_t index
        for index in range(task.start, task.end):
            if index > task.start and relaxed_load(&self.emitter.worker.split_requested):
                return self.emitter.scheduler.requeue_subtask(task, NULL, 0, index, task.end)
            self.recording.replay_batch(index, self.sink, self.buffer)
        return 0
