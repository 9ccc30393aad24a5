"""`annotate`: PCA written into an AnnData object, where scanpy looks for it."""

from dataclasses import replace
from typing import Any

import numpy as np

from pcakit._base import Array, InputError, using_threads
from pcakit._fit import Options, options_of_fit
from pcakit._fit.fit import fit_job, open_job
from pcakit._formats import is_anndata
from pcakit._formats.cells.table import from_anndata
from pcakit._model import Model
from pcakit._prepare import Select
from pcakit._sources import Table, choose_variables

_MASK = "highly_variable"


def annotate(
    adata: Any, n_components: int | float | None = 50, *, layer: str | None = None, **fit_options: Any
) -> Model:
    """In place of `scanpy.pp.pca`: fit the cells, and fill `obsm["X_pca"]`, `varm["PCs"]` and `uns["pca"]`.

    The matrix itself is not changed. Returns the model, with its accuracy and notes.

    Parameters
    ----------
    adata : AnnData, in memory or backed
        If `var` has "highly_variable", only those genes are used, unless you give `columns` or `top_variable`.
        The other genes still count towards a cell's total in `normalize`, and their rows of "PCs" are 0.
    n_components : int or float
        A count, which is lowered if the data are too small for it, or a share of the variance.
    layer : str, optional
        The layer to use in place of `X`.
    **fit_options
        Those of `pcakit.fit`.
    """
    if not is_anndata(adata):
        raise TypeError(f"annotate takes an AnnData object, not a {type(adata).__name__}. For other data, use fit.")
    if adata.is_view and adata.isbacked:
        raise InputError("A view of a backed AnnData cannot be written to. Use its .to_memory(), or pcakit.fit.")
    options = options_of_fit(adata, fit_options)
    most = max(1, adata.n_obs - 1)
    wanted = min(n_components, most) if isinstance(n_components, int) and n_components > most else n_components
    options = replace(options, n_components=wanted, up_to_count=True)
    masked = _MASK in adata.var and options.columns is None and not options.steps.get(Select)
    reads_labels = isinstance(options.weights, str) or any(step.reads_labels for step in options.steps)
    table = from_anndata(adata, layer, reads_labels)
    if masked:
        mask = adata.var[_MASK]
        if mask.dtype.kind != "b" or mask.isna().any() or not mask.any():
            raise InputError(f"var[{_MASK!r}] must be True for some genes and False for the rest. Mend or delete it.")
        options = _masked(options, table, mask.to_numpy(bool))
    job = open_job(table, options)
    model, _ = fit_job(job)
    with using_threads(options.threads):
        (run,) = model._scores(table, False, beside=job.options.steps.beside)
    layout, components = model._layout, np.zeros((adata.n_vars, model.n_components))
    components[layout.variable_positions()] = model.components.T
    adata.obsm["X_pca"], adata.varm["PCs"] = run.numbers, components
    selected = {"use_highly_variable": masked, "mask_var": _MASK if masked else None}
    adata.uns["pca"] = {
        "params": {"zero_center": options.steps.centre.is_on} | selected | ({} if layer is None else {"layer": layer}),
        "variance": model.explained_variance.copy(),
        "variance_ratio": model.explained_variance_ratio,
    }
    return model


def _masked(options: Options, table: Table, mask: Array) -> Options:
    if any(step.by_row for step in options.steps.recoding):  # which needs every gene
        side_columns = [column for step in options.steps for column in step.side_columns(table)]
        keep = np.flatnonzero(mask[choose_variables(table, None, options.exclude, side_columns)])
        return replace(options, steps=options.steps.having(Select(len(keep), keep)))
    return replace(options, columns=[table.name(gene) for gene in np.flatnonzero(mask).tolist()])
