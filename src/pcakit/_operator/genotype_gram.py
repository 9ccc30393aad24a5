"""AAᵀ of genotypes, from whole numbers that the kernel sums by table look-ups.

A variant is a weight times its copies of the rarer allele, less a constant. Each weight is moved by up to `SKEW` of
itself, to a whole multiple of a unit that 32 variants share. So the result is the exact Gram matrix, but for float32
sums, of data whose columns are very slightly rescaled. The threads share one matrix, and each has its own columns.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pcakit import _kernels
from pcakit._base import Array, Floats, Positions, Workers, tuning
from pcakit._base.sharing import MOVE_WORK, bands, each, in_bands
from pcakit._blocks import PackedBlock
from pcakit._blocks.packed import GAP
from pcakit._operator.gram import SINGLE_ROUNDOFF, Gram, in_row_strips, mirror
from pcakit._operator.piece import Piece, term_corrections

#: The most by which a variant's weight is moved, as a share of it.
SKEW = 1.5e-5
#: The kernel's variants to a strip, quartets to a strip and samples to a panel, and the bound on a multiple.
_STRIP, _QUARTETS, _PANEL, _MULTIPLES = 32, 8, 32, 512
#: The most bytes for the strips that are summed at a time; and what those take for each sample, and for each gap.
_CHUNK_BYTES, _STRIP_BYTES, _GAP_BYTES = 1.5e8, 40, 70
#: Marks a place in a strip that no variant fills.
_SPARE = -1


class _Variants(NamedTuple):
    """Each variant's levels as base + step · copies, and where its calls lie."""

    base: Floats
    step: Floats
    #: Whether the copies are those of the allele that the codes do not count.
    flipped: Array
    #: The copies that a gap stands for, or 0 if there is no gap.
    gap_level: Floats
    n_gaps: Array
    piece: Positions
    row: Positions


class _Strips(NamedTuple):
    """The variants in strips, within each of which the weights are whole multiples of one unit."""

    variants: Positions  # strips × 32
    multiples: Array  # strips × 32
    units: Floats


class _Sums(NamedTuple):
    """What goes with the Gram matrix of the weighted copies."""

    #: Adding leftᵀ right turns that matrix into the one of the prepared variants.
    left: Floats
    right: Floats
    #: Its diagonal.
    squares: Floats


def genotype_gram(pieces: list[Piece], workers: Workers, memory: float) -> Gram:
    """AAᵀ from all the pieces of A, whose blocks are packed."""
    blocks = [piece.block for piece in pieces if isinstance(piece.block, PackedBlock)]
    variants = _variants_of(blocks)
    scale = np.concatenate([piece.line_scale for piece in pieces])
    weights = np.square(scale * variants.step)
    strips = _strips_of(weights)

    n_samples = blocks[0].shape[1]
    matrix = np.zeros((n_samples, n_samples))
    for chunk in _chunks(strips, variants, n_samples, room=min(memory / 8, _CHUNK_BYTES)):
        _add_chunk(matrix, chunk, variants, blocks, workers)

    is_used = strips.variants != _SPARE
    used = strips.variants[is_used]
    scale[used] *= np.sqrt((strips.multiples * strips.units[:, None])[is_used] / weights[used])
    left, right, squares = _float64_sums(pieces, variants, scale, workers)
    # The diagonal has no cancellation, so its measured errors are as large as any others.
    error = np.abs(2 * matrix.diagonal() - squares) / np.where(squares > 0, squares, 1)

    def complete(rows: slice) -> None:
        onward = slice(rows.start, None)
        matrix[rows, onward] += matrix[onward, rows].T + left[:, rows].T @ right[:, onward]

    in_row_strips(matrix, workers, complete)
    mirror(matrix, workers)
    rounding = SINGLE_ROUNDOFF + float(error.max()) / 2
    gram = Gram(matrix, np.maximum(squares, matrix.diagonal()), rounding=rounding, single=True, skew=SKEW)
    gram.rescale(pieces[0].place_scale, workers)
    return gram


def _variants_of(blocks: list[PackedBlock]) -> _Variants:
    """Counts each variant's rarer allele, which keeps the sums small."""
    levels = np.concatenate([block.levels for block in blocks])
    counts = np.concatenate([block.counts for block in blocks])
    flipped = counts[:, 0] > counts[:, 3]
    base = np.where(flipped, levels[:, 0], levels[:, 3])
    step = levels[:, 2] - base
    has_gaps = (counts[:, GAP] > 0) & (step != 0)
    return _Variants(
        base=base,
        step=step,
        flipped=flipped.astype(np.uint8),
        gap_level=np.where(has_gaps, (levels[:, GAP] - base) / step, 0),
        n_gaps=counts[:, GAP],
        piece=np.repeat(np.arange(len(blocks)), [len(block.rows) for block in blocks]),
        row=np.concatenate([block.rows for block in blocks]),
    )


def _chunks(strips: _Strips, variants: _Variants, n_samples: int, room: float) -> Iterator[_Strips]:
    """Runs of the strips that are short enough for float32 sums, and whose calls and gaps take about `room` bytes."""
    n_gaps = np.where(strips.variants == _SPARE, 0, variants.n_gaps[strips.variants]).sum(axis=1)
    bytes_so_far = np.cumsum(_STRIP_BYTES * n_samples + _GAP_BYTES * n_gaps)
    first = 0
    while first < len(bytes_so_far):
        affordable = int(np.searchsorted(bytes_so_far, bytes_so_far[first] + room, side="right"))
        run = slice(first, min(first + tuning.GENOTYPE_STRIPS, affordable))
        yield _Strips(variants=strips.variants[run], multiples=strips.multiples[run], units=strips.units[run])
        first = run.stop


