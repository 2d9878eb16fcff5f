"""Reads FIMI text: one transaction per line, with items separated by white space."""

from collections.abc import Callable
from functools import partial

from kdci.datatypes.transactions import TransactionBatch
from kdci.datatypes.vocabulary import Vocabulary
from kdci.readers import tokenizer
from kdci.readers.blocks import Block, BlockReader, choose_text_thread_count, reserve_copy_memory
from kdci.readers.fimi_validator import FimiValidator
from kdci.readers.parse_errors import ITEM_TOO_LONG, ParseError, run_parser_steps
from kdci.readers.source import BatchCallbacks, Source, format_description
from kdci.readers.text import TextStream
from kdci.runtime.memory import Buffer
from kdci.runtime.resources import Resources
from kdci.text import format_quantity

# Covers a block's text, its parsed and stored codes, and the validator's copies.
BLOCKS_PER_THREAD = 14
VALIDATOR_COPY_COUNT = 7


class FimiSource(Source):
    def __init__(
        self, text: TextStream, validator: FimiValidator, lowercases: bool = False
    ) -> None:
        self.name = text.name
        self.can_reread = text.stream.size is not None
        self._text = text
        self.validator = validator
        self._lowercases = lowercases
        self._comment_count = 0

    @property
    def description(self) -> str:
        count = self._comment_count
        notes = [f"{format_quantity(count, 'comment')} skipped"] if count else []
        return format_description("FIMI text", [*self._text.details, *notes])

    def choose_scan_thread_count(self, resources: Resources) -> int:
        return choose_text_thread_count(self._text.stream.size, BLOCKS_PER_THREAD, resources)

    def scan(self, vocabulary: Vocabulary, consumers: BatchCallbacks, resources: Resources) -> None:
        blocks = BlockReader(self._text, resources)
        comment_counts: list[int] = []

        def parse_next_block(
            consume: Callable[[TransactionBatch], None], text: Buffer, batch: TransactionBatch
        ) -> bool:
            if block := blocks.read_into(text):
                if count := self._parse_block(text, block, vocabulary, batch, resources):
                    comment_counts.append(count)
                consume(batch)
            return block is not None

        budget = resources.budget
        steps = [
            partial(parse_next_block, consume, Buffer(budget), TransactionBatch(budget))
            for consume in consumers
        ]
        run_parser_steps(steps, self.name, "line", resources)
        self._comment_count = sum(comment_counts)
        self.n_rows = blocks.n_lines - self._comment_count

    def _parse_block(
        self,
        text: Buffer,
        block: Block,
        vocabulary: Vocabulary,
        batch: TransactionBatch,
        resources: Resources,
    ) -> int:
        """Fill `batch`, in which a comment is an empty row. Return the number of comments."""
        comment_count, length = 0, block.length
        try:
            if not block.is_numeric:
                _reserved = reserve_copy_memory(length, VALIDATOR_COPY_COUNT, resources)
                comment_count = self.validator.validate_block(memoryview(text)[:length])
                length = _convert_to_lowercase(text, length) if self._lowercases else length
            if (position := tokenizer.tokenize(text, length, vocabulary, batch)) is not None:
                raise ParseError(position, ITEM_TOO_LONG)
        except ParseError as error:
            error.position = block.get_line_number(text, error.position)
            raise
        return comment_count


def _convert_to_lowercase(text: Buffer, length: int) -> int:
    """Convert the first `length` bytes in place, and return their new length."""
    lowered = str(memoryview(text)[:length], "utf-8").lower().encode()
    text.grow(len(lowered) + 1)
    memoryview(text)[: len(lowered)] = lowered
    return len(lowered)
