"""Signs that hold from one window to the next."""

from collections.abc import Callable

import numpy as np

from pcakit._base import Floats, Positions
from pcakit._solvers.signs import ALIKE, followed
from pcakit.stats._rolling.spectra import Spectra

#: So many entries of the loadings are compared at a time.
_COMPARED_CELLS = 1 << 15
#: So many components that have dropped out of the first k are remembered.
_MAX_DEPARTED = 8


def keep_signs(spectra: Spectra, first_signs: Callable[[Floats], Floats]) -> None:
    """Flips loadings in place, so that each component agrees with the one that it continues.

    That is one of the window before, or else one that had dropped out of the first k and has come back.
    """
    n_windows, d, k = spectra.loadings.shape
    signs = first_signs(spectra.components(slice(0, 1))[0].T)
    spectra.loadings[0] *= signs
    departed = np.zeros((0, d))
    run_length = max(1, _COMPARED_CELLS // (d * k))
    for first in range(1, n_windows, run_length):
        run = slice(first, first + run_length)
        signs, departed = _signs_of_run(spectra.components(slice(first - 1, run.stop)), departed)
        spectra.loadings[run] *= signs[:, None, :]
    np.add(spectra.loadings, 0.0, out=spectra.loadings)  # which turns −0 into 0


def _signs_of_run(components: Floats, departed: Floats) -> tuple[Floats, Floats]:
    """The signs for each window but the first, whose own are settled; and the components that have then departed."""
    cosines = components[1:].swapaxes(1, 2) @ components[:-1]
    sizes = np.abs(cosines)
    places = followed(cosines, sizes >= ALIKE)
    agreement = np.take_along_axis(cosines, places[:, :, None], axis=2)[:, :, 0]
    flips = np.where(agreement < 0, -1.0, 1.0)
    is_new = np.abs(agreement) < ALIKE
    has_left = (sizes.max(axis=1) < ALIKE) & components[:-1].any(axis=1)
    has_changes = (is_new | has_left).any(axis=1).tolist()

    signs = np.ones((len(components), components.shape[2]))
    for before, changes in enumerate(has_changes):
        now = before + 1
        signs[now] = flips[before] * signs[before, places[before]]
        if not changes:
            continue
        if len(departed):
            departed = _take_back(components[now].T, signs[now], np.flatnonzero(is_new[before]), departed)
        leaving = (components[before] * signs[before]).T[has_left[before]]
        departed = np.vstack([leaving, departed[:_MAX_DEPARTED]])
    return signs[1:], departed


def _take_back(components: Floats, signs: Floats, new: Positions, departed: Floats) -> Floats:
    """Gives any of the `new` components that is like a departed one that one's sign. Returns those still departed."""
    cosines = components[new] @ departed.T
    is_like = np.abs(cosines) >= ALIKE
    for row in np.flatnonzero(is_like.any(axis=1)).tolist():
        signs[new[row]] = np.sign(cosines[row, np.abs(cosines[row]).argmax()])
    return departed[~is_like.any(axis=0)]
