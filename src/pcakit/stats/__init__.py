"""Statistics for a fitted model: how many components to keep, what they mean, outliers, drift and confidence intervals.

Results are labelled pandas tables, and `data` is anything that `pcakit.fit` takes. See docs/statistics.md for the
methods.
"""

from pcakit._libraries import importing_libraries as _importing_libraries

with _importing_libraries():
    from pcakit.stats._adequacy import adequacy
    from pcakit.stats._align import align
    from pcakit.stats._bootstrap import bootstrap
    from pcakit.stats._choose_k import choose_k
    from pcakit.stats._contributions import contributions
    from pcakit.stats._describe import categories, observations, variables
    from pcakit.stats._drift import drift
    from pcakit.stats._impute import impute
    from pcakit.stats._outliers import outliers
    from pcakit.stats._recall import recall
    from pcakit.stats._rolling import rolling
    from pcakit.stats._rotate import rotate
    from pcakit.stats._supplementary import supplementary

__all__ = [
    "adequacy",
    "align",
    "bootstrap",
    "categories",
    "choose_k",
    "contributions",
    "drift",
    "impute",
    "observations",
    "outliers",
    "recall",
    "rolling",
    "rotate",
    "supplementary",
    "variables",
]
