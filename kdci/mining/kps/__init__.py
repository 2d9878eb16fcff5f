"""Direct mining of frequent k-itemsets, after Atzori, Mancarella and Turini.

`sizing` bounds the stream of k-subsets from the statistics of the first pass. Pair counts give a
`pair_filter`, and `stream` sends the subsets that pass it to the KPS `counter`. Unless those counts
are exact, a last pass sends them to the `recount`. `passes` runs the consumers in `counting`.
"""
