"""The flags that several commands share."""

import inspect
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

OUTPUT, READ, GENOTYPES, PREPARE, SOLVE = (
    "Writing files",
    "Reading the file (guessed if not given)",
    "Filtering genotypes",
    "Preparing the data",
    "Solving",
)


def option(panel: str | None, text: str, *names: str, metavar: str = " ") -> Any:
    return typer.Option(*names, help=text, metavar=metavar, rich_help_panel=panel, show_default=False)


Files = Annotated[
    list[str],
    typer.Argument(
        metavar="FILE...",
        help="Text, Excel, Parquet, Arrow, SPSS, NumPy, .mtx, .bed, .pgen, VCF, .h5ad, a folder, a URL, or -.",
    ),
]
ModelFile = Annotated[str, typer.Argument(metavar="MODEL", help="A model from pcakit fit --model.")]
Count = Annotated[
    str | None, option(None, "Components to keep, or a share such as 0.9.", "-k", "--n-components", metavar="N|SHARE")
]
Scale = Annotated[bool | None, option(None, "Unit variances: use it when units differ.", "--scale/--no-scale")]
Columns = Annotated[list[str] | None, option(None, "The variables: a,b,Jan:Dec.", metavar="NAMES")]
Exclude = Annotated[list[str] | None, option(None, "Columns to keep as labels only.", metavar="NAMES")]
Ddof = Annotated[float, option(PREPARE, "Divide by the rows less this (default 1).", metavar="N")]
OUT = option(None, ".csv, .tsv, .parquet, .xlsx or .npy; - for stdout.", "-o", "--out", metavar="FILE")
VectorColumn = Annotated[
    str | None, option(OUTPUT, "Write the scores as one list column of a .parquet.", metavar="NAME")
]
Outliers = Annotated[str | None, option(OUTPUT, "Each row's T², Q and verdict.", metavar="FILE")]
PlinkOut = Annotated[str | None, option(OUTPUT, "As plink2 --pca writes them.", metavar="PREFIX")]
Reference = Annotated[str | None, option(OUTPUT, "Clean rows to judge by, in place of the fit's.", metavar="FILE")]
Rotate = Annotated[str | None, option(OUTPUT, "varimax, promax or oblimin.", metavar="HOW")]
Alpha = Annotated[float, option(OUTPUT, "The share of clean rows flagged (default 0.05).", metavar="P")]
Memory = Annotated[str | None, option(SOLVE, "Working memory, such as 500MB.", metavar="SIZE")]
Progress = Annotated[
    bool | None, option(SOLVE, "A progress bar (the default on a terminal).", "--progress/--no-progress")
]

