"""What is done to the data before the solver: a pipeline of steps, with a file for each in `steps/`."""

from pcakit._prepare.catalogue import STEPS, asked_steps
from pcakit._prepare.estimates import Estimates
from pcakit._prepare.gaps import estimate_gaps, find_gaps
from pcakit._prepare.moments import Moments
from pcakit._prepare.pipeline import Pipeline
from pcakit._prepare.step import Phase
