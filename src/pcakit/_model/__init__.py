"""The result of a fit: what it holds, how it meets new rows, and its file."""

from pcakit._model.layout import Layout
from pcakit._model.model import Model, load
from pcakit._model.parts import Accuracy, Preparation, Spectrum

__all__ = ["Accuracy", "Layout", "Model", "Preparation", "Spectrum", "load"]
