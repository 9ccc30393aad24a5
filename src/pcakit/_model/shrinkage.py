"""How far new rows fall short of the training rows' scores in wide data, and its correction.

Each component leans toward the training rows' own noise, which adds to their scores and not to a new row's.
"""

import numpy as np

from pcakit._base import Floats, some
from pcakit._findings import Finding, advise, note
from pcakit._model.gaps.completion import call_rate
from pcakit._model.result import Result
from pcakit._model.spectrum import effective_rows, nodes, noise_edge

#: With fewer variables, and at least twice as many rows, there is no shrinkage to speak of.
_FEW_VARIABLES = 100
#: The share of their size below which new scores get a note.
_NOTED = 0.9
#: How far above the largest variance of noise a component stands clear of it.
_CLEAR = 1.1
#: A component is noise if new rows vary along it by less than this many times an average variable's variance.
_NOISE = 3
#: The chances that an unrelated sample lies so far out, from which it starts to count as a relative, and counts fully.
_CHANCES = 0.05, 0.002
#: About the most cells in a batch of the small matrices that are factorised.
_BATCH_CELLS = 1 << 21


def gains(result: Result) -> Floats:
    """By what factor the training scores exceed a new row's, on each component.

    It is λ m(λ), with m the Stieltjes transform of the rows' spectrum (Dey and Lee, Journal of Multivariate Analysis
    173, 2019), taken just off the real axis so that it also holds among the noise.
    """
    k, d = result.components.shape
    n = effective_rows(result)
    is_narrow = d < _FEW_VARIABLES and n >= 2 * d
    if is_narrow or not 2 < n < np.inf or not result.total_variance:
        return np.ones(k)

    values, counts = nodes(result)
    kept = values[:k, None]
    edge = max(noise_edge(result), values[k:].max(initial=0))
    # How close neighbours above the noise move one another is of a lower order, and depends on the row.
    others = np.minimum(values, np.maximum(edge, 0.7 * kept))
    off_axis = np.where(kept > 0, kept, 1) * complex(1, n ** (-2 / 3))
    terms = counts * others / (off_axis - others)
    np.fill_diagonal(terms, 0)
    gain = np.abs(1 + terms.sum(axis=1) / n)

    # New rows vary along any direction by at least the noise of a variable.
    total_noise = counts @ np.minimum(values, edge)
    max_gain = np.sqrt(kept[:, 0] * d / (total_noise or np.inf))
    return np.asarray(np.clip(gain, 1, np.maximum(1, max_gain)))


def on_shrinkage(result: Result) -> list[Finding]:
    """A note, if new rows' scores shrink much on any component of a wide model."""
    if result.members:  # it places new rows by itself
        return []
    if effective_rows(result) >= 2 * len(result.mean) and "alleles" not in result.layout.traits:
        return []
    shares = 1 / gains(result)
    shrunk = np.flatnonzero((shares < _NOTED) & (result.explained_variance > 0))
    if not len(shrunk):
        return []
    sizes = some([f"{shares[component]:.2f} on PC{component + 1}" for component in shrunk], 3)
    message = (
        "With so many variables for each row of the fit, new rows score only a part of what training rows like them "
        f"do: about {sizes}."
    )
    return [note("shrinkage", message, advise("To compare the two, transform the new rows with", unbiased=True))]


def unshrunk(result: Result, scores: Floats, distances: Floats) -> Floats:
    """New rows' scores with their shrinkage undone. `distances` are their squared distances from the components.

    Each component that is augmented costs the others about 1/n of their correction, so only the leading ones are. The
    rest take a typical row's gain.
    """
    gain = gains(result)
    n = effective_rows(result)
    variances = result.explained_variance
    corrected = scores * gain

    k = 0
    if (gain > 1).any():
        n_clear = int(np.sum(variances > _CLEAR * noise_edge(result)))
        k = min(n_clear, max(2, int(n / 100)))
    typical_distance = result.total_variance * (1 + 1 / n) - (variances / gain**2)[:k].sum()
    if k and typical_distance > 1e-6 * result.total_variance:
        from_leading = distances + np.square(scores[:, k:]).sum(axis=1)
        rate = call_rate(result)  # which makes the rows as if they had the fit's gaps
        corrected[:, :k] = _augmented(rate * scores[:, :k], rate * from_leading, gain[:k], typical_distance) / rate

    if result.members:
        return _for_relatives(result, corrected, gain)
    return corrected


