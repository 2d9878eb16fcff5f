"""Frequent itemset analyses: all or condensed itemsets (`mine`), and k-itemsets (`kitems`)."""

from kdci.analyses.base import MINING_OPTIONS, Analysis
from kdci.datatypes.catalog import ItemCatalog
from kdci.datatypes.config import ItemsetType, JobConfig, Strategy, select_options
from kdci.datatypes.schema import ITEMSETS
from kdci.datatypes.statistics import DatasetStatistics
from kdci.errors import Message, UsageError, option
from kdci.mining.planner import MiningPlanner, needs_transactions
from kdci.readers.source import Source
from kdci.results.executor import MinerExecutor
from kdci.results.ordering import Ordering
from kdci.runtime.resources import Resources
from kdci.storage.first_scan import ScanOptions, run_first_scan
lazy from kdci.mining.kps.passes import KpsMiner


class ItemsetAnalysis(Analysis):
    schema = ITEMSETS
    options = select_options(
        *MINING_OPTIONS,
        "type",
        strategy={
            "choices": ("auto", "depth-first", "level-wise"),
            "help": "level-wise is the kDCI paper's search, and emits itemsets by length. "
            "auto is the faster one.",
        },
    )
    _miner: MiningPlanner | KpsMiner

    def __init__(self, config: JobConfig) -> None:
        super().__init__(config)
        if config.support is None and config.top is None:
            raise UsageError("missing SUPPORT: give a fraction (0.01), 1% or a count (50)")
        if config.support is None and (config.maximal or config.strategy == Strategy.KPS):
            conflicting_option = (
                option("maximal", True) if config.maximal else option("strategy", "kps")
            )
            raise UsageError(t"{conflicting_option} requires a SUPPORT, even with {option('top')}")

    def scan(self, source: Source, resources: Resources) -> tuple[ItemCatalog, DatasetStatistics]:
        if self.config.strategy == Strategy.KPS:
            self._miner = KpsMiner(source, self.config, resources)
        else:
            options = ScanOptions(stores_rows=needs_transactions(self.config))
            scan = run_first_scan(source, self.config, resources, options)
            self._miner = MiningPlanner(scan, self.config, resources, self.get_size_hint())
        return self._miner.scan.catalog, self._miner.scan.statistics

    def mine(self, executor: MinerExecutor) -> None:
        self._miner.mine(executor)

    def get_ordering(self) -> Ordering:
        config = self.config
        # KPS output is unordered, and level-wise output is ordered by length only for type ALL.
        is_unordered = config.strategy == Strategy.KPS or (
            config.strategy == Strategy.LEVEL_WISE and config.itemset_type != ItemsetType.ALL
        )
        sort = config.sort or ("length" if is_unordered and not config.top else None)
        max_length = max((lengths.stop - 1 for lengths in config.lengths), default=0)
        return Ordering(config.top, "count", sort, max_length, not config.maximal)

    def get_size_hint(self) -> Message:
        """Return the options to suggest when the result exceeds the available storage."""
        condensed_type = {"all": "closed", "closed": "maximal"}.get(self.config.itemset_type)
        type_hint = t"{option(condensed_type, True)}, " if condensed_type else ""
        return (
            t"a higher support, {type_hint}{option('top')}, "
            t"{option('max_length')} or {option('count')}"
        )


class KItemsetAnalysis(ItemsetAnalysis):
    options = select_options(
        *MINING_OPTIONS,
        "k",
        strategy={
            "choices": ("auto", "kps", "vertical"),
            "help": "kps streams every subset through a counter, in memory that does not grow "
            "with the data. auto is the vertical search, which is faster.",
        },
    )

    def __init__(self, config: JobConfig) -> None:
        if not config.k:
            raise UsageError(t"missing {option('k')}: specify the itemset length")
        super().__init__(config)

    def get_size_hint(self) -> Message:
        return t"a higher support, a smaller k, {option('top')} or {option('count')}"
