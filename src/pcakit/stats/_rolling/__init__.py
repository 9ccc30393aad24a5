"""PCA of each window of a series. `public.py` is the driver."""

from pcakit.stats._rolling.public import rolling

__all__ = ["rolling"]
