"""New data, lined up with the shape of a model's: by the names of layers and dimensions, and by coordinates."""

from collections.abc import Sequence

import numpy as np

from pcakit._base import InputError, Positions, listed
from pcakit._shapes.coordinates import check_other_coordinates, matched_places
from pcakit._shapes.cube import Cube
from pcakit._shapes.rows import main_dims
from pcakit._shapes.shape import Layer, Shape


def aligned_dims(trained: Sequence[str], n_dims: int) -> tuple[str, ...]:
    """Names for so many dimensions, of which the last are the `trained` ones, as NumPy broadcasts."""
    added = [f"+{number}" for number in range(n_dims - len(trained))]
    return tuple([*added, *trained][len(added) + len(trained) - n_dims :])


def lined_up(trained: Shape, cells: Positions, cube: Cube) -> tuple[Cube, tuple[str, ...]] | None:
    """The cube and its row dimensions, for a model that reads these cells. None if it has no such cells."""
    numbers = trained.layers_with(cells)
    if trained.kind != "array" and cube.shape.kind != "array":
        return _by_names(trained, numbers, cube)
    if len(numbers) > 1 or len(cube.shape.layers) > 1:
        return None
    return _by_places(trained, trained.layers[numbers[0]], cube)


def _by_places(trained: Shape, layer: Layer, cube: Cube) -> tuple[Cube, tuple[str, ...]] | None:
    """The cells' dimensions lie where they did in the fit, counted from the end; or else they are the last."""
    dims = cube.shape.layers[0].dims
    cell_dims = trained.cell_dims_of(layer)
    lengths = trained.lengths(cell_dims)
    for order in layer.dims, trained.rows_first(layer).dims:
        names = aligned_dims(order, len(dims))
        own_cell_dims = [own for own, name in zip(dims, names, strict=True) if name in cell_dims]
        if cube.shape.lengths(own_cell_dims) == lengths:
            return cube, tuple(dim for dim in dims if dim not in own_cell_dims)
    return None


def _by_names(trained: Shape, numbers: list[int], cube: Cube) -> tuple[Cube, tuple[str, ...]]:
    """Every dimension but the cells' counts the rows, so new data may have more of those or fewer."""
    shape = cube.shape
    wanted = [trained.layers[number] for number in numbers]
    own_numbers = [_counterpart(layer, shape, is_only=len(wanted) == 1) for layer in wanted]
    row_dims_by_layer = []
    for layer, number in zip(wanted, own_numbers, strict=True):
        cell_dims = trained.cell_dims_of(layer)
        own_dims = shape.layers[number].dims
        absent = [dim for dim in cell_dims if dim not in own_dims]
        if absent:
            raise InputError(
                f"The data lack the model's dimension {listed(absent)}, and have {listed(own_dims, 12)}. "
                "Rename theirs to the model's."
            )
        row_dims_by_layer.append({dim for dim in own_dims if dim not in cell_dims})
    if any(row_dims != row_dims_by_layer[0] for row_dims in row_dims_by_layer):
        raise InputError("The data's arrays differ in the dimensions that count the rows. Give them all the same.")
    chosen = cube if len(own_numbers) == len(shape.layers) else cube.with_layers(own_numbers)
    return chosen, tuple(dim for dim in main_dims(chosen.shape) if dim in row_dims_by_layer[0])


def _counterpart(layer: Layer, shape: Shape, is_only: bool) -> int:
    """The position of the layer of this name. One array stands for a model's only one, whatever it is called."""
    names = [own.name for own in shape.layers]
    if layer.name in names:
        return names.index(layer.name)
    if is_only and len(names) == 1:
        return 0
    raise InputError(
        f"The data lack the model's array {layer.name!r}, and have {listed(list(map(str, names)), 12)}. Rename theirs."
    )


def found_cells(trained: Shape, cells: Positions, shape: Shape) -> Positions:
    """Where these cells of a model lie among those of data that were `lined_up` with it, or −1 if they are absent."""
    numbers = trained.layers_with(cells)
    found = np.full(trained.n_cells, -1)
    for number in numbers:
        layer = trained.layers[number]
        if "array" in (trained.kind, shape.kind):
            found[trained.cells_of(number)] = np.arange(shape.n_cells)
            continue
        own_number = _counterpart(layer, shape, is_only=len(numbers) == 1)
        dims, own_dims = trained.cell_dims_of(layer), shape.cell_dims_of(shape.layers[own_number])
        own_cells = np.arange(*shape.starts[own_number : own_number + 2]).reshape(shape.lengths(own_dims))
        own_cells = np.pad(own_cells, (0, 1), constant_values=-1) if dims else own_cells  # for absent places
        own_cells = own_cells.transpose([own_dims.index(dim) for dim in dims])
        places = {dim: matched_places(trained, shape, dim) for dim in dims}
        found[trained.cells_of(number)] = own_cells[np.ix_(*places.values())].ravel()
        check_other_coordinates(trained, shape, places)
    return np.asarray(found[cells])


def matched_cells(trained: Shape, cells: Positions, shape: Shape) -> Positions:
    """`found_cells`, all of which must be there."""
    found = found_cells(trained, cells, shape)
    absent = cells[found < 0]
    if len(absent):
        names = listed([trained.cell_name(int(cell)) for cell in absent[:3]])
        raise InputError(
            f"The data lack {len(absent):,} of the model's {len(cells):,} variables, such as {names}. "
            "Give them the model's grid or bands, as with xarray's interp_like(model.maps)."
        )
    return found


def have_same_dims(first: Shape | None, second: Shape | None) -> bool:
    """Whether the cells of both have named dimensions, and the same ones, so that they can be matched by those."""
    if first is None or second is None or "array" in (first.kind, second.kind):
        return False
    return set(first.cell_dims) == set(second.cell_dims)


def other_units(trained: Shape, cells: Positions, shape: Shape) -> list[tuple[str, str]]:
    """For each layer whose units are stated, and differ from the model's: those, and the model's."""
    if "array" in (trained.kind, shape.kind):
        return []
    numbers = trained.layers_with(cells)
    pairs = []
    for number in numbers:
        layer = trained.layers[number]
        own = shape.layers[_counterpart(layer, shape, is_only=len(numbers) == 1)]
        units = str(own.attrs.get("units", "")), str(layer.attrs.get("units", ""))
        if all(units) and units[0].casefold() != units[1].casefold():
            pairs.append(units)
    return pairs
