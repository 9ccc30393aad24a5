"""`annotate`: PCA written into an AnnData object, where scanpy looks for it."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pcakit._base import Array, InputError, count_or_share, using_threads, warn
from pcakit._findings import give
from pcakit._fit import fit_job, open_job
from pcakit._formats import is_anndata
from pcakit._formats.cells.table import from_anndata
from pcakit._job import Options
from pcakit._job.options import options_of_fit
from pcakit._model import Model, score_runs
from pcakit._options.clashes import ANNOTATE, MASKED, refuse_clashes
from pcakit._prepare import adjust
from pcakit._sources import Table, choose_variables, nearest


class _Default(str):
    """Tells the default from the same name when it is given."""


_MASK = _Default("highly_variable")


def annotate(
    adata: Any,
    n_components: int | float | None = 50,
    *,
    layer: str | None = None,
    key_added: str | None = None,
    mask_var: str | ArrayLike | None = _MASK,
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
    if not is_anndata(adata):
        raise TypeError(f"annotate takes an AnnData object, not a {type(adata).__name__}. For other data, use fit.")
    if adata.is_view and adata.isbacked:
        raise InputError("A view of a backed AnnData cannot be written to. Use its .to_memory(), or pcakit.fit.")
    if key_added is not None and not (isinstance(key_added, str) and key_added):
        raise InputError(f"key_added must be a name, not {key_added!r}.")
    is_default = mask_var is _MASK
    if mask_var is not None and not is_default:
        refuse_clashes({**fit_options, MASKED: True})
        fit_options["top_variable"] = None  # in place of a preset's
    options, n_components = options_of_fit(adata, fit_options, {ANNOTATE: True}), count_or_share(n_components)
    most = max(1, adata.n_obs - 1)
    wanted = min(n_components, most) if isinstance(n_components, int) and n_components > most else n_components
    options = replace(options, n_components=wanted, up_to_count=True)
    masked = mask_var is not None and options.columns is None and options.steps.n_selected is None
    masked = masked and not (is_default and _MASK not in adata.var)
    reads_labels = isinstance(options.weights, str) or options.steps.reads_labels
    table = from_anndata(adata, layer, reads_labels)
    table.amend_origin(field=replace(table.origin.field, n_marked=0))  # the mask is followed here
    if masked:
        options = _masked(options, table, mask := _mask(adata, mask_var))
        mask_var = str(mask_var) if isinstance(mask_var, str) else mask
    job = open_job(table, options)
    model = fit_job(job).result
    give(model.findings)
    with using_threads(options.threads):
        (run,) = score_runs(model, table, beside=job.options.steps.beside)
    layout, components = model.layout, np.zeros((adata.n_vars, model.n_components))
    components[layout.variable_positions()] = model.components.T
    keys = ("X_pca", "PCs", "pca") if key_added is None else (key_added,) * 3
    adata.obsm[keys[0]], adata.varm[keys[1]] = run.numbers, components
    selected = {"use_highly_variable": masked and str(mask_var) == _MASK, "mask_var": mask_var if masked else None}
    params = {"zero_center": options.steps.is_centred} | selected | ({} if layer is None else {"layer": layer})
    adata.uns[keys[2]] = {
        "params": params | {"steps": model.steps.describe()},
        "variance": model.explained_variance.copy(),
        "variance_ratio": model.explained_variance_ratio,
    }
    if key_added is None and (model.steps.not_affine or model.steps.scale_rule != "none"):
        warn(
            f"The cells were prepared ({model.steps.describe()}), and X was not, so X times varm['PCs'] is not their "
            "scores, and sc.tl.ingest would misplace a query. Map one with the returned model: model.transform(query)."
        )
    return Model(model)


def _mask(adata: Any, given: Any) -> Array:
    if isinstance(given, str) and given not in adata.var:
        raise InputError(f"mask_var: var has no column {given!r}. {nearest(given, list(map(str, adata.var)))}")
    if hasattr(given, "reindex") and not given.index.equals(adata.var_names) and given.index.dtype.kind not in "iu":
        if not given.index.is_unique:
            raise InputError(
                "mask_var repeats a gene's name, and is not in the order of var. Give an array in that order."
            )
        given = given.reindex(adata.var_names)
    mask, called = np.asarray(adata.var[given] if isinstance(given, str) else given), "mask_var"
    called = f"var[{given!r}]" if isinstance(given, str) else called
    if mask.shape != (adata.n_vars,) or not all(isinstance(own, bool) for own in mask.tolist()) or not mask.any():
        raise InputError(
            f"{called} must be True for some of the {adata.n_vars:,} genes and False for the rest. Mend it."
        )
    return mask.astype(bool)


def _masked(options: Options, table: Table, mask: Array) -> Options:
    if options.steps.normalises:  # which needs every gene
        side_columns = options.steps.side_columns(table)
        keep = np.flatnonzero(mask[choose_variables(table, None, options.exclude, side_columns)])
        return replace(options, steps=adjust.selecting(options.steps, keep))
    return replace(options, columns=[table.name(gene) for gene in np.flatnonzero(mask).tolist()])
