/* Operations that Cython cannot express. The compiler flags select the instruction set. */
#ifndef KDCI_INTRINSICS_H
#define KDCI_INTRINSICS_H

#include <stdint.h>
#include <string.h>
#if defined(__AVX2__)
#include <immintrin.h>
#elif defined(__x86_64__)
#include <emmintrin.h> /* SSE2 alone, which compiles far faster */
#endif

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "kdci requires a little-endian processor"
#endif

#if defined(__AVX512VPOPCNTDQ__)
#define LANES 8
#elif defined(__AVX2__)
#define LANES 4
#else
#define LANES 2
#endif

/* The compiler gives these types &, |, ^, ~, +, << and >>, lane by lane. */
typedef uint64_t lanes __attribute__((vector_size(8 * LANES), aligned(1)));
typedef uint8_t bytes32 __attribute__((vector_size(32), aligned(1)));

#define broadcast_word(word) (lanes{} + (uint64_t)(word))
#define copy32(to, from) (*(bytes32 *)(to) = *(const bytes32 *)(from))
/* Without the asm, a compiler may drop a function that does nothing but prefetch. */
#define prefetch(address) ({ __builtin_prefetch(address); __asm__ volatile(""); })
#define relaxed_load(address) __atomic_load_n(address, __ATOMIC_RELAXED)
#define acquire_load(address) __atomic_load_n(address, __ATOMIC_ACQUIRE)
#define release_store(address, value) __atomic_store_n(address, value, __ATOMIC_RELEASE)
#define atomic_add(address, amount) __atomic_fetch_add(address, amount, __ATOMIC_RELAXED)

static inline lanes lanes_popcount(lanes v) {
#if defined(__AVX512VPOPCNTDQ__)
    return (lanes)_mm512_popcnt_epi64((__m512i)v);
#elif defined(__AVX2__)
    const __m256i nibble_counts = _mm256_broadcastsi128_si256(
        _mm_setr_epi8(0, 1, 1, 2, 1, 2, 2, 3, 1, 2, 2, 3, 2, 3, 3, 4));
    /* The high table is negated, so that the absolute difference adds the two halves. */
    __m256i low = _mm256_shuffle_epi8(_mm256_add_epi8(_mm256_set1_epi8(4), nibble_counts),
                                      (__m256i)(v & 0x0f0f0f0f0f0f0f0f));
    __m256i high = _mm256_shuffle_epi8(_mm256_sub_epi8(_mm256_set1_epi8(4), nibble_counts),
                                       (__m256i)(v >> 4 & 0x0f0f0f0f0f0f0f0f));
    return (lanes)_mm256_sad_epu8(low, high);
#elif defined(__x86_64__)
    v -= v >> 1 & 0x5555555555555555;
    v = (v & 0x3333333333333333) + (v >> 2 & 0x3333333333333333);
    return (lanes)_mm_sad_epu8((__m128i)((v + (v >> 4)) & 0x0f0f0f0f0f0f0f0f), __m128i{});
#else
    return lanes{(uint64_t)__builtin_popcountll(v[0]), (uint64_t)__builtin_popcountll(v[1])};
#endif
}

static inline uint64_t lanes_sum(lanes v) {
    /* A pairwise reduction: the compiler would otherwise extract each lane. */
#if LANES > 2
    typedef uint64_t half __attribute__((vector_size(4 * LANES)));
    typedef uint64_t pair __attribute__((vector_size(16)));
    half halves[2];
    pair pairs[2] = {};
    memcpy(halves, &v, sizeof(v));
    halves[0] += halves[1];
    memcpy(pairs, halves, sizeof(half));
    pairs[0] += pairs[1];
    return pairs[0][0] + pairs[0][1];
#else
    return v[0] + v[1];
#endif
}

