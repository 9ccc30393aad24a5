"""The commands and their flags. Nothing heavy is imported until one runs."""

import pkgutil
from typing import Annotated

import typer

import pcakit
from pcakit._cli import flags, parsing
from pcakit._cli.flags import option
from pcakit._options.table import OUTPUT, PREPARE, READ, SOLVE

app = typer.Typer(
    cls=parsing.SecretHidingGroup,
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _show_version(is_asked: bool) -> None:
    if not is_asked:
        return
    from pcakit import _kernels

    kernels = "NumPy kernels: nothing was compiled" if _kernels.name == "numpy" else f"{_kernels.name} kernels"
    print(f"pcakit {pcakit.__version__} ({kernels})")
    raise typer.Exit


@app.callback()
def commands(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version and the kernels."),
    ] = False,
) -> None:
    """Principal component analysis: exact, fast, and with the evidence."""


@app.command(no_args_is_help=True, cls=parsing.FitCommand)
@flags.with_options
def fit(
    files: flags.Files,
    as_json: Annotated[bool, option("Print the result as one JSON object.", "--json")] = False,
    details: Annotated[bool, option("Add KMO, Bartlett's test and the whole tables.", "--details")] = False,
    scores: Annotated[
        str | None, option(".csv, .tsv, .parquet, .xlsx, .npy, .h5ad, .nc or .tif.", metavar="FILE", panel=OUTPUT)
    ] = None,
    vector_column: flags.VectorColumn = None,
    loadings: Annotated[str | None, option("The same formats.", metavar="FILE", panel=OUTPUT)] = None,
    model: Annotated[str | None, option("For transform and reconstruct.", metavar="FILE", panel=OUTPUT)] = None,
    plot: Annotated[str | None, option("An overview: .png, .svg or .pdf.", metavar="FILE", panel=OUTPUT)] = None,
    report: Annotated[str | None, option("One HTML page with the findings.", metavar="FILE", panel=OUTPUT)] = None,
    color: Annotated[str | None, option("What colours the rows in those two.", metavar="COLUMN", panel=OUTPUT)] = None,
    supplementary: Annotated[
        str | None, option("How the labels go with the components.", metavar="FILE", panel=OUTPUT)
    ] = None,
    align_to: Annotated[
        str | None, option("Give the scores of this earlier model.", metavar="MODEL", panel=OUTPUT)
    ] = None,
    plink_out: flags.PlinkOut = None,
    fam: flags.Fam = None,
    unbiased: Annotated[bool, option("Undo the shrinkage of held-out rows (the default).", panel=OUTPUT)] = True,
    outliers: flags.Outliers = None,
    alpha: flags.Alpha = 0.05,
    rotate: flags.Rotate = None,
    kaiser: flags.Kaiser = None,
    matrix: Annotated[
        str | None, option("The file is a covariance or correlation matrix.", metavar="KIND", panel=READ)
    ] = None,
    n_samples: Annotated[int | None, option("The rows behind that matrix.", metavar="N", panel=READ)] = None,
    scaling: Annotated[
        str | None, option("unit (as --scale), pareto or binomial.", metavar="HOW", panel=PREPARE)
    ] = None,
    scheduler: Annotated[
        str | None, option("Fit Parquet or Zarr on this Dask cluster.", metavar="ADDRESS", panel=SOLVE)
    ] = None,
    **options: object,
) -> None:
    """Fit a table, and print its variances, leading variables and accuracy."""
    _run("fit.command:fit", locals())


@app.command(no_args_is_help=True)
@flags.with_options
def transform(
    model: flags.ModelFile,
    files: flags.Files,
    out: Annotated[str | None, flags.OUT] = None,
    vector_column: flags.VectorColumn = None,
    outliers: flags.Outliers = None,
    alpha: flags.Alpha = 0.05,
    reference: flags.Reference = None,
    k: flags.Count = None,
    rotate: flags.Rotate = None,
    kaiser: flags.Kaiser = None,
    as_json: Annotated[bool, option("Print the summary as one JSON object.", "--json")] = False,
    whiten: Annotated[bool, option("Give the scores unit variance.", "--whiten")] = False,
    unbiased: Annotated[
        bool | None, option("Undo the shrinkage of new rows in wide data (the default for genotypes).")
    ] = None,
    partial: Annotated[bool, option("Allow absent columns, and score on the others.", "--partial")] = False,
    plink_out: flags.PlinkOut = None,
    fam: flags.Fam = None,
    **options: object,
) -> None:
    """Write the scores of new rows. Columns are matched by name."""
    _run("transform:transform", locals())


