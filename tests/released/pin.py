"""Records what a release stores and offers, so that `test_released.py` can hold later versions to it.

With the release installed, from the repository's root: python -m tests.released.pin COMMIT
"""

import dataclasses
import inspect
import json
import os
import pickle
import sys
import warnings
from pathlib import Path

import anndata
import joblib
import numpy as np
import pandas as pd
import scipy.sparse as sp
import typer
from PIL import Image

import pcakit
from benchmarks.workloads import genotypes, write_trio
from pcakit._cli.app import app
from tests.helpers import counts

COUNTS = {"normalize": 100, "log1p": True}
#: For each model: its file, the options of `scan` and those of `fit`. It is later given the bare file.
MODELS = {
    "plain": ("table.csv", {}, {}),
    "unit": ("table.csv", {}, {"scale": True, "ddof": 0}),
    "pareto": ("table.csv", {}, {"scale": "pareto", "solver": "svd", "tol": 1e-9}),
    "divisors": ("table.csv", {}, {"scale": np.arange(1.0, 9), "solver": "krylov"}),
    "uncentred": ("table.csv", {}, {"center": False, "solver": "gram"}),
    "share": ("table.csv", {}, {"n_components": 0.8}),
    "no-count": ("table.csv", {}, {"n_components": None}),
    "columns": ("table.csv", {}, {"columns": ["f", "a:d"], "exclude": "b", "n_components": 2}),
    "weights-column": ("table.csv", {}, {"weights": "h"}),
    "weights-vector": ("table.csv", {}, {"weights": np.arange(24) % 3}),
    "normalize": ("table.csv", {}, {"normalize": 100}),
    "log1p": ("table.csv", {}, {"log1p": True}),
    "top-variable": ("table.csv", {}, {"top_variable": 5}),
    "counts": ("table.csv", {}, COUNTS | {"top_variable": 5, "scale": True}),
    "id-column": ("table.csv", {"id_column": "h"}, {}),
    "gaps": ("gaps.csv", {"na": "?!"}, {}),
    "gaps-mean": ("gaps.csv", {"na": "?!"}, COUNTS | {"missing": "mean"}),
    "gaps-drop": ("gaps.csv", {"na": "?!"}, {"missing": "drop", "top_variable": 5}),
    "gaps-iterative": ("gaps.csv", {"na": "?!"}, {"missing": "iterative", "scale": True, "n_components": 2}),
    "gaps-error": ("table.csv", {}, {"missing": "error"}),
    "wide-float32": ("wide.npy", {}, {}),
    "genotypes": ("cohort.bed", {}, {}),
    "layer": ("cells.h5ad", {"layer": "roots"}, {}),
    "images": ("faces", {}, {}),
    "categories": ("table.csv", {}, {"categorical": "group", "scale": True}),
    "regress-out": ("table.csv", {}, {"regress_out": ["group", "h"]}),
    "protect": ("table.csv", {}, {"regress_out": "h", "protect": "group"}),
    **{name: ("table.csv", {}, {"normalize": name}) for name in ("median", "ratios", "clr", "l2", "snv")},
    "dispersion": ("table.csv", {}, COUNTS | {"top_variable": 5, "rank_by": "dispersion", "batch": "group"}),
    "clip": ("table.csv", {}, {"scale": True, "clip": 1.5}),
    "min-observed": ("gaps.csv", {"na": "?!"}, {"min_observed": 0.95}),
    "gaps-pairwise": ("gaps.csv", {"na": "?!"}, {"missing": "pairwise"}),
    "hold-out": ("table.csv", {}, {"hold_out": ["r1", "r5"], "memory": "50MB"}),
    "robust": ("spoilt.csv", {}, {"robust": True}),
    "robust-hold-out": ("spoilt.csv", {}, {"robust": True, "hold_out": ["r0", "r1"]}),
    "single-cell": ("genes.h5ad", {}, {"preset": "single-cell", "top_variable": 12}),
    "samples": (["cells.h5ad", "more-cells.h5ad"], {}, {}),
    "bulk-rna": ("genes.tsv", {"transpose": True, "id_column": "gene", "take": "r*"}, {"preset": "bulk-rna"}),
    "preset-genotypes": ("cohort.bed", {}, {"preset": "genotypes"}),
    "spelling": ("spelt.csv", {"encoding": "cp1251", "totals": False}, {}),
    "rows-gaussian": ("gaussian.npy", {}, {"n_components": 5}),
    "rows-heavy": ("heavy.npy", {}, {"n_components": 5, "scale": True}),
    "rows-no-count": ("heavy.npy", {}, {"n_components": None}),
    "rows-weighted": ("heavy.npy", {}, {"weights": 1 + np.arange(600) % 3}),
    "rows-levels": ("levels.npy", {}, {}),
    "rows-wide": ("broad.npy", {}, {"n_components": 6}),
}


