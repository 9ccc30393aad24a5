"""The model file: an `.npz` archive of plain arrays and one JSON header. docs/model-file.md specifies it.

Between a `Result` and the archive lies a *flat* dict, with a key such as "training.weight" for every value.
"""

from pcakit._model.file.reading import read_file
from pcakit._model.file.writing import write_model

__all__ = ["read_file", "write_model"]
