"""Iterates over the lines of a text, for parsers that are written in Python."""

from collections.abc import Iterator

from kdci.readers.blocks import BlockReader, reserve_copy_memory
from kdci.readers.parse_errors import ParseError
from kdci.readers.text import TextStream
from kdci.runtime.memory import Buffer
from kdci.runtime.resources import Resources

# A line's size as Python objects: its `bytes` and `str` copies, and one object per value.
COPIES_PER_LINE = 6
BYTES_PER_VALUE = 80


def iter_lines(text: TextStream, resources: Resources) -> Iterator[str]:
    blocks, buffer = BlockReader(text, resources), Buffer(resources.budget)
    try:
        while block := blocks.read_into(buffer):
            data = memoryview(buffer)[: block.length].tobytes()
            # Only a long line makes a block this large, so other blocks skip the count.
            n_values = data.count(b",") if len(data) > 2 * resources.tuning.block_size else 0
            expansion = COPIES_PER_LINE + BYTES_PER_VALUE * n_values // len(data)
            reserved = reserve_copy_memory(len(data), expansion, resources)
            yield from map(bytes.decode, data.splitlines())
            del reserved
    except ParseError as error:
        raise error.to_data_error(text.name) from None
