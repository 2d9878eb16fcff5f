from libc.stdint cimport int32_t, uint8_t, uint32_t, uint64_t


cdef extern from "intrinsics.h" nogil:
    enum:
        LANES
        HAS_PEXT
        VECTOR_BATCH

    # LANES words, declared as an integer so that Cython passes the operators through.
    ctypedef uint64_t lanes

    ctypedef uint64_t uint128 "unsigned __int128"

    lanes broadcast_word(uint64_t word)
    lanes lanes_popcount(lanes v)
    uint64_t lanes_sum(lanes v)
    bint lanes_any(lanes v)
    uint64_t extract_bits(uint64_t word, uint64_t mask)
    uint64_t match_byte_range(const char* bytes, uint8_t low, uint8_t high)
    uint32_t match_zero_codes(const uint32_t* codes)
    uint64_t load64(const void* bytes)
    void convert_batch(void* destination, const void* source)
    void rank_batch(int32_t* ranks, const int32_t* batch, const int32_t* others, size_t n)
    void copy32(void* destination, const void* source)

    uint32_t relaxed_load(const uint32_t* address)
    uint32_t acquire_load(const uint32_t* address)
    void release_store(uint32_t* address, uint32_t value)
    uint64_t relaxed_load64 "relaxed_load"(const uint64_t* address)
    void release_store64 "release_store"(uint64_t* address, uint64_t value)
    size_t atomic_add(size_t* address, size_t amount)
    uint32_t atomic_add32 "atomic_add"(uint32_t* address, uint32_t amount)

    void cpu_relax()
    bint cpu_emulates_pext()

    int popcount "__builtin_popcountll"(uint64_t word)
    int trailing_zeros "__builtin_ctzll"(uint64_t word)
    int leading_zeros "__builtin_clzll"(uint64_t word)
    uint64_t swap_bytes "__builtin_bswap64"(uint64_t word)
    void prefetch(const void* address)


cdef inline size_t round_up(size_t n, size_t multiple) noexcept nogil:
    return (n + multiple - 1) // multiple * multiple


cdef inline int bit_length(uint64_t n) noexcept nogil:
    return 64 - leading_zeros(n) if n else 0


cdef inline uint64_t hash_fibonacci(uint64_t key) noexcept nogil:
    """Fibonacci hashing: the high bits of the result depend on every bit of the key."""
    return key * 0x9E3779B97F4A7C15ULL


cdef inline uint64_t mix_bits(uint64_t key) noexcept nogil:
    """A slower hash, in which every output bit depends on every bit of `key`."""
    key = hash_fibonacci(key ^ key >> 32)
    key = hash_fibonacci(key ^ key >> 29)
    return key ^ key >> 32


cdef inline uint64_t hash_multiply_fold(uint64_t key) noexcept nogil:
    """A hash with nearly the avalanche of `mix_bits`, from one multiplication."""
    cdef uint128 product = <uint128>(key ^ 0x2545F4914F6CDD1DULL) * 0x9E3779B97F4A7C15ULL
    return <uint64_t>product ^ <uint64_t>(product >> 64)
