"""How far new rows fall short of the training rows' scores in wide data, and its correction.

Each component leans toward the training rows' own noise, which adds to their scores and not to a new row's.
"""

import numpy as np

from pcakit._base import Floats, some
from pcakit._findings import Finding, advise, note
from pcakit._model.gaps import call_rate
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
_CELLS = 1 << 21


def gains(model: Result) -> Floats:
    """By what factor the training scores exceed a new row's, on each component.

    It is λ m(λ), with m the Stieltjes transform of the rows' spectrum (Dey and Lee, Journal of Multivariate Analysis
    173, 2019), taken just off the real axis so that it also holds among the noise.
    """
    (k, d), n = model.components.shape, effective_rows(model)
    if not 2 < n < np.inf or (d < _FEW_VARIABLES and n >= 2 * d) or not model.total_variance:
        return np.ones(k)
    values, counts = nodes(model)
    # How close neighbours above the noise move one another is of a lower order, and depends on the row.
    edge, own = max(noise_edge(model), values[k:].max(initial=0)), values[:k, None]
    others = np.minimum(values, np.maximum(edge, 0.7 * own))
    terms = counts * others / (np.where(own > 0, own, 1) * complex(1, n ** (-2 / 3)) - others)
    np.fill_diagonal(terms, 0)
    # New rows vary along any direction by at least the noise of a variable.
    most = np.sqrt(own[:, 0] * d / (counts @ np.minimum(values, edge) or np.inf))
    return np.asarray(np.clip(np.abs(1 + terms.sum(axis=1) / n), 1, np.maximum(1, most)))


def on_shrinkage(model: Result) -> list[Finding]:
    """A note, if any component of a wide model is much affected."""
    if model.members:  # it places new rows by itself
        return []
    if effective_rows(model) >= 2 * len(model.mean) and "alleles" not in model.layout.traits:
        return []
    shares = 1 / gains(model)
    if not len(shrunk := np.flatnonzero((shares < _NOTED) & (model.explained_variance > 0))):
        return []
    sizes = some([f"{shares[own]:.2f} on PC{own + 1}" for own in shrunk], 3)
    said = "With so many variables for each row of the fit, new rows score only a part of what training rows like them"
    advice = advise("To compare the two, transform the new rows with", unbiased=True)
    return [note("shrinkage", f"{said} do: about {sizes}.", advice)]


def unshrunk(model: Result, scores: Floats, distances: Floats) -> Floats:
    """From new rows' scores, and their squared distances from the components.

    Each component that is augmented costs the others about 1/n of their correction, so only the leading ones are. The
    rest take a typical row's gain.
    """
    gain, n, variances = gains(model), effective_rows(model), model.explained_variance
    k = min(int(np.sum(variances > _CLEAR * noise_edge(model))), max(2, int(n / 100))) if (gain > 1).any() else 0
    result, typical = scores * gain, model.total_variance * (1 + 1 / n) - (variances / gain**2)[:k].sum()
    if k and typical > 1e-6 * model.total_variance:
        rate, rest = call_rate(model), distances + np.square(scores[:, k:]).sum(axis=1)  # as if with the fit's gaps
        result[:, :k] = _augmented(rate * scores[:, :k], rate * rest, gain[:k], typical) / rate
    return _for_relatives(model, result, gain) if model.members else result


def _for_relatives(model: Result, scores: Floats, gain: Floats) -> Floats:
    """From scores that were corrected as those of unrelated samples.

    A sample that shares the part ρ of its noise with fitted ones has that part in the components already, and only the
    rest shrinks. So on a component of ancestry the correction left it 1 + ρ(g − 1) times too far out, with g the gain.
    On a component of noise it left 1 + ρ²(g² − 1) times the variance, and that shows ρ from the row alone.
    """
    from scipy.special import chdtri

    variances = model.explained_variance
    is_noise = (variances > 0) & (gain > 1) & (variances / gain**2 < _NOISE * model.total_variance / len(model.mean))
    if not (count := np.count_nonzero(is_noise)):
        return scores
    excess = np.mean(np.square(call_rate(model) * scores[:, is_noise]) / variances[is_noise], axis=1)
    doubtful, sure = chdtri(count, _CHANCES) / count
    belief = np.clip((excess - doubtful) / (sure - doubtful), 0, 1)
    shared = (belief * np.clip((excess - 1) / np.mean(gain[is_noise] ** 2 - 1), 0, 1))[:, None]  # ρ²
    overshoot = np.where(is_noise, np.sqrt(1 + shared * (gain**2 - 1)), 1 + np.sqrt(shared) * (gain - 1))
    return np.asarray(scores / overshoot)


def _augmented(scores: Floats, distances: Floats, gain: Floats, typical: float) -> Floats:
    """Online augmentation, decomposition and Procrustes (Zhang, Dey and Lee, Bioinformatics 36, 2020).

    Each row joins the training rows in turn. Its scores in that larger fit are taken back by the similarity that best
    returns the training rows to their places.
    """
    k = len(gain)
    # A score grows by s / (s − distance), with s the training rows' sum of squares. The discarded components, which the
    # model does not hold, add to that as a lower s would. And no row gains more than twice what a typical one does.
    excess, result = np.maximum(gain - 1, 1e-8), scores.astype(float)
    known = np.flatnonzero(np.isfinite(scores).all(axis=1))
    for rows in np.array_split(known, 1 + len(known) * (k + 1) ** 2 // _CELLS):
        own = np.maximum(distances[rows], 0)
        roots = np.sqrt(np.maximum(typical * (1 + 1 / excess), own[:, None] * (1 + 0.5 / excess)))
        joined = np.zeros((len(rows), k + 1, k + 1))
        joined[:, range(k), range(k)], joined[:, k, :k], joined[:, k, k] = roots, scores[rows], np.sqrt(own)
        left, singular, _ = np.linalg.svd(joined)
        placed = left[:, :, :k] * singular[:, None, :k]
        turn, agreement, back = np.linalg.svd(placed[:, :k].mT * roots[:, None])
        stretch = agreement.sum(axis=1) / np.square(placed[:, :k]).sum(axis=(1, 2))
        result[rows] = stretch[:, None] * (placed[:, k:] @ turn @ back)[:, 0]
    return result
