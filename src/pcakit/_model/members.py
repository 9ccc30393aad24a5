"""Which samples a model of genotypes was fitted to, known from salted hashes alone.

A row is a fitted sample if its calls hash as one's did. It also is if its id does and its calls agree with that id's
check bits, which allow for absent variants and a few changed calls. Each bit is the sign of a sum of 16 calls with
random signs, once the leading components are taken out, so the bits give back neither a score nor a call.
"""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from pcakit._base import ROWS, Array, Floats, Positions
from pcakit._formats.genotypes.records import spread
from pcakit._model.result import Members, Result
from pcakit._model.spectrum import noise_edge
from pcakit._sources import NO_COLUMNS, Part, SliceableSource, Table

_MOST_BITS, _VARIANTS_TO_A_BIT = 128, 16
#: With fewer variants, the calls behind a hash could be found by trying them all.
_LEAST_VARIANTS = 128
#: How a fully called sample's sums correlate with those of the fit, and the share of its bits that may be wrong
#: all the same. Both leave room for calls that have changed.
_CORRELATION, _STRAY_BITS = 0.9, 0.03
#: The log odds that a sample with a fitted one's id is that sample, before its calls are seen.
_TRUST_IN_IDS = 1.0
_CELLS_AT_A_TIME = 1 << 20


def _digest(salt: str, purpose: bytes, content: bytes, n_bytes: int) -> bytes:
    return hashlib.shake_128(salt.encode() + purpose + content).digest(n_bytes)


def _hash(salt: str, purpose: bytes, content: bytes) -> int:
    return int.from_bytes(_digest(salt, purpose, content, 8), "little")


def _residual_share(model: Result, n_leading: int) -> float:
    """Of the variance beyond a model's components, what lies beyond the first `n_leading`. Truncating lowers it."""
    if n_leading <= model.n_components:
        return 1.0
    tail = model._spectrum
    n_passed = np.cumsum(tail.tail_variance / tail.tail_values)
    is_beyond = n_passed > n_leading - model.n_components + 0.5
    return float(tail.tail_variance[is_beyond].sum() / (tail.tail_variance.sum() or 1))


