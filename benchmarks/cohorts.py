"""Seeded cohorts with linkage disequilibrium, written as PLINK 1 files a chromosome at a time."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy.special import ndtri

_POPULATIONS, _HAPLOTYPES, _BLOCK = 6, 400, 100


def _pool(rng: np.random.Generator, length: int) -> np.ndarray:
    """Variants × the haplotypes of every population. Neighbours share a latent Gaussian, which drifts along them."""
    p, fst = rng.beta(0.8, 2, (length, 1)) * 0.6 + 0.005, np.linspace(0.005, 0.04, _POPULATIONS)
    frequencies = np.repeat(rng.beta(p * (1 - fst) / fst, (1 - p) * (1 - fst) / fst), _HAPLOTYPES, axis=1)
    latent, links = rng.standard_normal(frequencies.shape), rng.beta(9, 0.5, length)
    for at in range(1, length):
        latent[at] = links[at] * latent[at - 1] + np.sqrt(1 - links[at] ** 2) * latent[at]
    return (latent < ndtri(frequencies)).astype("u1")


def linked_blocks(n: int, d: int, missing: float, inversion: range, seed: int) -> Iterator[np.ndarray]:
    """Variants × samples, with 3 for a missing call. Each haplotype is a mosaic of ancestral populations."""
    rng = np.random.default_rng(seed)
    ancestry = np.tile(rng.dirichlet(np.full(_POPULATIONS, 0.2), n), (2, 1)).cumsum(axis=1)[:, :-1]
    is_inverted = rng.random(2 * n) < 0.3
    for first in range(0, d, _BLOCK):
        pool = _pool(rng, min(_BLOCK, d - first))
        populations = (rng.random((2 * n, 1)) > ancestry).sum(axis=1)
        haplotypes = pool.take(populations * _HAPLOTYPES + rng.integers(_HAPLOTYPES, size=2 * n), axis=1)
        if first in inversion:  # its carriers mostly share one haplotype
            shared = rng.integers(2, size=(len(pool), 1), dtype="u1")
            haplotypes = np.where(is_inverted & (rng.random(haplotypes.shape) < 0.9), shared, haplotypes)
        calls = haplotypes[:, :n] + haplotypes[:, n:]
        calls.ravel()[rng.integers(calls.size, size=round(missing * calls.size))] = 3
        yield calls


def write_linked(
    prefix: Path, n: int, d: int, missing: float = 0.005, inversion: range = range(0), seed: int = 0
) -> str:
    """On 22 chromosomes, with a variant every 5,000 bases."""
    with open(f"{prefix}.bed", "wb") as bed:
        bed.write(b"\x6c\x1b\x01")
        for calls in linked_blocks(n, d, missing, inversion, seed):
            codes = np.pad(np.array([3, 2, 0, 1], "u1").take(calls), ((0, 0), (0, -n % 4)))
            bed.write((codes[:, ::4] | codes[:, 1::4] << 2 | codes[:, 2::4] << 4 | codes[:, 3::4] << 6).tobytes())
    each = -(-d // 22)
    Path(f"{prefix}.bim").write_text(
        "".join(f"{j // each + 1}\trs{j}\t0\t{5000 * (j % each + 1)}\tA\tG\n" for j in range(d))
    )
    Path(f"{prefix}.fam").write_text("".join(f"f{i} id{i} 0 0 0 -9\n" for i in range(n)))
    return f"{prefix}.bed"
