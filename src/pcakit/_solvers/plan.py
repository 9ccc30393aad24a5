"""Picks a solver by estimated cost. Pure: it sees sizes, never data."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from pcakit._base import COLUMNS, ROWS, Axis, InputError, in_bytes, option, other
from pcakit._findings import advise
from pcakit._solvers.eigen import FEW_VECTORS, suits_lanczos
from pcakit._solvers.goal import Count
from pcakit._solvers.krylov import KrylovSettings

SOLVERS = ("covariance", "gram", "krylov", "svd")
_ONE_PASS_COLUMNS = 4096
#: Krylov's estimate is for a falling spectrum. A flat one takes so many times as long, at float32's tol and float64's.
_FLAT_SINGLE, _FLAT_DOUBLE = 2.6, 4.0
_RISK = 1.2


class _Rates(NamedTuple):
    """Rough rates of one core with a class of kernels. Timing them on the spot would make the plan a matter of luck."""

    gram_flops: float  # float64; float32 is twice that
    thin_flops: float
    rounding_gain: float = 1  # of dense Gram sums in 16 bits over those in float32


_WIDE, _NARROW = _Rates(45e9, 35e9), _Rates(14e9, 11e9)
_RATES = {
    "amx": _WIDE._replace(rounding_gain=3),
    "avx512vnni": _WIDE._replace(rounding_gain=2),
    "avx512": _WIDE._replace(rounding_gain=1.25),
    "avxvnni": _Rates(35e9, 28e9, 2),
    "avx2": _WIDE._replace(rounding_gain=1.4),
    "dotprod": _NARROW,
    "baseline": _NARROW,
    "numpy": _Rates(35e9, 10e9),
}
# These follow the memory, or LAPACK, more than the kernels. Only their ratios matter.
_QR_FLOPS = 10e9
_BANDWIDTH = 12e9
_CACHE = 1e6
_SPARSE_ENTRY = 2e-9  # seconds for both products of one entry with a cache line of vectors
_PACKED_CALL = 2.2e-10  # the same for one genotype
_AMX_CALL = 1e-10  # and with AMX
_SPARSE_LINE = 3e-8  # seconds for the scores of one compressed line, however short
_SCATTER = 2.5e-9  # seconds to add one pair of entries to a Gram matrix
_TILED = 3e-11  # and for one entry to meet one place in tiles, where a few places hold many of the entries


class Problem(NamedTuple):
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

    @property
    def rates(self) -> _Rates:
        return _RATES[self.kernels]

    @property
    def cells(self) -> float:
        return self.n_rows * self.n_columns * (1 if self.density is None else self.density)

    @property
    def likely_count(self) -> int:
        """A share's count is not known beforehand. Real spectra need a few dozen, and many more near 1."""
        most, share = self.wanted
        return most if share is None else min(most, int(30 + 0.3 * share**6 * most))

    def size(self, side: Axis) -> int:
        return self.n_rows if side == ROWS else self.n_columns


@dataclass(frozen=True)
class Estimate:
    seconds: float
    bytes: float


class Plan(NamedTuple):
    solver: str
    reason: str
    #: Whether the first attempt sums in float32.
    single: bool
    krylov: KrylovSettings | None
    #: The direct solver to turn to if Krylov has used up that solver's cost without converging.
    fallback: str | None
    #: Whether QR + SVD is affordable as a last resort.
    svd_allowed: bool
    #: Whether it first tries cells that are rounded: to 16 bits if `single`, and else to float32.
    rounded: bool = False
    #: Whether two float64 passes with all the components cost less than solving again.
    polishes: bool = False


#: With so few columns nothing can beat one pass, and weighing the others would cost more than a small fit.
_FEW_COLUMNS = 128


