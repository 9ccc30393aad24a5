"""Each compiled kernel, at each instruction set that this machine has, against its NumPy twin."""

import itertools
import os
import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import pcakit
from pcakit import _kernels
from pcakit._blocks.packed import packed_codes
from pcakit._kernels import twins
from tests.helpers import CONTAINERS, SOLVERS, assert_promises, counts

COMPILED = {name: kernels for name, kernels in _kernels.available().items() if name != "numpy"}
SHAPES = [(1, 1), (3, 17), (9, 64), (300, 5), (531, 101), (11, 4200), (2100, 9), (1600, 33), (600, 600)]
each_build = pytest.mark.parametrize("kernels", COMPILED.values(), ids=COMPILED)
each_precision = pytest.mark.parametrize(("dtype", "single"), [("f4", True), ("f4", False), ("f8", False)])
each_shape = pytest.mark.parametrize("shape", SHAPES, ids=str)


def assert_twins(kernels, name, arguments, single=False):
    """Run both on copies of the float64 arguments, and compare whatever they wrote."""
    results = []
    for implementation in (kernels, twins):
        first, *others = arguments
        copies = [a.copy() if getattr(a, "dtype", None) == np.float64 else a for a in others]
        getattr(implementation, name)(first, *copies)
        results.append([a for a in copies if isinstance(a, np.ndarray)])
    for compiled, twin in zip(*results, strict=True):
        if name.endswith("gram") and compiled.ndim == 2:
            compiled, twin = np.triu(compiled), np.triu(twin)
        assert_allclose(compiled, twin, rtol=0, atol=(2e-5 if single else 1e-12) * np.abs(twin).max(initial=0))


def products(rng, lines, length):
    for width in (1, 4, 7, 16, 21, 70):
        vectors, out = rng.standard_normal((2, width, length))
        scores, scale = rng.standard_normal((lines, width)), rng.random(lines)
        yield from [(vectors, scores, scale, out), (vectors, scores, scale, None), (None, scores, scale, out)]


