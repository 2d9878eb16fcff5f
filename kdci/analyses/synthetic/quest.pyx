"""Synthetic baskets, following Agrawal and Srikant's Quest generator (VLDB 1994).

A pool of weighted patterns is drawn first, each overlapping its predecessor. A basket is filled
with corrupted patterns until it reaches a Poisson-distributed target length.
"""

cimport cython
from libc.math cimport cos, exp, log, pi, sqrt
from libc.stdint cimport uint32_t, uint64_t

from kdci.datatypes.transactions cimport sort_into
from kdci.runtime.digits cimport format_count
from kdci.runtime.intrinsics cimport mix_bits, hash_fibonacci
from kdci.runtime.memory cimport Budget, Buffer

cdef double MEAN_OVERLAP = 0.5
cdef double MEAN_CORRUPTION = 0.5
cdef double CORRUPTION_VARIANCE = 0.1


cdef enum:
    MAX_ITEM_WIDTH = 11  # ten digits and a space
    # Filling a basket stops after this many patterns that added no item.
    MAX_MISSES = 20


cdef struct Pattern:
    size_t start
    size_t length
    double corruption
    double cumulative_weight


cdef inline double draw_uniform(uint64_t* state) noexcept nogil:
    """Return a uniform variate in (0, 1)."""
    state[0] += 1
    return ((mix_bits(hash_fibonacci(state[0])) >> 12) + 0.5) / <double>(<uint64_t>1 << 52)


cdef inline size_t draw_index(uint64_t* state, size_t n) noexcept nogil:
    return <size_t>(draw_uniform(state) * n)


cdef double draw_normal(uint64_t* state) noexcept nogil:
    cdef double radius = sqrt(-2 * log(draw_uniform(state)))
    return radius * cos(2 * pi * draw_uniform(state))


cdef size_t draw_length(uint64_t* state, double mean, size_t max_length) noexcept nogil:
    """Return 1 plus a Poisson variate, with expectation `mean`, capped at `max_length`."""
    cdef size_t length = 1
    cdef double term, remainder
    mean -= 1
    if mean > 200:
        length += <size_t>max(mean + sqrt(mean) * draw_normal(state) + 0.5, 0)
    else:
        term = exp(-mean)
        remainder = draw_uniform(state) - term
        while remainder > 0 and term > 0:
            term *= mean / length
            remainder -= term
            length += 1
    return min(length, max_length)


@cython.final
cdef class Quest:
    cdef Budget budget
    cdef uint64_t seed
    cdef double basket_length
    cdef size_t n_items
    cdef size_t n_patterns
    cdef Buffer patterns
    cdef Buffer pattern_items

    def __init__(
        self, Budget budget not None, uint64_t seed, double basket_length, double pattern_length,
        size_t n_items, size_t n_patterns
    ):
        self.budget = budget
        self.seed = seed
        self.basket_length = basket_length
        self.n_items = n_items
        self.n_patterns = n_patterns
        self.patterns = Buffer(budget, n_patterns * sizeof(Pattern))
        self.pattern_items = Buffer(budget)
        self._draw_patterns(pattern_length, Buffer(budget, n_items * sizeof(uint32_t)))

    cdef _draw_patterns(self, double mean_length, Buffer marks):
        cdef uint32_t* last_pattern = <uint32_t*>marks.data
        cdef uint64_t state = mix_bits(self.seed)
        cdef Pattern pattern, previous = Pattern(0, 0, 0, 0)
        cdef uint32_t* items
        cdef size_t number, n, n_shared
        for number in range(1, self.n_patterns + 1):
            pattern.start = previous.start + previous.length
            pattern.length = draw_length(&state, mean_length, self.n_items)
            pattern.corruption = MEAN_CORRUPTION + sqrt(CORRUPTION_VARIANCE) * draw_normal(&state)
            pattern.corruption = min(max(pattern.corruption, 0), 0.95)
            pattern.cumulative_weight = previous.cumulative_weight - log(draw_uniform(&state))
            n_shared = <size_t>(pattern.length * -MEAN_OVERLAP * log(draw_uniform(&state)) + 0.5)
            n_shared = min(n_shared, previous.length)
            self.pattern_items.reserve((pattern.start + pattern.length) * sizeof(uint32_t))
            items = <uint32_t*>self.pattern_items.data + pattern.start
            n = 0
            while n < pattern.length:
                if n < n_shared:
                    items[n] = (items - previous.length)[draw_index(&state, previous.length)]
                else:
                    items[n] = draw_index(&state, self.n_items)
                if last_pattern[items[n]] != number:
                    last_pattern[items[n]] = number
                    n += 1
            (<Pattern*>self.patterns.data)[number - 1] = previous = pattern

    cdef inline Pattern* _draw_pattern(self, uint64_t* state) noexcept nogil:
        cdef Pattern* pattern = <Pattern*>self.patterns.data
        cdef double weight = draw_uniform(state) * pattern[self.n_patterns - 1].cumulative_weight
        cdef size_t half, n = self.n_patterns
        while n > 1:
            half = n // 2
            pattern += half * (pattern[half - 1].cumulative_weight < weight)
            n -= half
        return pattern

    cdef size_t _fill_basket(
        self, uint64_t* state, uint32_t* basket, char* is_present
    ) noexcept nogil:
        cdef size_t target_length = draw_length(state, self.basket_length, self.n_items)
        cdef size_t i, previous_length, n_dropped, n = 0, n_misses = 0
        cdef Pattern* pattern
        cdef uint32_t item
        cdef bint is_dropped
        while n < target_length and n_misses < MAX_MISSES:
            pattern = self._draw_pattern(state)
            n_dropped = 0
            while n_dropped < pattern.length - 1 and draw_uniform(state) < pattern.corruption:
                n_dropped += 1
            # Adding an overshooting pattern with probability 0.5 preserves the mean length.
            if n and n + pattern.length - n_dropped > target_length and draw_uniform(state) < 0.5:
                break
            previous_length = n
            for i in range(pattern.length):
                is_dropped = n_dropped and draw_index(state, pattern.length - i) < n_dropped
                n_dropped -= is_dropped
                item = (<uint32_t*>self.pattern_items.data)[pattern.start + i]
                basket[n] = item
                n += (not is_dropped) & (not is_present[item])
                is_present[item] |= not is_dropped
            n_misses += n == previous_length
        for i in range(n):
            is_present[basket[i]] = False
        return n

    def format_baskets(self, size_t start, size_t end):
        """Return baskets [start, end) as FIMI text. Each depends only on the seed and its index."""
        cdef Buffer text = Buffer(self.budget)
        cdef Buffer is_present = Buffer(self.budget, self.n_items)
        cdef Buffer basket_buffer = Buffer(self.budget, self.n_items * sizeof(uint32_t))
        cdef uint32_t* basket = <uint32_t*>basket_buffer.data
        cdef size_t number, i, n, length = 0
        cdef uint64_t state
        cdef char* out
        with nogil:
            for number in range(start, end):
                state = mix_bits(mix_bits(self.seed) + mix_bits(number + 1))
                n = self._fill_basket(&state, basket, is_present.data)
                sort_into(basket, basket, n)
                text.reserve(length + n * MAX_ITEM_WIDTH)
                out = text.data + length
                for i in range(n):
                    out = format_count(out, basket[i]) + 1
                    (out - 1)[0] = c" "
                (out - 1)[0] = c"\n"
                length = out - text.data
        return text.data[:length]