static inline bool lanes_any(lanes v) {
#if LANES == 8
    return _mm512_test_epi64_mask((__m512i)v, (__m512i)v);
#elif LANES == 4
    return !_mm256_testz_si256((__m256i)v, (__m256i)v);
#else
    uint64_t any = 0;
    for (int i = 0; i < LANES; i++) any |= v[i];
    return any;
#endif
}

/* The bits of `word` that `mask` selects, packed at the low end. */
#if defined(__BMI2__)
#define HAS_PEXT 1
#define extract_bits _pext_u64
#else
#define HAS_PEXT 0
static inline uint64_t extract_bits(uint64_t word, uint64_t mask) {
    uint64_t packed = 0;
    for (int i = 0; mask; mask &= mask - 1, i++) packed |= (uint64_t)!!(word & mask & -mask) << i;
    return packed;
}
#endif

/* Bit i is set if byte i of 64 is in low..high. */
static inline uint64_t match_byte_range(const char *bytes, uint8_t low, uint8_t high) {
    uint64_t bits = 0;
#if defined(__x86_64__)
    for (int i = 0; i < 64; i += 16) {
        __m128i v = _mm_sub_epi8(_mm_loadu_si128((const __m128i *)(bytes + i)), _mm_set1_epi8(low));
        v = _mm_cmpeq_epi8(_mm_min_epu8(v, _mm_set1_epi8(high - low)), v);
        bits |= (uint64_t)_mm_movemask_epi8(v) << i;
    }
#else
    for (int i = 0; i < 64; i++) bits |= (uint64_t)((uint8_t)(bytes[i] - low) <= high - low) << i;
#endif
    return bits;
}

/* Bit i is set if code i of 16 is zero. Codes are below 2^31. */
static inline uint32_t match_zero_codes(const uint32_t *codes) {
#if defined(__x86_64__)
    const __m128i *v = (const __m128i *)codes;
    __m128i packed = _mm_packs_epi16(
        _mm_packs_epi32(_mm_loadu_si128(v), _mm_loadu_si128(v + 1)),
        _mm_packs_epi32(_mm_loadu_si128(v + 2), _mm_loadu_si128(v + 3)));
    return _mm_movemask_epi8(_mm_cmpeq_epi8(packed, __m128i{}));
#else
    uint32_t bits = 0;
    for (int i = 0; i < 16; i++) bits |= (uint32_t)(codes[i] == 0) << i;
    return bits;
#endif
}

/* Converts VECTOR_BATCH integers from one width to another. */
#define VECTOR_BATCH 16
template <class To, class From> static inline void convert_batch(To *to, const From *from) {
    typedef To to_vector __attribute__((vector_size(VECTOR_BATCH * sizeof(To)), aligned(1)));
    typedef From from_vector __attribute__((vector_size(VECTOR_BATCH * sizeof(From)), aligned(1)));
    *(to_vector *)to = __builtin_convertvector(*(const from_vector *)from, to_vector);
}

/* Sets ranks[i] to the number of the `n` `others` that are less than batch[i]. */
static inline void rank_batch(int32_t *ranks, const int32_t *batch, const int32_t *others,
                              size_t n) {
    const int N_VECTORS = VECTOR_BATCH / (2 * LANES);
    typedef int32_t int_vector __attribute__((vector_size(8 * LANES), aligned(1)));
    int_vector below[N_VECTORS] = {};
    for (size_t i = 0; i < n; i++)
        for (int v = 0; v < N_VECTORS; v++) below[v] -= ((const int_vector *)batch)[v] > others[i];
    for (int v = 0; v < N_VECTORS; v++) ((int_vector *)ranks)[v] = below[v];
}

static inline uint64_t load64(const void *bytes) {
    uint64_t word;
    memcpy(&word, bytes, 8);
    return word;
}

#if defined(__x86_64__)
#define cpu_relax _mm_pause
#define cpu_emulates_pext() (__builtin_cpu_is("amdfam15h") || __builtin_cpu_is("amdfam17h"))
#else
#define cpu_relax() ((void)0)
#define cpu_emulates_pext() 0
#endif

#endif
