"""The level-wise search of the kDCI paper, which mines one itemset length per iteration.

`miner` generates the candidates of each level and emits the frequent ones. Support is counted on
the horizontal database (`horizontal`, with `pair_pass` and `dcp`) or on blocks of tidlists
(`vertical`, with `intersect` and `tidlist_compactor`). An item's code is its column index in the
initial `ItemTable`, plus 1. A prefix class is the itemsets that differ only in their last item.
"""
