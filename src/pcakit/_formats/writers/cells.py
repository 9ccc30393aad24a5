"""A table of results as an `.h5ad`, with scores where scanpy looks for them."""

import shutil
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
import polars as pl

from pcakit._base import Floats, needs_extra
from pcakit._base.silence import silenced
from pcakit._sources import distinct


class Axes(NamedTuple):
    """What a file of scores says of their model. A rotated or aligned one has no components to give."""

    variables: Sequence[str]
    components: Floats | None = None
    variances: Floats | None = None
    shares: Floats | None = None


def check_can_write(name: str) -> None:
    try:
        import anndata  # noqa: F401
    except ImportError:
        raise needs_extra(repr(name), "bio") from None


def write_h5ad(file: IO[bytes], frames: Iterable[pl.DataFrame], names: Sequence[str], axes: Axes | None) -> None:
    """Writes frames of any row names, the numbers `names`, and then labels. Without `axes`, the numbers become X."""
    import anndata
    import pandas as pd

    frame = pl.concat(frames, how="vertical_relaxed")
    numbers = np.column_stack([frame[name].to_numpy() for name in names])
    with silenced():  # about names that repeat, which are the data's own
        obs = _as_obs(frame.drop(names), has_row_names=frame.columns[0] != names[0], n_rows=len(frame))
        if axes is None:
            adata = anndata.AnnData(numbers, obs, pd.DataFrame(index=list(names)))
            are_scores = names[0] in ("PC1", "RC1") and obs.index.name != "variable"
            if are_scores:  # which came without their model
                adata.obsm["X_pca"] = numbers
        else:
            adata = anndata.AnnData(None, obs, pd.DataFrame(index=list(axes.variables)), obsm={"X_pca": numbers})
            if axes.components is not None:
                adata.varm["PCs"] = axes.components.T.copy()
                adata.uns["pca"] = {"variance": axes.variances, "variance_ratio": axes.shares}
        with tempfile.TemporaryDirectory(prefix="pcakit-") as scratch:  # HDF5 reads what it writes
            draft = Path(scratch, "scores.h5ad")
            adata.write_h5ad(draft)
            with draft.open("rb") as finished:
                shutil.copyfileobj(finished, file)


def _as_obs(frame: pl.DataFrame, has_row_names: bool, n_rows: int) -> Any:
    """A frame of any row names and then labels, as the pandas frame that AnnData keeps of its rows."""
    import pandas as pd

    # In HDF5 a slash would begin a group, and AnnData keeps the name "_index" for itself.
    safe_names = ["index" if name in ("", "_index") else name.replace("/", "_") for name in frame.columns]
    keys = distinct(safe_names)[0]
    columns = dict(zip(keys, frame.get_columns(), strict=True))
    if has_row_names:
        row_names = _texts(columns.pop(keys[0]))
        index = pd.Index([name or "" for name in row_names], dtype=object, name=keys[0])
    else:
        index = pd.Index([str(row) for row in range(n_rows)], dtype=object)
    return pd.DataFrame({key: _as_column(series) for key, series in columns.items()}, index)


def _texts(series: pl.Series) -> list[str | None]:
    return [None if value is None else str(value) for value in series.to_list()]


def _as_column(series: pl.Series) -> Any:
    """A label's values for `obs`. Whatever is no number becomes a category, by which scanpy colours and groups."""
    import pandas as pd

    is_complete_flag = series.dtype == pl.Boolean and not series.null_count()
    if series.dtype.is_float() or series.dtype.is_integer() or is_complete_flag:
        return series.to_numpy()
    return pd.Series(_texts(series), dtype=object).astype("category").array
