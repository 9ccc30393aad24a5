"""Loadings along the genome."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from pcakit._base import Array, Floats, InputError
from pcakit._diagnosis.regions import Owner, owning_regions
from pcakit._formats.genotypes.genome import Genome
from pcakit._libraries import naming_absent_libraries
from pcakit._model import Model, Rotation
from pcakit.plot._basis import Basis, Components
from pcakit.plot._canvas import BLUE, LIGHT_BLUE, PLAIN, RED, axes_or_new, caption, font_size, is_small
from pcakit.plot._wording import short

#: The space between two chromosomes, as a share of the genome's length.
_BETWEEN = 0.004
#: The least space from one chromosome's name to the next, likewise.
_NAMES_APART = 0.035
#: How far a band's largest loading lies from its middle. The bands are 1 apart.
_HALF_BAND = 0.46


@naming_absent_libraries
def genome(model: Model | Rotation, *, components: Components | None = None, ax: Axes | None = None) -> Axes:
    """The loadings of a model of genotypes at their positions, in a band for each component: by default the first four.

    Ancestry is spread over every chromosome. A region that holds a component is red.
    """
    basis = Basis.of_model(model)
    shown = basis.chosen_or_first(components, 4)
    variants = basis.result.layout.variants()
    if not variants:
        raise InputError("This model holds no variants' positions. Fit it, or refit it, to a file of genotypes.")
    sites = Genome(variants["chromosome"], variants["position"])
    x, middles = _end_to_end(sites)
    ax = axes_or_new(ax, (7.2, 1.2 + 1.1 * len(shown)))
    loadings = basis.loadings
    owners = [owner for owner in owners_of(basis) if owner.component in shown]
    for band, component in enumerate(shown):
        y = _HALF_BAND * loadings[:, component] / (np.abs(loadings[:, component]).max() or 1) - band
        is_red = _lie_within(sites, [owner for owner in owners if owner.component == component])
        _draw_band(ax, x, y, sites.chromosomes, is_red)
    _name_chromosomes(ax, sites.names, middles)
    titles = [basis.title(component).replace(" ", "\n") for component in shown]
    ax.set_yticks(-np.arange(len(shown)), titles, fontsize=font_size(ax, 9))
    ax.set(xlabel="Chromosome", xlim=(-0.01, 1.01), ylim=(0.5 - len(shown), 0.5))
    sentence = "Each band reaches to its largest loading."
    if owners:
        sentence += " Red: a region that holds the component."
    caption(ax, sentence)
    return ax


def owners_of(basis: Basis) -> list[Owner]:
    """The regions of the genome that hold a component. They are known only for components that are not rotated."""
    return [] if basis.rotation else owning_regions(basis.result)


def _end_to_end(sites: Genome) -> tuple[Floats, Floats]:
    """Lays the chromosomes end to end from 0 to 1. Returns where each variant lies, and each chromosome's middle."""
    chromosomes = sites.chromosomes
    places = sites.places if sites.places.any() else np.arange(len(sites.places), dtype=float)
    starts = np.full(len(sites.names), np.inf)
    ends = np.zeros(len(sites.names))
    np.minimum.at(starts, chromosomes, places)
    np.maximum.at(ends, chromosomes, places)
    spans = ends - starts
    lengths = spans + 1 + spans.sum() * min(_BETWEEN, 0.2 / len(spans))
    offsets = np.cumsum(lengths) - lengths
    x = (places - starts[chromosomes] + offsets[chromosomes]) / lengths.sum()
    middles = (offsets + spans / 2) / lengths.sum()
    return x, middles


def _lie_within(sites: Genome, owners: Sequence[Owner]) -> Array:
    """Whether each variant lies in one of these regions."""
    is_within = np.zeros(len(sites.places), bool)
    for owner in owners:
        chromosome, start, end = owner.region
        is_within |= sites.on(chromosome) & (sites.places >= start) & (sites.places <= end)
    return is_within


def _draw_band(ax: Axes, x: Floats, y: Floats, chromosomes: Array, is_red: Array) -> None:
    """Draws a dot for each variant, in two blues that alternate by chromosome, or in red."""
    size = 3 if len(x) < 5000 else 1.5
    if is_small(ax):
        size /= 2
    is_even = chromosomes % 2 == 0
    for color, has_color in ((BLUE, is_even & ~is_red), (LIGHT_BLUE, ~is_even & ~is_red), (RED, is_red)):
        ax.plot(x[has_color], y[has_color], ".", color=color, markersize=size, rasterized=True)


def _name_chromosomes(ax: Axes, names: Sequence[str], middles: Floats) -> None:
    """Ticks as many of the chromosomes as have room for their names."""
    texts = [short(name, 12) for name in names]
    min_space = _NAMES_APART * (1.6 if is_small(ax) else 1)
    named = [0]
    for chromosome in range(1, len(middles)):
        if middles[chromosome] - middles[named[-1]] >= min_space * max(1, len(texts[chromosome]) / 2):
            named.append(chromosome)
    ax.set_xticks(middles[named], [texts[chromosome] for chromosome in named], fontsize=font_size(ax, 8), **PLAIN)
