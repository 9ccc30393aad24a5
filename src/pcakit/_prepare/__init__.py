"""What is done to the data before the solver: a pipeline of steps, with a file for each."""

from pcakit._prepare.pipeline import OPTIONS, Pipeline
from pcakit._prepare.step import Moments

__all__ = ["OPTIONS", "Moments", "Pipeline"]
