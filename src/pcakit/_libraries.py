"""The message for a library that a light install lacks. Each is imported only where it is first needed.

This module imports no library, and no other package of pcakit.
"""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import ParamSpec, TypeVar

Parameters = ParamSpec("Parameters")
Returned = TypeVar("Returned")

#: By the name that is imported: the name that pip installs, and what pcakit uses the library for.
LIBRARIES = {
    "numpy": ("numpy", "every fit"),
    "scipy": ("scipy", "every fit"),
    "threadpoolctl": ("threadpoolctl", "every fit"),
    "psutil": ("psutil", "every fit"),
    "array_api_compat": ("array-api-compat", "tensors and GPUs"),
    "charset_normalizer": ("charset-normalizer", "the encodings of text files"),
    "fastexcel": ("fastexcel", "reading spreadsheets"),
    "fsspec": ("fsspec", "URLs"),
    "jinja2": ("jinja2", "HTML pages"),
    "matplotlib": ("matplotlib", "figures"),
    "narwhals": ("narwhals", "data frames and dicts"),
    "pandas": ("pandas", "results that are tables, and rows that are dicts"),
    "PIL": ("pillow", "images"),
    "plotly": ("plotly", "the report"),
    "polars": ("polars", "text, names, labels, batches and output files"),
    "pyarrow": ("pyarrow", "Parquet, Arrow and JSON files, and the labels of pandas frames"),
    "rich": ("rich", "progress bars"),
    "sklearn": ("scikit-learn", "pcakit.PCA and LIBSVM files"),
    "typer": ("typer", "its command"),
    "xlsxwriter": ("xlsxwriter", "writing spreadsheets"),
    "xopen": ("xopen", "reading files, which may be compressed"),
}


class AbsentLibraryError(ModuleNotFoundError):
    """A library of the default install is not there. The message says what to install."""


def _explained(error: ModuleNotFoundError) -> ModuleNotFoundError:
    """The error that says what to install, or the same one if it is not about one of `LIBRARIES`."""
    if error.name not in LIBRARIES:
        return error
    package, use = LIBRARIES[error.name]
    message = (
        f"pcakit needs {package} for {use}, and it is not installed. Run: pip install {package}. "
        "Or for all its libraries at once, run in a clone of pcakit: pip install ."
    )
    return AbsentLibraryError(message, name=error.name)


@contextmanager
def importing_libraries() -> Iterator[None]:
    """Surrounds imports, so that one that fails for want of a library says what to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise _explained(error) from None


def naming_absent_libraries(function: Callable[Parameters, Returned]) -> Callable[Parameters, Returned]:
    """Does for a public function what `importing_libraries` does, at less cost for each call."""

    @functools.wraps(function)
    def call(*arguments: Parameters.args, **keywords: Parameters.kwargs) -> Returned:
        try:
            return function(*arguments, **keywords)
        except ModuleNotFoundError as error:
            raise _explained(error) from None

    return call
