"""`make bench-grids`: EOFs of a global grid beside xeofs and eofs; and a large NetCDF file and a large raster."""

import argparse
import subprocess
import sys
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import rasterio
import xarray as xr
from scipy import ndimage

import pcakit
from benchmarks.measure import interleaved, require_kernels, residual, timed, with_peak_memory
from benchmarks.results import Table, duration
from benchmarks.workloads import CACHE

_K = 10
_N_PATTERNS = 60
_LAND_SHARE = 0.3
#: A peer that takes longer is timed once.
_SLOW_SECONDS = 6
#: Runs the command, and then prints its peak of resident memory.
_COMMAND = """
import atexit, re, sys
from pcakit._cli import main
atexit.register(lambda: print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]))
main()
"""
Answer = tuple[xr.DataArray, np.ndarray]


def ocean(n_times: int, n_lat: int, dtype: str) -> xr.DataArray:
    """Smooth patterns whose variances fall as 1 / rank, with noise, and with continents that are always missing."""
    rng = np.random.default_rng(0)
    size = n_lat, 2 * n_lat

    def smooth(width: float) -> np.ndarray:
        pattern = ndimage.gaussian_filter(rng.standard_normal(size), width, mode="wrap")
        return pattern / pattern.std()

    patterns = np.array([smooth(n_lat / 30).ravel() for _ in range(_N_PATTERNS)], dtype)
    amplitudes = rng.standard_normal((n_times, _N_PATTERNS)) / np.sqrt(np.arange(1, _N_PATTERNS + 1))
    values = rng.standard_normal((n_times, patterns.shape[1]), dtype)
    values += amplitudes.astype(dtype) @ patterns
    height = smooth(n_lat / 12).ravel()
    values[:, height > np.quantile(height, 1 - _LAND_SHARE)] = np.nan
    coords = {
        "time": pd.date_range("1900-01-01", periods=n_times, freq="MS"),
        "lat": (np.arange(n_lat) + 0.5) * 180 / n_lat - 90,
        "lon": (np.arange(2 * n_lat) + 0.5) * 180 / n_lat,
    }
    return xr.DataArray(values.reshape(n_times, *size), coords, ("time", "lat", "lon"), "sst")


def by_pcakit(grid: xr.DataArray) -> Answer:
    model = pcakit.fit(grid, _K)
    model.transform(grid)
    return model.maps, model.explained_variance


def by_xeofs(grid: xr.DataArray) -> Answer:
    import xeofs

    model = xeofs.single.EOF(n_modes=_K, use_coslat=True, random_state=0).fit(grid, dim="time")
    model.scores()
    return model.components().transpose("mode", "lat", "lon"), model.explained_variance().values


def by_eofs(grid: xr.DataArray) -> Answer:
    from eofs.xarray import Eof

    solver = Eof(grid, weights=np.sqrt(np.cos(np.radians(grid.lat.values)))[:, None])
    solver.pcs(npcs=_K)
    return solver.eofs(neofs=_K), solver.eigenvalues(_K).values


def _residual(grid: xr.DataArray, answer: Answer) -> float:
    maps, variances = answer
    is_sea = grid[0].notnull().values
    roots = np.sqrt(np.cos(np.radians(grid.lat))).broadcast_like(grid[0]).values[is_sea]
    prepared = (grid.values[:, is_sea] * roots).astype(grid.dtype)
    return residual(prepared, maps.reindex_like(grid[0]).values[:, is_sea], variances.astype(float))


def beside_peers(n_times: int, n_lat: int, peers: dict[str, Callable[[xr.DataArray], Answer]]) -> None:
    """Each contender finds the maps and the scores."""
    figures = ["time", "over pcakit's", "memory", "residual"]
    table = Table("Grids", ["data", "contender"], figures, peers=["xarray", *peers])
    for dtype in "float32", "float64":
        grid = ocean(n_times, n_lat, dtype)
        runs = {name: partial(run, grid) for name, run in {"pcakit": by_pcakit, **peers}.items()}
        for run in by_pcakit, *peers.values():  # so that importing is not timed
            run(ocean(2 * _K, 12, dtype))
        firsts = {name: with_peak_memory(partial(timed, run)) for name, run in runs.items()}
        seconds = {name: first_seconds for name, ((_, first_seconds), _) in firsts.items()}
        seconds |= interleaved({name: runs[name] for name in runs if seconds[name] < _SLOW_SECONDS}, repeats=5)
        for name, ((answer, _), peak) in firsts.items():
            table.add(
                f"{n_times:,} × {n_lat} × {2 * n_lat} {dtype}",
                name,
                duration(seconds[name]),
                f"{seconds[name] / seconds['pcakit']:.1f}×",
                f"{peak / 1e6:,.0f} MB",
                f"{_residual(grid, answer):.0e}",
            )


