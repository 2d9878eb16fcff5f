"""The public Python interface to kdci's kernels."""

from kdci.runtime import isa


def and_count(left, right, out=None):
    """Return the popcount of `left` AND `right`, two bitmap tidlists of 64-bit words.

    If `out` is given, write the intersection to it.
    """
    return isa.load_module("kdci.mining.kernel").and_count(left, right, out)


def __getattr__(name):
    """Import KpsCounter lazily."""
    if name != "KpsCounter":
        raise AttributeError(f"module 'kdci._core' has no attribute {name!r}")
    from kdci.mining.kps.counter import KpsCounter

    return KpsCounter
