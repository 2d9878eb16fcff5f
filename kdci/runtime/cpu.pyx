"""Queries the processor's features."""

cdef extern from *:
    """
    #if defined(__x86_64__)
    /* The builtin takes only a literal, and also checks that the system saves wide registers. */
    #define FEATURE(name) if (__builtin_cpu_supports(name)) strcat(names, name " ");
    #else
    #define FEATURE(name)
    #endif
    static void list_features(char *names) {
        FEATURE("avx2") FEATURE("bmi") FEATURE("bmi2") FEATURE("popcnt") FEATURE("fma")
        FEATURE("avx512f") FEATURE("avx512dq") FEATURE("avx512vl") FEATURE("avx512vpopcntdq")
    }
    """
    void list_features(char* names)


def get_cpu_features():
    """Return the available CPU features, named as in the compiler's -m flags."""
    cdef char names[256]
    names[0] = 0
    list_features(names)
    return set(names.decode().split())
