"""The estimate as an explicit matrix, in which each pair has the share of its own lines."""

from dataclasses import replace
from operator import iadd
from typing import NamedTuple

import numpy as np

from pcakit._base import COLUMNS, ROWS, Array, Axis, Floats, tuning
from pcakit._blocks import Block
from pcakit._fit.variants.gaps.definite import made_definite
from pcakit._fit.variants.gaps.table import GappyTable
from pcakit._operator import Gram, PreparedMatrix
from pcakit._operator.gram import observed_shares
from pcakit._solvers.linalg import orthonormal

#: A pair is taken at its word once it shares this many lines, or this part of all the lines.
_TRUSTED_LINES = 10
_TRUSTED_SHARE = 0.25
#: The ridge of the regression that infers a pair from other places, for as many such places as there are lines.
_RIDGE = 5
#: The rows that are made dense at a time.
_STRIP_ROWS = 256


class Estimate(NamedTuple):
    """The Gram matrix that the whole table would have given, and how well it is known."""

    gram: Gram
    #: How many times as large an entry's squared error is as without gaps.
    thinning: float
    #: The pairs of variables, a row each, whose shared rows say nothing of their correlation.
    unknown: Array


class PairSums(NamedTuple):
    """Sums whose entry (i, j) is over the rows that have both variables, and about those rows' own means."""

    weight: Floats
    squares: Floats  # of variable i
    products: Floats


def pair_sums(unfilled: PreparedMatrix) -> PairSums:
    """The sums of every pair of variables, in one pass over a matrix that still has its gaps."""
    d = len(unfilled.mean)
    shift = unfilled.shift(single=False)

    def add(state: Floats, block: Block) -> None:
        weight, sums, squares, products = state
        piece = unfilled.piece(replace(block, weights=None), shift, single=False)
        first = 0
        for strip in piece.dense_strips(_STRIP_ROWS):
            present = (~np.isnan(strip)).astype(float)
            z = np.fmax(np.fmin(strip, 0), strip)  # 0 in the gaps, since these pass over NaN; and quicker than np.where
            weighted_z = z
            weighted = present
            if block.weights is not None:
                weights = block.weights[first : first + len(z), None]
                weighted_z = z * weights
                weighted = present * weights
            weight += present.T @ weighted
            sums += z.T @ weighted
            squares += (z * z).T @ weighted
            products += z.T @ weighted_z
            first += len(z)

    state_bytes = 5 * 8 * d * d  # the four sums, and one product
    weight, sums, squares, products = unfilled.reader.fold(ROWS, lambda: np.zeros((4, d, d)), add, iadd, state_bytes)
    means = sums / np.where(weight > 0, weight, 1)
    about_mean = squares - sums * means
    return PairSums(
        weight=weight,
        squares=np.where(about_mean > 1e-12 * squares, about_mean, 0),
        products=products - sums * means.T,
    )


def from_correlations(table: GappyTable) -> Estimate:
    """An estimate in which each correlation is that of the rows that have both variables, by their own moments.

    Its error falls with 1 − r², so in a short table it leaves the small components of collinear variables far more
    exact than a covariance does.
    """
    sums = pair_sums(replace(table.filled, reader=table.unfilled))
    roots = np.sqrt(sums.squares)
    sizes = roots * roots.T
    shares = np.where(sizes > 0, sums.weight / table.moments.survey.weight, 0)
    correlations = (sums.products + sums.products.T) / np.where(sizes > 0, 2 * sizes, np.inf)
    np.fill_diagonal(correlations, 1)
    deviation = np.sqrt(table.variance)
    gram = Gram(correlations * deviation * deviation[:, None], table.variance, rounding=0.0)
    return _finished(table, COLUMNS, gram, shares)


def from_likelihood(table: GappyTable, correlations: Floats, shares: Floats) -> Estimate:
    """The estimate with these correlations, which go with the table's variances and need no mending."""
    deviation = np.sqrt(table.variance)
    gram = Gram(correlations * deviation * deviation[:, None], table.variance, rounding=0.0)
    return _finished(table, COLUMNS, gram, shares.copy())


def from_shares(table: GappyTable, side: Axis, single: bool, rough_shares: bool) -> Estimate:
    """ZᵀZ or ZZᵀ, with each entry over the share of the lines that have both its places. It takes two Gram sums.

    `rough_shares` are summed in float32, which is exact unless the lines have weights.
    """
    shares = _pair_shares(table, side, rough_shares)
    gram = table.filled.gram(side, single)
    divisors = shares if shares.all() else np.where(shares > 0, shares, np.inf)
    gram.matrix /= divisors
    gram.magnitude = gram.magnitude / divisors.min(axis=1)
    del divisors  # which may be as large as the matrix
    if side == COLUMNS:
        np.fill_diagonal(gram.matrix, table.variance)
    return _finished(table, side, gram, shares)


def _pair_shares(table: GappyTable, side: Axis, single: bool) -> Floats:
    """The share of the lines that have both places i and j."""
    lacking_both = table.lacking(side, single)
    shares = observed_shares(lacking_both.matrix)
    rounding = 1e-6 if lacking_both.single else 1e-12
    if shares.min() < rounding:
        shares[shares < rounding] = 0
    return shares


