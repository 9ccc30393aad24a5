"""Bare arrays of any rank."""

import itertools
import pickle
import tracemalloc

import array_api_strict
import dask.array as da
import h5py
import numpy as np
import pytest
import zarr
from numpy.testing import assert_allclose, assert_array_equal

import pcakit
from pcakit import InputError, stats
from pcakit._shapes.shape import boxes
from tests.helpers import command
from tests.samples.grids import by_svd

DATA = np.random.default_rng(0).normal(size=(7, 4, 6, 5)) * np.arange(1, 6) + np.arange(4)[:, None, None]
DIMS = [dims for count in (1, 2, 3) for dims in itertools.combinations(range(4), count)]


def flat(array, dims):
    others = [axis for axis in range(array.ndim) if axis not in dims]
    return array.transpose(*dims, *others).reshape(np.prod([array.shape[axis] for axis in dims]), -1)


@pytest.mark.parametrize("lengths", [(), (5,), (3, 4), (2, 1, 3, 2)])
def test_boxes_hold_each_run_in_order(lengths):
    entries = np.arange(np.prod(lengths, dtype=int)).reshape(lengths)
    for first, end in itertools.combinations(range(entries.size + 1), 2):
        held = np.concatenate([entries[box].ravel() for box in boxes(lengths, first, end)])
        assert_array_equal(held, np.arange(first, end))


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dims", DIMS)
def test_any_dimensions_count_the_rows(dims, order):
    data = np.asarray(DATA, order=order)
    variances, components, scores = by_svd(flat(DATA, dims), 3)
    model = pcakit.fit(data, 3, dim=dims)
    assert_allclose(model.explained_variance, variances)
    others = [axis for axis in range(4) if axis not in dims]
    assert_allclose(model.maps, components.reshape(3, *np.take(DATA.shape, others)), atol=1e-9)

    # The components lie where the first of the variables' dimensions did.
    own = np.moveaxis(model.transform(data), others[0], -1)
    assert_allclose(own, scores.reshape(*np.take(DATA.shape, dims), 3), atol=1e-9)
    rebuilt = model.inverse_transform(model.transform(data))
    assert rebuilt.shape == DATA.shape
    assert_allclose(flat(rebuilt, dims), scores @ components + flat(DATA, dims).mean(axis=0), atol=1e-9)
    errors = np.linalg.norm(flat(rebuilt - DATA, dims), axis=1).reshape(np.take(DATA.shape, dims))
    assert_allclose(model.reconstruction_error(data), errors, atol=1e-9)


@pytest.mark.parametrize("solver", ["covariance", "gram", "krylov", "svd"])
@pytest.mark.parametrize("dims", [(0,), (1,), (0, 2, 3), (3,)])
def test_every_solver_reads_them_in_blocks(as_if_large, solver, dims):
    variances, _, _ = by_svd(flat(DATA, dims), 2)
    assert_allclose(pcakit.fit(DATA, 2, dim=dims, solver=solver).explained_variance, variances, rtol=1e-6)


def test_dim_may_be_negative_or_in_any_order_and_turns_a_matrix():
    expected = pcakit.fit(DATA, 2, dim=(0, 2)).transform(DATA)
    assert_array_equal(pcakit.fit(DATA, 2, dim=(-2, 0)).transform(DATA), expected)
    matrix = DATA[:, :, 0, 0]
    model = pcakit.fit(matrix, 2, dim=1)
    assert_allclose(model.transform(matrix), by_svd(matrix.T, 2)[2].T, atol=1e-12)
    assert_allclose(model.transform(matrix[:, 1]), by_svd(matrix.T, 2)[2][1], atol=1e-12)
    assert_array_equal(pcakit.fit(matrix, 2, dim=0).components, pcakit.fit(matrix, 2).components)
    assert_allclose(pcakit.fit(DATA.tolist(), 2, dim=(0, 2)).transform(DATA.tolist()), expected, atol=1e-12)


def test_a_square_matrix_along_its_columns_is_not_scored_by_its_rows():
    square = DATA[:5, 0, 0]
    assert_allclose(pcakit.fit(square, 2, dim=1).transform(square), by_svd(square.T, 2)[2].T, atol=1e-12)


def test_without_dim_it_stops_and_shows_the_readings():
    with pytest.raises(InputError) as caught:
        pcakit.fit(np.zeros((6, 30, 40)))
    assert "For 6 rows × 1,200 variables, use dim=0." in str(caught.value)
    assert "For 180 rows × 40 variables, use dim=(0, 1)." in str(caught.value)
    assert "For 1,200 rows × 6 variables, use dim=(1, 2)." in str(caught.value)
    for batches in [DATA[0], DATA[1]], iter(DATA):
        with pytest.raises(InputError, match=r"use dim=\(0, 1\)"):
            pcakit.fit(batches)


