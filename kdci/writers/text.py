"""Writes itemsets and rules as text, with sinks specialized for their schemas."""

from functools import cached_property
from itertools import accumulate
lazy from heapq import nsmallest

from kdci.datatypes.catalog import ItemCatalog
from kdci.datatypes.histogram import LengthHistogram
from kdci.datatypes.schema import ITEMSETS, RULES, ResultSchema
from kdci.results.consumer import OutputSizeEstimate, ResultConsumer
from kdci.results.sink import Sink
from kdci.runtime import isa
from kdci.runtime.resources import Resources
from kdci.writers.bitset_labels import create_bitset_labels
from kdci.writers.destination import Destination
from kdci.writers.escaping import escape_labels
from kdci.writers.styles import Style

MAX_COUNTED_ITEMS = 256
FIELD_WIDTH = 9
EXACT_FIELD_WIDTH = 28
SINK_TYPES = {
    ITEMSETS: ("kdci.writers.itemset_lines", "ItemsetTextSink"),
    RULES: ("kdci.writers.rule_lines", "RuleTextSink"),
}


class TextWriter(ResultConsumer):
    def __init__(self, destination: Destination, style: Style, schema: ResultSchema) -> None:
        self._destination = destination
        self._style = style
        self._schema = schema
        module, name = SINK_TYPES[schema]
        self._sink_type = getattr(isa.load_module(module), name)

    def start(self, catalog: ItemCatalog, resources: Resources) -> OutputSizeEstimate:
        style, schema = self._style, self._schema
        labels = escape_labels(catalog.labels, style)
        self._labels = catalog.labels
        self._destination.write(style.format_header(schema))
        self._sink_arguments = [self._destination, labels, style, catalog.n_transactions]
        bitset_labels = None
        if schema == ITEMSETS:
            bitset_labels = create_bitset_labels(labels, resources.tuning.output_buffer_size)
            self._sink_arguments.append(bitset_labels)
        line_overhead = (
            FIELD_WIDTH * len(schema.counts)
            if style.is_brief
            else EXACT_FIELD_WIDTH * len(schema.columns)
        )
        item_bitsets = bitset_labels.item_bitsets if bitset_labels else None
        return OutputSizeEstimate(labels, line_overhead, item_bitsets)

    def create_sink(self) -> Sink:
        sink: Sink = self._sink_type(*self._sink_arguments)
        return sink

    def check_size(self, histogram: LengthHistogram) -> None:
        self._destination.check_size(histogram, self._get_min_line_size)

    def _get_min_line_size(self, length: int) -> int:
        sizes = self._min_line_sizes
        return sizes[min(length, len(sizes) - 1)]

    @cached_property
    def _min_line_sizes(self) -> list[int]:
        """Lower bounds by itemset length, assuming the shortest labels and one-digit numbers."""
        style, schema = self._style, self._schema
        brief_fields = (*schema.lists, "count", *({"confidence", "lift"} & {*schema.measures}))
        fields = brief_fields if style.is_brief else schema.columns
        # CSV leaves the cell of an undefined measure empty.
        digit_count = 1 if style.has_header else len(fields) - len(schema.lists)
        prefixes = dict(zip(schema.columns, style.get_prefixes(schema), strict=True))
        fixed = sum(len(prefixes[field]) for field in fields) + digit_count + len(style.end)
        padding = 2 * len(style.quote_mark) + len(style.separator)
        widths = nsmallest(MAX_COUNTED_ITEMS, map(len, self._labels))
        return list(accumulate((width + padding for width in widths), initial=fixed))
