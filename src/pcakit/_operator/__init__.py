"""Passes over a source, and the prepared matrix that solvers see, which is never formed."""

from pcakit._operator.gram import Gram
from pcakit._operator.matrix import PreparedMatrix, fits_float32
from pcakit._operator.moments import Survey, survey
from pcakit._operator.piece import LowRank
from pcakit._operator.reader import Reader, Resources

__all__ = ["Gram", "LowRank", "PreparedMatrix", "Reader", "Resources", "Survey", "fits_float32", "survey"]
