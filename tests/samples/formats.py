"""One table, and a writer of it for each format."""

import numpy as np
import polars as pl
import scipy.io
import scipy.sparse as sp

from tests.helpers import counts

X = counts(300, 12) + np.random.default_rng(0).random((300, 12))
NAMES = [f"g{j}" for j in range(12)]


def frame(x):
    return pl.DataFrame(x, NAMES, orient="row").with_columns(kind=pl.Series(["a", "b", "c"] * (len(x) // 3)))


WRITERS = {
    "t.csv": lambda path, x: frame(x).write_csv(path),
    "t.xlsx": lambda path, x: frame(x).fill_nan(None).write_excel(path),
    "t.parquet": lambda path, x: frame(x).write_parquet(path, row_group_size=70),
    "t.feather": lambda path, x: frame(x).write_ipc(path, compression="zstd"),
    "t.arrows": lambda path, x: frame(x).write_ipc_stream(path),
    "lists.parquet": lambda path, x: pl.DataFrame({"e": x.tolist()}).write_parquet(path),
    "t.npy": np.save,
    "fortran.npy": lambda path, x: np.save(path, np.asfortranarray(x)),
    "dense.npz": lambda path, x: np.savez_compressed(path, x=x, y=np.arange(3)),
    "sparse.npz": lambda path, x: sp.save_npz(path, sp.csc_array(x)),
    "dense.mtx": scipy.io.mmwrite,
    "sparse.mtx": lambda path, x: scipy.io.mmwrite(path, sp.coo_array(x)),
}
