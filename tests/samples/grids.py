"""Made-up grids and rasters, and the plain answers for them."""

import numpy as np
import pandas as pd
import rasterio
import xarray as xr


def placed(size=28.49999999927454, east=0, shear=0):
    return rasterio.Affine(size, shear, 288776.25 + east, shear, -size, 9120760.75)


TRANSFORM = placed()


def field(n_times=48, n_lat=9, n_lon=12, land=True, seed=0, start="1990-01-01"):
    """Monthly temperatures with three patterns and noise, from 80° south to 80° north."""
    rng = np.random.default_rng(seed)
    patterns = np.random.default_rng(99).normal(size=(3, n_lat, n_lon))
    amplitudes = rng.normal(size=(n_times, 3)) * [6, 3, 1.5]
    values = 285 + np.tensordot(amplitudes, patterns, 1) + 0.3 * rng.normal(size=(n_times, n_lat, n_lon))
    if land:
        values[:, 2:5, 3:6] = np.nan
    coords = {
        "time": pd.date_range(start, periods=n_times, freq="MS"),
        "lat": ("lat", np.linspace(-80, 80, n_lat), {"units": "degrees_north"}),
        "lon": ("lon", np.arange(n_lon) * 360 / n_lon, {"units": "degrees_east"}),
    }
    return xr.DataArray(values, coords, ("time", "lat", "lon"), "sst", {"units": "K", "long_name": "temperature"})


def sea_matrix(grid):
    """The cells that have values, as times × cells, and the cosine of each one's latitude."""
    cells = grid.transpose("time", "lat", "lon").values.reshape(grid.sizes["time"], -1)
    is_sea = ~np.isnan(cells).all(axis=0)
    cosines = np.repeat(np.cos(np.radians(grid.lat.values)), grid.sizes["lon"])
    return cells[:, is_sea], cosines[is_sea]


def by_svd(matrix, k, weights=1.0):
    """The variances, components and scores of a matrix with weights on its columns."""
    prepared = (matrix - matrix.mean(axis=0)) * np.sqrt(weights)
    _, values, vectors = np.linalg.svd(prepared.astype(float), full_matrices=False)
    components = vectors[:k] * np.sign(vectors[np.arange(k), np.abs(vectors[:k]).argmax(axis=1)])[:, None]
    return values[:k] ** 2 / (len(matrix) - 1), components, prepared @ components.T


def bands(n_bands=5, height=37, width=41, seed=0, dtype="uint16"):
    """A scene as rasterio holds it, with no value near 0."""
    rng = np.random.default_rng(seed)
    sources = rng.normal(size=(3, height, width)) * np.array([18, 9, 4])[:, None, None]
    mixed = np.tensordot(np.random.default_rng(7).uniform(-1, 1, (n_bands, 3)), sources, 1)
    return (130 + mixed + rng.normal(size=mixed.shape)).clip(1, 254).astype(dtype)


def save_raster(path, values, descriptions=None, **profile):
    values = values[None] if values.ndim == 2 else values
    count, height, width = values.shape
    profile = {"crs": "EPSG:31985", "transform": TRANSFORM, "photometric": "minisblack"} | profile
    with rasterio.open(path, "w", "GTiff", width, height, count, dtype=values.dtype, **profile) as file:
        file.write(values)
        if descriptions:
            file.descriptions = descriptions
    return path