def save_scene(path: Path, side: int) -> None:
    """Six tiled and compressed bands of 16 bits, of a tilted scene with no-data around it."""
    rng = np.random.default_rng(0)
    mixing = rng.uniform(-1, 1, (6, 3)) * [900, 400, 150]
    profile: dict[str, Any] = {"crs": "EPSG:32633", "transform": rasterio.Affine(30, 0, 3e5, 0, -30, 5e6), "nodata": 0}
    profile |= {"tiled": True, "blockxsize": 512, "blockysize": 512, "compress": "deflate", "zlevel": 1}
    with rasterio.open(path, "w", "GTiff", side, side, 6, dtype="uint16", **profile) as file:
        for _, window in file.block_windows():
            y, x = np.ogrid[window.toslices()]
            waves = np.array([np.sin(y / (90 * number) + np.cos(x / (140 * number))) for number in (1, 2, 3)])
            bands = 9000 + np.tensordot(mixing, waves, 1) + 20 * rng.standard_normal((6, *waves.shape[1:]))
            is_inside = (np.abs(x - side / 2 + (y - side / 2) / 5) < 0.4 * side) & (np.abs(y - side / 2) < 0.48 * side)
            file.write((bands * is_inside).astype("uint16"), window=window)


def from_files(n_times: int, n_lat: int, side: int, folder: Path) -> None:
    """The whole command, with Python's start and the outputs, and the most memory that its process held."""
    folder.mkdir(parents=True, exist_ok=True)
    grid, scene = folder / f"ocean-{n_times}-{n_lat}.nc", folder / f"scene-{side}.tif"
    if not grid.exists():
        ocean(n_times, n_lat, "float32").to_netcdf(grid)
    if not scene.exists():
        save_scene(scene, side)
    budget = f"{max(20, grid.stat().st_size // 10**7)}MB"
    jobs = [
        (grid, f"-k {_K} --loadings eofs.nc --scores pcs.csv"),
        (grid, f"-k {_K} --loadings eofs.nc --scores pcs.csv --memory {budget}"),
        (scene, "-k 3 --scores pcs.tif"),
        (scene, "-k 3 --scores pcs.tif --plot pcs.png"),
    ]
    table = Table("Grids and rasters from files", ["file", "pcakit fit"], ["size", "time", "peak memory"])
    for path, flags in jobs:
        command = [sys.executable, "-c", _COMMAND, "fit", path.name, *flags.split()]
        done, seconds = timed(partial(subprocess.run, command, cwd=folder, capture_output=True, text=True, check=True))
        peak = 1024 * int(done.stdout.split()[-1])
        size = f"{path.stat().st_size / 1e6:,.0f} MB"
        table.add(path.name, f"`{flags}`", size, duration(seconds), f"{peak / 1e6:,.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["peers", "files"], help="peers, files, or by default both")
    parser.add_argument("--times", type=int, default=2000)
    parser.add_argument("--latitudes", type=int, default=180)
    parser.add_argument("--side", type=int, default=8000, help="of the raster, in pixels")
    parser.add_argument("--alone", action="store_true", help="without the peers")
    arguments = parser.parse_args()
    require_kernels()
    warnings.simplefilter("ignore", FutureWarning)  # which the peers give
    if "peers" in arguments.parts:
        peers = {} if arguments.alone else {"xeofs": by_xeofs, "eofs": by_eofs}
        beside_peers(arguments.times, arguments.latitudes, peers)
    if "files" in arguments.parts:
        from_files(arguments.times, arguments.latitudes, arguments.side, CACHE / "grids")


if __name__ == "__main__":
    main()
