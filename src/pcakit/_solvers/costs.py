"""The time and memory that each solver would take, from the sizes of a problem and rough rates of a machine."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from pcakit._base import COLUMNS, ROWS, Axis, other, tuning
from pcakit._solvers.eigen import suits_float32, suits_lanczos
from pcakit._solvers.goal import Count
from pcakit._solvers.krylov import KrylovSettings


class _Rates(NamedTuple):
    """Rough rates of one core with a class of kernels. Timing them on the spot would make the plan a matter of luck."""

    gram_flops: float  # float64; float32 is twice that
    thin_flops: float
    rounding_gain: float = 1  # of dense Gram sums in 16 bits over those in float32
    byte_gain: float = 1  # of the exact Gram sums of 8-bit integers over those in float32


_AVX = _Rates(gram_flops=45e9, thin_flops=35e9)
_128_BITS = _Rates(gram_flops=14e9, thin_flops=11e9)
_RATES = {
    "amx": _AVX._replace(rounding_gain=3, byte_gain=6),
    "avx512vnni": _AVX._replace(rounding_gain=2, byte_gain=4),
    "avx512": _AVX._replace(rounding_gain=1.25, byte_gain=1.25),
    "avxvnni": _Rates(gram_flops=35e9, thin_flops=28e9, rounding_gain=2, byte_gain=4),
    "avx2": _AVX._replace(rounding_gain=1.4, byte_gain=1.4),
    "dotprod": _128_BITS._replace(byte_gain=4),
    "baseline": _128_BITS,
    "numpy": _Rates(gram_flops=35e9, thin_flops=10e9),
}
# These follow the memory, or LAPACK, more than the kernels. Only their ratios matter.
_QR_FLOPS = 10e9
_BANDWIDTH = 12e9
_CACHE = 1e6
_BYTE_CONVERSION = 1.5  # how many times as long a float32 product takes if it converts bytes as it goes
_SPARSE_ENTRY = 2e-9  # seconds for both products of one entry with a cache line of vectors
_PACKED_CALL = 2.2e-10  # the same for one genotype
_AMX_CALL = 1e-10  # and with AMX
_QUARTET_PAIR = 4.4e-12  # seconds to add one variant to one entry of the samples' Gram matrix
_QUARTET_GAP = 1e-10  # and for one missing call to meet one sample
_SPARSE_LINE = 3e-8  # seconds for the scores of one compressed line, however short
_SPARSE_PLACE = 1e-8  # seconds for each thread to take in one entry of a vector, and to hand one back
_SCATTER = 2.5e-9  # seconds to add one pair of entries to a Gram matrix
_TILED = 3e-11  # and for one entry to meet one place in tiles, where a few places hold many of the entries


class Problem(NamedTuple):
    """All that the choice of a solver depends on."""

    n_rows: int
    n_columns: int
    wanted: Count
    nbytes: float
    density: float | None  # None if dense
    axes: tuple[Axis, ...]  # along which blocks are cheap
    read_seconds: float  # to load and clean every block once, beyond touching the memory
    single: bool
    threads: int
    memory: float
    max_passes: int
    #: Whether the data are read from a file, where one pass is worth far more than its arithmetic says.
    on_disk: bool = False
    #: Whether the cells are genotypes at two bits a call.
    packed: bool = False
    #: The class of the kernels.
    kernels: str = "avx2"
    #: Whether Krylov may iterate on a float32 copy.
    may_use_float32: bool = False
    #: Whether the cells are 8-bit integers, which Krylov may multiply in float32 as they lie.
    in_bytes: bool = False
    #: The share of the calls that are missing, if the cells are genotypes.
    gap_share: float = 0
    #: The bytes that a solver may take on the card, if the work is done on one.
    device_memory: float = math.inf

    @property
    def rates(self) -> _Rates:
        return _RATES[self.kernels]

    @property
    def cells(self) -> float:
        return self.n_rows * self.n_columns * (1 if self.density is None else self.density)

    @property
    def multiplies_bytes(self) -> bool:
        """Whether products take bytes as they lie. Those go along the lines, whichever side they are for."""
        return self.in_bytes and self.single

    @property
    def likely_count(self) -> int:
        """The components to plan for. To reach a share, real spectra need a few dozen, and many more near 1."""
        max_count, share = self.wanted
        if share is None:
            return max_count
        return min(max_count, int(30 + 0.3 * share**6 * max_count))

    def size(self, side: Axis) -> int:
        return self.n_rows if side == ROWS else self.n_columns


@dataclass(frozen=True)
class Estimate:
    seconds: float
    bytes: float


class KrylovChoice(NamedTuple):
    """One way to run the Krylov solver, and what it would cost."""

    estimate: Estimate
    settings: KrylovSettings


def product_seconds(p: Problem, width: int) -> float:
    """The time of one fused pass with this many vectors."""
    speed = 2 if p.single else 1
    if p.packed:
        with_tables = 1 + 300 / p.n_rows  # the tables cost as much as some 300 look-ups each
        if p.kernels == "amx" and p.single:  # 16 vectors at a time, however few are asked for
            work = p.cells * _AMX_CALL * with_tables * -(-width // 16)
        else:
            work = p.cells * _PACKED_CALL * with_tables * max(0.7, width / (8 * speed))
    elif p.density is None:
        flops = speed * p.rates.thin_flops / (_BYTE_CONVERSION if p.multiplies_bytes else 1)
        work = max(p.nbytes / _BANDWIDTH, 4 * p.cells * width / flops)
    else:
        in_cache = 128 * p.n_columns < _CACHE  # two tables of a cache line for each column
        work = p.cells * _SPARSE_ENTRY * max(0.78, width / (8 * speed) * (1 if in_cache else 1.35))
        work += p.size(p.axes[0]) * _SPARSE_LINE * (1 + width / 16)
        work += p.threads * p.size(other(p.axes[0])) * width * _SPARSE_PLACE
    overhead = 4e-4 if p.cells > 5e5 else 1.5e-4  # the larger wakes threads
    return (work + p.read_seconds) / p.threads + overhead


def _gram_seconds(p: Problem, size: int) -> float:
    """The time that one core takes to sum a Gram matrix of this order."""
    speed = 2 if p.single else 1
    if p.density is None:
        may_round = p.single and not (p.packed or p.read_seconds)
        gain = p.rates.rounding_gain if may_round else 1
        if p.in_bytes and p.kernels != "numpy":
            speed = 2
            gain = p.rates.byte_gain
        flops_to_load = 160 if p.packed else 40
        summing = p.n_rows * p.n_columns * (size / gain + flops_to_load) / (p.rates.gram_flops * speed)
        return summing + 1.2e-8 * size**2
    by_pairs = size * p.density / 2 * _SCATTER
    by_tiles = size * _TILED / speed
    return p.cells * (min(by_pairs, by_tiles) + 1e-8) + 2e-8 * size**2


def _genotype_gram_seconds(p: Problem) -> float:
    """The time that one core takes to sum the samples' Gram matrix in tables."""
    n_lines = p.n_columns + 4000  # with the spare places of strips that are not full
    per_sample = n_lines * (p.n_rows / 2 + 300) * _QUARTET_PAIR + p.gap_share * p.cells * _QUARTET_GAP
    return p.n_rows * per_sample + 1e-8 * p.n_rows**2


