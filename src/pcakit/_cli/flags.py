"""The flags that several commands share, and those that come from the table of options."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

from pcakit._options.table import OPTIONS, OUTPUT, Option


def option(text: str, *spellings: str, metavar: str = " ", panel: str | None = None) -> Any:
    """A flag with this help text, in this panel of the help. Without `spellings`, it is named for its parameter."""
    return typer.Option(*spellings, help=text, metavar=metavar, rich_help_panel=panel, show_default=False)


Files = Annotated[
    list[str],
    typer.Argument(
        metavar="FILE...",
        help="Text, Excel, Parquet, Arrow, SPSS, NumPy, .mtx, .bed, .pgen, VCF, .h5ad, .nc, .tif, a folder, a URL, "
        "or -.",
    ),
]
ModelFile = Annotated[str, typer.Argument(metavar="MODEL", help="A model from pcakit fit --model.")]
Count = Annotated[
    str | None, option("Components to keep, or a share such as 0.9.", "-k", "--n-components", metavar="N|SHARE")
]
OUT = option(".csv, .tsv, .parquet, .xlsx, .npy, .nc or .tif; - for stdout.", "-o", "--out", metavar="FILE")
VectorColumn = Annotated[
    str | None, option("Write the scores as one list column of a .parquet.", metavar="NAME", panel=OUTPUT)
]
Outliers = Annotated[str | None, option("Each row's T², Q and verdict.", metavar="FILE", panel=OUTPUT)]
PlinkOut = Annotated[str | None, option("As plink2 --pca writes them.", metavar="PREFIX", panel=OUTPUT)]
Fam = Annotated[
    str | None, option("A .fam or .psam, for the family ids that a VCF lacks.", metavar="FILE", panel=OUTPUT)
]
Reference = Annotated[
    str | None, option("Clean rows to judge by, in place of the fit's.", metavar="FILE", panel=OUTPUT)
]
Rotate = Annotated[str | None, option("varimax, promax or oblimin.", metavar="HOW", panel=OUTPUT)]
Kaiser = Annotated[bool | None, option("Rotate with Kaiser's normalisation (the default).", panel=OUTPUT)]
Alpha = Annotated[float, option("The share of clean rows flagged (default 0.05).", metavar="P", panel=OUTPUT)]

#: The kinds of figure that `pcakit plot` draws.
FIGURES = (
    "scree",
    "scores",
    "biplot",
    "correlation-circle",
    "loadings",
    "maps",
    "outliers",
    "contributions",
    "control-chart",
    "series",
    "choose-k",
    "genome",
    "eigenimages",
)


def with_options(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command, in place of its `**options`, the flags that the table of options has for it."""
    *parameters, _ = inspect.signature(command).parameters.values()
    declared = [parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY) for parameter in parameters]
    rows = [row for row in OPTIONS.values() if command.__name__ in row.commands]
    without_panel = [_as_parameter(row) for row in rows if row.flag.panel is None]
    in_panels = [_as_parameter(row) for row in rows if row.flag.panel is not None]
    command.__signature__ = inspect.Signature([*without_panel, *declared, *in_panels])  # type: ignore[attr-defined]
    return command


def _as_parameter(row: Option) -> inspect.Parameter:
    """The parameter for an option's flag. Its default is None, by which a preset tells that it was not given."""
    flag = row.flag
    declaration = option(flag.help, *_spellings(row), metavar=flag.metavar, panel=flag.panel)
    annotation = Annotated[flag.kind, declaration]  # type: ignore[name-defined]
    return inspect.Parameter(row.name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def _spellings(row: Option) -> tuple[str, ...]:
    if row.flag.spellings:
        return row.flag.spellings
    word = row.name.replace("_", "-")
    if row.flag.kind is bool:
        return (f"--{word}/--no-{word}",)
    return (f"--{word}",)
