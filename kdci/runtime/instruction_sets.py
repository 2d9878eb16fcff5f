"""The processor features of each build. setup.py compiles with them, and isa.py checks them."""

_AVX2 = ("avx2", "bmi", "bmi2", "popcnt")
# With AVX-512 enabled, a compiler may also emit FMA and AVX512DQ instructions.
_AVX512 = (*_AVX2, "fma", "avx512f", "avx512dq", "avx512vl", "avx512vpopcntdq")

REQUIRED_FEATURES = {"avx512": _AVX512, "avx2": _AVX2, "baseline": ()}
