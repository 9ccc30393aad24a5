"""`annotate`: PCA written into an AnnData object, where scanpy looks for it."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pcakit._base import Array, InputError, count_or_share, using_threads, warn
from pcakit._findings import give
from pcakit._fit import fit_job, open_job
from pcakit._formats import is_anndata
from pcakit._formats.cells.readers import from_anndata
from pcakit._job import Options
from pcakit._job.options import options_of_fit
from pcakit._libraries import naming_absent_libraries
from pcakit._model import Model, Result, score_runs
from pcakit._options.clashes import ANNOTATE, MASKED, refuse_clashes
from pcakit._prepare import adjust
from pcakit._sources import Table, choose_variables, nearest


class _Default(str):
    """A default value, which can be told from the same text when a user gives it."""


_DEFAULT_MASK = _Default("highly_variable")


@naming_absent_libraries
def annotate(
    adata: Any,
    n_components: int | float | None = 50,
    *,
    layer: str | None = None,
    key_added: str | None = None,
    mask_var: str | ArrayLike | None = _DEFAULT_MASK,
    **fit_options: Any,
) -> Model:
    """In place of `scanpy.pp.pca`: fit the cells, and fill `obsm["X_pca"]`, `varm["PCs"]` and `uns["pca"]`.

    The matrix itself is not changed. Returns the model, with its accuracy and notes.

    Parameters
    ----------
    adata : AnnData, in memory or backed
    n_components : int or float
        A count, which is lowered if the data are too small for it, or a share of the variance.
    layer : str, optional
        The layer to use in place of `X`.
    key_added : str, optional
        The one key to use in `obsm`, `varm` and `uns`.
    mask_var : a column of `var`, a boolean for each gene, or None
        The genes to use. The default applies if that column is there and nothing else chooses genes. The others still
        count towards a cell's total in `normalize`, and their rows of "PCs" are 0.
    **fit_options
        Those of `pcakit.fit`.
    """
    _check_target(adata, key_added)
    options = _options(adata, n_components, mask_var, fit_options)
    is_masked = _is_masked(adata, mask_var, options)

    reads_labels = isinstance(options.weights, str) or options.steps.reads_labels
    table = from_anndata(adata, layer, reads_labels)
    table.amend_origin(field=replace(table.origin.field, n_marked=0))  # the mask is followed here
    recorded_mask: str | Array | None = None
    if is_masked:
        mask = _checked_mask(adata, mask_var)
        options = _with_mask(options, table, mask)
        recorded_mask = str(mask_var) if isinstance(mask_var, str) else mask

    job = open_job(table, options)
    result = fit_job(job).result
    give(result.findings)
    with using_threads(options.threads):
        (run,) = score_runs(result, table, beside=job.options.steps.beside)

    _store(adata, key_added, result, run.numbers, _params(options, result, recorded_mask, layer))
    if key_added is None and (result.steps.not_affine or result.steps.scale_rule != "none"):
        warn(
            f"The cells were prepared ({result.steps.describe()}), and X was not, so X times varm['PCs'] is not their "
            "scores, and sc.tl.ingest would misplace a query. Map one with the returned model: model.transform(query)."
        )
    return Model(result)


def _check_target(adata: Any, key_added: str | None) -> None:
    """Refuses an object that cannot be written to, and a key that cannot be written under."""
    if not is_anndata(adata):
        raise TypeError(f"annotate takes an AnnData object, not a {type(adata).__name__}. For other data, use fit.")
    if adata.is_view and adata.isbacked:
        raise InputError("A view of a backed AnnData cannot be written to. Use its .to_memory(), or pcakit.fit.")
    if key_added is not None and not (isinstance(key_added, str) and key_added):
        raise InputError(f"key_added must be a name, not {key_added!r}.")


def _options(adata: Any, n_components: int | float | None, mask_var: Any, fit_options: dict[str, Any]) -> Options:
    """The checked options of the fit, with a count that the number of cells allows."""
    if mask_var is not None and mask_var is not _DEFAULT_MASK:
        refuse_clashes({**fit_options, MASKED: True})
        fit_options = fit_options | {"top_variable": None}  # in place of a preset's
    options = options_of_fit(adata, fit_options, {ANNOTATE: True})
    count = count_or_share(n_components)
    if isinstance(count, int):
        count = min(count, max(1, adata.n_obs - 1))
    return replace(options, n_components=count, up_to_count=True)


def _is_masked(adata: Any, mask_var: Any, options: Options) -> bool:
    """Whether `mask_var` chooses the genes. It does not if an option does, or if it is the default and not in `var`."""
    if mask_var is None or options.columns is not None or options.steps.n_selected is not None:
        return False
    return mask_var is not _DEFAULT_MASK or _DEFAULT_MASK in adata.var


def _checked_mask(adata: Any, mask_var: Any) -> Array:
    """A boolean for each gene, in the order of `var`."""
    if isinstance(mask_var, str):
        if mask_var not in adata.var:
            raise InputError(
                f"mask_var: var has no column {mask_var!r}. {nearest(mask_var, list(map(str, adata.var)))}"
            )
        mask = np.asarray(adata.var[mask_var])
        subject = f"var[{mask_var!r}]"
    else:
        mask = np.asarray(_in_order_of_genes(adata, mask_var))
        subject = "mask_var"

    has_right_shape = mask.shape == (adata.n_vars,)
    if not (has_right_shape and all(isinstance(entry, bool) for entry in mask.tolist()) and mask.any()):
        raise InputError(
            f"{subject} must be True for some of the {adata.n_vars:,} genes and False for the rest. Mend it."
        )
    return mask.astype(bool)


def _in_order_of_genes(adata: Any, mask: Any) -> Any:
    """A pandas series with genes' names is put in the order of `var`. Anything else is taken by position."""
    if not hasattr(mask, "reindex") or mask.index.equals(adata.var_names) or mask.index.dtype.kind in "iu":
        return mask
    if not mask.index.is_unique:
        raise InputError("mask_var repeats a gene's name, and is not in the order of var. Give an array in that order.")
    return mask.reindex(adata.var_names)


