"""Writes covariates.csv, and what scanpy and limma make of it. Needs scanpy, and Rscript with limma."""

import json
import subprocess
from importlib.metadata import version
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import scanpy

HERE = Path(__file__).parent
LIMMA = """
t <- read.csv("covariates.csv"); x <- t(as.matrix(t[, 6:13]))
y <- limma::{call}
write.table(format(t(y), digits = 17), quote = FALSE, row.names = FALSE, col.names = FALSE)
"""
CALLS = {
    "batch": "removeBatchEffect(x, t$batch, design = model.matrix(~ t$condition))",
    "all": "removeBatchEffect(x, t$batch, covariates = t[c('depth', 'age')], design = model.matrix(~ t$condition))",
    "weighted": "removeBatchEffect(x, t$batch, design = model.matrix(~ t$condition + t$age), weights = t$weight)",
}


def in_r(code):
    return subprocess.run(["Rscript", "-e", code], cwd=HERE, check=True, capture_output=True, text=True).stdout


def main():
    rng = np.random.default_rng(0)
    batch = rng.choice(3, 30, p=[0.5, 0.3, 0.2])
    treated = rng.random(30) < 0.25 + 0.25 * batch  # unbalanced, so that protecting matters
    depth, age = rng.lognormal(8, 0.4, 30).round(), rng.uniform(20, 70, 30).round(1)
    causes = np.column_stack([np.eye(3)[batch], treated, depth / 1000, age / 20])
    values = (causes @ rng.normal(size=(6, 8)) + rng.standard_t(4, (30, 8))).round(3)
    table = pd.DataFrame({"batch": np.array(list("abc"))[batch], "condition": np.where(treated, "drug", "control")})
    table = table.assign(depth=depth, age=age, weight=rng.integers(1, 4, 30))
    table.join(pd.DataFrame(values).add_prefix("g")).to_csv(HERE / "covariates.csv", index=False)

    answers = {}
    for keys in (["depth", "age"], ["batch"]):
        cells = anndata.AnnData(values.copy(), table.astype({"batch": "category"}).rename(index=str))
        scanpy.pp.regress_out(cells, keys)
        call = f"scanpy {version('scanpy')}: pp.regress_out(cells, {keys})"
        answers[f"scanpy {keys[0]}"] = {"call": call, "rows": cells.X.tolist()}
    limma = in_r('cat(format(packageVersion("limma")))')
    for name, call in CALLS.items():
        rows = np.loadtxt(in_r(LIMMA.format(call=call)).splitlines())
        answers[f"limma {name}"] = {"call": f"limma {limma}: {call}", "rows": rows.tolist()}
    (HERE / "covariates.json").write_text(json.dumps(answers) + "\n")


if __name__ == "__main__":
    main()
