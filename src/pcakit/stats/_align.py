"""A refitted model in the coordinates of an earlier one."""

import numpy as np

from pcakit._base import Floats, InputError, Positions, counted, listed, warn
from pcakit._libraries import naming_absent_libraries
from pcakit._model import (
    Model,
    Result,
    Rotation,
    Scorer,
    Turn,
    Turned,
    effective_rows,
    plain_result_of,
    scorer_of,
    unturned,
)
from pcakit._shapes.matching import found_cells, have_same_dims

#: An alignment is refused if it reproduces less than this share of the variance of the old scores.
_REFUSED_SHARE = 0.8
#: It gets a warning if it reproduces less than this share.
_WARNED_SHARE = 0.95
#: A share from this one up is the whole, apart from rounding.
_WHOLE_SHARE = 1 - 1e-9
#: With this many rows for each variable, a fit serves new rows about as well as its training rows.
_AMPLE_ROWS_PER_VARIABLE = 20


@naming_absent_libraries
def align(model: Model, other: Model | Rotation) -> Rotation:
    """Map this model's scores onto another model's, so that a refit can stand in for the model that it replaces.

    Queries can then go through the refitted model, and still search an index that the other one made. The map is the
    affine one that best reproduces the other's scores, over data like this model's. It rebuilds a row from its scores,
    and scores that with the other model. This is the least-squares answer, because the residual is uncorrelated with
    the scores.

    Returns
    -------
    Rotation
        It has as many components as `other`, and the methods `transform`, `as_affine` and `save`. Its `reproduced` is
        the share of the variance of the other's scores that it gives for new rows. Below 95% there is a warning.
        Below 80%, or with fewer components than the other has, the model is refused.
    """
    new = plain_result_of(model)
    target = scorer_of(other)
    old = unturned(target)
    order = _positions_of_old_variables(new, old)
    _check_same_preparation(new, old)
    _check_same_alleles(new, old, order)

    turn = _turn_of(target)
    to_old = (old.components / old.scale).T @ turn.matrix  # takes x − old.mean to the target's scores
    matrix = (new.components * new.scale)[:, order] @ to_old
    offset = (new.mean[order] - old.mean) @ to_old

    share = _share_on_training_rows(new, to_old[np.argsort(order)] * new.scale[:, None])
    if effective_rows(new) < _AMPLE_ROWS_PER_VARIABLE * len(new.mean):
        to_error = to_old - (new.components / new.scale)[:, order].T @ matrix
        share = min(share, _share_on_old_rows(old, to_old, to_error, new.mean[order]))
    _check_share(new, len(offset), share)
    return Rotation(model, turn._replace(matrix=matrix, offset=offset + turn.offset, reproduced=share))


def _positions_of_old_variables(new: Result, old: Result) -> Positions:
    """Where each of the old fit's variables is in the new fit. Variables without names are matched in order."""
    old_shape, new_shape = old.layout.shape, new.layout.shape
    if old_shape is not None and new_shape is not None and have_same_dims(old_shape, new_shape):
        cells = found_cells(old_shape, old.layout.variable_positions(), new_shape).tolist()
        position_of_cell = {cell: position for position, cell in enumerate(new.layout.variable_positions().tolist())}
        if position_of_cell.keys() != set(cells):
            raise InputError("The models differ in their cells. Fit both to the same grid.")
        return np.array([position_of_cell[cell] for cell in cells])
    unshared = sorted(set(new.feature_names) ^ set(old.feature_names))
    if not unshared:
        position_of = {name: position for position, name in enumerate(new.feature_names)}
        return np.array([position_of[name] for name in old.feature_names])
    is_unnamed = None in (new.layout.names, old.layout.names)
    if is_unnamed and len(new.mean) == len(old.mean):
        return np.arange(len(old.mean))
    raise InputError(f"Only one of the models has {listed(unshared, 3)}. Fit both to the same variables.")