def _with_mask(options: Options, table: Table, mask: Array) -> Options:
    """The options with only these genes as variables."""
    if options.steps.recoding.reads_whole_rows:  # which needs every gene, so they are selected after it
        side_columns = options.steps.side_columns(table)
        candidates = choose_variables(table, None, options.exclude, side_columns)
        return replace(options, steps=adjust.selecting(options.steps, np.flatnonzero(mask[candidates])))
    return replace(options, columns=[table.name(gene) for gene in np.flatnonzero(mask).tolist()])


def _params(options: Options, result: Result, mask_var: str | Array | None, layer: str | None) -> dict[str, Any]:
    """The record of how the fit was made, under scanpy's keys, with our steps added."""
    params: dict[str, Any] = {
        "zero_center": options.steps.is_centred,
        "use_highly_variable": isinstance(mask_var, str) and mask_var == _DEFAULT_MASK,
        "mask_var": mask_var,
    }
    if layer is not None:
        params["layer"] = layer
    params["steps"] = result.steps.describe()
    return params


def _store(adata: Any, key_added: str | None, result: Result, scores: Array, params: dict[str, Any]) -> None:
    """Writes the scores to `obsm`, the components to `varm`, and the variances and `params` to `uns`."""
    components = np.zeros((adata.n_vars, result.n_components))
    components[result.layout.variable_positions()] = result.components.T
    adata.obsm[key_added or "X_pca"] = scores
    adata.varm[key_added or "PCs"] = components
    adata.uns[key_added or "pca"] = {
        "params": params,
        "variance": result.explained_variance.copy(),
        "variance_ratio": result.explained_variance_ratio,
    }
