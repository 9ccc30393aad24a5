"""A PCA's results, as plink2 writes them."""

import math
from typing import IO

from pcakit._base import Floats


def write_eigenvec(file: IO[bytes], families: list[str] | None, samples: list[str], vectors: Floats) -> None:
    ids = {"IID": samples} if families is None else {"FID": families, "IID": samples}
    components = [f"PC{number}" for number in range(1, vectors.shape[1] + 1)]
    header = "\t".join([*ids, *components])
    file.write(f"#{header}\n".encode())
    for *names, row in zip(*ids.values(), vectors.tolist(), strict=True):
        cells = ["NA" if math.isnan(value) else f"{value:g}" for value in row]
        line = "\t".join([*names, *cells])
        file.write(f"{line}\n".encode())


def write_eigenval(file: IO[bytes], values: Floats) -> None:
    file.write("".join(f"{value:g}\n" for value in values).encode())
