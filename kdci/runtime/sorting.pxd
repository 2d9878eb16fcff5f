# libcpp's declarations add exception handling, which would take the GIL.
cdef extern from "<algorithm>" namespace "std" nogil:
    void sort[Iterator](Iterator first, Iterator last)
    void sort_by "std::sort"[Iterator, Less](Iterator first, Iterator last, Less less)
