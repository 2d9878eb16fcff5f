"""The base class of sinks that render a batch into a text buffer and write it."""

from libc.errno cimport EINTR, errno
from posix.unistd cimport write


cdef class BufferedTextSink(Sink):
    def __init__(self, destination, budget):
        self.destination = destination
        self.descriptor = destination.descriptor
        self.buffer = Buffer(budget)

    cdef int deliver(self) except -1 nogil:
        cdef size_t offset = TEXT_START
        cdef Py_ssize_t n_written
        if not self.can_write_directly:
            return self._write_to_destination()
        while offset < self.n_buffered:
            n_written = write(self.descriptor, self.buffer.data + offset, self.n_buffered - offset)
            if n_written >= 0:
                offset += n_written
            elif errno != EINTR:
                self._handle_write_error(errno)
        return 0

    cdef int _write_to_destination(self) except -1 with gil:
        self.destination.write(memoryview(self.buffer)[TEXT_START:self.n_buffered])
        self.can_write_directly = self.destination.is_direct
        return 0

    cdef int _handle_write_error(self, int error) except -1 with gil:
        self.destination.handle_write_error(error)
        return 0