def _strips_of(weights: Floats) -> _Strips:
    """Takes each weight's leading nine bits as its multiple, and groups the variants whose units are then close."""
    fractions, _ = np.frexp(weights)
    multiples = np.floor(_MULTIPLES * fractions)
    (used,) = np.nonzero(weights)
    exact_units = weights[used] / multiples[used]
    order = np.argsort(exact_units, kind="stable")
    used, exact_units = used[order], exact_units[order]

    reach = np.searchsorted(exact_units, exact_units * (1 + 2 * SKEW), side="right")
    starts = [0]
    while starts[-1] < len(used):
        starts.append(min(starts[-1] + _STRIP, int(reach[starts[-1]])))
    firsts, ends = np.array(starts[:-1], np.intp), np.array(starts[1:], np.intp)
    positions = firsts[:, None] + np.arange(_STRIP)
    is_used = positions < ends[:, None]
    variants = np.where(is_used, used.take(positions, mode="clip"), _SPARE)
    return _Strips(
        variants=variants,
        multiples=np.where(is_used, multiples[variants], 0).astype(np.uint16),
        units=(exact_units[firsts] + exact_units[ends - 1]) / 2,
    )


def _add_chunk(
    matrix: Floats, chunk: _Strips, variants: _Variants, blocks: list[PackedBlock], workers: Workers
) -> None:
    """Adds to a matrix M, so that M + Mᵀ gains these strips' Gram matrix."""
    n_strips, n_samples = len(chunk.units), len(matrix)
    length, places = blocks[0].length, blocks[0].places
    gap_levels = np.where(chunk.variants == _SPARE, 0, variants.gap_level[chunk.variants])
    quartets = np.empty((n_strips, n_samples, _QUARTETS), np.uint16)
    gaps_by_run: dict[int, tuple[Positions, Positions]] = {}

    def read(run: slice) -> None:
        chosen = chunk.variants[run].ravel()  # a spare place reads some variant, with a weight of 0
        calls = np.empty((len(chosen), blocks[0].values.shape[1]), np.uint8)
        for piece in np.unique(variants.piece[chosen]):
            is_there = variants.piece[chosen] == piece
            calls[is_there] = blocks[piece].values[variants.row[chosen[is_there]]]
        stored = quartets[run] if places is None else np.empty((len(chosen) // _STRIP, length, _QUARTETS), np.uint16)
        _kernels.active.packed_quartets(calls, np.arange(len(calls)), length, variants.flipped[chosen], stored)
        if places is not None:
            quartets[run] = stored[:, places]
        lines, samples = _gaps_in(calls, np.flatnonzero(gap_levels[run]), length, places)
        gaps_by_run[run.start] = lines + _STRIP * run.start, samples

    in_bands(n_strips, MOVE_WORK * quartets.size, workers, read)
    in_order = [gaps_by_run[start] for start in sorted(gaps_by_run)]
    gap_lines = np.concatenate([lines for lines, _ in in_order])
    gap_samples = np.concatenate([samples for _, samples in in_order])
    gap_starts = np.searchsorted(gap_lines, np.arange(gap_levels.size + 1))

    columns = np.arange(0, n_samples, _PANEL)[::-1]
    n_threads = len(bands(len(columns), n_strips * matrix.size, workers))

    def add(panels: slice) -> None:
        _kernels.active.quartet_gram(
            quartets,
            chunk.multiples.ravel(),
            chunk.units,
            gap_levels.ravel(),
            gap_starts,
            gap_samples,
            columns[panels].copy(),
            matrix,
        )

    each([slice(first, None, n_threads) for first in range(n_threads)], n_threads, workers, add)


def _gaps_in(calls: Array, lines: Positions, length: int, places: Positions | None) -> tuple[Positions, Positions]:
    """The line and the sample of each gap in these lines of the packed calls, in order."""
    searched = calls[lines]
    marks = searched & ~(searched >> 1) & 0b01010101
    (marked_bytes,) = np.nonzero(marks.ravel())
    which, call = np.nonzero(np.unpackbits(marks.ravel()[marked_bytes, None], axis=1, bitorder="little")[:, ::2])
    line, byte = np.divmod(marked_bytes[which], calls.shape[1])
    sample_at = np.full(4 * calls.shape[1], -1)
    in_use = np.arange(length) if places is None else places
    sample_at[in_use] = np.arange(len(in_use))
    samples = sample_at[4 * byte + call]
    return lines[line[samples >= 0]], samples[samples >= 0]


def _float64_sums(pieces: list[Piece], variants: _Variants, scale: Floats, workers: Workers) -> _Sums:
    place_terms = np.vstack([pieces[0].place_terms, np.ones(pieces[0].block.shape[1])])
    starts = np.cumsum([0, *(piece.block.shape[0] for piece in pieces)])
    line_terms = scale * np.vstack([np.hstack([piece.line_terms for piece in pieces]), -variants.base])
    sums = np.zeros((len(pieces), *place_terms.shape))
    squares = np.zeros((len(pieces), place_terms.shape[1]))

    def add(_: None, position: int) -> None:
        lines = slice(starts[position], starts[position + 1])
        block = pieces[position].block.shifted(variants.base[lines])
        block.multiply(None, line_terms[:, lines].T.copy(), scale[lines], sums[position], single=False)
        squares[position] = block.squares_by_place(scale[lines])

    workers.deal(range(len(pieces)), [None] * workers.threads, add)
    left, right = term_corrections(line_terms, place_terms, sums.sum(axis=0))
    return _Sums(left=left, right=right, squares=squares.sum(axis=0))
