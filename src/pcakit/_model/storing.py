"""Models to and from the places that users name, and to and from pickles."""

import copyreg
import io
import os

from pcakit._base import InputError
from pcakit._base.url import located
from pcakit._formats.remote import Copies
from pcakit._formats.writers.output import Outputs, writing
from pcakit._model.compact import CompactResult
from pcakit._model.file import read_file, write_model
from pcakit._model.result import Result, Turn
from pcakit._model.turned import Scorer, Turned


def save(path: str | os.PathLike[str], result: Result, turn: Turn | None = None) -> None:
    """Writes a model file, which appears whole or not at all."""
    with Outputs() as outputs, writing(os.fspath(path)):
        write_model(outputs.claim(path), result, turn)


def load_scorer(path: str | os.PathLike[str]) -> Scorer:
    """The contents of a model file, which may be at a URL."""
    name = located(path)
    copies = Copies()  # whose copy of a URL lasts only as long as this does
    file = copies.local(path)
    if not os.path.isfile(file):
        raise InputError(f"There is no model file {name!r}. Check the path.")
    result, turn = read_file(file, called=repr(name))
    return result if turn is None else Turned(result, turn)


def load_unturned(path: str) -> Result:
    """The contents of a model file, for a command that takes no rotation."""
    scorer = load_scorer(path)
    if isinstance(scorer, Turned):
        raise InputError(
            f"{located(path)!r} holds a rotated or aligned model, which this command does not take. Use a plain one."
        )
    return scorer


def as_bytes(result: Result) -> bytes:
    """The model file of this result."""
    file = io.BytesIO()
    write_model(file, result)
    return file.getvalue()


def from_bytes(contents: bytes) -> Result:
    """The result in a pickled model file."""
    result, _ = read_file(io.BytesIO(contents), "The pickled model")
    return result


# A fresh result holds a sample of the training rows, which must never leave the process, as in a Dask graph. So
# whatever pickles one gets its file.
for _result_class in (Result, CompactResult):
    copyreg.pickle(_result_class, lambda result: (from_bytes, (as_bytes(result),)))
