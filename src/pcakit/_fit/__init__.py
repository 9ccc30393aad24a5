"""From options and data to a model: source → operator → solver → model."""

from pcakit._fit.covariance import from_covariance
from pcakit._fit.fit import fit, fit_table

__all__ = ["fit", "fit_table", "from_covariance"]