def write_inputs():
    table = pd.DataFrame(counts(24, 8) + 1, [f"r{i}" for i in range(24)], list("abcdefgh")).rename_axis("name")
    table.assign(group=list("xy") * 12).to_csv("table.csv")
    table.mask(np.random.default_rng(0).random(table.shape) < 0.04).to_csv("gaps.csv", na_rep="?!")
    np.save("wide.npy", counts(9, 20).astype("f4"))
    calls = genotypes(12, 20).astype("f4")
    calls[:, 3], calls[2, 5] = np.nan, np.nan
    write_trio(Path("cohort"), calls, [".", "rs2", *(f"rs{j}" for j in range(2, 20))])
    layers = {"roots": sp.csr_matrix(np.sqrt(counts(15, 6)))}
    anndata.AnnData(sp.csr_matrix(counts(15, 6)), layers=layers).write_h5ad("cells.h5ad")
    os.mkdir("faces")
    for i, pixels in enumerate(np.random.default_rng(0).integers(256, size=(8, 3, 4), dtype="u1")):
        Image.fromarray(pixels).save(f"faces/{i}.png")
    anndata.AnnData(sp.csr_matrix(counts(12, 6, seed=1))).write_h5ad("more-cells.h5ad")
    anndata.AnnData(sp.csr_matrix(counts(60, 40).astype("f4"))).write_h5ad("genes.h5ad")
    table.T.rename_axis("gene").assign(length=100).to_csv("genes.tsv", sep="\t")
    spelt = table.add(0.5).assign(доля=[f"{share}%" for share in range(24)])
    spelt.to_csv("spelt.csv", sep=";", decimal=",", encoding="cp1251")
    write_rows_for_limits(np.random.default_rng(0))


def write_rows_for_limits(rng):
    """Tables of which a model keeps a sample, and one with rows to set aside."""
    deviations = np.r_[6, 4, 2, np.ones(5)]
    np.save("gaussian.npy", rng.standard_normal((600, 8)) * deviations)
    np.save("heavy.npy", rng.standard_t(3, (600, 8)) @ (rng.standard_normal((8, 8)) * deviations[:, None]))
    np.save("levels.npy", (rng.random((600, 5)) < [0.5, 0.4, 0.3, 0.2, 0.15]).astype("u1"))
    np.save("broad.npy", rng.standard_normal((40, 100)) * np.r_[12, 8, 5, np.ones(97)])
    spoilt = pd.DataFrame(rng.standard_normal((80, 8)) * deviations, columns=list("abcdefgh")).round(3)
    spoilt.iloc[[7, 30, 31, 66], 4:] += 40
    spoilt.rename(index="r{}".format).rename_axis("name").assign(group=list("xy") * 40).to_csv("spoilt.csv")


