"""Which earlier component each component takes its sign from."""

import numpy as np

from pcakit._base import Array, Floats, Positions
from pcakit._solvers.linalg import row_norms

#: Two components are alike from this size of their cosine.
ALIKE = 0.5


def agreeing_signs(components: Floats, earlier: Floats) -> Floats:
    """The signs with which components agree with the earlier ones that they follow. Both are rows, of any length."""
    products = components @ earlier.T
    is_alike = np.abs(products) >= ALIKE * np.outer(row_norms(components), row_norms(earlier))
    places = followed(products, is_alike & (products != 0))
    disagrees = products[np.arange(len(components)), places] < 0
    return np.where(disagrees & (places >= 0), -1.0, 1.0)


def followed(products: Floats, is_alike: Array) -> Positions:
    """For each component, the earlier one in its own place, unless it is unlike that and like another.

    The last two axes are the components and the earlier ones. It is −1 if there is none to follow.
    """
    k, n_earlier = products.shape[-2:]
    places = np.arange(k)
    own_places = np.where(places < n_earlier, places, -1)
    stays = is_alike[..., places, own_places] & (own_places >= 0)
    closest = np.abs(products).argmax(axis=-1)
    is_close = np.take_along_axis(is_alike, closest[..., None], axis=-1)[..., 0]
    return np.where(is_close & ~stays, closest, own_places)
