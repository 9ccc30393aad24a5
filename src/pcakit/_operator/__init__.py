"""Passes over a source, and the prepared matrix that solvers see, which is never formed."""

from pcakit._operator.gram import ROUNDOFF, SINGLE_ROUNDOFF, STRIP_ROUNDOFF, Gram
from pcakit._operator.low_rank import LowRank
from pcakit._operator.matrix import PreparedMatrix, fits_float32
from pcakit._operator.moments import SURVEY_COLUMN_BYTES, Sums, Survey, survey
from pcakit._operator.reader import Reader, Resources
