"""How well scores keep each row's nearest neighbours.

It is apart from `stats`, whose libraries would add about 100 MB to a fit that chooses its count by recall.
"""