def _check_same_preparation(new: Result, old: Result) -> None:
    """Refuse two fits whose prepared rows no affine map joins."""
    recode_alike = new.steps.recodes_like(old.steps)
    if not recode_alike and new.steps.recoding.describe() == old.steps.recoding.describe():
        raise InputError(
            f"The models learnt different constants from their rows, for: {new.steps.recoding.describe()}. No "
            "linear map joins them. Transform the old rows again with the new model instead."
        )
    regresses_or_clips = any(steps.rank or steps.bounds for steps in (new.steps, old.steps))
    if regresses_or_clips or not recode_alike:
        raise InputError(
            "To be aligned, models must normalise their rows alike, and neither may regress out or clip. These have: "
            f"{new.steps.describe()}; and {old.steps.describe()}."
        )


def _check_same_alleles(new: Result, old: Result, order: Positions) -> None:
    new_alleles = new.layout.variants().get("allele")
    old_alleles = old.layout.variants().get("allele")
    if not new_alleles or not old_alleles:
        return
    if [new_alleles[position] for position in order.tolist()] != list(old_alleles):
        raise InputError("The models count different alleles. Fit both to files that count the same ones.")


def _turn_of(scorer: Scorer) -> Turn:
    """The map from a fit's own scores to the scorer's, which is the identity unless it is rotated or aligned."""
    if isinstance(scorer, Turned):
        return scorer.turn
    k = scorer.n_components
    return Turn(matrix=np.eye(k), offset=np.zeros(k), deviations=np.sqrt(scorer.explained_variance), prefix="PC")


def _mean_square(result: Result, weights: Floats) -> float:
    """The mean of ‖z @ weights‖² over a fit's prepared rows z. Its discarded components count as of equal variance."""
    k, d = result.components.shape
    along = np.square(result.components @ weights).sum(axis=1)
    beyond = max(0.0, np.square(weights).sum() - along.sum())
    of_kept = result.explained_variance @ along
    of_discarded = beyond * result.spectrum.tail_variance.sum() / max(d - k, 1)
    return float(of_kept + of_discarded)


def _share_reproduced(result: Result, weights: Floats, error: float) -> float:
    """The share of the variance of z @ weights that a map with this mean squared error reproduces."""
    mean_square = _mean_square(result, weights)
    # Without centring, the variance is less than the mean square, by the mean's part.
    mean = (result.steps.fill_values - result.mean) / result.scale @ weights
    variance = mean_square - np.square(mean).sum()
    if variance > 1e-12 * mean_square:
        return float(np.clip(1 - error / variance, 0, 1))
    return 1.0


def _share_on_training_rows(new: Result, weights: Floats) -> float:
    """The share of the variance of z @ weights that the new fit's components reproduce, over its training rows z."""
    to_error = weights - new.components.T @ (new.components @ weights)
    return _share_reproduced(new, weights, _mean_square(new, to_error))


def _share_on_old_rows(old: Result, to_old: Floats, to_error: Floats, new_mean: Floats) -> float:
    """The share of the old scores' variance that is reproduced over the old fit's rows, which the new fit has not seen.

    The error of a row x is (x − new_mean) @ to_error.
    """
    centre = (old.steps.fill_values - old.mean) @ to_error
    shift = (old.mean - new_mean) @ to_error
    error = _mean_square(old, to_error * old.scale[:, None]) + float(shift @ (2 * centre + shift))
    return _share_reproduced(old, to_old * old.scale[:, None], error)


def _check_share(new: Result, n_wanted: int, share: float) -> None:
    """Refuse, or warn of, an alignment that reproduces too small a share of the `n_wanted` old scores."""
    k = int(np.count_nonzero(new.explained_variance))
    remedy = "Keep more components."
    if new.n_samples and new.n_samples <= len(new.mean):  # so few rows span only a part of what new rows do
        rows = counted(int(new.n_samples), "row")
        remedy = f"Fit more than these {rows}, such as the old rows too, and keep more components."
    reproduced = f"{share:.1%} of the variance of the other model's scores"
    if k < n_wanted and share < _WHOLE_SHARE:
        raise InputError(
            f"{counted(k, 'component')} cannot stand in for the other model's {n_wanted:,}, and would reproduce about "
            f"{reproduced}. {remedy}"
        )
    if share < _REFUSED_SHARE:
        raise InputError(f"With {counted(k, 'component')}, new rows would keep only about {reproduced}. {remedy}")
    if share < _WARNED_SHARE:
        warn(f"New rows keep only about {reproduced}, so a search of its index will miss neighbours. {remedy}")
