"""The columns of a result type, on which sorting, arrays and the generic writers depend."""

# In the order of datatypes/measures.pxd.
MEASURES = (
    "support",
    "confidence",
    "lift",
    "leverage",
    "conviction",
    "zhang",
    "jaccard",
    "kulczynski",
    "cosine",
    "certainty",
    "p_value",
    "log10_p",
)
# Lower is better, and both rank by the logarithm, which does not underflow.
P_MEASURES = MEASURES[-2:]
RANKINGS = ("count", *MEASURES)

# The types of columns.
ITEM_LIST = "item list"
COUNT = "count"  # a 64-bit integer
MEASURE = "measure"  # computed from the counts when it is written
ITEM = "item"
VALUE = "value"  # an integer, a float or text, by the type of its array


class ResultSchema:
    """Named, typed columns. Miners emit one or two disjoint item lists with counts and measures.

    An analysis with ITEM or VALUE columns writes a ResultBatch at a time instead.
    """

    def __init__(self, noun: str, **columns: str) -> None:
        self.noun, self.columns = noun, columns
        self.lists, self.counts, self.measures = (
            tuple(name for name in columns if columns[name] == column_type)
            for column_type in (ITEM_LIST, COUNT, MEASURE)
        )
        self.is_emitted = {ITEM, VALUE}.isdisjoint(columns.values())
        # The extra fields of a row: the mask of the second list, and each count but the first.
        self.n_fields = len(self.counts) if len(self.lists) + len(self.counts) > 2 else 0


ITEMSETS = ResultSchema("itemset", items=ITEM_LIST, count=COUNT, support=MEASURE)
RULES = ResultSchema(
    "rule",
    lhs=ITEM_LIST,
    rhs=ITEM_LIST,
    count=COUNT,
    lhs_count=COUNT,
    rhs_count=COUNT,
    **dict.fromkeys(MEASURES, MEASURE),
)
