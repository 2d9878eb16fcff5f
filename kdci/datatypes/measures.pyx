"""Fisher's exact test, and the measures over arrays.

Subtracting large log-factorials causes cancellation, so each is split by Stirling's formula.
The leading terms sum to the deviances of the four contingency cells, which are small.
"""

from libc.math cimport M_LOG10E, M_PI, exp, ldexp, lgamma, log, log1p, pow
from libc.stdint cimport int64_t

from kdci.runtime.intrinsics cimport bit_length


cdef enum:
    N_TABULATED = 256

cdef double RELATIVE_TOLERANCE = 1e-17
cdef double[N_TABULATED] stirling_remainders
for _k in range(1, N_TABULATED):
    stirling_remainders[_k] = lgamma(_k + 1) - _k * log(_k) + _k


cdef inline int get_bit_length128(uint128 number) noexcept nogil:
    return 64 + bit_length(number >> 64) if number >> 64 else bit_length(number)


cdef double divide_uint128(uint128 numerator, uint128 denominator) noexcept nogil:
    """Divide by binary long division, for operands below 2^127 that are inexact as doubles."""
    if numerator == 0 or denominator == 0:
        return <double>numerator / <double>denominator
    cdef int _step, exponent = get_bit_length128(numerator) - get_bit_length128(denominator)
    cdef uint64_t quotient = 0
    numerator <<= max(-exponent, 0)
    denominator <<= max(exponent, 0)
    for _step in range(58):
        quotient = 2 * quotient + (numerator >= denominator)
        numerator = 2 * (numerator - denominator if quotient & 1 else numerator)
    # The lowest bit is below the rounding bit, so it serves as the sticky bit.
    return ldexp(<double>(quotient | (numerator != 0)), exponent - 57)


cdef inline double get_stirling_remainder(uint64_t k) noexcept nogil:
    """Return log(k!) - (k log k - k)."""
    if k < N_TABULATED:
        return stirling_remainders[k]
    cdef double inverse = 1.0 / k
    return log(2 * M_PI * k) / 2 + inverse * (1.0 / 12 - inverse * inverse / 360)


cdef inline double compute_cell_term(
    uint64_t observed, double expected, double excess
) noexcept nogil:
    if observed == 0:
        return expected
    # If `observed` is far below `expected`, the argument of log1p is near -1 and loses precision.
    cdef double ratio = (
        log1p(excess / expected) if 2 * observed > expected else log(observed / expected)
    )
    return observed * ratio - excess + get_stirling_remainder(observed)


cdef double compute_log_probability(RuleCounts counts) noexcept nogil:
    """Return the log of the hypergeometric probability of exactly `counts.both`."""
    cdef uint64_t no_lhs = counts.total - counts.lhs, no_rhs = counts.total - counts.rhs
    cdef double total = counts.total, excess = divide_excess(counts, counts.total)
    return (
        get_stirling_remainder(counts.lhs) + get_stirling_remainder(no_lhs)
        + get_stirling_remainder(counts.rhs) + get_stirling_remainder(no_rhs)
        - get_stirling_remainder(counts.total)
        - compute_cell_term(counts.both, <double>counts.lhs * counts.rhs / total, excess)
        - compute_cell_term(counts.lhs - counts.both, <double>counts.lhs * no_rhs / total, -excess)
        - compute_cell_term(counts.rhs - counts.both, <double>no_lhs * counts.rhs / total, -excess)
        - compute_cell_term(
            no_lhs + counts.both - counts.rhs, <double>no_lhs * no_rhs / total, excess
        )
    )


cdef double compute_log_upper_tail(RuleCounts counts) noexcept nogil:
    """Return log P(X >= both). `both` must be at least its expectation, so that terms decrease."""
    cdef double both = counts.both
    cdef double only_lhs = counts.lhs - counts.both, only_rhs = counts.rhs - counts.both
    cdef double neither = counts.total + counts.both - counts.lhs - counts.rhs, term = 1, total = 1
    while term > total * RELATIVE_TOLERANCE:
        both, neither = both + 1, neither + 1
        term *= only_lhs * only_rhs / (both * neither)
        only_lhs, only_rhs = only_lhs - 1, only_rhs - 1
        total += term
    return log(total) + compute_log_probability(counts)


cdef double compute_log10_p(RuleCounts counts) noexcept nogil:
    """Return log10 of the one-sided p-value P(X >= both) under independence."""
    # The p-value is symmetric in each diagonal. A canonical order makes the rounding identical too.
    cdef uint64_t both = min(counts.both, counts.total + counts.both - counts.lhs - counts.rhs)
    counts = RuleCounts(
        both,
        min(counts.lhs, counts.rhs) - counts.both + both,
        max(counts.lhs, counts.rhs) - counts.both + both,
        counts.total
    )
    if both == 0:
        return 0
    if <uint128>both * counts.total > <uint128>counts.lhs * counts.rhs:
        return min(compute_log_upper_tail(counts), 0) * M_LOG10E
    # The lower tail of `both` is the upper tail of the cell with only the left side.
    counts = RuleCounts(counts.lhs - both + 1, counts.lhs, counts.total - counts.rhs, counts.total)
    return log1p(0 - exp(compute_log_upper_tail(counts))) * M_LOG10E


def fill_measure(
    int measure_id, double[::1] out not None, const int64_t[::1] both not None,
    const int64_t[::1] lhs not None, const int64_t[::1] rhs not None, uint64_t total
):
    cdef size_t i, n = min(out.shape[0], both.shape[0], lhs.shape[0], rhs.shape[0])
    with nogil:
        for i in range(n):
            out[i] = compute_measure(
                <Measure>measure_id, RuleCounts(both[i], lhs[i], rhs[i], total)
            )


def fill_p_values(double[::1] out not None, const double[::1] log10_p not None):
    """Fill `out` with the p-values of `log10_p`, without repeating Fisher's test."""
    cdef size_t i
    with nogil:
        for i in range(min(out.shape[0], log10_p.shape[0])):
            out[i] = pow(10, log10_p[i])
