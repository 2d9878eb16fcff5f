"""The rising minimum count of top-k mining."""

cimport cython

from kdci.runtime.intrinsics cimport bit_length, relaxed_load64, release_store64
from kdci.runtime.locks cimport lock, pthread_mutex_init, unlock
from kdci.runtime.memory cimport Budget


cdef enum:
    PRECISION_BITS = 11  # counts share a bucket if this many bits after the leading 1 are equal


cdef inline size_t get_bucket(uint64_t count) noexcept nogil:
    cdef int shift = max(bit_length(count) - PRECISION_BITS - 1, 0)
    return (shift << PRECISION_BITS) + (count >> shift)


cdef inline uint64_t get_bucket_min_count(size_t bucket) noexcept nogil:
    cdef int shift = max(<int>(bucket >> PRECISION_BITS) - 1, 0)
    return <uint64_t>(bucket - (shift << PRECISION_BITS)) << shift


@cython.final
cdef class TopKThreshold:
    """A thread-safe threshold: at least `k` of the added counts are `count` or higher."""

    def __init__(self, Budget budget not None, size_t k, uint64_t n_transactions):
        self.k = k
        self.buckets = Buffer(budget, (get_bucket(n_transactions) + 1) * sizeof(size_t))
        pthread_mutex_init(&self.mutex, NULL)

    cdef void add(self, uint64_t count) noexcept nogil:
        cdef size_t* buckets = <size_t*>self.buckets.data
        cdef size_t bucket = get_bucket(count)
        if get_bucket_min_count(bucket) <= relaxed_load64(&self.count):
            return
        lock(&self.mutex)
        buckets[bucket] += 1
        self.n_above += bucket > self.bucket
        while self.n_above >= self.k:
            self.bucket += 1
            self.n_above -= buckets[self.bucket]
        release_store64(&self.count, get_bucket_min_count(self.bucket))
        unlock(&self.mutex)