def _product_seconds(p: Problem, width: int) -> float:
    """One fused pass with this many vectors."""
    speed = 2 if p.single else 1
    if p.packed and p.kernels == "amx" and p.single:  # 16 vectors at a time, however few are asked for
        work = p.cells * _AMX_CALL * (1 + 300 / p.n_rows) * -(-width // 16)
    elif p.packed:  # the tables cost as much as some 300 look-ups each
        work = p.cells * _PACKED_CALL * (1 + 300 / p.n_rows) * max(0.7, width / (8 * speed))
    elif p.density is None:
        work = max(p.nbytes / _BANDWIDTH, 4 * p.cells * width / (speed * p.rates.thin_flops))
    else:
        in_cache = 128 * p.n_columns < _CACHE  # two tables of a cache line for each column
        work = p.cells * _SPARSE_ENTRY * max(0.78, width / (8 * speed) * (1 if in_cache else 1.35))
        work += p.size(p.axes[0]) * _SPARSE_LINE * (1 + width / 16)
    return (work + p.read_seconds) / p.threads + (4e-4 if p.cells > 5e5 else 1.5e-4)  # the larger wakes threads


def _direct(p: Problem, side: Axis) -> Estimate:
    size, k = p.size(side), p.likely_count
    cells = p.n_rows * p.n_columns
    if p.density is None:
        gain = p.rates.rounding_gain if p.single and not (p.packed or p.read_seconds) else 1
        sums = cells * (size / gain + (160 if p.packed else 40)) / (p.rates.gram_flops * (2 if p.single else 1))
    else:
        by_pairs, by_tiles = size * p.density / 2 * _SCATTER, size * _TILED / (2 if p.single else 1)
        sums = p.cells * (min(by_pairs, by_tiles) + 1e-8) + 2e-8 * size**2
    whole_spectrum = p.wanted.share is not None or k > FEW_VECTORS * size
    eigh = size**3 * (0.8e-10 + 0.5e-10 * whole_spectrum + 0.5e-10 * k / size) + 3e-8 * size**2
    eigh /= (2 if p.single and k <= size / 4 else 1) * min(p.threads, 4, max(1, size // 1200)) ** 0.6
    if p.wanted.share is None and suits_lanczos(size, k, p.single):
        eigh = min(eigh, 0.015 + 6e-10 * size**2 * (20 + k / 3) / min(p.threads, 4))
    seconds = (sums + p.read_seconds) / p.threads + eigh
    if side == ROWS:
        seconds += _product_seconds(p, k) / 2 + _product_seconds(p, 4)
    if p.density is not None and side in p.axes:
        seconds += 1.5e-8 * p.cells  # slicing across the compressed lines
    return Estimate(seconds, 8 * size**2 * (4.2 if whole_spectrum else 2.2) + 24 * k * p.n_columns)


def _svd(p: Problem) -> Estimate:
    size = min(p.n_rows, p.n_columns)
    seconds = (3 * p.n_rows * p.n_columns * (size + 20) / _QR_FLOPS + p.read_seconds) / p.threads + 6e-10 * size**3
    return Estimate(seconds + 2 * _product_seconds(p, 4), 80 * size**2 + 24 * p.likely_count * p.n_columns)


def _krylov(p: Problem, side: Axis, width: int) -> tuple[Estimate, KrylovSettings]:
    k, space = p.likely_count, p.size(side)
    steps = min(10 + 2.4 * k / width, space / width + 1)
    basis = min(steps * width, 3 * k + 16 * width)
    fuses = other(side) in p.axes
    product = _product_seconds(p, width) if fuses else 2 * _product_seconds(p, width // 2)
    if p.axes[0] == side:
        product *= 1.2  # the vectors run across the layout in memory
    step = product + basis * space * (8 / _BANDWIDTH + 2 * width / p.rates.thin_flops) + 3e-8 * width * space
    seconds = steps * step + 3 * _product_seconds(p, 4) + 5 * 2e-10 * basis**3
    if side == ROWS:
        seconds += _product_seconds(p, k) / 2
    # Lean bases restart more often, so only press them down to what a careful caller would spare.
    max_basis = int(min(p.memory / 2, 0.15 * p.nbytes + 50e6) / (8 * space))
    needed = 8 * space * min(space, 2.5 * k + 8 * width) + 24 * k * p.n_columns
    return Estimate(seconds, needed), KrylovSettings(side, width, step, max_basis, p.max_passes)


def _best_krylov(p: Problem) -> tuple[Estimate, KrylovSettings]:
    is_dense = p.density is None and not p.packed
    widths = [4 if is_dense or not p.single else 64, 8, 16, 32]
    return min(
        (_krylov(p, side, width) for side in (COLUMNS, ROWS) for width in widths),
        key=lambda option: (option[0].bytes > p.memory, option[0].seconds),
    )


def _krylov_on_copy(p: Problem) -> tuple[Estimate, KrylovSettings] | None:
    """Where the budget has room for the float32 copy twice over."""
    copy = p.nbytes / 2
    if not p.may_use_float32 or p.max_passes < 60 or copy > p.memory / 2:
        return None
    own, settings = _best_krylov(p._replace(single=True, nbytes=copy, read_seconds=0, memory=p.memory - copy))
    # Fresh memory is slow to write, and the audit reads the data themselves.
    extra = 4 * _product_seconds(p, 4)
    return (Estimate(own.seconds + extra, own.bytes), settings) if own.bytes <= p.memory - copy else None


def _handing_over(p: Problem, settings: KrylovSettings, own_seconds: float, direct_seconds: float) -> KrylovSettings:
    """When Krylov should make way for a direct solver: on seeing a flat spectrum, or else on spending as much."""
    if_flat = own_seconds * (_FLAT_SINGLE if p.single else _FLAT_DOUBLE)
    quits = direct_seconds < if_flat
    steps = int(max(direct_seconds, 1.7 * own_seconds if quits else 1.4 * if_flat) / settings.step_seconds)
    return replace(settings, max_steps=min(steps, p.max_passes - 5), has_fallback=True, quits_if_flat=quits)


def plan(p: Problem, solver: str) -> Plan:
    """The cheapest solver that fits in memory, or the one named."""
    if solver == "auto" and p.n_columns <= min(p.n_rows, _FEW_COLUMNS) and p.density is None and not p.packed:
        return Plan("covariance", "few columns need only one pass", p.single, None, None, True)
    by_krylov, settings = _best_krylov(p)
    on_copy = _krylov_on_copy(p)
    if copies := on_copy is not None and on_copy[0].seconds < 0.9 * by_krylov.seconds:
        by_krylov, settings = on_copy or (by_krylov, settings)
    estimates = {
        "covariance": _direct(p, COLUMNS),
        "gram": _direct(p, ROWS),
        "krylov": by_krylov,
        "svd": _svd(p),
    }
    fitting = [name for name in SOLVERS if estimates[name].bytes <= p.memory]

    def cost(name: str) -> float:
        estimate = estimates[name]
        if name == "covariance" and p.on_disk and p.n_columns <= min(_ONE_PASS_COLUMNS, p.n_rows):
            return 0
        # A direct solver's time does not depend on the spectrum, and a lean one is worth some waiting.
        risk = 1 if name != "krylov" else _RISK if p.max_passes >= 30 else 100
        return estimate.seconds * risk * (2 if estimate.bytes > 0.25 * p.nbytes + 100e6 else 1)

    if not fitting or solver not in ("auto", *fitting):
        name = min(SOLVERS, key=lambda name: estimates[name].bytes) if solver == "auto" else solver
        raise InputError(
            f"The {name} solver needs about {in_bytes(estimates[name].bytes)} for {p.n_rows:,} rows × "
            f"{p.n_columns:,} columns, and the memory budget is {in_bytes(p.memory)}. Raise ",
            option("memory"),
            ", or keep fewer components.",
            advise("Or use", solver="auto") if fitting else "",
        )
    fallback, reason = None, "it was asked for"
    if solver == "auto":
        solver, *others = sorted(fitting, key=cost)
        costs = ", ".join(f"{name} {f'{cost(name):.2g} s' if name in fitting else 'too large'}" for name in SOLVERS)
        reason = f"its estimated cost is the least ({costs})" if cost(solver) else "it reads the file only once"
        if solver == "krylov" and others:
            fallback = others[0]
            settings = _handing_over(p, settings, by_krylov.seconds, estimates[fallback].seconds)
    svd_allowed = "svd" in fitting and estimates["svd"].seconds <= max(60, 100 * estimates[solver].seconds)
    double = p._replace(single=False)
    again = _best_krylov(double)[0] if solver == "krylov" else _direct(double, ROWS if solver == "gram" else COLUMNS)
    polishes = 2 * _product_seconds(double, p.likely_count) < again.seconds
    return Plan(solver, reason, p.single, settings, fallback, svd_allowed, copies and solver == "krylov", polishes)