@app.command(no_args_is_help=True)
@flags.with_options
def plot(
    kind: Annotated[str, typer.Argument(metavar="KIND", help=f"{', '.join(flags.FIGURES)}.")],
    model: flags.ModelFile,
    out: Annotated[str, option(".png, .svg or .pdf.", "-o", "--out", metavar="FILE")],
    files: Annotated[list[str] | None, typer.Argument(metavar="[FILE...]", help="The rows, if it shows any.")] = None,
    reference: Annotated[
        str | None, option("For scores: rows to draw behind. For control-chart: clean rows.", metavar="FILE")
    ] = None,
    components: Annotated[str | None, option("Such as 1,3.", metavar="NUMBERS")] = None,
    color: Annotated[str | None, option("What colours the rows.", metavar="COLUMN")] = None,
    shape: Annotated[str | None, option("What chooses their markers.", metavar="COLUMN")] = None,
    names: Annotated[bool | None, option("Write the rows' names.", "--names/--no-names")] = None,
    style: Annotated[str | None, option("For loadings: bars or lines.", metavar="HOW")] = None,
    top: Annotated[int | None, option("How many variables or images to show.", metavar="N")] = None,
    row: Annotated[str | None, option("A row's name, its date, or its number from 0.", metavar="ROW")] = None,
    rotate: Annotated[str | None, option("varimax, promax or oblimin.", metavar="HOW")] = None,
    kaiser: Annotated[bool | None, option("Rotate with Kaiser's normalisation (the default).")] = None,
    k: Annotated[
        str | None, option("Components to keep; for choose-k, the method.", "-k", "--n-components", metavar="K")
    ] = None,
    alpha: Annotated[float | None, option("The share of clean rows flagged (default 0.05).", metavar="P")] = None,
    training: Annotated[bool | None, option("For the limits: these are the fitted rows.", "--training")] = None,
    run: Annotated[int | None, option("For control-chart: the rows in an alarm's run.", metavar="N")] = None,
    size: Annotated[str | None, option("Width and height in inches, such as 3.5x3.", metavar="WxH")] = None,
    dpi: Annotated[int, option("Dots per inch (default 300).", metavar="N")] = 300,
    **options: object,
) -> None:
    """Write one figure of a saved model, at the size that a paper needs."""
    _run("plot:plot", locals())


@app.command(no_args_is_help=True)
@flags.with_options
def monitor(
    model: flags.ModelFile,
    files: flags.Files,
    reference: flags.Reference = None,
    alpha: Annotated[float, option("The share of clean batches flagged (default 0.05).", metavar="P")] = 0.05,
    as_json: Annotated[bool, option("Print the result as one JSON object.", "--json")] = False,
    fail: Annotated[bool, option("Exit with status 3 on drift.", "--fail")] = False,
    **options: object,
) -> None:
    """Test whether a batch of rows has drifted from the training rows, and say what moved."""
    _run("monitor:monitor", locals())


@app.command(no_args_is_help=True)
def reconstruct(
    model: flags.ModelFile,
    scores: Annotated[str, typer.Argument(metavar="SCORES", help="A file of scores, with columns PC1, PC2, ...")],
    out: Annotated[str, flags.OUT],
    whiten: Annotated[bool, option("The scores were whitened.", "--whiten")] = False,
) -> None:
    """Turn scores back into data in the original units, or into images if -o names a folder."""
    _run("reconstruct:reconstruct", locals())


@app.command(no_args_is_help=True)
@flags.with_options
def explain(
    file: Annotated[str | None, typer.Argument(metavar="[FILE]", help="A small table, or a saved model.")] = None,
    covariance: Annotated[str | None, option('A matrix in place of a file: "5 2; 2 2".', metavar="ROWS")] = None,
    k: flags.Count = None,
    point: Annotated[str | None, option('The row to rebuild: "3 1".', metavar="NUMBERS")] = None,
    report: Annotated[str | None, option("Also write a page, with the turning line.", metavar="FILE")] = None,
    **options: object,
) -> None:
    """Work through PCA step by step, as a textbook does, on your own numbers."""
    _run("explain:explain", locals())


def _run(function: str, arguments: dict[str, object]) -> None:
    """Imports a command's function, which is named as "module:function" within this package, and runs it."""
    from pcakit._cli import running

    running.run(pkgutil.resolve_name(f"pcakit._cli.{function}"), arguments)
