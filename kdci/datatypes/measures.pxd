"""Interestingness measures of lhs => rhs, from integer counts. x/0 is infinite; 0/0 is NaN.

`compute_measure` returns the double that is reported, ranked, and compared with a threshold.
"""

from libc.math cimport pow, sqrt
from libc.stdint cimport int64_t, uint64_t

from kdci.runtime.intrinsics cimport uint128


cdef enum Measure:
    # In the order of datatypes/schema.py.
    SUPPORT
    CONFIDENCE
    LIFT
    LEVERAGE
    CONVICTION
    ZHANG
    JACCARD
    KULCZYNSKI
    COSINE
    CERTAINTY
    P_VALUE
    LOG10_P


cdef struct RuleCounts:
    # Each count is below 2^63, and products are computed in 128 bits.
    uint64_t both
    uint64_t lhs
    uint64_t rhs
    uint64_t total


cdef double compute_log10_p(RuleCounts counts) noexcept nogil
cdef double divide_uint128(uint128 numerator, uint128 denominator) noexcept nogil


cdef inline double divide(uint128 numerator, uint128 denominator) noexcept nogil:
    """Return the quotient, rounded only once so that equal ratios yield equal doubles."""
    if (numerator | denominator) >> 53:
        return divide_uint128(numerator, denominator)
    return <double><int64_t>numerator / <int64_t>denominator


cdef inline double divide_excess(RuleCounts counts, uint128 denominator) noexcept nogil:
    """Return (both * total - lhs * rhs) / `denominator`."""
    cdef uint128 observed = <uint128>counts.both * counts.total
    cdef uint128 expected = <uint128>counts.lhs * counts.rhs
    if observed >= expected:
        return divide(observed - expected, denominator)
    return -divide(expected - observed, denominator)


cdef inline double compute_measure(Measure measure_id, RuleCounts counts) noexcept nogil:
    if measure_id == SUPPORT:
        return <double>counts.both / counts.total
    if measure_id == CONFIDENCE:
        return <double><int64_t>counts.both / <int64_t>counts.lhs
    if measure_id == LIFT:
        return divide(<uint128>counts.both * counts.total, <uint128>counts.lhs * counts.rhs)
    if measure_id == LEVERAGE:
        return divide_excess(counts, <uint128>counts.total * counts.total)
    if measure_id == CONVICTION:
        return divide(
            <uint128>counts.lhs * (counts.total - counts.rhs),
            <uint128>counts.total * (counts.lhs - counts.both)
        )
    if measure_id == ZHANG:
        return divide_excess(
            counts,
            max(
                <uint128>counts.both * (counts.total - counts.lhs),
                <uint128>counts.lhs * (counts.rhs - counts.both),
            ),
        )
    if measure_id == JACCARD:
        return <double>counts.both / (counts.lhs + counts.rhs - counts.both)
    if measure_id == KULCZYNSKI:
        return divide(
            <uint128>counts.both * (counts.lhs + counts.rhs), <uint128>counts.lhs * counts.rhs
        ) / 2
    if measure_id == COSINE:
        return sqrt(
            divide(<uint128>counts.both * counts.both, <uint128>counts.lhs * counts.rhs)
        )
    if measure_id == CERTAINTY:
        return divide_excess(counts, <uint128>counts.lhs * (counts.total - counts.rhs))
    return pow(10, compute_log10_p(counts)) if measure_id == P_VALUE else compute_log10_p(counts)


cdef inline bint meets_threshold(
    Measure measure_id, RuleCounts counts, double threshold
) noexcept nogil:
    return threshold == 0 or compute_measure(measure_id, counts) >= threshold
