"""Which of the arrays in an HDF5 file or a Zarr store is the data.

By the CF conventions, which NetCDF and xarray follow, bounds and coordinates lie beside the data as arrays too.
"""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from pcakit._base import InputError, listed
from pcakit._findings import Finding, advise, note
from pcakit._sources.encoding import ZARR_DIMENSIONS, auxiliary_names, is_auxiliary


class Choice(NamedTuple):
    key: str
    notes: list[Finding]


def choose_matrix(arrays: Mapping[str, Any], groups: Iterable[Any], name: str, sheet: str | int | None) -> Choice:
    """The array that `sheet` names; or else the only matrix of data, or failing any the only array of higher rank.

    The arrays are keyed by their paths.
    """
    numeric = {key: array for key, array in sorted(arrays.items()) if array.shape and array.dtype.kind in "biufc"}
    named = None if sheet is None else str(sheet).strip("/")
    if named in numeric and numeric[named].ndim >= 2:
        return Choice(named, [])

    referred_to = auxiliary_names([*groups, *arrays.values()])
    auxiliary = [
        key
        for key, array in numeric.items()
        if _base_name(key) in referred_to or is_auxiliary(_base_name(key), array.attrs, has_named_dimensions(array))
    ]
    matrices = [key for key, array in numeric.items() if array.ndim == 2 and key not in auxiliary]
    larger = [key for key, array in numeric.items() if array.ndim > 2 and key not in auxiliary]
    if any(has_named_dimensions(numeric[key]) for key in larger):
        matrices = []  # beside a CF grid, a matrix is a land mask or the height of the ground
    if sheet is None and len(matrices or larger) == 1:
        return Choice((matrices or larger)[0], _describe_choice(matrices, larger))
    if matrices or larger:
        raise InputError(
            f"{name!r} holds these {'arrays' if larger else 'matrices'}: {listed([*matrices, *larger])}.",
            advise("Choose one, as in", sheet=(matrices or larger)[0]),
        )
    auxiliary_matrices = [key for key in auxiliary if numeric[key].ndim == 2]
    if auxiliary_matrices:
        raise InputError(
            f"{name!r} holds no matrix of data, only bounds, coordinates or the like: {listed(auxiliary_matrices)}.",
            advise("To analyse one all the same, use", sheet=auxiliary_matrices[0]),
        )
    raise InputError(
        f"{name!r} holds {listed(sorted(arrays)) or 'nothing'}, which is neither AnnData nor a matrix. Save one."
    )


def _describe_choice(matrices: list[str], larger: list[str]) -> list[Finding]:
    if not (matrices and larger):
        return []
    return [note("chosen-array", f"Read the matrix {matrices[0]!r}, and not {listed(larger)}, of more dimensions.")]


def _base_name(path: str) -> str:
    return path.rpartition("/")[2]


def has_named_dimensions(array: Any) -> bool:
    """Whether an array's dimensions have names, as every CF writer gives them."""
    if any(key in array.attrs for key in ("DIMENSION_LIST", *ZARR_DIMENSIONS)):
        return True
    metadata = getattr(array, "metadata", None)  # Zarr 3's
    return bool(getattr(metadata, "dimension_names", None))