def _eigen_seconds(p: Problem, size: int, slowness: float) -> float:
    """The time to find the leading eigenpairs of a matrix of this order, with that of Lanczos times `slowness`."""
    k = p.likely_count
    itemsize = 4 if suits_float32(size, p.wanted, p.single) else 8
    reducing = 6.5e-12 * itemsize * size**3
    if itemsize * size**2 > tuning.SWEPT_BYTES:  # by LAPACK, which has threads
        reducing *= 1.5 / math.pow(min(p.threads, 4, max(1, size // 1200)), 0.6)
    by_reduction = reducing + size * (2.5e-8 * size + 6e-11 * k * (size + k)) / min(p.threads, 1 + size // 500)
    if p.wanted.share is None and suits_lanczos(size, k, p.single):
        by_lanczos = 0.01 + (4e-10 if p.single else 7e-10) * size**2 * (20 + k / 3) / min(p.threads, 4)
        return min(by_reduction, slowness * by_lanczos)
    return by_reduction


def direct_estimate(p: Problem, side: Axis, lanczos_slowness: float = 1) -> Estimate:
    """The cost of the covariance solver on the COLUMNS side, or of the Gram solver on the ROWS side."""
    size = p.size(side)
    k = p.likely_count
    in_tables = p.packed and p.single and side == ROWS
    summing = _genotype_gram_seconds(p) if in_tables else _gram_seconds(p, size)
    seconds = (summing + p.read_seconds) / p.threads + _eigen_seconds(p, size, lanczos_slowness)
    if side == ROWS:
        seconds += product_seconds(p, k) / 2 + product_seconds(p, 4)
    if p.density is not None and side in p.axes:
        seconds += 1.5e-8 * p.cells  # slicing across the compressed lines
    n_matrices = 4.2 if p.wanted.share is not None or k > size / 5 else 2.2
    triangle_bytes = min(3 * size**2, tuning.SWEPT_BYTES / 2)  # of the reduction, beyond what those allow for
    return Estimate(seconds, 8 * size**2 * n_matrices + triangle_bytes + 24 * k * p.n_columns)


def svd_estimate(p: Problem) -> Estimate:
    size = min(p.n_rows, p.n_columns)
    qr_seconds = 3 * p.n_rows * p.n_columns * (size + 20) / _QR_FLOPS
    seconds = (qr_seconds + p.read_seconds) / p.threads + 6e-10 * size**3
    return Estimate(seconds + 2 * product_seconds(p, 4), 80 * size**2 + 24 * p.likely_count * p.n_columns)


def device_bytes(p: Problem, solver: str) -> float:
    """What a solver holds on a card: a few copies of the vectors, and any Gram sum with one product to add to it."""
    order = {"covariance": p.n_columns, "gram": p.n_rows}.get(solver, 0)
    return 20 * order**2 + 32 * p.likely_count * p.n_columns


def _krylov_choice(p: Problem, side: Axis, width: int) -> KrylovChoice:
    k = p.likely_count
    space = p.size(side)
    steps = min(10 + 2.4 * k / width, space / width + 1)
    basis = min(steps * width, 3 * k + 16 * width)
    fuses = other(side) in p.axes
    product = product_seconds(p, width) if fuses else 2 * product_seconds(p, width // 2)
    if p.axes[0] == side and not p.multiplies_bytes:
        product *= 1.2  # the vectors run across the layout in memory
    step = product + basis * space * (8 / _BANDWIDTH + 2 * width / p.rates.thin_flops) + 3e-8 * width * space
    seconds = steps * step + 3 * product_seconds(p, 4) + 4 * (6e-11 * basis**3 + 5e-8 * basis**2)
    if side == ROWS:
        seconds += product_seconds(p, k) / 2
    elif p.multiplies_bytes:  # float32's errors often need a polish, which the row side gets as it carries across
        seconds += product_seconds(p._replace(single=False), k)
    # Lean bases restart more often, so only press them down to what a careful caller would spare.
    max_basis = int(min(p.memory / 2, 0.15 * p.nbytes + 50e6) / (8 * space))
    needed = 8 * space * min(space, 2.5 * k + 8 * width) + 24 * k * p.n_columns
    settings = KrylovSettings(side=side, width=width, step_seconds=step, max_basis=max_basis, max_steps=p.max_passes)
    return KrylovChoice(Estimate(seconds, needed), settings)


def best_krylov(p: Problem) -> KrylovChoice:
    """The quickest side and width, among those that fit in memory if any does."""
    is_dense = p.density is None and not p.packed
    widths = [4 if is_dense or not p.single else 64, 8, 16, 32]
    choices = (_krylov_choice(p, side, width) for side in (COLUMNS, ROWS) for width in widths)
    return min(choices, key=lambda choice: (choice.estimate.bytes > p.memory, choice.estimate.seconds))


def krylov_on_copy(p: Problem) -> KrylovChoice | None:
    """The best Krylov run on a float32 copy. None unless that is allowed, and the budget has room for it twice over."""
    if p.in_bytes and p.max_passes >= 60:
        estimate, settings = best_krylov(p._replace(single=True, read_seconds=0, axes=p.axes[:1]))
        return KrylovChoice(Estimate(estimate.seconds + 2 * product_seconds(p, 4), estimate.bytes), settings)
    copy_bytes = p.nbytes / 2
    if not p.may_use_float32 or p.max_passes < 60 or copy_bytes > p.memory / 2:
        return None
    memory_left = p.memory - copy_bytes
    estimate, settings = best_krylov(p._replace(single=True, nbytes=copy_bytes, read_seconds=0, memory=memory_left))
    if estimate.bytes > memory_left:
        return None
    # Fresh memory is slow to write, and the audit reads the data themselves.
    extra = 4 * product_seconds(p, 4)
    return KrylovChoice(Estimate(estimate.seconds + extra, estimate.bytes), settings)
