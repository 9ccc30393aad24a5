"""The flags that several commands share."""

import inspect
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from pcakit._options.table import OPTIONS, OUTPUT, Option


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
OUT = option(None, ".csv, .tsv, .parquet, .xlsx or .npy; - for stdout.", "-o", "--out", metavar="FILE")
VectorColumn = Annotated[
    str | None, option(OUTPUT, "Write the scores as one list column of a .parquet.", metavar="NAME")
]
Outliers = Annotated[str | None, option(OUTPUT, "Each row's T², Q and verdict.", metavar="FILE")]
PlinkOut = Annotated[str | None, option(OUTPUT, "As plink2 --pca writes them.", metavar="PREFIX")]
Fam = Annotated[str | None, option(OUTPUT, "A .fam or .psam, for the family ids that a VCF lacks.", metavar="FILE")]
Reference = Annotated[str | None, option(OUTPUT, "Clean rows to judge by, in place of the fit's.", metavar="FILE")]
Rotate = Annotated[str | None, option(OUTPUT, "varimax, promax or oblimin.", metavar="HOW")]
Kaiser = Annotated[bool | None, option(OUTPUT, "Rotate with Kaiser's normalisation (the default).")]
Alpha = Annotated[float, option(OUTPUT, "The share of clean rows flagged (default 0.05).", metavar="P")]
FIGURES = (
    *("scree", "scores", "biplot", "correlation-circle", "loadings"),
    *("outliers", "contributions", "choose-k", "genome", "eigenimages"),
)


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


def _as_parameter(row: Option) -> inspect.Parameter:
    """Its default is None, by which a preset tells that it was not given."""
    flag, word = row.flag, row.name.replace("_", "-")
    spellings = flag.spellings or (f"--{word}/--no-{word}" if flag.kind is bool else f"--{word}",)
    annotation = Annotated[flag.kind, option(flag.panel, flag.help, *spellings, metavar=flag.metavar)]  # type: ignore[name-defined]
    return inspect.Parameter(row.name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def with_options(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command, in place of its `**options`, the flags that the table of options has for it."""
    *parameters, _ = inspect.signature(command).parameters.values()
    rows = [row for row in OPTIONS.values() if command.__name__ in row.commands]
    own = [parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY) for parameter in parameters]
    first = [_as_parameter(row) for row in rows if row.flag.panel is None]
    last = [_as_parameter(row) for row in rows if row.flag.panel is not None]
    vars(command)["__signature__"] = inspect.Signature([*first, *own, *last])
    return command
