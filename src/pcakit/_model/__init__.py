"""The result of a fit: what it holds, how it meets new rows, and its file.

Users get a `Model` or a `Rotation`. Inner code works on the `Result` or the `Turned` that those hold: a public function
unwraps its argument once, with `result_of` or `scorer_of`, and wraps what it returns.
"""

from pcakit._model.columns import Layout
from pcakit._model.containers import as_rows, component_names, gathered, lazily
from pcakit._model.projection import Projection
from pcakit._model.public import Model, plain_result_of
from pcakit._model.result import Accuracy, Result, Spectrum, Training, Turn
from pcakit._model.rotation import Rotation, as_public, load, result_of, scorer_of, turned_of
from pcakit._model.scoring import each_row, measured_runs, score_runs, transform
from pcakit._model.spectrum import effective_rows, free_variances, gavish_donoho, nodes
from pcakit._model.storing import load_scorer, load_unturned
from pcakit._model.turned import Scorer, Turned, unturned
