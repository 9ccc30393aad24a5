"""The docs against the product. Their `pycon` examples run as doctests."""

import doctest
import inspect
import re
import shlex
import shutil

import anndata
import numpy as np
import pandas as pd
import pytest
import typer
from PIL import Image

import pcakit
from pcakit._cli.app import app
from tests.helpers import REFERENCE, ROOT, command, counts
from tests.samples.cells import write_folder
from tests.samples.grids import bands, field, save_raster
from tests.samples.proteins import CONDITIONS, RUNS, maxquant
from tests.samples.spectra import meat

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", ROOT / "benchmarks/results.md", *sorted(ROOT.glob("docs/**/*.md"))]


def commands_in(page):
    blocks = re.findall(r"```(?:sh|console)\n(.*?)```", page.read_text(), re.DOTALL)
    return [shlex.split(line) for block in blocks for line in re.findall(r"^(?:\$ )?pcakit (.*)", block, re.MULTILINE)]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Stand-ins for those that the examples name."""
    folder, rng = tmp_path_factory.mktemp("docs"), np.random.default_rng(0)
    (folder / "examples").symlink_to(ROOT / "examples")
    shutil.copytree(REFERENCE / "cohort", folder, dirs_exist_ok=True)
    (folder / "cohort.vcf.gz").rename(folder / "new.vcf.gz")
    shutil.copy(folder / "new.vcf.gz", folder / "snps.vcf.gz")
    (folder / "populations.txt").write_text("IID\tpopulation\n" + "".join(f"id{i}\tP{i % 3}\n" for i in range(120)))
    (folder / "remove.txt").rename(folder / "related.id")
    for seed, name in enumerate(["cells", "a", "b", "query"]):
        var = pd.DataFrame(index=[f"{'MT-' if gene < 3 else ''}G{gene}" for gene in range(60)])
        anndata.AnnData(counts(80, 60, seed), var=var).write_h5ad(folder / f"{name}.h5ad")
    maxquant().to_csv(folder / "proteinGroups.txt", sep="\t", index=False)
    maxquant(seed=1).to_csv(folder / "new_proteinGroups.txt", sep="\t", index=False)
    pd.DataFrame({"run": RUNS, "condition": CONDITIONS}).to_csv(folder / "runs.csv", index=False)
    write_folder(folder / "filtered_feature_bc_matrix")
    (folder / "faces").mkdir()
    for name in ["new-face", *(f"faces/{i}" for i in range(110))]:
        Image.fromarray(rng.integers(256, size=(12, 10), dtype="u1")).save(folder / f"{name}.png")
    table = pd.DataFrame(counts(30, 6), [f"g{i}" for i in range(30)], list("ABCDEF"))
    table.rename_axis("gene").to_csv(folder / "counts.tsv", sep="\t")
    samples = {"sample": list("ABCDEF"), "condition": list("xxxyyy"), "batch": list("ppqpqq")}
    pd.DataFrame(samples).to_csv(folder / "samples.csv", index=False)
    (folder / "vectors").mkdir()
    pd.DataFrame({"embedding": list(rng.normal(size=(30, 20)))}).to_parquet(folder / "vectors" / "0.parquet")
    pd.DataFrame({"embedding": list(rng.normal(size=(40, 20)))}).to_parquet(folder / "queries.parquet")
    shutil.copy(REFERENCE / "survey.csv", folder)
    for name, day in (("normal", "2024-02-01"), ("today", "2024-03-01")):
        times = pd.date_range(day, periods=300, freq="3min", name="time")
        readings = rng.normal(size=(300, 1)) + rng.normal(size=(300, 5))
        pd.DataFrame(readings, times, ["flow", "level", "pressure", "speed", "valve"]).to_csv(folder / f"{name}.csv")
    days = pd.bdate_range("2020-01-01", periods=300, name="Date")
    yields = (rng.normal(size=(300, 1)) + rng.normal(size=(300, 5)) / 4).cumsum(axis=0)
    pd.DataFrame(yields, days, ["3 Mo", "1 Yr", "2 Yr", "5 Yr", "10 Yr"]).to_csv(folder / "yields.csv")
    for seed, name in enumerate(["spectra", "new_spectra"]):
        meat(seed).to_csv(folder / f"{name}.csv", index=False)
    field().to_netcdf(folder / "sst.nc")
    field()[:24].to_netcdf(folder / "sst_1.nc")
    field()[24:].to_netcdf(folder / "sst_2.nc")
    field(6, seed=1, start="1994-01-01").to_netcdf(folder / "forecast.nc")
    for seed, name in enumerate(["scene", "later"]):
        save_raster(folder / f"{name}.tif", bands(seed=seed))
    for number, band in enumerate(bands(), 2):
        save_raster(folder / f"LC08_B{number}.TIF", band)
    (folder / "table1.txt").write_text(
        re.findall(r"```text\n(.*?)```", (ROOT / "docs/surveys.md").read_text(), re.DOTALL)[0]
    )
    return folder


@pytest.mark.parametrize("page", [page for page in PAGES if commands_in(page)], ids=lambda page: page.name)
def test_the_commands_run(page, files, monkeypatch):
    monkeypatch.chdir(files)
    for arguments in commands_in(page):
        result = command(*arguments)
        assert result.exit_code == 0, (arguments, result.stderr)


@pytest.mark.parametrize("module", [pcakit, pcakit.stats, pcakit.plot], ids=lambda module: module.__name__)
def test_the_reference_has_every_public_name_and_signature(module):
    reference = (ROOT / "docs" / "api.md").read_text()
    for name in set(module.__all__) - {"stats", "plot"}:
        if inspect.isfunction(public := getattr(module, name)):
            bare = [own.replace(annotation=own.empty) for own in inspect.signature(public).parameters.values()]
            name += str(inspect.Signature(bare))
        assert f"`{name}`" in reference


def test_the_command_reference_has_every_flag():
    reference = (ROOT / "docs" / "command.md").read_text()
    flags = {own.opts[0] for job in typer.main.get_command(app).commands.values() for own in job.params}
    assert not {flag for flag in flags if flag.startswith("-") and not re.search(rf"`{flag}[ `]", reference)}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        assert (target := page.parent / path if path else page).exists(), path  # noqa: RUF018
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", own.lower()).replace(" ", "-") for own in headings], anchor


@pytest.mark.parametrize("name", ["Model", "PCA"])
def test_the_examples_of_the_classes(name):
    """pytest does not find them, since these classes give the package as their module."""
    found = doctest.DocTestFinder(recurse=False).find(getattr(pcakit, name))
    assert doctest.DocTestRunner().run(found[0]).failed == 0 < len(found[0].examples)
