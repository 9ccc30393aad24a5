"""Loadings along the genome."""

import numpy as np
from matplotlib.axes import Axes

from pcakit._base import InputError
from pcakit._diagnosis.regions import owning_regions
from pcakit._formats.genotypes.genome import Genome
from pcakit._model import Model, Rotation
from pcakit.plot._basis import Basis, Components
from pcakit.plot._canvas import BLUE, PALETTE, PLAIN, RED, axes_or_new, caption, font, is_small, short

#: Of the genome's length: the space between chromosomes, and the least from one's name to the next.
_BETWEEN, _NAMES_APART = 0.004, 0.035


def genome(model: Model | Rotation, *, components: Components | None = None, ax: Axes | None = None) -> Axes:
    """The loadings of a model of genotypes at their positions, in a band for each component: by default the first four.

    Ancestry is spread over every chromosome. A region that holds a component is red.
    """
    basis = Basis.of_model(model)
    shown, result = basis.chosen((1, 2, 3, 4)[: len(basis.names)] if components is None else components), basis.model
    if not (variants := result.layout.variants()):
        raise InputError("This model holds no variants' positions. Fit it, or refit it, to a file of genotypes.")
    sites = Genome(variants["chromosome"], variants["position"])
    places, on = sites.places, sites.chromosomes
    if not places.any():
        places = np.arange(len(places), dtype=float)
    starts, ends = np.full(len(sites.names), np.inf), np.zeros(len(sites.names))
    np.minimum.at(starts, on, places)
    np.maximum.at(ends, on, places)
    lengths = ends - starts + 1 + (ends - starts).sum() * min(_BETWEEN, 0.2 / len(ends))
    offsets = np.cumsum(lengths) - lengths
    x = (places - starts[on] + offsets[on]) / lengths.sum()
    ax = axes_or_new(ax, (7.2, 1.2 + 1.1 * len(shown)))
    loadings, owners = (
        basis.loadings,
        [own for own in owning_regions(result) if own.component in shown and not basis.rotation],
    )
    for band, component in enumerate(shown):
        y = 0.46 * loadings[:, component] / (np.abs(loadings[:, component]).max() or 1) - band
        is_owner = np.zeros(len(x), bool)
        for code, start, end in (own.region for own in owners if own.component == component):
            is_owner |= sites.on(code) & (sites.places >= start) & (sites.places <= end)
        for color, own in ((BLUE, (on % 2 == 0) & ~is_owner), (PALETTE[4], (on % 2 == 1) & ~is_owner), (RED, is_owner)):
            ax.plot(
                x[own],
                y[own],
                ".",
                color=color,
                markersize=(3 if len(x) < 5000 else 1.5) / (1 + is_small(ax)),
                rasterized=True,
            )
    middles, named = (offsets + (ends - starts) / 2) / lengths.sum(), [0]
    for at in range(1, len(middles)):
        named += [at] * bool(
            middles[at] - middles[named[-1]]
            >= _NAMES_APART * (1.6 if is_small(ax) else 1) * max(1, len(short(sites.names[at], 12)) / 2)
        )
    ax.set_xticks(middles[named], [short(sites.names[at], 12) for at in named], fontsize=font(ax, 8), **PLAIN)
    ax.set_yticks(-np.arange(len(shown)), [basis.title(own).replace(" ", "\n") for own in shown], fontsize=font(ax, 9))
    ax.set(xlabel="Chromosome", xlim=(-0.01, 1.01), ylim=(0.5 - len(shown), 0.5))
    caption(ax, "Each band reaches to its largest loading." + " Red: a region that holds the component." * bool(owners))
    return ax
