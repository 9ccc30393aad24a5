"""A refitted model in the coordinates of an earlier one."""

import numpy as np

from pcakit._base import Floats, InputError, counted, listed, warn
from pcakit._model import Model, Result, Rotation, Turn, Turned, effective_rows, plain_result_of, scorer_of, unturned

#: Of the variance of the other model's scores, the shares below which an alignment is refused, and gets a warning.
_TOO_LITTLE, _POOR = 0.8, 0.95
#: Rows for each variable from which a fit serves new rows about as well as its own.
_PLENTY = 20


def _mean_square(model: Result, weights: Floats) -> float:
    """Of ‖z @ weights‖ over the prepared rows z of a fit. The discarded components count as of equal variance."""
    k, d = model.components.shape
    along = np.square(model.components @ weights).sum(axis=1)
    beyond = max(0.0, np.square(weights).sum() - along.sum())
    return float(model.explained_variance @ along + beyond * model.spectrum.tail_variance.sum() / max(d - k, 1))


def _share_kept(model: Result, weights: Floats, error: float) -> float:
    """Of the variance of z @ weights. Without centring, that is less than the mean square, by the mean's part."""
    mean_square = _mean_square(model, weights)
    centre = (model.steps.fill_values - model.mean) / model.scale @ weights
    variance = mean_square - np.square(centre).sum()
    return float(np.clip(1 - error / variance, 0, 1)) if variance > 1e-12 * mean_square else 1.0


def _on_rows_of_fit(model: Result, weights: Floats) -> float:
    """The share that is reproduced of the scores z @ weights, for the rows that the new model was fitted to."""
    lost = weights - model.components.T @ (model.components @ weights)
    return _share_kept(model, weights, _mean_square(model, lost))


def _on_rows_of_other(old: Result, to_old: Floats, lost: Floats, new_mean: Floats) -> float:
    """The same for the old model's rows x, which are new to the other, and whose error is (x − new_mean) @ lost."""
    centre, shift = (old.steps.fill_values - old.mean) @ lost, (old.mean - new_mean) @ lost
    error = _mean_square(old, lost * old.scale[:, None]) + float(shift @ (2 * centre + shift))
    return _share_kept(old, to_old * old.scale[:, None], error)


def _check_enough(model: Result, n_wanted: int, share: float) -> None:
    k, n_rows, d = int(np.count_nonzero(model.explained_variance)), model.n_samples or np.inf, len(model.mean)
    remedy = "Keep more components."
    if n_rows <= d:  # which span only a part of what new rows do
        remedy = (
            f"Fit more than these {counted(int(n_rows), 'row')}, such as the old rows too, and keep more components."
        )
    reproduces = f"{share:.1%} of the variance of the other model's scores"
    if k < n_wanted and share < 1 - 1e-9:
        raise InputError(
            f"{counted(k, 'component')} cannot stand in for the other model's {n_wanted:,}, and would reproduce about "
            f"{reproduces}. {remedy}"
        )
    if share < _TOO_LITTLE:
        raise InputError(f"With {counted(k, 'component')}, new rows would keep only about {reproduces}. {remedy}")
    if share < _POOR:
        warn(f"New rows keep only about {reproduces}, so a search of its index will miss neighbours. {remedy}")


def align(model: Model, other: Model | Rotation) -> Rotation:
    """The affine map of this model's scores that best reproduces the other's, over data like this model's.

    So queries can go through a refitted model, and still meet an index that the other made. A row is rebuilt from its
    scores and scored by the other model, which is the least-squares answer since the residual is uncorrelated with the
    scores. The result has the other's number of components, and has `transform`, `as_affine` and `save`.

    Its `reproduced` is the share of the variance of the other's scores that it gives for new rows. Below 95% there is a
    warning. Below 80%, or with fewer components than the other has, the model is refused.
    """
    result = plain_result_of(model)
    target = scorer_of(other)
    old = unturned(target)
    if odd := sorted(set(result.feature_names) ^ set(old.feature_names)):
        is_unnamed = None in (result.layout.names, old.layout.names) and len(result.mean) == len(old.mean)
        if not is_unnamed:
            raise InputError(f"Only one of the models has {listed(odd, 3)}. Fit both to the same variables.")
    if not result.steps.recodes_like(old.steps) and result.steps.recoding.describe() == old.steps.recoding.describe():
        raise InputError(
            f"The models learnt different constants from their rows, for: {result.steps.recoding.describe()}. No "
            "linear map joins them. Transform the old rows again with the new model instead."
        )
    is_replayable = not any(own.steps.rank or own.steps.bounds for own in (result, old))
    if not is_replayable or not result.steps.recodes_like(old.steps):
        raise InputError(
            "To be aligned, models must normalise their rows alike, and neither may regress out or clip. These have: "
            f"{result.steps.describe()}; and {old.steps.describe()}."
        )
    place = {name: at for at, name in enumerate(result.feature_names)}
    order = np.arange(len(old.mean)) if odd else np.array([place[name] for name in old.feature_names])
    ours, theirs = (own.layout.variants().get("allele") for own in (result, old))
    if ours and theirs and [ours[at] for at in order.tolist()] != list(theirs):
        raise InputError("The models count different alleles. Fit both to files that count the same ones.")
    same = Turn(np.eye(old.n_components), np.zeros(old.n_components), np.sqrt(old.explained_variance), "PC")
    turn = target.turn if isinstance(target, Turned) else same
    to_old = (old.components / old.scale).T @ turn.matrix
    matrix, offset = (result.components * result.scale)[:, order] @ to_old, (result.mean[order] - old.mean) @ to_old
    share = _on_rows_of_fit(result, to_old[np.argsort(order)] * result.scale[:, None])
    if effective_rows(result) < _PLENTY * len(result.mean):
        lost = to_old - (result.components / result.scale)[:, order].T @ matrix
        share = min(share, _on_rows_of_other(old, to_old, lost, result.mean[order]))
    _check_enough(result, len(offset), share)
    return Rotation(model, turn._replace(matrix=matrix, offset=offset + turn.offset, reproduced=share))
