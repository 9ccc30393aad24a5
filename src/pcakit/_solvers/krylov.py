"""Block Lanczos with full reorthogonalisation and thick restarts (Golub and Underwood; Wu and Simon)."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from pcakit._base import COLUMNS, ROWS, Axis, Floats, InputError, Workers, in_bytes, option, other
from pcakit._base.sharing import in_strips, product
from pcakit._operator import ROUNDOFF, SINGLE_ROUNDOFF
from pcakit._solvers.evidence import audited, from_row_side, passes_left
from pcakit._solvers.goal import PROMISED_SHARE, Count, Goal, Solution
from pcakit._solvers.linalg import orthonormal, part_within, row_norms
from pcakit._solvers.operator import Operator
from pcakit._solvers.tail import Quadrature
from pcakit._solvers.tridiagonal import Eigensystem, eigensystem

#: Where the spectrum is almost flat, any vector has a small residual. A larger value needs a few steps to show.
_LEAST_STEPS = 5


@dataclass(frozen=True)
class KrylovSettings:
    side: Axis
    width: int  # vectors to a pass
    step_seconds: float  # the estimated cost of one product, which sets how often to look for convergence
    max_basis: int  # vectors that memory allows
    max_steps: int
    #: Whether another solver takes over if this one is cut short.
    has_fallback: bool = False
    #: Whether that one would be quicker, should the last components lie in a flat part of the spectrum.
    quits_if_flat: bool = False


class Symmetric(NamedTuple):
    """What Lanczos needs of a matrix of trace 1."""

    apply: Callable[[Floats], Floats]
    size: int
    roundoff: float
    memory: float  # for the basis
    workers: Workers
    aspect: float = 1.0  # the size over that of the data's other side


class _Ritz(NamedTuple):
    system: Eigensystem  # of the projection: a Ritz vector is one of its vectors times the basis
    coupling: Floats  # a row for each value: its residual is that row times the next block
    start_weights: Floats  # how much of the first block lies along each vector

    @property
    def values(self) -> Floats:
        return self.system.values


class _Outcome(NamedTuple):
    ritz: _Ritz
    k: int  # how many of the Ritz pairs are the answer
    steps_left: int  # or −1 if there were too few


class _Lanczos:
    """With Q the basis, N the next block and S the operator: Q S = H Q + C N, where C is zero but for its end."""

    def __init__(self, matrix: Symmetric, width: int, rng: "np.random.Generator") -> None:
        self._apply = matrix.apply
        self._space = matrix.size
        self._rng = rng
        self._workers = matrix.workers
        self._store = np.empty((0, self._space))
        self._projection = np.zeros((0, 0))  # H, of which the lower triangle is kept
        self._coupled_from = 0  # the first basis vector that the next block is coupled to
        self._last_coupling = np.zeros((0, 0))
        self._width = width
        self._unrestarted: _Ritz | None = None
        self.size = 0
        self.next = orthonormal(rng.standard_normal((width, self._space)), self._workers)

    @property
    def basis(self) -> Floats:
        return self._store[: self.size]

    def step(self, capacity: int) -> None:
        """Add the next block to the basis, and find the one after it from its product."""
        first = self.size
        self.size += len(self.next)
        if self.size > len(self._store):
            store = np.empty((max(capacity, self.size), self._space))
            store[:first] = self._store[:first]
            self._store = store
            self._projection = np.pad(self._projection, (0, len(store) - len(self._projection)))
        self._store[first : self.size] = self.next
        images = self._apply(self.next)
        coupled = self._store[self._coupled_from : self.size]
        coefficients = product(images, coupled.T, self._workers)
        images = images - product(coefficients, coupled, self._workers)
        self._projection[first : self.size] = 0
        self._projection[first : self.size, self._coupled_from : self.size] = coefficients
        self._coupled_from = first
        self.next = self._new_directions(images)
        self._last_coupling = product(images, self.next.T, self._workers)

    def _new_directions(self, rows: Floats) -> Floats:
        """An orthonormal block normal to the basis that spans what `rows` adds to it, filled up at random."""
        room = self._space - self.size
        if room == 0:
            return rows[:0]
        if room < len(rows):
            rows = self._rng.standard_normal((room, self._space))
        while True:
            rows = orthonormal(rows, self._workers)
            rows -= part_within(rows, self.basis, self._workers)
            survived, directions = np.linalg.eigh(product(rows, rows.T, self._workers))
            if survived[0] > 0.5:
                return product((directions / np.sqrt(survived)).T, rows, self._workers)
            # A direction inside the basis means that an invariant subspace was found: go on elsewhere.
            rows = directions.T @ rows
            lost = survived < 1e-12
            rows[lost] = self._rng.standard_normal((int(lost.sum()), self._space))

    def ritz(self) -> _Ritz:
        lower = np.tril(self._projection[: self.size, : self.size])
        system = eigensystem(lower + np.tril(lower, -1).T, Count(self.size), self._workers)
        ends = system.entries(np.r_[: self._width, self._coupled_from : self.size], self._workers)
        coupling = ends[:, self._width :] @ self._last_coupling
        return _Ritz(system, coupling, start_weights=np.square(ends[:, : self._width]).sum(axis=1))

    def ritz_vectors(self, ritz: _Ritz, count: int) -> Floats:
        return product(ritz.system.vectors(self._workers, count), self.basis, self._workers)

    def quadrature(self, ritz: _Ritz) -> Quadrature:
        """The spectrum as this run has seen it."""
        if self._unrestarted is not None:  # a restart loses the start block, so the last look before one serves
            ritz = self._unrestarted
        return Quadrature(ritz.values, row_norms(ritz.coupling), ritz.start_weights)

    def restart(self, ritz: _Ritz, keep: int) -> None:
        """Shrink the basis to this many leading Ritz vectors."""
        if self._unrestarted is None:
            self._unrestarted = ritz
        rotation = ritz.system.vectors(self._workers, keep)

        def rotate(strip: slice) -> None:
            self._store[:keep, strip] = rotation @ self.basis[:, strip]

        in_strips(self._space, 512, keep * self.basis.size, self._workers, rotate)  # so the basis is not held twice
        self._projection[:keep, :keep] = np.diag(ritz.values[:keep])
        self.size = keep
        self._coupled_from = 0


def _shortfall(ritz: _Ritz, k: int, goal: Goal, roundoff: float, side: Axis) -> float:
    """By what factor the k leading residuals are still too large."""
    top = ritz.values[0]
    # Against λ itself rather than the goal's floor, so that small variances are right as well.
    allowed = np.maximum(goal.aim / 3 * np.maximum(ritz.values[:k], PROMISED_SHARE * top), roundoff * top / 4)
    excess = row_norms(ritz.coupling[:k]) / allowed
    # From the ROWS side the audit can only measure them all together. From the other it knows each one's.
    return float(np.linalg.norm(excess) if side == ROWS else excess.max() / 2)


def _may_hide_copies(values: Floats, width: int, tol: float) -> bool:
    """Whether nearly `width` values are tied. A block of that many vectors can find no more copies of one."""
    run = max(2, width - 1)
    if width >= len(values):
        return False
    first, last = values[: 1 - run], values[run - 1 :]
    # Copies of the last value kept, or of nothing, would displace no other.
    matters = (first > values[-1] * (1 + tol)) & (first > PROMISED_SHARE * values[0])
    return bool((matters & (first - last <= 4 * tol * first)).any())


def _outgrown(k: int, memory: float) -> InputError:
    return InputError(
        f"That takes more than {k:,} components, whose basis outgrows the memory budget of {in_bytes(memory)}. Raise ",
        option("memory"),
        ", or keep fewer components.",
    )


def _steps_to_next_look(basis_size: int, shortfall: float, n_steps: int, step_seconds: float) -> int:
    """How long to put off the next test of convergence.

    A step gains at most about a digit, and far less in a run that is long already. A costly look can wait until it
    might succeed.
    """
    look_seconds = 6e-11 * basis_size**3 + 5e-8 * basis_size**2
    look_steps = look_seconds / step_seconds
    digits_short = np.log10(max(1, shortfall))
    wait = max(min(digits_short, 40 * look_steps), min(3 * look_steps, n_steps * min(digits_short, 6) / 12))
    return max(1, int(wait))


def _iterate(lanczos: _Lanczos, matrix: Symmetric, goal: Goal, settings: KrylovSettings, steps: int) -> _Outcome:
    """Step until the goal is met, or the steps run out."""
    width = len(lanczos.next)
    space = matrix.size
    k = goal.count.max_count if goal.count.share is None else 1
    look_at = k  # the size of the basis at the next test of convergence
    n_steps = 0
    while True:
        roomy = min(3 * k + 16 * width, settings.max_basis)
        needed = k + k // 2 + 4 * width
        capacity = min(space, max(roomy, needed))
        if 8 * space * min(capacity, lanczos.size + width) > matrix.memory:
            raise _outgrown(k, matrix.memory)
        lanczos.step(capacity)
        steps -= 1
        n_steps += 1
        full = lanczos.size + len(lanczos.next) > capacity
        if not (full or steps <= 0 or lanczos.size >= min(look_at, space)):
            continue
        ritz = lanczos.ritz()
        count = goal.count.among(ritz.values)
        k = count or lanczos.size
        shortfall = np.inf if count is None else _shortfall(ritz, k, goal, matrix.roundoff, settings.side)
        if (shortfall <= 1 and n_steps >= _LEAST_STEPS) or not len(lanczos.next):
            return _Outcome(ritz, k, steps_left=max(steps, 0))
        may_quit = settings.quits_if_flat and _LEAST_STEPS <= n_steps < 3 * _LEAST_STEPS and shortfall > 100
        if steps <= 0 or (may_quit and lanczos.quadrature(ritz).is_flat_at(k, matrix.aspect)):
            return _Outcome(ritz, k, steps_left=-1)
        if full and k + 2 * width <= lanczos.size:
            lanczos.restart(ritz, k + (lanczos.size - k - width) // 3)
        look_at = lanczos.size + width * _steps_to_next_look(lanczos.size, shortfall, n_steps, settings.step_seconds)


def lanczos_pairs(matrix: Symmetric, goal: Goal, settings: KrylovSettings, steps: int) -> tuple[Solution, Floats]:
    """The solution, and its residual vectors as the iteration believes them to be."""
    rng = np.random.default_rng(goal.seed)
    # With few passes to spend, each must bring more vectors.
    least_width = -(-2 * goal.count.max_count // steps) if goal.count.share is None else 1
    width = max(settings.width, least_width)
    while True:
        lanczos = _Lanczos(matrix, min(width, matrix.size), rng)
        ritz, k, steps = _iterate(lanczos, matrix, goal, settings, steps)
        values = ritz.values[:k]
        doubtful = len(lanczos.next) > 0 and _may_hide_copies(values, width, goal.tol)
        if not doubtful or steps <= 0 or steps * width < k:
            break
        width = min(4 * width, k + 1)
    quadrature = lanczos.quadrature(ritz)
    solution = Solution(
        "krylov",
        values=values,
        vectors=lanczos.ritz_vectors(ritz, k),
        residuals=row_norms(ritz.coupling[:k]),
        value_errors=np.full(k, np.inf),
        tail=quadrature.tail(trace=1.0, skip=k),
        census=quadrature.census(matrix.size),
        cut_short=steps < 0 or doubtful,
    )
    return solution, product(ritz.coupling[:k], lanczos.next, matrix.workers)


def krylov(operator: Operator, goal: Goal, settings: KrylovSettings, single: bool, rounded: bool = False) -> Solution:
    """Solves by block Lanczos, on a float32 copy if `rounded`. The audit is always of the data themselves."""
    side = settings.side
    in_float32 = single or rounded
    iterated = operator.as_float32() if rounded else operator
    reserved = operator.passes(COLUMNS)  # to audit
    if side == ROWS:
        reserved += 1  # to carry across
    affordable = (passes_left(operator, goal) - reserved) // iterated.passes(side)
    steps = max(1, min(settings.max_steps, affordable))
    size = operator.size(side)
    matrix = Symmetric(
        apply=partial(iterated.apply, side, single=in_float32),
        size=size,
        roundoff=SINGLE_ROUNDOFF if in_float32 else ROUNDOFF,
        memory=operator.resources.memory,
        workers=operator.resources.workers,
        aspect=size / operator.size(other(side)),
    )
    solution, expected = lanczos_pairs(matrix, goal, settings, steps)
    if solution.cut_short and settings.has_fallback:
        return solution
    del matrix, iterated  # and with them any copy of the cells
    if side == ROWS:
        return audited(operator, from_row_side(operator, solution, single), goal)
    return audited(operator, solution, goal, expected)
