"""Whatever holds data of any rank in memory, as a cube."""

from typing import Any

from pcakit._shapes.cube import Cube, cube_of_store, store_of
from pcakit._shapes.labelled import cube_of_xarray
from pcakit._sources import is_xarray


def cube_of(data: Any) -> Cube:
    """An array of any library, or one of xarray's objects, as a cube. Nothing is copied."""
    return cube_of_xarray(data) if is_xarray(data) else cube_of_store(store_of(data))
