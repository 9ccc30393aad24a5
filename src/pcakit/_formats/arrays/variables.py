"""Which of the arrays in an HDF5 file or a Zarr store is the data.

By the CF conventions, which NetCDF and xarray follow, bounds and coordinates lie beside the data as arrays too.
"""

import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from pcakit._base import InputError, listed
from pcakit._findings import Finding, advise, note
from pcakit._sources.encoding import ZARR_DIMENSIONS, text_of

#: The attributes in which a variable or a group names the arrays that describe it.
_REFERENCES = (
    *("bounds", "climatology", "coordinates", "cell_measures", "formula_terms", "ancillary_variables"),
    *("grid_mapping", "node_coordinates"),
)
#: Subsetting a file often loses those attributes, so these arrays are also known by their own names and units.
_BOUNDS_NAME = re.compile(r"(?i).+_(bnds|bounds|vertices)|(bounds|vertices)_.+")
_POSITION_NAME = re.compile(r"(?i)(nav_|x)?(lat|lon|long|latitude|longitude)")
_POSITION_UNITS = re.compile(r"degrees?_?(north|east|N|E)")


class Choice(NamedTuple):
    key: str
    notes: list[Finding]


def choose_matrix(arrays: Mapping[str, Any], groups: Iterable[Any], name: str, sheet: str | int | None) -> Choice:
    """The only matrix of data among these arrays, which are keyed by path, or the one that `sheet` names."""
    numeric = {key: array for key, array in sorted(arrays.items()) if array.shape and array.dtype.kind in "biufc"}
    named = None if sheet is None else str(sheet).strip("/")
    if named in numeric and numeric[named].ndim >= 2:
        check_is_no_grid(numeric[named], name)
        return Choice(named, [])

    referred_to = _referred_to([*groups, *arrays.values()])
    auxiliary = [key for key, array in numeric.items() if _base_name(key) in referred_to or _is_auxiliary(key, array)]
    matrices = [key for key, array in numeric.items() if array.ndim == 2 and key not in auxiliary]
    grids = [key for key, array in numeric.items() if array.ndim > 2 and key not in auxiliary]
    if sheet is None:
        _check_data_are_no_grid([numeric[key] for key in grids], matrices, name)
        if len(matrices) == 1:
            return Choice(matrices[0], _describe_choice(matrices[0], grids))
    if matrices:
        raise InputError(
            f"{name!r} holds these matrices: {listed(matrices)}.", advise("Choose one, as in", sheet=matrices[0])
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


def _check_data_are_no_grid(grids: list[Any], matrices: list[str], name: str) -> None:
    """Refuses a file whose data are in these arrays of more than two dimensions, and not in any of its matrices."""
    if not grids:
        return
    # Beside a CF grid, a matrix is seldom the data: it is a land mask, or the height of the ground.
    if matrices and not any(map(_has_named_dimensions, grids)):
        return
    largest = max(grids, key=lambda grid: grid.size)
    message = _about_grid(largest, name)
    if matrices:
        remedy = advise("To analyse such a matrix, use", sheet=matrices[0])
        message += f" It also holds {listed(matrices)}." + remedy
    raise InputError(message)


def _describe_choice(matrix: str, grids: list[str]) -> list[Finding]:
    if not grids:
        return []
    return [note("chosen-array", f"Read the matrix {matrix!r}, and not {listed(grids)}, of more dimensions.")]


def check_is_no_grid(array: Any, name: str) -> None:
    """Refuses an array of more than two dimensions, and says how to flatten it."""
    if array.ndim > 2:
        raise InputError(_about_grid(array, name))


def _about_grid(array: Any, name: str) -> str:
    path = array.name.strip("/") if array.name else ""
    subject = f"The variable {path!r} of {name!r}" if path else repr(name)
    return (
        f"{subject} has shape {array.shape}, and PCA needs rows × columns. Flatten it in Python, less any cells that "
        f"are always missing, and fit x or save it as .npy: x = {_python_to_load(array, path, name)}; "
        "x = x.reshape(len(x), -1); x = x[:, ~numpy.isnan(x).all(axis=0)]"
    )


def _python_to_load(array: Any, path: str, name: str) -> str:
    """A Python expression for the array's values. It uses xarray wherever that can open them, since it also decodes."""
    is_zarr = hasattr(array, "fill_value")
    if not path:
        return f"zarr.open({name!r})[:]"
    if not _has_named_dimensions(array):
        opener = "zarr.open" if is_zarr else "h5py.File"
        return f"{opener}({name!r})[{path!r}][:]"
    group, _, variable = path.rpartition("/")
    arguments = f"{name!r}, group={group!r}" if group else repr(name)
    opener = "xarray.open_zarr" if is_zarr else "xarray.open_dataset"
    return f"{opener}({arguments})[{variable!r}].values"


def _base_name(path: str) -> str:
    return path.rpartition("/")[2]


def _referred_to(nodes: Iterable[Any]) -> set[str]:
    """The names of the arrays that these groups and arrays refer to in their attributes."""
    words = []
    for node in nodes:
        for attribute in _REFERENCES:
            words += text_of(node.attrs.get(attribute)).split()
    # A word that ends in a colon is a role, as in "area: cell_area".
    return {_base_name(word) for word in words if not word.endswith(":")}


def _has_named_dimensions(array: Any) -> bool:
    """Whether an array's dimensions have names, as every CF writer gives them."""
    if any(key in array.attrs for key in ("DIMENSION_LIST", *ZARR_DIMENSIONS)):
        return True
    metadata = getattr(array, "metadata", None)  # Zarr 3's
    return bool(getattr(metadata, "dimension_names", None))


def _is_auxiliary(key: str, array: Any) -> bool:
    """Whether an array's name or attributes show it to hold positions or bounds."""
    if text_of(array.attrs.get("standard_name")) in ("latitude", "longitude"):
        return True
    if _POSITION_UNITS.fullmatch(text_of(array.attrs.get("units"))):
        return True
    base_name = _base_name(key)
    return _has_named_dimensions(array) and bool(
        _BOUNDS_NAME.fullmatch(base_name) or _POSITION_NAME.fullmatch(base_name)
    )