def _for_relatives(result: Result, scores: Floats, gain: Floats) -> Floats:
    """Scores that were corrected as those of unrelated samples, with the overshoot taken back for any relatives.

    A sample that shares the part ρ of its noise with fitted ones has that part in the components already, and only the
    rest shrinks. So on a component of ancestry the correction left it 1 + ρ(g − 1) times too far out, with g the gain.
    On a component of noise it left 1 + ρ²(g² − 1) times the variance, and that shows ρ from the row alone.
    """
    from scipy.special import chdtri

    variances = result.explained_variance
    noise_limit = _NOISE * result.total_variance / len(result.mean)
    is_noise = (variances > 0) & (gain > 1) & (variances / gain**2 < noise_limit)
    n_noise = np.count_nonzero(is_noise)
    if not n_noise:
        return scores

    excess = np.mean(np.square(call_rate(result) * scores[:, is_noise]) / variances[is_noise], axis=1)
    doubtful, sure = chdtri(n_noise, _CHANCES) / n_noise
    belief = np.clip((excess - doubtful) / (sure - doubtful), 0, 1)
    if_related = np.clip((excess - 1) / np.mean(gain[is_noise] ** 2 - 1), 0, 1)
    rho_squared = (belief * if_related)[:, None]
    on_noise = np.sqrt(1 + rho_squared * (gain**2 - 1))
    on_ancestry = 1 + np.sqrt(rho_squared) * (gain - 1)
    return np.asarray(scores / np.where(is_noise, on_noise, on_ancestry))


def _augmented(scores: Floats, distances: Floats, gain: Floats, typical_distance: float) -> Floats:
    """Scores corrected by online augmentation, decomposition and Procrustes.

    Each row joins the training rows in turn. Its scores in that larger fit are taken back by the similarity that best
    returns the training rows to their places (Zhang, Dey and Lee, Bioinformatics 36, 2020).
    """
    k = len(gain)
    excess = np.maximum(gain - 1, 1e-8)
    corrected = scores.astype(float)
    finite_rows = np.flatnonzero(np.isfinite(scores).all(axis=1))
    for rows in np.array_split(finite_rows, 1 + len(finite_rows) * (k + 1) ** 2 // _BATCH_CELLS):
        row_distances = np.maximum(distances[rows], 0)
        # A score grows by s / (s − distance), with s the training rows' sum of squares. The discarded components, which
        # the model does not hold, add to that as a lower s would. No row gains more than twice what a typical one does.
        sums_of_squares = np.maximum(typical_distance * (1 + 1 / excess), row_distances[:, None] * (1 + 0.5 / excess))
        roots = np.sqrt(sums_of_squares)

        # Augment: k lines stand for the training rows, and the last is the new row.
        joined = np.zeros((len(rows), k + 1, k + 1))
        joined[:, range(k), range(k)] = roots
        joined[:, k, :k] = scores[rows]
        joined[:, k, k] = np.sqrt(row_distances)

        # Decompose.
        left_vectors, singular_values, _ = np.linalg.svd(joined)
        placed = left_vectors[:, :, :k] * singular_values[:, None, :k]
        placed_training, placed_new = placed[:, :k], placed[:, k:]

        # Procrustes.
        turn, agreement, turn_back = np.linalg.svd(placed_training.mT * roots[:, None])
        stretch = agreement.sum(axis=1) / np.square(placed_training).sum(axis=(1, 2))
        corrected[rows] = stretch[:, None] * (placed_new @ turn @ turn_back)[:, 0]
    return corrected