@pytest.mark.parametrize(
    ("dim", "words"),
    [(4, "no dimension 4"), ("time", "have no names"), ((0, -4), "twice"), (1.5, "dim must be"), ((), "dim must be")],
)
def test_a_wrong_dim_is_refused(dim, words):
    with pytest.raises(InputError, match=words):
        pcakit.fit(DATA, dim=dim)


def test_a_frame_has_no_other_dimensions():
    import pandas as pd

    with pytest.raises(InputError, match="transpose=True"):
        pcakit.fit(pd.DataFrame(DATA[:, :, 0, 0]), dim=1)


@pytest.mark.parametrize("dims", [(0, 1, 2), (0, 2, 3), (0,)])
def test_a_contiguous_array_is_not_copied(dims):
    data = np.random.default_rng(0).normal(size=(60, 48, 50, 64))
    pcakit.fit(data[:3], 2, dim=dims)
    tracemalloc.start()
    pcakit.fit(data, 2, dim=dims, threads=1)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < data.nbytes * 0.6


def test_weights_have_the_rows_shape_and_padding_takes_no_part():
    activations = DATA[:, :, 0].copy()
    mask = np.arange(4) < np.array([4, 2, 3, 1, 4, 4, 2])[:, None]
    expected = by_svd(activations[mask], 2)[0]
    activations[~mask] = 1e6
    for weights in mask, mask.astype(int), mask.ravel(), mask.tolist(), array_api_strict.asarray(mask):
        assert_allclose(pcakit.fit(activations, 2, dim=(0, 1), weights=weights).explained_variance, expected)
    assert stats.choose_k(activations, "kaiser", dim=(0, 1), weights=mask, scale=True).k == (
        stats.choose_k(activations[mask], "kaiser", scale=True).k
    )
    with pytest.raises(InputError, match=r"has shape \(4, 7\), and needs \(7, 4\)"):
        pcakit.fit(activations, 2, dim=(0, 1), weights=mask.T)
    with pytest.raises(InputError, match="must be a vector"):
        pcakit.fit(activations[0], 2, weights=mask)


@pytest.mark.parametrize("holder", [list, iter])
def test_batches_may_differ_in_their_rows(holder):
    batches = [DATA[:3, :, 0], DATA[3:, :2, 0], DATA[3:, 2:, 0]]
    masks = [np.ones(batch.shape[:2]) for batch in batches]
    masks[1][0] = 0
    rows = np.vstack([batch[mask > 0] for batch, mask in zip(batches, masks, strict=True)])
    model = pcakit.fit(holder(batches), 2, dim=(0, 1), weights=masks)
    assert_allclose(model.explained_variance, by_svd(rows, 2)[0])
    for scores, batch in zip(model.transform(holder(batches)), batches, strict=True):
        assert_allclose(scores, (batch - model.mean) @ model.components.T, atol=1e-12)
    assert model.transform(holder(batches[1:])).shape == (8, 2, 2)
    with pytest.raises(InputError, match="Batch 2 has shape"):
        pcakit.fit(holder([DATA[0], DATA[1, :, :, :3]]), 2, dim=(0, 1))


def test_a_long_stream_of_maps_keeps_a_cell_that_has_values_only_late(tune):
    tune(KEPT_BATCH_BYTES=2000)
    data = np.random.default_rng(0).normal(size=(400, 2, 2))
    assert_allclose(pcakit.fit(iter(np.split(data, 20)), 2, dim=0).maps, pcakit.fit(data, 2, dim=0).maps, atol=1e-9)
    data[:300, 0, 0] = np.nan
    with pytest.warns(pcakit.DataWarning, match="300 missing values"):
        assert pcakit.fit(iter(np.split(data, 20)), 2, dim=0).components.shape == (2, 4)


def test_new_data_may_have_more_row_dimensions_or_fewer():
    model = pcakit.fit(DATA, 2, dim=(0, 2, 3))
    scores = model.transform(DATA)
    assert_allclose(model.transform(DATA[0]), scores[0], atol=1e-12)
    assert_allclose(model.transform(DATA[None]), scores[None], atol=1e-12)
    assert_allclose(model.transform(DATA[:, :, 0, 0]), scores[:, :, 0, 0], atol=1e-12)
    assert_allclose(model.transform(DATA[0, :, 0, 0]), scores[0, :, 0, 0], atol=1e-12)
    for some in scores[0], scores[None], scores[:, :, 0, 0], scores[0, :, 0, 0]:
        assert_allclose(model.transform(model.inverse_transform(some)), some, atol=1e-9)
    with pytest.raises(InputError, match=r"shape \(7, 3, 6, 5\), and the model needs \(any, 4, any, any\)"):
        model.transform(DATA[:, :3])


