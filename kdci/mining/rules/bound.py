"""A lower bound on the number of rules, from the length histogram of the frequent itemsets."""

from math import comb

from kdci.datatypes.config import JobConfig
from kdci.datatypes.histogram import LengthHistogram


def compute_min_rule_counts(itemsets: LengthHistogram, config: JobConfig) -> LengthHistogram:
    """Return the minimum rule count per length. It is empty if a filter could reject every rule."""
    lower_bound = LengthHistogram()
    has_item_constraints = config.required_items or config.target
    if has_item_constraints or config.non_redundant or config.significant or config.min_lift > 1:
        return lower_bound
    has_threshold = config.confidence or config.min_lift
    for n_items, length, itemset_count in itemsets.iter_result_counts():
        # A consequent of perfect extensions has confidence 1, and therefore lift >= 1.
        n_rhs_candidates = length - n_items if has_threshold else length
        rhs_lengths = range(1, min(config.max_rhs, n_rhs_candidates, length - 1) + 1)
        rule_count = itemset_count * sum(
            comb(n_rhs_candidates, rhs_length) for rhs_length in rhs_lengths
        )
        lower_bound.add([(length, 0, rule_count)], config.min_length, config.max_length)
    return lower_bound