_READING = {
    "transpose": (bool, option(READ, "The observations are in columns.", "--transpose")),
    "labels": (str, option(READ, "A sample sheet to join by row name.", metavar="FILE")),
    "id_column": (str, option(READ, "The column of row names.", metavar="NAME")),
    "take": (list[str], option(READ, "The file's own columns to read: a,b, a:f or 'LFQ *'.", metavar="NAMES")),
    "sep": (str, option(READ, "The separator: a character, tab or space.", metavar="SEP")),
    "decimal": (str, option(READ, "The decimal mark: . or ,", metavar="MARK")),
    "encoding": (str, option(READ, "Such as utf-8 or cp1252.", metavar="NAME")),
    "header": (bool, option(READ, "Whether the first row holds names.", "--header/--no-header")),
    "skip_rows": (int, option(READ, "Lines above the table.", metavar="N")),
    "n_rows": (int, option(READ, "End the table after this many rows.", metavar="N")),
    "totals": (bool, option(READ, "Drop, or keep, a last row that may be a total.", "--totals/--no-totals")),
    "na": (list[str], option(READ, "A code for missing values. Repeatable.", metavar="TEXT")),
    "sheet": (str, option(READ, "A sheet's name, or its number from 1.", metavar="NAME")),
    "cell_range": (str, option(READ, "A part of the sheet, such as B3:F40.", metavar="RANGE")),
    "layer": (str, option(READ, "A layer of an .h5ad, in place of X.", metavar="NAME")),
    "keep": (list[str], option(READ, "Only these rows: names, or a file of them.", metavar="NAMES|FILE")),
    "remove": (list[str], option(READ, "All rows but these.", metavar="NAMES|FILE")),
    "autosomes": (int, option(GENOTYPES, "Only chromosomes 1 to N (default 22). Or --no-autosomes.", metavar="[N]")),
    "exclude_regions": (list[str], option(GENOTYPES, "6:25000000-34000000, or a file of such.", metavar="REGIONS")),
    "mind": (float, option(GENOTYPES, "Leave out samples that miss more of their calls.", metavar="SHARE")),
    "geno": (float, option(GENOTYPES, "Leave out variants that miss more of their calls.", metavar="SHARE")),
    "founders": (bool, option(GENOTYPES, "Judge --maf and --prune on founders.", "--founders/--no-founders")),
    "prune": (float, option(GENOTYPES, "The largest r² to leave within a window.", metavar="R2")),
    "prune_window": (str, option(GENOTYPES, "In variants (default 200), or as 500kb.", metavar="SIZE")),
    "maf": (float, option(GENOTYPES, "Leave out rarer variants.", metavar="FREQUENCY")),
    "extract": (str, option(GENOTYPES, "Keep only the variants that it lists.", metavar="FILE")),
    "resize": (str, option(READ, "Stretch images to this size, such as 92x112.", metavar="WxH")),
}
READING = tuple(_READING)
FIGURES = (
    *("scree", "scores", "biplot", "correlation-circle", "loadings"),
    *("outliers", "contributions", "choose-k", "genome", "eigenimages"),
)
#: Those that choose the variants of a fit.
OF_VARIANTS = "maf extract autosomes exclude_regions geno founders prune prune_window"


#: The command line without its secrets, for the report.
typed = ContextVar[Sequence[str]]("typed", default=())


def _shown(argument: str) -> str:
    if "://" not in argument:
        return argument
    from pcakit._base.url import Url

    return str(Url(argument))


class Commands(TyperGroup):
    """Usage errors quote the arguments, and those may be URLs."""

    def make_context(self, info_name: str | None, args: list[str], *more: Any, **extra: Any) -> Any:
        self._arguments = list(args)
        with self._hiding_secrets():
            return super().make_context(info_name, args, *more, **extra)

    def invoke(self, ctx: Any) -> Any:
        with self._hiding_secrets():
            return super().invoke(ctx)

    @contextmanager
    def _hiding_secrets(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if hasattr(error, "format_message"):
                said = error.format_message()
                for url in (word for argument in self._arguments for word in _urls_in(argument)):
                    said = said.replace(url, _shown(url)).replace(repr(url)[1:-1], _shown(url))
                error.format_message = lambda: said
            raise


def _urls_in(argument: str) -> list[str]:
    """It is quoted whole, as a flag or as a flag's value."""
    return [word for word in (argument, *argument.split("=", 1), argument[2:]) if "://" in word]


class Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Typer has no flag whose value may be left out."""
        typed.set(["pcakit", self.name or "", *map(_shown, args)])
        spelt = {"--autosomes": "--autosomes=22", "--no-autosomes": "--autosomes=0", "--categorical": "--categorical="}
        pairs = zip(args, [*args[1:], ""], strict=False)
        return super().parse_args(ctx, [own if _has_value(own, after) else spelt.get(own, own) for own, after in pairs])


def _has_value(flag: str, following: str) -> bool:
    if flag == "--categorical":
        return (
            bool(following) and not following.startswith("-") and not (os.path.isfile(following) and "." in following)
        )
    return flag == "--autosomes" and following.isdecimal()


def for_reading(*, without: str = "") -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Gives a command the options of `scan`, but for those named, in place of its `**reading`."""

    def add(command: Callable[..., None]) -> Callable[..., None]:
        *own, _ = inspect.signature(command).parameters.values()
        for name in (name for name in READING if name not in without.split()):
            default, kind = False if name == "transpose" else None, Annotated[_READING[name]]
            own.append(inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=kind))
        vars(command)["__signature__"] = inspect.Signature(own)
        return command

    return add
