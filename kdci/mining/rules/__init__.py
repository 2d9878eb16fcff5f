"""Association rule generation and matching.

`finder` splits each itemset of an `ItemsetStore` into rules, and looks up the counts of both sides
in a `CountStore`. `ranking` and `matcher` apply rules to carts for recommendation.
"""