class _Sketch:
    """The hashes and the sums of the rows, on the members' variants."""

    def __init__(self, model: Result, members: Members) -> None:
        self._salt, variants = members.salt, members.variants
        self.n_bits = len(variants) // _VARIANTS_TO_A_BIT
        self._means = model._steps.fill.values[variants].astype(np.float32)
        self._factors = (1 / model.scale[variants]).astype(np.float32)
        leading = model.components[: members.n_leading, variants]
        self._leading = np.linalg.qr(leading.T)[0].astype(np.float32)
        #: How a fully called member's sums correlate with those of the fit.
        self.correlation = _CORRELATION * _residual_share(model, members.n_leading)
        coins = np.frombuffer(_digest(self._salt, b"signs", b"", len(variants)), np.uint8) & 1
        self._signs = 2 * coins.astype(np.float32) - 1

    def hashes(self, calls: Array) -> Array:
        codes = np.fmin(calls, 3).astype(np.uint8, order="C")  # 3 for a missing call
        return np.array([_hash(self._salt, b"calls", row.tobytes()) for row in codes], np.uint64)

    def sums(self, calls: Array) -> tuple[Array, Floats]:
        """And each row's call rate."""
        is_called = ~np.isnan(calls)
        rates = is_called.mean(axis=1)
        z = np.where(is_called, (calls - self._means) * self._factors, np.float32(0))
        scores = z @ self._leading / np.maximum(rates, 0.01).astype(np.float32)[:, None]
        residuals = (z - scores @ self._leading.T) * is_called * self._signs
        return residuals.reshape(len(calls), _VARIANTS_TO_A_BIT, self.n_bits).sum(axis=1), rates

    def mask(self, name: str) -> Array:
        """Without its id, a sample's bits cannot be read."""
        return np.frombuffer(_digest(self._salt, b"mask", name.encode(), -(-self.n_bits // 8)), np.uint8)


def _runs(source: SliceableSource, columns: Positions | slice) -> Iterator[tuple[int, Array]]:
    """The calls of a few rows at a time, each with the number of the first."""
    step = max(1, _CELLS_AT_A_TIME // source.n_columns)
    for first in range(0, source.n_rows, step):
        block = source.load(ROWS, slice(first, min(first + step, source.n_rows)))
        yield first, block.toarray()[:, columns].astype(np.float32)


def _checked_variants(model: Result) -> Positions:
    """Common ones, which tell people apart best, from all along the genome."""
    deviation = model._training.deviation
    most, varying = _MOST_BITS * _VARIANTS_TO_A_BIT, np.flatnonzero(deviation > 0)
    if len(varying) > 2 * most:
        varying = varying[deviation[varying] >= np.median(deviation[varying])]
    return spread(varying, min(most, len(varying) - len(varying) % _VARIANTS_TO_A_BIT))


def _columns_read(model: Result, variables: Positions) -> Positions:
    return variables if model._layout.keep is None else model._layout.keep[variables]


def members_of(model: Result, table: Table, weights: Floats | None) -> Members:
    """From the table that was fitted. Rows of weight zero took no part."""
    variants = _checked_variants(model)
    n_clear = int(np.sum(model.explained_variance > noise_edge(model)))
    # The salt differs between models, and yet a fit repeats bit for bit.
    salt = hashlib.sha256(np.round(model._steps.fill.values, 6).tobytes()).hexdigest()[:32]
    members = Members(salt, variants, min(n_clear, table.n_rows // 2, len(variants) // 4))
    sketch = _Sketch(model, members)
    (part,) = table.parts(model._layout.positions[_columns_read(model, variants)])
    names = part.row_names.to_list()
    hashes, bits = np.zeros(len(names), np.uint64), np.array([sketch.mask(name) for name in names])
    for first, calls in _runs(part.source, slice(None)) if len(variants) else ():
        rows = slice(first, first + len(calls))
        hashes[rows] = sketch.hashes(calls)
        bits[rows] ^= np.packbits(sketch.sums(calls)[0] > 0, axis=1)
    ids = np.array([_hash(salt, b"id", name.encode()) for name in names], np.uint64)
    order = np.argsort(ids, kind="stable")
    if weights is not None:
        order = order[weights[order] > 0]
    calls = np.sort(hashes[order]) if len(variants) >= _LEAST_VARIANTS else members.calls
    return replace(members, ids=ids[order], checks=bits[order], calls=calls)


def _spellings(name: str, family: str | None) -> list[str]:
    """PLINK joins FID and IID with an underscore when it writes a VCF."""
    spellings = [name, *(name[at + 1 :] for at, letter in enumerate(name) if letter == "_")]
    return spellings if family is None else [*spellings, f"{family}_{name}"]


def _has_fitted_id(members: Members, sketch: _Sketch, spellings: Sequence[str], sums: Array, rate: float) -> bool:
    from scipy.special import ndtr

    signs = []
    for name in spellings:
        key = np.uint64(_hash(members.salt, b"id", name.encode()))
        first, last = (np.searchsorted(members.ids, key, side) for side in ("left", "right"))
        if last > first:
            checks: Array = members.checks[first:last] ^ sketch.mask(name)
            bits = np.unpackbits(checks, axis=1, count=sketch.n_bits)
            signs.append(2.0 * bits - 1)
    if not signs:
        return False
    # A stranger's bits agree with the signs of the sums by chance. A sample's own do with the probability
    # Φ(c |y| / √(1 − c²)), where y is the sum at unit variance and c its correlation with the sum that was stored.
    size = np.sqrt(np.mean(np.square(sums, dtype=float))) if sums.any() else np.inf
    correlation = sketch.correlation * np.sqrt(rate)
    chances = ndtr(np.vstack(signs) * sums / size * correlation / np.sqrt(1 - correlation**2))
    log_ratios = np.log(2 * (_STRAY_BITS + (1 - 2 * _STRAY_BITS) * chances)).sum(axis=1)
    return bool(log_ratios.max() + _TRUST_IN_IDS > np.log(len(log_ratios)))


def _families(table: Table) -> list[str] | None:
    columns = [at for at in range(len(table.numeric()), table.n_columns) if table.name(at) == "FID"]
    if not columns:
        return None
    (part,) = table.parts(NO_COLUMNS, np.array(columns))
    return part.labels[0].to_list()


def are_members(model: Result, table: Table, columns: Positions, part: Part) -> Array:
    """For each row of a part of `table`, in which the model reads these columns."""
    members = model._members
    sketch, read = _Sketch(model, members), _columns_read(model, members.variants)
    found = np.zeros(part.source.n_rows, bool)
    if not len(read):
        return found
    families = None
    if table.kind == "genotypes":  # which come as one part, so only the variants that are needed are unpacked
        runs, families = _runs(next(table.parts(columns[read])).source, slice(None)), _families(table)
    else:
        runs = _runs(part.source, read)
    names = None if part.row_names is None else list(map(str, part.row_names))
    for first, calls in runs:
        found[first : first + len(calls)] = is_same = np.isin(sketch.hashes(calls), members.calls)
        if names is None or is_same.all():
            continue
        sums, rates = sketch.sums(calls)
        for at in np.flatnonzero(~is_same).tolist():
            spellings = _spellings(names[first + at], families[first + at] if families else None)
            found[first + at] = _has_fitted_id(members, sketch, spellings, sums[at], rates[at])
    return found


def fault_of_members(model: Result) -> str | None:
    """Of those that a file held."""
    members = model._members
    n_bits, spare = divmod(len(members.variants), _VARIANTS_TO_A_BIT)
    has_variants = not spare and ((members.variants >= 0) & (members.variants < len(model.mean))).all()
    has_checks = members.checks.shape == (len(members.ids), -(-n_bits // 8))
    return None if has_variants and has_checks else "hashes of samples that do not fit"