def behaviour(model, data):
    """What a model holds and does, by its public names alone."""

    def numbers(function, *arguments):
        try:
            result = function(*arguments)
        except pcakit.InputError:
            return "refused"
        return np.asarray(result.select_dtypes("number") if hasattr(result, "columns") else result, float)[:8].tolist()

    with warnings.catch_warnings(action="ignore"):
        scores = model.transform(data)
        return {
            "text": repr(model),
            "names": [*model.feature_names, *map(str, getattr(scores, "index", [])[:3])],
            "accuracy": [model.accuracy.tol, model.accuracy.converged, model.accuracy.solver, model.accuracy.n_passes],
            "residuals": model.accuracy.residuals.tolist(),
            "vectors": [*model.components.tolist(), model.mean.tolist(), model.scale.tolist()],
            "variances": [*model.explained_variance.tolist(), model.total_variance],
            "scores": numbers(model.transform, data),
            "rebuilt": numbers(model.inverse_transform, scores[:2]),
            "errors": numbers(model.reconstruction_error, data),
            "offset": numbers(lambda: model.as_affine()[1]),
            "outliers": numbers(lambda: pcakit.stats.outliers(model, data)[:2]),
            "observations": numbers(lambda: pcakit.stats.observations(model, data)[:1]),
            "imputed": numbers(lambda: pcakit.stats.impute(model, data).filter(model.feature_names).mean()),
        }


def verdicts(model, data):
    """With each number of components: the limits for new and for training rows, and the tests of drift."""
    found = {"limits": [], "training_limits": [], "drift": []}
    with warnings.catch_warnings(action="ignore"):
        for k in range(1, model.n_components + 1):
            try:
                for name, training in ("limits", False), ("training_limits", True):
                    table = pcakit.stats.outliers(model.truncate(k), data, training=training)
                    found[name].append(table[["t2_limit", "q_limit"]].median().tolist())
                found["drift"].append(pcakit.stats.drift(model.truncate(k), data).table.to_numpy()[-4:].tolist())
            except pcakit.InputError:  # too few rows, or no variance left out
                break
    return found


def without_set_aside(model, data):
    contributions = pcakit.stats.observations(model, data)["contributions"]
    return {"set_aside": model.set_aside.tolist(), "contributions": contributions.sum().tolist()}


def rotation_behaviour(rotation, data):
    return {
        "columns": list(rotation.loadings.columns),
        "loadings": rotation.loadings.to_numpy().tolist(),
        "scores": rotation.transform(data).to_numpy()[:8].tolist(),
        "whitened": rotation.transform(data, whiten=True).to_numpy()[:8].tolist(),
    }


def batches():
    table = pd.read_csv("gaps.csv", index_col=0, na_values="?!")
    return table[:12], table[12:]


def estimator_behaviour(pca):
    """With the second batch added, unless it came from `fit`."""
    first, second = batches()
    found = {"parameters": repr(pca), "before": pca.transform(second).tolist(), "score": pca.score(second)}
    found |= {name: np.ravel(getattr(pca, name)).tolist() for name in ("noise_variance_", "mean_", "n_samples_")}
    if pca.whiten:
        return found | behaviour(pca.model_, first)
    return found | {"after": pca.partial_fit(second).transform(first).tolist()}


def parameters(function):
    own = inspect.signature(function).parameters.values()
    return [str(one.replace(annotation=one.empty)) + " (keyword)" * (one.kind is one.KEYWORD_ONLY) for one in own]


def members(kind):
    names = {field.name for field in dataclasses.fields(kind)} if dataclasses.is_dataclass(kind) else set()
    inherited = (parent for parent in kind.__mro__ if parent.__module__.startswith("pcakit"))
    return sorted(name for name in names.union(*map(vars, inherited)) if not name.startswith("_"))


