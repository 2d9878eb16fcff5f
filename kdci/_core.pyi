from _typeshed import ReadableBuffer, WriteableBuffer

from kdci.mining.kps.counter import KpsCounter as KpsCounter

def and_count(
    left: ReadableBuffer, right: ReadableBuffer, out: WriteableBuffer | None = None
) -> int: ...
