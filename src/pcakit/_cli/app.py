"""The commands and their flags. Nothing heavy is imported until one runs."""

import re
from enum import StrEnum
from typing import Annotated, Any

import typer

import pcakit

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

PREPARE, SOLVE = "Preparing the data", "Solving"
Scaling = StrEnum("Scaling", ["unit", "pareto", "binomial"])
Missing = StrEnum("Missing", ["mean", "drop", "error"])
Solver = StrEnum("Solver", ["auto", "covariance", "gram", "krylov", "svd"])


def option(panel: str | None, text: str, *names: str, metavar: str = " ") -> Any:
    return typer.Option(*names, help=text, metavar=metavar, rich_help_panel=panel, show_default=False)


def _show_version(asked: bool) -> None:
    if asked:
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


def _count_or_share(text: str | None) -> int | float | None:
    try:
        return None if text is None else int(text) if re.fullmatch(r"[+-]?\d+", text) else float(text)
    except ValueError:
        raise typer.BadParameter(f"{text!r} is neither a count nor a share such as 0.9.", param_hint="-k") from None


@app.command(no_args_is_help=True)
def fit(
    file: Annotated[str, typer.Argument(metavar="FILE", help="A CSV or .npy file, one observation to a row.")],
    k: Annotated[
        str | None,
        option(None, "Components to keep, or a share such as 0.9.", "-k", "--n-components", metavar="N|SHARE"),
    ] = None,
    scale: Annotated[
        bool | None,
        option(None, "Give every variable unit variance: use it when units differ.", "--scale/--no-scale"),
    ] = None,
    columns: Annotated[list[str] | None, option(None, "The variables: a,b,Jan:Dec.", metavar="NAMES")] = None,
    exclude: Annotated[list[str] | None, option(None, "Columns to keep as labels only.", metavar="NAMES")] = None,
    as_json: Annotated[bool, option(None, "Print the result as one JSON object.", "--json")] = False,
    scaling: Annotated[Scaling | None, option(PREPARE, "unit (as --scale), pareto or binomial.", metavar="HOW")] = None,
    center: Annotated[bool, option(PREPARE, "Subtract each variable's mean (the default).")] = True,
    weights: Annotated[str | None, option(PREPARE, "A weight counts as that many rows.", metavar="COLUMN")] = None,
    ddof: Annotated[float, option(PREPARE, "Divide by the rows less this (default 1).", metavar="N")] = 1,
    missing: Annotated[
        Missing | None, option(PREPARE, "Gaps: mean (the default), drop or error.", metavar="HOW")
    ] = None,
    normalize: Annotated[float | None, option(PREPARE, "Rescale each row to this total.", metavar="TOTAL")] = None,
    log1p: Annotated[bool, option(PREPARE, "Replace x by ln(1 + x).", "--log1p")] = False,
    top_variable: Annotated[int | None, option(PREPARE, "Keep the N most variable columns.", metavar="N")] = None,
    solver: Annotated[Solver, option(SOLVE, "auto, covariance, gram, krylov or svd.", metavar="NAME")] = Solver.auto,
    tol: Annotated[float | None, option(SOLVE, "Accuracy (default 1e-6; 1e-4 for float32).", metavar="TOL")] = None,
    max_passes: Annotated[int | None, option(SOLVE, "Read the data at most this often.", metavar="N")] = None,
    memory: Annotated[str | None, option(SOLVE, "Working memory, such as 500MB.", metavar="SIZE")] = None,
    threads: Annotated[int | None, option(SOLVE, "By default every core.", metavar="N")] = None,
    random_state: Annotated[int, option(SOLVE, "The Krylov solver's seed (default 0).", metavar="N")] = 0,
) -> None:
    """Fit a table, and print its variances, leading variables and accuracy."""
    from pcakit._cli import jobs
    from pcakit._options import Options

    if scaling is not None and scale is False:
        raise typer.BadParameter("it cannot go with --no-scale.", param_hint="--scaling")
    with jobs.usage_errors():
        options = Options(
            _count_or_share(k),
            scale=scale if scaling is None else scaling == "unit" or str(scaling),
            center=center,
            columns=columns,
            exclude=exclude,
            weights=weights,
            ddof=ddof,
            missing=missing and str(missing),
            normalize=normalize,
            log1p=log1p,
            top_variable=top_variable,
            solver=str(solver),
            tol=tol,
            max_passes=max_passes,
            memory=memory,
            threads=threads,
            random_state=random_state,
        )
    with jobs.input_errors():
        jobs.fit(file, options, as_json)
