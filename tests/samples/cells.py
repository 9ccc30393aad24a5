"""Counts of cells, as Cell Ranger writes them."""

import gzip

import numpy as np
import scipy.io
import scipy.sparse as sp
import scipy.stats

from tests.helpers import counts

X = counts(90, 40)
GENES, CELLS = [f"g{j}" for j in range(40)], [f"AAC{i}-1" for i in range(90)]


def write_folder(folder, modern=True):
    """With two antibodies among the features, which Cell Ranger 2 did not have."""
    folder.mkdir()
    matrix = np.c_[X[:, :7], 999 * X[:, :2], X[:, 7:]] if modern else X
    types = ["\tGene Expression"] * 7 + ["\tAntibody Capture"] * 2 + ["\tGene Expression"] * 33 if modern else [""] * 40
    names = [*GENES[:7], "CD3", "CD4", *GENES[7:]] if modern else GENES
    scipy.io.mmwrite(folder / "matrix.mtx", sp.coo_array(matrix.T))
    features = "".join(f"ENS{name}\t{name}{kind}\n" for name, kind in zip(names, types, strict=True))
    (folder / ("features.tsv" if modern else "genes.tsv")).write_text(features)
    (folder / "barcodes.tsv").write_text("\n".join(CELLS) + "\n")
    for file in list(folder.iterdir()) if modern else ():
        file.with_name(f"GSM1_{file.name}.gz").write_bytes(gzip.compress(file.read_bytes()))
        file.unlink()
    return matrix, names, types