def public_names():
    """Each public name, with its parameters if it is a function, and each command with its flags."""
    x, stats = pd.DataFrame(counts(30, 4)).assign(group=list("xy") * 15), pcakit.stats
    model = pcakit.fit(x, 2)
    results = stats.bootstrap(x, 1, n_resamples=20), stats.choose_k(x), stats.supplementary(model, x)
    things = {type(own).__name__: type(own) for own in (*results, stats.rotate(model), model.accuracy)}
    for module in (pcakit, stats, pcakit.plot):
        things |= {f"{module.__name__}.{name}": getattr(module, name) for name in module.__all__}
    for name, kind in [(name, own) for name, own in things.items() if inspect.isclass(own)]:
        things |= {f"{name}.{member}": getattr(kind, member, None) for member in members(kind)}
    found = {name: parameters(own) if inspect.isfunction(own) else [] for name, own in things.items()}
    found["pcakit.PCA"] = parameters(pcakit.PCA)
    found |= {f"pcakit.PCA.{name}": [] for name in vars(pcakit.PCA().fit(x.iloc[:, :4])) if not name.startswith("_")}
    group = typer.main.get_command(app)
    for name, job in {"": group, **group.commands}.items():
        flags = [(own, flag) for own in job.params for flag in (*own.opts, *own.secondary_opts)]
        words = (f"{flag}={own.default!r}" + " (keyword)" * flag.startswith("-") for own, flag in flags)
        found[f"$ pcakit {name}".strip()] = list(words)
    return found


def stored_objects(models):
    first, _ = batches()
    unsolved = {"missing": "mean", "scale": first.std(), "svd_solver": "full", "random_state": 3}
    solved = pcakit.PCA(2, missing="drop").partial_fit(first.astype("f4"))
    solved.transform(first)
    return {
        "pca": pcakit.PCA(3, whiten=True, scale=True, missing="mean").fit(first),
        "pca-partial": pcakit.PCA(0.8, **unsolved).partial_fit(first, sample_weight=np.arange(12) % 3),
        "pca-partial-solved": solved,
        "pca-batches": pcakit.PCA(3, missing="mean", batch_size=5).fit(first),
        "pca-uncentred": pcakit.PCA(3, missing="mean", center=False).partial_fit(first),
    } | {name: models[name] for name in ("counts", "gaps-iterative", "genotypes", "robust", "rows-heavy", "promax")}


def write_json(path, entries):
    lines = ",\n".join(f"{json.dumps(name)}: {json.dumps(entry)}" for name, entry in entries.items())
    Path(path).write_text(f"{{\n{lines}\n}}\n")


def main(release):
    (folder := Path(__file__).parent / release).mkdir()
    os.chdir(folder)
    write_inputs()
    models, answers = {}, {}
    for name, (file, reading, options) in MODELS.items():
        with warnings.catch_warnings(action="ignore"):
            models[name] = pcakit.fit(pcakit.scan(file, **reading), **{"n_components": 3} | options)
        models[name].save(f"{name}.pca")
        answers[name] = {"data": file} | behaviour(models[name], file) | verdicts(models[name], file)
    answers["robust"] |= without_set_aside(models["robust"], "spoilt.csv")
    models["promax"] = pcakit.stats.rotate(models["unit"], "promax")
    models["aligned"] = pcakit.stats.align(models["unit"], models["plain"].truncate(2))
    for name in ("promax", "aligned"):
        models[name].save(f"{name}.pca")
        answers[name] = {"data": "table.csv"} | rotation_behaviour(models[name], "table.csv")
    model = pcakit.from_covariance(pd.read_csv("table.csv").loc[:, "a":"h"].cov(), 3, mean=np.ones(8))
    model.save("covariance.pca")
    answers["covariance"] = {"data": "table.csv"} | behaviour(model, "table.csv")
    for name, thing in stored_objects(models).items():
        Path(f"{name}.pickle").write_bytes(pickle.dumps(thing))
        joblib.dump(thing, f"{name}.joblib")
        answers[name] = answers.get(name) or estimator_behaviour(thing)
    write_json("answers.json", answers)
    write_json("names.json", public_names())


if __name__ == "__main__":
    main(sys.argv[1])
