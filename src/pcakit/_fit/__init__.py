"""From a table and options to a result. `fit.py` is the driver."""

from pcakit._fit.covariance import from_covariance
from pcakit._fit.fit import fit, fit_job, fit_once, fit_table, open_job
from pcakit._fit.refit import Refitter
