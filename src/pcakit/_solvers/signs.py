"""Which earlier component each component takes its sign from."""

import numpy as np

from pcakit._base import Array, Floats, Positions

#: Two components are alike from this size of their cosine.
ALIKE = 0.5


def followed(products: Floats, is_alike: Array) -> Positions:
    """For each component, the earlier one that it is most like; or if it is like none, the one in its own place.

    The last two axes are the components and the earlier ones. It is −1 where there is no such place.
    """
    k, n_earlier = products.shape[-2:]
    own_places = np.where(np.arange(k) < n_earlier, np.arange(k), -1)
    closest = np.abs(products).argmax(axis=-1)
    is_close = np.take_along_axis(is_alike, closest[..., None], axis=-1)[..., 0]
    return np.where(is_close, closest, own_places)
