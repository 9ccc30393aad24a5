"""From a source's raw blocks to the centred, scaled and weighted matrix that solvers see, never forming it."""

from pcakit._operator.gram import Gram
from pcakit._operator.matrix import Operator, fits_float32
from pcakit._operator.reader import Cleaning, Reader
from pcakit._operator.standardise import Scale, Standardisation, standardise
from pcakit._operator.survey import Survey, survey

__all__ = [
    "Cleaning",
    "Gram",
    "Operator",
    "Reader",
    "Scale",
    "Standardisation",
    "Survey",
    "fits_float32",
    "standardise",
    "survey",
]