def _finished(table: GappyTable, side: Axis, gram: Gram, shares: Floats) -> Estimate:
    """The estimate, with the pairs mended that share too few lines, and with the mean that the model leaves in.

    `gram` and `shares` are too large to copy, and are used up in place.
    """
    varies = gram.matrix.diagonal() > 0
    if not varies.all():
        shares[~varies] = shares[:, ~varies] = 1
    np.fill_diagonal(shares, 1)
    enough = min(_TRUSTED_LINES / table.n_lines(side), _TRUSTED_SHARE)
    unknown = np.zeros((0, 2), np.intp)
    if shares.min() < enough:
        _infer_scarce_pairs(gram.matrix, np.minimum(shares / enough, 1), table.n_lines(side))
        if side == COLUMNS:
            unknown = np.argwhere(np.triu(shares == 0))

    thinning = _thinning(shares, enough, n_varying=int(varies.sum()))

    if side == ROWS:
        _centre_rows(table, gram)
    elif len(shares) <= tuning.MENDED_ORDER:
        gram.matrix = made_definite(gram.matrix)
    if table.offset.any():
        left, right = offset_terms(table, side)
        gram.matrix += left.T @ right
        gram.magnitude = gram.magnitude + np.abs(left * right).sum(axis=0)
    return Estimate(gram=gram, thinning=thinning, unknown=unknown)


def _thinning(shares: Floats, enough: float, n_varying: int) -> float:
    """The mean of 1 / share over the pairs that vary, with no share below `enough`. It overwrites `shares`."""
    np.maximum(shares, enough, out=shares)
    reciprocals = np.reciprocal(shares, out=shares)
    excess = reciprocals.sum() - len(reciprocals) ** 2  # every other entry is 1, and adds nothing to this
    return float(1 + excess / max(1, n_varying * (n_varying - 1)))


def _infer_scarce_pairs(matrix: Floats, trust: Floats, n_lines: float) -> None:
    """Moves each entry, as far as it is not trusted, to what it would be if the two were related only through others.

    Those others K are places that are trusted with one another. The entry is then R_iK R_KK⁻¹ R_Kj.
    """
    deviation = np.sqrt(matrix.diagonal())
    inverse = 1 / np.where(deviation > 0, deviation, np.inf)
    correlations = np.clip(matrix * inverse * inverse[:, None], -1, 1) * trust
    is_scarce = (trust < 1).any(axis=1)
    scarce = np.flatnonzero(is_scarce)
    links = np.flatnonzero(~is_scarce)
    among = np.ix_(scarce, scarce)
    inferred = correlations[among]
    if len(links):
        values, axes = np.linalg.eigh(correlations[np.ix_(links, links)])
        # A negative eigenvalue shows how large the errors are, and none below that is believed.
        ridge = _RIDGE * len(links) / n_lines + max(0, -2 * values[0])
        through = correlations[np.ix_(scarce, links)] @ axes / np.sqrt(values + ridge)
        inferred += (1 - trust[among]) * np.clip(through @ through.T, -1, 1)
    matrix[among] = inferred * deviation[scarce] * deviation[scarce, None]


def _centre_rows(table: GappyTable, gram: Gram) -> None:
    """Centres ZZᵀ once more, in place, since each variable was centred over rows of its own.

    Its trace then becomes the total variance.
    """
    matrix = gram.matrix
    unit = table.root_weights / np.linalg.norm(table.root_weights)
    # (I − u uᵀ) G (I − u uᵀ) = G − u hᵀ − h uᵀ, with h = G u − u (uᵀG u) / 2.
    image = matrix @ unit
    half = image - unit * (image @ unit) / 2
    matrix -= np.column_stack([unit, half]) @ np.vstack([half, unit])
    trace = matrix.trace()
    term = table.filled.term
    if term:  # along the covariates, the same cause leaves a negative part that is no variance
        basis = orthonormal(np.asarray(term.rows) * table.root_weights)
        trace -= min(0, np.vdot(basis @ matrix, basis))
    if trace > 0:
        gram.rescale(np.full(len(matrix), np.sqrt(table.variance.sum() / trace)))


def offset_terms(table: GappyTable, side: Axis) -> tuple[Floats, Floats]:
    """The factors of leftᵀ right, which the mean m of an uncentred model adds to give the Gram matrix of Z + √w mᵀ."""
    mean = table.offset[None]
    if side == COLUMNS:
        return mean, table.moments.survey.weight * mean
    roots, shares = table.root_weights, table.row_shares
    # With r = √w, the mean adds r hᵀ + h rᵀ, where h = Z m + r mᵀm / 2.
    # Each row's Z m is estimated from its observed share, and is centred again, as the whole Z m would be.
    product = table.filled.carry(ROWS, mean, single=False)[0] / np.where(shares > 0, shares, np.inf)
    half = product + roots * (np.square(mean).sum() / 2 - (product @ roots) / (roots @ roots))
    return np.vstack([roots, half]), np.vstack([half, roots])
