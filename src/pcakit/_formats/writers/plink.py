"""A PCA's results, as plink2 writes them."""

from typing import IO

from pcakit._base import Floats


def write_eigenvec(file: IO[bytes], families: list[str], samples: list[str], vectors: Floats) -> None:
    file.write(("\t".join(["#FID", "IID", *(f"PC{i + 1}" for i in range(vectors.shape[1]))]) + "\n").encode())
    for family, sample, row in zip(families, samples, vectors.tolist(), strict=True):
        file.write(("\t".join([family, sample, *(f"{value:g}" for value in row)]) + "\n").encode())


def write_eigenval(file: IO[bytes], values: Floats) -> None:
    file.write("".join(f"{value:g}\n" for value in values).encode())
