"""What is done to the data before the solver: a pipeline of steps, with a file for each."""

from pcakit._prepare.categories import Categories
from pcakit._prepare.centre import Centre
from pcakit._prepare.clip import Clip
from pcakit._prepare.clr import CentredLog
from pcakit._prepare.fill import Estimates, Fill
from pcakit._prepare.gaps import estimate_gaps, find_gaps
from pcakit._prepare.log import Log
from pcakit._prepare.low import Low
from pcakit._prepare.normalize import Normalize, RowWise
from pcakit._prepare.pipeline import STEPS, Pipeline
from pcakit._prepare.scale import Scale
from pcakit._prepare.select import Select
from pcakit._prepare.snv import NormalVariate
from pcakit._prepare.step import Moments, Step
from pcakit._prepare.unit_length import UnitLength
from pcakit._prepare.vst import Stabilised
