"""Figures of a model or a rotation, in Matplotlib.

Each function draws on `ax`, or on a new figure, and returns the axes. None shows a figure or changes a setting.
Components are numbered from 1, and `data` is anything that `Model.transform` takes.
"""

from pcakit._libraries import importing_libraries as _importing_libraries

with _importing_libraries():
    from pcakit.plot._arrows import correlation_circle
    from pcakit.plot._contributions import contributions
    from pcakit.plot._control_chart import control_chart
    from pcakit.plot._genome import genome
    from pcakit.plot._images import eigenimages
    from pcakit.plot._maps import maps
    from pcakit.plot._outliers import outliers
    from pcakit.plot._scores import biplot, scores
    from pcakit.plot._series import series
    from pcakit.plot._variables import loadings
    from pcakit.plot._variances import choose_k, scree

__all__ = [
    "biplot",
    "choose_k",
    "contributions",
    "control_chart",
    "correlation_circle",
    "eigenimages",
    "genome",
    "loadings",
    "maps",
    "outliers",
    "scores",
    "scree",
    "series",
]
