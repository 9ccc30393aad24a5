"""The result of a fit: what it holds, how it meets new rows, and its file."""

from pcakit._model.columns import Layout
from pcakit._model.projection import Projection
from pcakit._model.public import Model
from pcakit._model.result import Accuracy, Spectrum, Training, Turn
from pcakit._model.rotation import Rotation, load, load_unturned
from pcakit._model.rows import as_rows, component_names, gathered, lazily
from pcakit._model.spectrum import effective_rows, free_variances, gavish_donoho, nodes