@each_build
@pytest.mark.parametrize("shape", [(1, 1), (3, 17), (33, 256), (70, 289), (4200, 6), (5, 8300), (2, 17000)], ids=str)
@pytest.mark.parametrize("has_gaps", [False, True])
@pytest.mark.sampled
def test_packed(kernels, shape, has_gaps):
    rng = np.random.default_rng(0)
    lines, length = shape
    codes = rng.choice([0, 2, 3, 1] if has_gaps else [0, 2, 3], (lines + 2, -(-length // 4) * 4))
    codes[0] = 3  # the most that a count can gain
    codes[:, length:] = 1  # padding that must be ignored
    packed = (codes.reshape(lines + 2, -1, 4) @ 4 ** np.arange(4)).astype(np.uint8)
    rows = np.r_[0, rng.permutation(lines + 2)[1:lines]]
    levels = np.array([2, 0, 1, 0]) * rng.normal(size=(lines, 1)) + rng.normal(size=(lines, 1))
    levels[:, 1] = rng.normal(size=lines)
    for implementation in (kernels, twins):
        tallies = np.empty((lines, 4), np.int64)
        out = np.empty((lines, len(range(length // 2, length, 3))), "f4")
        implementation.packed_counts(packed, rows, length, tallies)
        assert tallies.tolist() == [np.bincount(line, minlength=4).tolist() for line in codes[rows, :length]]
        implementation.packed_unpack(packed, rows, length, levels, length // 2, 3, out)
        assert_allclose(out, np.take_along_axis(levels, codes[rows, length // 2 : length : 3], 1), rtol=1e-7)
    for single in (False, True):
        for product in products(rng, lines, length):
            assert_twins(kernels, "packed_multiply", (packed, rows, length, levels, has_gaps, single, *product), single)


@each_build
@pytest.mark.parametrize("shape", [(1, 1), (40, 67), (150, 300), (12, 16_500)], ids=str)
@pytest.mark.parametrize("missing", [0, 0.2])
def test_packed_by_sample_and_pruned(kernels, shape, missing):
    rng = np.random.default_rng(0)
    lines, length = shape
    codes = rng.choice([0, 2, 3], shape)
    for line in range(1, lines):
        codes[line] = np.where(rng.random(length) < rng.random(), codes[rng.integers(line)], codes[line])
    codes[rng.random(shape) < missing * (np.arange(lines) % 3 > 0)[:, None]] = 1
    codes[lines // 2] = 3
    block = packed_codes(codes), np.arange(lines), length
    first = length // 3
    assert_twins(kernels, "packed_place_sums", (*block, rng.normal(size=(lines, 4)), rng.random(length)))
    vectors = rng.normal(size=(lines, 16))
    grams = np.zeros((min(70, length - first), 11, 16))
    kernels.packed_gap_grams(*block, vectors, first, grams)
    exact = np.einsum("lp,li,lj->pij", codes[:, first : first + 70] == 1, vectors[:, :11], vectors)
    assert_allclose(np.tril(grams), np.tril(exact), atol=1e-12)
    for in_use in (np.ones(length, bool), rng.random(length) < 0.7):
        mask = packed_codes(3 * in_use)
        tallies = np.empty((lines, 4), np.int64)
        kernels.packed_counts(*block, tallies, mask)
        assert tallies.tolist() == [np.bincount(line * in_use, minlength=4).tolist() for line in codes]
        firsts = np.maximum(np.arange(lines) - 20, 0)
        kept = np.zeros((2, lines), np.uint8)
        kernels.packed_prune(*block, mask, firsts, 0.2, kept[0])
        twins.packed_prune(*block, mask, firsts, 0.2, kept[1])
        assert (kept[0] == kept[1]).all()
        assert 0 < kept[0].sum() < lines - 1 or lines == 1


def packed_product(kernels, codes, levels, vectors, weights):
    """In single precision, there and back."""
    lines, length = codes.shape
    scores, out = np.zeros(weights.shape), np.zeros(vectors.shape)
    packed = (codes.reshape(lines, -1, 4) @ 4 ** np.arange(4)).astype(np.uint8)
    block = packed, np.arange(lines), length, levels, bool((codes == 1).any()), True
    kernels.packed_multiply(*block, vectors, scores, np.ones(lines), None)
    kernels.packed_multiply(*block, None, weights, np.ones(lines), out)
    return scores, out


@each_build
def test_packed_vectors_keep_their_own_precision(kernels):
    """Whatever their sizes, with variants that are nearly fixed, and past a block in both directions."""
    rng = np.random.default_rng(0)
    lines, length = (2200, 2340)
    copies = rng.binomial(2, rng.choice([0.002, 0.3, 0.998], (lines, 1)), (lines, length))
    mean = copies.mean(axis=1, keepdims=True)
    levels = (np.array([2, 0, 1, 0]) - mean) * [1, 0, 1, 1] / (0.01 + copies.std(axis=1, keepdims=True))
    codes = np.where(rng.random(copies.shape) < 0.01, 1, np.array([3, 2, 0])[copies])
    sizes = np.array([1e-10, 1, 1e10, 0])
    vectors, weights = rng.normal(size=(4, length)) * sizes[:, None], rng.normal(size=(lines, 4)) * sizes
    scores, out = packed_product(kernels, codes, levels, vectors, weights)
    matrix = np.take_along_axis(levels, codes, 1)
    allowed = 2e-6 if kernels is COMPILED.get("amx") else 2e-5  # its sums are exact, and the others' are float32
    for product, exact in ((scores.T, vectors @ matrix.T), (out, weights.T @ matrix)):
        assert (np.linalg.norm(product - exact, axis=1) <= allowed * np.linalg.norm(exact, axis=1)).all()


@each_build
def test_a_packed_product_does_not_hide_nan(kernels):
    vectors, weights = np.ones((2, 40)), np.ones((70, 2))
    vectors[0, 7] = weights[66, 0] = np.nan
    scores, out = packed_product(kernels, np.zeros((70, 40), int), np.tile([2.0, 0, 1, 0], (70, 1)), vectors, weights)
    assert_allclose(scores, np.tile([np.nan, 80], (70, 1)))
    assert_allclose(out.T, np.tile([np.nan, 140], (40, 1)))


@each_build
@pytest.mark.parametrize("top", [128, 1000])
def test_long_lines_of_whole_numbers_are_exact(kernels, top):
    """Their strips outgrow the cache, and are taken in parts."""
    values = np.random.default_rng(0).integers(-top, top, (1100, 845)).astype("f4")
    assert (gram_of(kernels, values, np.zeros(845))[0] == np.triu(values.T.astype(float) @ values)).all()


@each_build
@pytest.mark.parametrize("single", [False, True])
@pytest.mark.parametrize(("shape", "density"), [((1100, 300), 0.3), ((70_000, 9), 0.9), ((200, 500), 0.004)])
def test_sparse_gram_by_tiles_and_by_pairs(kernels, single, shape, density):
    rng = np.random.default_rng(0)
    matrix = sp.csr_array(rng.normal(size=shape) * (rng.random(shape) < density * 2 * rng.random(shape[1])))
    block = matrix.data, matrix.indices, matrix.indptr.astype("i8"), shape[1]
    sums = (*rng.random((2, shape[0])), np.zeros((shape[1],) * 2), *np.zeros((2, shape[1])))
    assert_twins(kernels, "sparse_gram", (*block, single, *sums), single)


@each_build
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(("top", "stray"), [(256, 7), (256, 0.5), (256, 70_000), (256, 2**32), (2000, 7), (30_000, 7)])
def test_whole_numbers_have_an_exact_gram_matrix(kernels, order, top, stray):
    """Whether or not they fit the 16-bit route, and also if it must be left part of the way."""
    values = np.random.default_rng(0).integers(-top, top, (1301, 37)).astype(float, order=order)
    values[900, 36] = stray + 3
    gram = np.zeros((37, 37))
    sums, squares = np.zeros((2, 37))
    ones = np.ones(1301)
    kernels.dense_gram(values, np.full(37, 3.0), False, False, ones, ones, gram, sums, squares)
    assert_allclose(np.triu(gram), np.triu((values - 3).T @ (values - 3)), rtol=1e-15)
    assert_allclose([sums, squares], [(values - 3).sum(axis=0), np.diag(gram)], rtol=1e-15)


def test_compiled_kernels_loaded():
    assert _kernels.name != "numpy", "the C++ kernels did not build or load"
    assert "baseline" in COMPILED


@each_build
@each_precision
@each_shape
@pytest.mark.parametrize("by_line", [False, True])
@pytest.mark.sampled
def test_dense(kernels, dtype, single, shape, by_line):
    rng = np.random.default_rng(0)
    lines, length = shape
    values = rng.normal(3, 1, (lines, length + 3)).astype(dtype)[::-1, 1:-2]
    shift = rng.normal(3, 1, lines if by_line else length).astype("f4").astype(float)
    for layout in (values, np.asfortranarray(values[:, ::-1])[:, ::-1]):
        for product in products(rng, lines, length):
            assert_twins(kernels, "dense_multiply", (layout, shift, by_line, single, *product), single)
        assert_twins(kernels, "dense_moments", (layout, shift, by_line, *rng.random((2, len(shift)))))
    if length < 1000:
        for layout in (values, np.asfortranarray(values), np.repeat(values, 2, axis=1)[:, ::-2]):
            sums = (*rng.random((2, lines)), rng.random((length, length)), *rng.random((2, length)))
            assert_twins(kernels, "dense_gram", (layout, shift, by_line, single, *sums), single)


@each_build
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("shape", SHAPES[:-1], ids=str)
def test_dense_with_gaps(kernels, dtype, shape):
    rng = np.random.default_rng(0)
    lines, length = shape
    padded = rng.normal(3, 1, (lines, length + 3)).astype(dtype)
    padded[rng.random(padded.shape) < 0.3] = np.nan
    view = padded[::-1, 1:-2]
    for by_line in (False, True):
        shift = rng.normal(3, 1, lines if by_line else length)
        for layout in (view, view.copy(), np.asfortranarray(view)):
            assert_twins(kernels, "dense_observed_moments", (layout, shift, by_line, *rng.random((3, len(shift)))))
        for layout, adds in [(view, False), (view, True), (view.copy(), False), (view.copy(), True)]:
            compiled, twin = np.tile(rng.random(shape).astype(dtype), (2, 1, 1))
            kernels.dense_fill(layout, shift, by_line, adds, compiled)
            twins.dense_fill(layout, shift, by_line, adds, twin)
            assert_array_equal(compiled, twin)


@each_build
@each_precision
@each_shape
@pytest.mark.parametrize("index", ["i4", "i8"])
@pytest.mark.sampled
def test_sparse(kernels, dtype, single, shape, index):
    rng = np.random.default_rng(0)
    lines, length = shape
    matrix = sp.random_array(shape, density=0.3, format="csr", dtype=dtype, rng=rng)
    places = (length - 1 - matrix.indices).astype(index)
    block = matrix.data, places, matrix.indptr.astype("i8"), length
    for product in products(rng, lines, length):
        assert_twins(kernels, "sparse_multiply", (*block, single, *product), single)
    if length < 1000:
        sums = (*rng.random((2, lines)), rng.random((length, length)), *rng.random((2, length)))
        assert_twins(kernels, "sparse_gram", (*block, single, *sums), single)
    renumbered = np.where(np.arange(length) % 3, -1, np.arange(length) // 3).astype(index)
    bounds = np.sort(rng.random((length, 2)))

    def taken_and_beyond(implementation):
        to_values, to_places, to_starts = (np.empty_like(part) for part in block[:3])
        implementation.sparse_take(*block, renumbered, to_values, to_places, to_starts)
        n_taken = to_starts[-1]
        entries = np.empty(matrix.nnz, np.int64)
        count = implementation.sparse_beyond(*block, bounds, entries)
        return [part.tolist() for part in (to_values[:n_taken], to_places[:n_taken], to_starts, entries[:count])]

    assert taken_and_beyond(kernels) == taken_and_beyond(twins)
    for by_line, n_variables in ((False, length), (True, lines)):
        assert_twins(kernels, "sparse_moments", (*block, by_line, np.zeros((n_variables, 4))))


@pytest.mark.parametrize("kernels", _kernels.available().values(), ids=_kernels.available())
@pytest.mark.parametrize(
    ("places", "expected"),
    [([0, 2, 2], (-1, False)), ([2, 0, 2], (-1, False)), ([1, 1, 0], (-1, True)), ([0, 3, 1], (1, False)),
     ([0, 1, -1], (2, False))],
)  # fmt: skip
def test_inspect(kernels, places, expected):
    assert kernels.sparse_inspect(np.array(places, "i4"), np.array([0, 2, 2, 3]), 3) == expected


@each_build
def test_bindings_refuse_wrong_sizes_and_hidden_copies(kernels):
    values, three = np.zeros((2, 3)), np.zeros(3)
    with pytest.raises(ValueError, match="size"):
        kernels.dense_moments(values, three, False, three, np.zeros(2))
    with pytest.raises(ValueError, match="contiguous"):
        kernels.dense_moments(np.zeros((2, 6))[:, ::2], three, False, three, three)
    with pytest.raises(TypeError):
        kernels.dense_moments(values.astype(int), three, False, three, three)
    with pytest.raises(ValueError, match="contiguous"):
        kernels.dense_fill(np.asfortranarray(values), three, False, False, np.zeros((2, 3)))
    with pytest.raises(ValueError, match="ascend"):
        kernels.sparse_inspect(np.zeros(3, "i4"), np.array([0, 9]), 3)


def sparse_calls(places, starts, length, width=3):
    """Each sparse kernel's arguments, all of the right shapes."""
    values = np.ones(len(places))
    lines = max(0, len(starts) - 1)
    block = values, places, starts, length
    ones = np.ones(lines)
    vectors, scores = np.ones((width, length)), np.zeros((lines, width))
    taken = np.empty_like(values), np.empty_like(places), np.empty_like(starts)
    return [
        ("sparse_multiply", (*block, False, vectors, scores, ones, None)),
        ("sparse_multiply", (*block, False, None, scores, ones, vectors)),
        ("sparse_gram", (*block, False, ones, ones, np.zeros((length, length)), np.zeros(length), np.zeros(length))),
        ("sparse_moments", (*block, False, np.zeros((length, 4)))),
        ("sparse_take", (*block, np.zeros(length, places.dtype), *taken)),
        ("sparse_beyond", (*block, np.zeros((length, 2)), np.empty(len(places), np.int64))),
    ]


@pytest.mark.parametrize("kernels", _kernels.available().values(), ids=_kernels.available())
@pytest.mark.parametrize("index", ["i4", "i8"])
def test_sparse_kernels_refuse_places_out_of_range(kernels, index):
    """At every entry, since the product takes them eight at a time, and reads past the end of a line."""
    starts, limits = np.array([0, 3, 22, 22, 30, 35]), np.iinfo(index)
    for entry in range(35):
        for wrong in (20, -1, limits.max, limits.min, limits.max // 2 + 1):
            places = np.arange(35, dtype=index) % 20
            places[entry] = wrong
            for name, arguments in sparse_calls(places, starts, 20):
                with pytest.raises(ValueError, match="out of range"):
                    getattr(kernels, name)(*arguments)


@pytest.mark.parametrize("kernels", _kernels.available().values(), ids=_kernels.available())
@pytest.mark.parametrize("starts", [[0, 3, 2, 4], [0, 2, 5], [-1, 2, 4], [0, 10**12, 0], []], ids=str)
def test_sparse_kernels_refuse_bad_starts(kernels, starts):
    for name, arguments in sparse_calls(np.arange(4, dtype="i4"), np.array(starts, "i8"), 5):
        with pytest.raises(ValueError, match="ascend"):
            getattr(kernels, name)(*arguments)


def dense_and_packed_calls(lines, length, width=3):
    ones = np.ones(lines)
    levels = np.ones((lines, 4))
    mask = np.full(-(-length // 4), 255, np.uint8)
    dense = np.ones((lines, length)), np.zeros(length), False
    packed = np.zeros((lines, len(mask)), np.uint8), np.arange(lines), length
    product = np.ones((width, length)), np.zeros((lines, width)), ones, np.zeros((width, length))
    sums = np.zeros(length), np.zeros(length)
    return [
        ("dense_multiply", (*dense, False, *product)),
        ("dense_gram", (*dense, False, ones, ones, np.zeros((length, length)), *sums, np.zeros(length))),
        ("dense_moments", (*dense, *sums)),
        ("dense_observed_moments", (*dense, *sums, np.zeros(length))),
        ("dense_fill", (*dense, False, np.zeros((lines, length)))),
        ("dense_squared_lengths", (*dense, *sums, np.zeros(lines))),
        ("packed_multiply", (*packed, levels, False, False, *product)),
        ("packed_counts", (*packed, np.zeros((lines, 4), np.int64), mask)),
        ("packed_prune", (*packed, mask, np.zeros(lines, np.int64), 0.2, np.zeros(lines, np.uint8))),
        ("packed_place_sums", (*packed, levels, np.zeros(length))),
        ("packed_gap_grams", (*packed, np.ones((lines, 8)), 0, np.zeros((length, 8, 8)))),
        ("packed_unpack", (*packed, levels, 0, 1, np.zeros((lines, length), "f4"))),
    ]


def gram_and_eigen_calls():
    """Calls of the kernels whose sizes cannot be chosen freely."""
    quartets = np.zeros((2, 9, 8), np.uint16)
    packed = np.zeros((64, 3), np.uint8), np.arange(64), 9
    gaps = np.ones(64), np.r_[0, np.ones(64, int)], np.array([8])
    tridiagonal = np.full(5, 0.5), np.full(4, 0.1)
    product = np.ones((2, 17)), np.ones((3, 2)), np.ones(3), np.ones((2, 17))
    return [
        ("packed_quartets", (*packed, np.zeros(64, np.uint8), quartets)),
        ("quartet_gram", (quartets, np.ones(64, np.uint16), np.ones(2), *gaps, np.array([0]), np.zeros((9, 9)))),
        ("byte_multiply", (np.ones((3, 17), np.uint8), np.zeros(17), False, *product)),
        ("tridiagonalise", (np.eye(5), np.zeros((5, 5)), np.zeros(5), np.zeros(4))),
        ("tridiagonal_values", (*tridiagonal, 0, 52, np.zeros(5))),
        ("tridiagonal_vectors", (*tridiagonal, np.ones(2), np.zeros((2, 5)))),
        ("tridiagonal_residuals", (*tridiagonal, np.ones(2), np.zeros((2, 5)), np.zeros(2))),
        ("small_eigenpairs", (np.eye(5), np.zeros(5), np.zeros((5, 5)), np.zeros(5))),
        ("reflect", (np.zeros((5, 5)), True, np.zeros((1, 5)))),
        ("mirror", (np.eye(5), 0, 5)),
        ("with_positive_lead", (np.ones((2, 5)), np.zeros((2, 5)), np.zeros(2))),
        ("rough_means", (np.ones((1, 5)), np.zeros(5))),
        ("column_ends", (np.ones((2, 5)), 2, np.zeros((2, 5)), np.zeros(5, np.int64))),
    ]


def wrong_shapes(name, position, right):
    if name.startswith("sparse") and position == 2:  # the starts, of which fewer may be sound
        return [np.arange(len(right) + 1)]
    if (name, position) in [("tridiagonal_values", 4), ("small_eigenpairs", 3)]:  # fewer values are sound
        return [np.tile(right, 2)]
    if (name, position) == ("quartet_gram", 5):  # the gaps' places, of which more are sound
        return [right[:-1], right + 1, -right]
    if (name, position) == ("quartet_gram", 6):  # any panels
        return [right - 1, right + 9]
    if right.ndim == 1:
        return [right[:-1], np.tile(right, 2)]
    if right.ndim == 3 or (name, position) == ("packed_unpack", 6):  # which may cover fewer places
        return [np.concatenate([right, right]), np.concatenate([right, right], axis=1)]
    wrongs = [right[:, :-1]]
    if (name, position) not in [
        ("dense_moments", 0),
        ("dense_observed_moments", 0),
        ("reflect", 2),
    ]:  # nothing else counts its lines
        wrongs.append(right[:-1])
    if right.shape != right.T.shape:
        wrongs.append(right.T)  # of the right size
    return wrongs


@each_build
def test_every_kernel_refuses_every_wrong_shape(kernels):
    calls = [*sparse_calls(np.arange(6, dtype="i4"), np.arange(7), 9), *dense_and_packed_calls(6, 9)]
    calls += gram_and_eigen_calls()
    without_shapes = {"sparse_inspect", "wider_instruction_sets", "is_permitted"}
    assert {name for name, _ in calls} == {name for name in vars(kernels) if name[0] != "_"} - without_shapes
    for name, arguments in calls:
        getattr(kernels, name)(*arguments)
        for position, right in enumerate(arguments):
            if not isinstance(right, np.ndarray):
                continue
            for wrong in wrong_shapes(name, position, right):
                with pytest.raises(ValueError, match=r"match|range|one line|ascend|multiple"):
                    getattr(kernels, name)(
                        *arguments[:position], np.ascontiguousarray(wrong), *arguments[position + 1 :]
                    )


@each_build
def test_sizes_that_overflow_are_refused(kernels):
    places, starts = np.array([1, 0]), np.array([0, 2])
    product = np.ones((4, 0)), np.ones((1, 4)), np.ones(1), None
    with pytest.raises(ValueError, match="shape"):
        kernels.sparse_multiply(np.ones(2), places, starts, 2**62, False, *product)
    with pytest.raises(ValueError, match="negative"):
        kernels.sparse_inspect(places, starts, -1)
    with pytest.raises(MemoryError):
        kernels.sparse_inspect(places, starts, 2**61)
    packed = np.zeros((1, 2), np.uint8), np.arange(1), 8
    with pytest.raises(ValueError, match="out of range"):
        kernels.packed_unpack(*packed, np.ones((1, 4)), 0, 2**62, np.zeros((1, 5), "f4"))
    with pytest.raises(ValueError, match="out of range"):
        kernels.packed_gap_grams(*packed, np.ones((1, 8)), 2**63 - 1, np.zeros((2, 8, 8)))


@each_build
def test_empty_blocks_are_taken(kernels):
    none = np.zeros(0, "i4")
    calls = [*dense_and_packed_calls(0, 9), *dense_and_packed_calls(6, 0)[:3], *dense_and_packed_calls(6, 9, width=0)]
    calls += [*sparse_calls(none, np.zeros(1, "i8"), 9), *sparse_calls(none, np.zeros(4, "i8"), 0)]
    for name, arguments in calls:
        getattr(kernels, name)(*arguments)
        assert all(np.isfinite(array).all() for array in arguments if isinstance(array, np.ndarray))


@pytest.mark.parametrize("name", _kernels.available())
@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("container", ["c", "fortran", "csr", "csc"])
def test_whole_fit_on_each_set_of_kernels(monkeypatch, as_if_large, name, solver, container):
    monkeypatch.setattr(_kernels, "active", _kernels.available()[name])
    x = counts(90, 40).astype("f4")
    assert_promises(pcakit.fit(CONTAINERS[container](x), 5, solver=solver), x)


def gram_of(kernels, values, shift, *rounding):
    lines, length = values.shape
    ones = np.ones(lines)
    gram = np.zeros((length, length))
    sums, squares = np.zeros((2, length))
    kernels.dense_gram(values, shift, len(shift) == lines, bool(rounding), ones, ones, gram, sums, squares, *rounding)
    return np.triu(gram), sums, squares


@each_build
@pytest.mark.parametrize("shape", [(1, 16), (1023, 17), (2500, 64), (1027, 101)], ids=str)
@pytest.mark.parametrize("lowest", [0, -128])
@pytest.mark.parametrize("stray", [0, 255, 256, -129, 0.5, 1e10])
def test_bytes_have_an_exact_gram_matrix(kernels, shape, lowest, stray):
    rng = np.random.default_rng(0)
    values = rng.integers(lowest, lowest + 256, shape).astype("f4")
    values[:, 1] = lowest + 255
    values[:, 2] = lowest
    values[-1, -1] = stray
    shift = rng.integers(-300, 300, shape[1]).astype(float)
    gram, sums, squares = gram_of(kernels, values, shift)
    assert_allclose(gram, np.triu((values - shift).T @ (values - shift)), rtol=1e-14)
    assert_allclose([sums, squares], [(values - shift).sum(axis=0), np.diag(gram)], rtol=1e-14)


@pytest.mark.parametrize("kernels", _kernels.available().values(), ids=_kernels.available())
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("by_line", [False, True])
@pytest.mark.parametrize("pattern", ["normal", "spikes", "one row", "one column"])
def test_rounding_has_the_errors_of_independent_noise(kernels, order, by_line, pattern):
    """Equal rows would repeat their errors, and equal columns have the largest sums that a lane can hold."""
    rng = np.random.default_rng(0)
    shape = 1555, 53
    drawn = rng.normal(size={"one row": (1, 53), "one column": (1555, 1)}.get(pattern, shape))
    if pattern == "spikes":
        drawn = drawn * np.where(rng.random(shape) < 0.002, 1000, 1)
    if pattern == "one row":  # under a larger one, since a strip's largest cell may be held exactly
        drawn = drawn * np.where(np.arange(1555)[:, None] % 512, 1, rng.uniform(1, 2, 53))
    values = np.array(np.broadcast_to(drawn, shape) * 10.0 ** rng.integers(-6, 6, 53), "f4", order=order)
    units = np.zeros(53)
    shift = np.full(shape[0] if by_line else shape[1], 1e-9)
    gram, sums, squares = gram_of(kernels, values, shift, units, 7)
    y = values - 1e-9 * np.ones(shape)
    assert_allclose(squares, (y * y).sum(axis=0), rtol=1e-12)
    assert_allclose(sums, y.sum(axis=0), rtol=1e-9)
    assert (units <= np.sqrt(squares) / 32000).all()
    variance = np.outer(squares, units**2 / 4)
    errors = ((gram - y.T @ y) / np.sqrt(variance + variance.T))[np.triu_indices(53, 1)]
    assert 0.2 < np.sqrt(np.mean(errors**2)) < 1
    assert np.abs(errors).max() < 5
    assert (gram != gram_of(kernels, values, shift, units, 8)[0]).any()
    assert (gram == gram_of(kernels, values, shift, units, 7)[0]).all()


@each_build
@pytest.mark.parametrize("order", "CF")
def test_equal_strips_of_float64_have_unrelated_float32_errors(kernels, order):
    def error(n_strips):
        values = np.array(np.tile(strip, (n_strips, 1)), order=order)
        ones = np.ones(len(values))
        gram = np.zeros((37, 37))
        sums, squares, quartics = np.zeros((3, 37))
        kernels.dense_gram(values, np.zeros(37), False, False, ones, ones, gram, sums, squares, quartics, 7)
        exact = values.T @ values
        assert_allclose([sums, squares], [values.sum(axis=0), np.diag(exact)], rtol=1e-12)
        assert_allclose(quartics, squares**2 / n_strips, rtol=1e-12)
        return np.linalg.norm(np.triu(gram - exact)) / np.linalg.norm(exact)

    strip = np.random.default_rng(0).normal(1, 1, (256, 37))
    assert 1e-10 < error(100) < error(1) / 5 < 1e-7


@pytest.mark.starts_python
@pytest.mark.parametrize("cap", ["avx2", "numpy", "sse9"])
def test_the_environment_caps_the_class(cap):
    script = "from pcakit import _kernels; print(_kernels.name)"
    environment = os.environ | {"PCAKIT_KERNELS": cap}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    if cap == "sse9":
        assert "PCAKIT_KERNELS" in done.stderr
    else:
        assert done.stdout.strip() == (cap if cap in _kernels.available() else "baseline")


@each_build
def test_a_product_with_no_vectors(kernels):
    scores, out = np.zeros((300, 0)), np.zeros((0, 3))
    assert_twins(
        kernels, "dense_multiply", (np.ones((300, 3)), np.zeros(3), False, False, None, scores, np.ones(300), out)
    )


@each_build
@pytest.mark.parametrize("shape", [(1, 33), (1023, 17), (2500, 64), (1027, 101)], ids=str)
@pytest.mark.parametrize("lowest", [0, -128])
@pytest.mark.parametrize("stray", [0, 256, -129, 0.5])
@pytest.mark.parametrize("order", "CF")
def test_bytes_about_a_shift_for_each_line_have_an_exact_gram_matrix(kernels, shape, lowest, stray, order):
    rng = np.random.default_rng(0)
    values = np.asarray(rng.integers(lowest, lowest + 256, shape), "f4", order=order)
    values[-1, -1] = stray
    shift = rng.integers(lowest, lowest + 256, shape[0]).astype(float)
    coefficients = rng.normal(size=shape[0])
    gram = np.zeros((shape[1], shape[1]))
    sums, squares = np.zeros((2, shape[1]))
    kernels.dense_gram(values, shift, True, False, np.ones(shape[0]), coefficients, gram, sums, squares)
    centred = values - shift[:, None]
    assert_array_equal(np.triu(gram), np.triu(centred.T @ centred))
    assert_array_equal(squares, np.diag(gram))
    assert_allclose(sums, coefficients @ centred, atol=1e-9)


@each_build
@pytest.mark.parametrize("shape", [(1, 16), (3, 17), (800, 101), (29, 12_003)], ids=str)
@pytest.mark.parametrize("dtype", ["u1", "i1"])
@pytest.mark.parametrize("by_line", [False, True])
def test_bytes_are_multiplied_as_they_lie(kernels, shape, dtype, by_line):
    rng = np.random.default_rng(0)
    values = rng.integers(0, 256, (shape[0], shape[1] + 5), np.uint8).view(dtype)[:, 2:-3]
    shift = rng.normal(values.mean(), 9, shape[not by_line]).astype("f4").astype(float)
    for product in products(rng, *shape):
        assert_twins(kernels, "byte_multiply", (values, shift, by_line, *product), single=True)


@each_build
@pytest.mark.parametrize("shape", [(1600, 2600), (14, 10_001)], ids=str)
@each_precision
def test_long_lines_share_the_vectors_in_groups(kernels, shape, dtype, single):
    rng = np.random.default_rng(0)
    values = rng.standard_normal(shape, dtype)
    vectors, out = rng.standard_normal((2, 19, shape[1]))
    product = vectors, rng.standard_normal((shape[0], 19)), rng.random(shape[0]), out
    assert_twins(kernels, "dense_multiply", (values, np.zeros(shape[1]), False, single, *product), single)


@pytest.mark.parametrize("kernels", _kernels.available().values(), ids=_kernels.available())
@pytest.mark.parametrize(("n_strips", "length"), [(1, 1), (3, 31), (9, 64), (2, 101), (1, 4131)])
@pytest.mark.parametrize("missing", [0, 0.2])
def test_quartets_give_the_weighted_gram_matrix(kernels, n_strips, length, missing):
    rng = np.random.default_rng(0)
    lines = 32 * n_strips
    flipped = rng.integers(0, 2, lines, np.uint8)
    codes = rng.choice([0, 2, 3, 1], (lines, length), p=[*[(1 - missing) / 3] * 3, missing])
    codes[:, 0] = 3 * flipped  # two copies in every line, for the largest sum
    multiples = np.r_[np.full(32, 511), rng.integers(0, 512, lines - 32)].astype(np.uint16)
    units, gap_levels = rng.random(n_strips), 2 * rng.random(lines)
    quartets = np.empty((n_strips, length, 8), np.uint16)
    kernels.packed_quartets(packed_codes(codes), np.arange(lines), length, flipped, quartets)
    gap_lines, gap_places = np.nonzero(codes == 1)
    gaps = gap_levels, np.searchsorted(gap_lines, np.arange(lines + 1)), gap_places.copy()
    matrix = np.zeros((length, length))
    for columns in np.array_split(np.arange(0, length, 32), 2):
        kernels.quartet_gram(quartets, multiples, units, *gaps, columns, matrix)

    copies = np.array([2, 0, 1, 0])[codes]
    levels = np.where(codes == 1, gap_levels[:, None], np.where(flipped[:, None], 2 - copies, copies))
    some = slice(None, None, 1 + length // 200)
    exact = (levels[:, some].T * (np.repeat(units, 32) * multiples)) @ levels
    assert_allclose(matrix[some] + matrix[:, some].T, exact, rtol=2e-6)


@each_build
def test_quartets_and_multiples_beyond_the_tables_are_refused(kernels):
    _, (quartets, multiples, *others) = gram_and_eigen_calls()[1]
    with pytest.raises(ValueError, match="quartet is out of range"):
        kernels.quartet_gram(quartets + 641, multiples, *others)
    with pytest.raises(ValueError, match="too large"):
        kernels.quartet_gram(quartets, multiples + 511, *others)


@each_build
@each_shape
@pytest.mark.parametrize(("dtype", "order"), [("f4", "C"), ("f4", "F"), ("f8", "C"), ("f8", "F")])
@pytest.mark.parametrize("by_line", [False, True])
def test_squared_lengths(kernels, shape, dtype, order, by_line):
    rng = np.random.default_rng(0)
    dense = np.asarray(rng.normal(size=shape), dtype, order=order), rng.normal(size=shape[not by_line]), by_line
    assert_twins(kernels, "dense_squared_lengths", (*dense, *rng.normal(size=(2, shape[1])), np.ones(shape[0])))


@each_build
@pytest.mark.parametrize("shape", [(1, 1), (3, 17), (37, 5), (200, 64)], ids=str)
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("layout", [np.ascontiguousarray, np.asfortranarray, lambda x: np.tile(x, 2)[::-1, ::2]])
def test_a_glance_at_the_columns(kernels, shape, dtype, layout):
    rng = np.random.default_rng(0)
    whole = rng.integers(-9, 10, shape).astype(dtype)
    mixed = whole * rng.choice([1, 1, 0.5, 3], shape[1]).astype(dtype)
    for values in (whole, mixed):
        assert_twins(kernels, "rough_means", (layout(values), np.zeros(shape[1])))
    mixed[rng.random(shape) < 0.2] = np.nan
    for step in {1, min(3, shape[0])}:
        results = []
        for implementation in (kernels, twins):
            results.append((np.empty((2, shape[1])), np.empty(shape[1], np.int64)))
            implementation.column_ends(layout(mixed), step, *results[-1])
        for compiled, twin in zip(*results, strict=True):
            assert_array_equal(compiled, twin)


@pytest.mark.parametrize("kernels", _kernels.available().values(), ids=_kernels.available())
def test_the_last_touches(kernels):
    matrix = np.random.default_rng(0).normal(size=(29, 29))
    upper = np.triu(matrix)
    for first, end in ((20, 29), (0, 3), (3, 20)):
        kernels.mirror(matrix, first, end)
    assert_array_equal(matrix, upper + np.triu(upper, 1).T)

    rows = np.array([[0, -0.9995, 1, 0, 0], [0, -0.998, 0, 0, 1], [0, 0, 0, 0, -2]])
    signed, signs = np.empty(rows.shape), np.empty(3)
    kernels.with_positive_lead(rows, signed, signs)
    assert signs.tolist() == [-1, 1, -1]
    assert_array_equal(signed, rows * signs[:, None])
    assert not np.signbit(signed[signed == 0]).any()


@each_build
@each_precision
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("width", [129, 530])
def test_many_vectors_go_in_slabs(kernels, dtype, single, order, width):
    rng = np.random.default_rng(0)
    dense = np.asarray(rng.standard_normal((70, 300), dtype), order=order), np.ones(300), False, single
    vectors, out = rng.standard_normal((2, width, 300))
    scores, scale = rng.standard_normal((70, width)), rng.random(70)
    for product in [(vectors, scores, scale, None), (None, scores, scale, out)]:
        assert_twins(kernels, "dense_multiply", (*dense, *product), single)


@each_build
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("by_line", [False, True])
@pytest.mark.parametrize("order", "CF")
def test_few_vectors_and_short_lines(kernels, dtype, by_line, order):
    rng = np.random.default_rng(0)
    for lines, length, width in itertools.product([1, 7, 16, 37], [1, 3, 8, 31], [1, 2, 3, 4]):
        values = np.asarray(rng.normal(3, 1, (lines, length)), dtype, order=order)
        shift = rng.normal(3, 1, lines if by_line else length)
        product = rng.standard_normal((width, length)), rng.standard_normal((lines, width)), rng.random(lines), None
        assert_twins(kernels, "dense_multiply", (values, shift, by_line, False, *product))


@each_build
@pytest.mark.parametrize("size", [2, 5, 6, 9, 10, 41])
def test_tridiagonal_vectors_and_their_residuals(kernels, size):
    rng = np.random.default_rng(0)
    diagonal, beside = rng.random(size) / 2, rng.uniform(0.1, 0.2, size - 1)
    matrix = np.diag(diagonal) + np.diag(beside, 1) + np.diag(beside, -1)
    values, columns = np.linalg.eigh(matrix)
    vectors, residuals = np.empty((size, size)), np.empty(size)
    kernels.tridiagonal_vectors(diagonal, beside, values, vectors)
    assert_allclose(np.abs(vectors @ columns), np.eye(size), atol=1e-11)

    others = rng.standard_normal((size, size))
    kernels.tridiagonal_residuals(diagonal, beside, values, others, residuals)
    assert_allclose(residuals, np.linalg.norm(others @ matrix - values[:, None] * others, axis=1), rtol=1e-13)
