"""The default for missing values: the matrix that the whole table would have given, estimated from its observed cells.

With Z the prepared table and 0 in its gaps, each entry of ZᵀZ or ZZᵀ sums over too few lines. It is divided by the
share of the lines that have both its places.
"""
