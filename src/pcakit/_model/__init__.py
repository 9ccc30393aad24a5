"""The result of a fit: what it holds, how it meets new rows, and its file."""

from pcakit._model.columns import Layout
from pcakit._model.projection import Projection
from pcakit._model.public import Model, load
from pcakit._model.result import Accuracy, Spectrum, Training

__all__ = ["Accuracy", "Layout", "Model", "Projection", "Spectrum", "Training", "load"]