def test_one_map_is_one_row_and_flat_rows_are_taken_too():
    model = pcakit.fit(DATA[:, 0], 2, dim=0)
    scores = model.transform(DATA[:, 0])
    assert_allclose(model.transform(DATA[3, 0]), scores[3], atol=1e-12)
    assert_allclose(model.transform(DATA[:, 0].reshape(7, -1)), scores, atol=1e-12)
    assert model.inverse_transform(scores[3]).shape == (6, 5)


def test_a_model_of_a_table_takes_the_last_dimension_as_its_variables():
    model = pcakit.fit(DATA.reshape(-1, 5), 2)
    assert_allclose(model.transform(DATA), model.transform(DATA.reshape(-1, 5)).reshape(7, 4, 6, 2), atol=1e-12)
    assert model.inverse_transform(model.transform(DATA)).shape == DATA.shape
    with pytest.raises(AttributeError, match="flat table"):
        _ = model.maps


@pytest.mark.parametrize("dims", [(0,), (0, 1, 2), (0, 2, 3)])
@pytest.mark.parametrize("library", ["dask", "device", "masked", "zarr"])
def test_other_holders_give_their_own_kind_back(library, dims):
    data = {
        "dask": lambda: da.from_array(DATA, chunks=(3, 2, 4, 5)),
        "device": lambda: array_api_strict.asarray(DATA, device=array_api_strict.Device("device1")),
        "masked": lambda: np.ma.array(DATA),
        "zarr": lambda: zarr.array(DATA, chunks=(3, 2, 4, 5)),
    }[library]()
    plain = pcakit.fit(DATA, 2, dim=dims)
    model = pcakit.fit(data, 2, dim=dims)
    scores = model.transform(data)
    rebuilt = model.inverse_transform(scores)
    assert type(scores) is type(rebuilt) is (type(data) if library in ("dask", "device") else np.ndarray)
    if library == "device":
        scores, rebuilt = (each.to_device(array_api_strict.Device("CPU_DEVICE")) for each in (scores, rebuilt))
    assert_allclose(np.asarray(scores), plain.transform(DATA), atol=1e-9)
    assert_allclose(np.asarray(rebuilt), plain.inverse_transform(plain.transform(DATA)), atol=1e-9)


def test_cells_under_a_mask_in_every_row_take_no_part():
    is_land = np.zeros(DATA.shape, bool)
    is_land[:, 1, 2:4] = True
    model = pcakit.fit(np.ma.array(DATA, mask=is_land), 2, dim=0)
    assert_allclose(model.explained_variance, by_svd(DATA[:, ~is_land[0]], 2)[0])
    assert_array_equal(np.isnan(model.maps[0]), is_land[0])


def test_a_saved_model_keeps_the_shape(tmp_path):
    model = pcakit.fit(DATA, 2, dim=(0, 2))
    model.save(tmp_path / "model.pca")
    for other in pcakit.load(tmp_path / "model.pca"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(other.maps, model.maps)
        assert_array_equal(other.transform(DATA), model.transform(DATA))
        assert other.feature_names[:2] == ("V1_1", "V1_2")


@pytest.mark.parametrize("name", ["c.npy", "f.npy", "a.npz", "a.h5", "a.zarr"])
def test_files_of_bare_arrays(tmp_path, name, tune):
    tune(HDF5_BYTES=0, STRIP_BYTES=2000)
    path = tmp_path / name
    if name.endswith(".npy"):
        np.save(path, np.asarray(DATA, order=name[0].upper()))
    elif name.endswith(".npz"):
        np.savez(path, DATA)
    elif name.endswith(".h5"):
        with h5py.File(path, "w") as file:
            file.create_dataset("x", data=DATA, chunks=(3, 2, 4, 5))
    else:
        zarr.save(path, DATA)
    assert "--dim 0,1,2" in command("fit", path).stderr
    for dims in (0,), (0, 1, 2), (1, 3):
        done = command("fit", path, "-k", 2, "--dim", ",".join(map(str, dims)), "--scores", tmp_path / "scores.npy")
        assert done.exit_code == 0, done.stderr
        expected = by_svd(flat(DATA, dims), 2)[2].reshape(*np.take(DATA.shape, dims), 2)
        assert_allclose(np.load(tmp_path / "scores.npy"), expected, atol=1e-9)
