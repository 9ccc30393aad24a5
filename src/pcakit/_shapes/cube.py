"""`Cube`: data of any rank, wherever their numbers are."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from pcakit._base import Array
from pcakit._base.devices import is_device_array
from pcakit._shapes.shape import Layer, Shape
from pcakit._sources import is_lazy
from pcakit._sources.array import check_real, real_array
from pcakit._sources.chunked import is_chunked
from pcakit._sources.encoding import Encoding, encoding_of


class Store(NamedTuple):
    """The numbers of one layer."""

    #: An array in memory or on a device; or any object that reads the box of a tuple of slices, as a file's does.
    array: Any
    dtype: np.dtype[Any]
    encoding: Encoding | None = None
    #: The lengths of the pieces that are unpacked whole, if there are such.
    chunks: tuple[int, ...] | None = None


@dataclass(frozen=True, eq=False)
class Cube:
    """A shape, with a store for each of its layers."""

    shape: Shape
    stores: tuple[Store, ...]
    #: Whether it came from a raster's file, whose pixels are rows whatever its dimensions are called.
    is_raster: bool = False
    #: How its files are read, in a few words.
    description: str = ""

    def with_layers(self, numbers: Sequence[int]) -> "Cube":
        layers = tuple(self.shape.layers[number] for number in numbers)
        stores = tuple(self.stores[number] for number in numbers)
        return replace(self, shape=replace(self.shape, layers=layers), stores=stores)

    def values_of(self, number: int) -> Array:
        """All the numbers of a small layer."""
        store = self.stores[number]
        values = real_array(store.array[(slice(None),) * len(store.array.shape)])
        return values if store.encoding is None else store.encoding.decode(values)

    def with_dims_named(self, dims: Sequence[str]) -> "Cube":
        """The cube of a bare array, with these names for its dimensions."""
        (layer,) = self.shape.layers
        sizes = dict(zip(dims, self.shape.lengths(layer.dims), strict=True))
        return replace(self, shape=Shape("array", (Layer(None, tuple(dims)),), sizes))


def cube_of_store(store: Store, description: str = "") -> Cube:
    """The cube of a bare array."""
    sizes = {str(axis): int(length) for axis, length in enumerate(store.array.shape)}
    return Cube(Shape("array", (Layer(None, tuple(sizes)),), sizes), (store,), description=description)


def store_of(array: Any) -> Store:
    if is_device_array(array):
        from pcakit._sources.device import numpy_dtype

        check_real(numpy_dtype(array))
        return Store(array.detach() if hasattr(array, "detach") else array, numpy_dtype(array))
    if is_lazy(array):
        check_real(array.dtype)
        if np.isnan(array.shape).any():
            array = array.copy().compute_chunk_sizes()
        return Store(array, array.dtype, chunks=array.chunksize)
    if is_chunked(array):
        check_real(np.dtype(array.dtype))
        return Store(array, np.dtype(array.dtype), encoding_of(array), array.chunks)
    array = real_array(array)
    return Store(array, array.dtype)
