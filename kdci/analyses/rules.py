"""Association rules: stores the frequent itemsets, and splits each into lhs and rhs."""

from copy import replace
from math import log10

from kdci.analyses.base import MINING_OPTIONS, Analysis
from kdci.datatypes.catalog import ItemCatalog
from kdci.datatypes.config import JobConfig, select_options
from kdci.datatypes.histogram import LengthHistogram
from kdci.datatypes.options import ALL_RESULTS
from kdci.datatypes.schema import RULES
from kdci.datatypes.statistics import DatasetStatistics
from kdci.errors import UsageError, option
from kdci.mining.planner import mine_database, select_least_frequent
from kdci.mining.rules.bound import compute_min_rule_counts
from kdci.mining.rules.finder import CountRequester, RuleConstraints, RuleCounter, RuleFinder
from kdci.mining.subsets.itemset_store import ItemsetStore
from kdci.readers.source import Source
from kdci.results.emitter import Emitter
from kdci.results.executor import MinerExecutor, SearchConstraints
from kdci.results.ordering import Ordering
from kdci.runtime.resources import Resources
from kdci.storage.first_scan import run_first_scan
from kdci.writers.formats import choose_report_ranking
lazy from kdci.readers.tables.columns import find_column

# Accepts a p-value equal to the significance level despite rounding of the logarithms.
LOG10_P_TOLERANCE = 1e-12


class RuleAnalysis(Analysis):
    schema = RULES
    options = select_options(*MINING_OPTIONS, "rules")

    def __init__(self, config: JobConfig) -> None:
        if config.support is None:
            raise UsageError(t"rules require {option('support')}: a fraction, 1% or a count")
        for item in sorted({*config.lhs} & {*config.rhs}):
            raise UsageError(f"{item!r} cannot be on both sides of a rule")
        if len({*config.rhs}) > (1 if config.target is not None else config.max_rhs):
            raise UsageError(t"{option('rhs')} has more items than the maximum rhs length")
        super().__init__(replace(config, by=choose_report_ranking(config, RULES)))

    def scan(self, source: Source, resources: Resources) -> tuple[ItemCatalog, DatasetStatistics]:
        self._target_column = find_target_column(self.config, source)
        self._scan = run_first_scan(source, self.config, resources)
        return self._scan.catalog, self._scan.statistics

    def mine(self, executor: MinerExecutor) -> None:
        config, scan, resources = self.config, self._scan, executor.resources
        catalog, column = scan.catalog, self._target_column
        required = catalog.find_items(config.required_items)
        targets = () if column is None else catalog.select_column_items(column)
        if required is None or (column is not None and not targets):
            return

        def check_size(itemsets: LengthHistogram) -> None:
            if executor.consumer:
                executor.consumer.check_size(compute_min_rule_counts(itemsets, config))

        itemsets = ItemsetStore(catalog, resources, check_size)
        # Subsets of anchored itemsets are emitted too, so both rule sides have stored counts.
        constraints = SearchConstraints(
            scan.statistics.min_count,
            range(1, config.max_length + 1),
            anchor_items=select_least_frequent(scan.database, required) or targets,
            emits_subsets=True,
        )
        if len(catalog.labels) > 1 and config.max_length > 1:
            mine_database(scan.database, itemsets.executor.with_constraints(constraints), resources)
        item_counts = scan.database.item_table.get_counts_by_item()
        counts = itemsets.build_count_store(has_packed_keys=False)
        sides = RuleConstraints(counts, item_counts, catalog, targets, config)
        max_log10_p = 0.0
        if config.significant is not None:
            counters = itemsets.replay(
                lambda _: RuleCounter(sides), executor.with_consumer(None), "counting rules"
            )
            n_tests = round(sum(counter.n_rules for counter in counters))
            level = config.significant / max(n_tests, 1)
            max_log10_p = log10(level.numerator) - log10(level.denominator) + LOG10_P_TOLERANCE
            resources.step_log.record("significance", tests=n_tests, highest_p_value=float(level))

        def create_finder(emitter: Emitter) -> RuleFinder:
            return RuleFinder(emitter, sides, config, catalog.n_transactions, max_log10_p)

        for batches in itemsets.iter_cached_batches(counts, lambda: CountRequester(sides)):
            itemsets.replay(create_finder, executor, "finding rules", batches)
        resources.step_log.record("rules", itemsets=itemsets.executor.histogram.total())
        itemsets.close()

    def get_ordering(self) -> Ordering:
        config = self.config
        # --by alone ranks all of the rules.
        top = config.top or (ALL_RESULTS if config.by else None)
        return Ordering(top, config.by or "count", config.sort, min(config.max_length, 64))


def find_target_column(config: JobConfig, source: Source) -> int | None:
    if config.target is not None and not source.columns:
        raise UsageError(
            t"{option('target')} requires a table, but {source.name} is not one; "
            t"try {option('rhs', 'ITEM')}"
        )
    return (
        None if config.target is None else find_column(config.target, source.columns, source.name)
    )
