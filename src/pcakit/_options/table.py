"""Every option of `fit` and `scan`: its name, owner, check, flag and help.

To add an option, give it a row in `_ROWS`, and its place in the signature and the docstring of its owner. If it cannot
go with another option, or needs one, say so in `clashes.py`.
"""

import pkgutil
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, Literal, NamedTuple

#: The function that takes an option as a keyword.
Owner = Literal["fit", "scan"]
FIT: Owner = "fit"
SCAN: Owner = "scan"

#: The panels of the help.
OUTPUT = "Writing files"
READ = "Reading the file (guessed if not given)"
GENOTYPES = "Filtering genotypes"
PREPARE = "Preparing the data"
SOLVE = "Solving"

#: The words that options take.
MISSING = ("mean", "drop", "iterative", "pairwise", "low", "error")
NORMALISATIONS = ("median", "ratios", "vst", "clr", "l2", "snv")
PRESETS = ("single-cell", "bulk-rna", "proteomics", "genotypes")
RANKINGS = ("variance", "dispersion", "vst")
SCALINGS = ("pareto", "binomial")
SOLVERS = ("auto", "covariance", "gram", "krylov", "svd")
WEIGHT_KINDS = ("counts", "relative")

#: The commands that may have an option's flag.
_FIT_ONLY = ("fit",)
_FIT_AND_EXPLAIN = ("fit", "explain")
_FIT_AND_TRANSFORM = ("fit", "transform")
_ALL_BUT_EXPLAIN = ("fit", "transform", "plot", "monitor")
_ALL_THAT_READ = (*_ALL_BUT_EXPLAIN, "explain")


class Check:
    """A function of `checks.py`, with any keywords that it takes beside the option's name and value.

    The function is given by its name, since that module needs NumPy and the help does not.
    """

    def __init__(self, function: str, **keywords: Any) -> None:
        self.function = function
        self.keywords = keywords

    def __call__(self, name: str, value: Any) -> Any:
        return _function(self.function)(name, value, **self.keywords)


@cache
def _function(name: str) -> Callable[..., Any]:
    return pkgutil.resolve_name(f"pcakit._options.checks:{name}")  # type: ignore[no-any-return]


class Flag(NamedTuple):
    """How the command takes an option."""

    #: Its heading in the help, or None for the first.
    panel: str | None
    #: The type to which the command converts its text.
    kind: Any
    #: What stands for its value in the help.
    metavar: str
    help: str
    #: Its names. Without any, it is the option's name with hyphens, and a switch has a --no- form too.
    spellings: tuple[str, ...] = ()


class Option(NamedTuple):
    """A row of the table."""

    name: str
    owner: Owner
    #: It returns the value in its standard form, or refuses it.
    check: Check
    flag: Flag
    default: Any
    #: The commands that have its flag.
    commands: tuple[str, ...]


_TRUE_OR_FALSE = Check("flag")


class _Group(NamedTuple):
    """Makes the rows of options that share an owner, a panel and, unless a row names others, the commands."""

    owner: Owner
    panel: str | None
    commands: tuple[str, ...]

    def option(
        self,
        name: str,
        check: Check,
        *,
        type: Any = str,
        metavar: str,
        help: str,
        spellings: tuple[str, ...] = (),
        default: Any = None,
        commands: tuple[str, ...] | None = None,
    ) -> Option:
        """The row of an option whose flag takes a value. `Flag` and `Option` say what each keyword is."""
        if commands is None:
            commands = self.commands
        flag = Flag(panel=self.panel, kind=type, metavar=metavar, help=help, spellings=spellings)
        return Option(name=name, owner=self.owner, check=check, flag=flag, default=default, commands=commands)

    def switch(self, name: str, check: Check = _TRUE_OR_FALSE, **keywords: Any) -> Option:
        """The row of an option whose flag is only on or off. It takes the other keywords of `option`."""
        return self.option(name, check, type=bool, metavar=" ", **keywords)


_main = _Group(owner=FIT, panel=None, commands=_FIT_ONLY)
_prepare = _Group(owner=FIT, panel=PREPARE, commands=_FIT_ONLY)
_solve = _Group(owner=FIT, panel=SOLVE, commands=_FIT_ONLY)
_read = _Group(owner=SCAN, panel=READ, commands=_ALL_THAT_READ)
#: These choose the variants of a fit. A model has chosen its own, so no other command has them.
_genotypes = _Group(owner=SCAN, panel=GENOTYPES, commands=_FIT_ONLY)

#: The type of a flag that takes several names.
_NAMES = list[str]

_AT_LEAST_ONE = Check("whole_number", least=1)
_NOT_NEGATIVE = Check("number", allowed="of at least 0", low=-1e-300)  # the bound itself is refused
_MISSING_CALLS = Check("share", allowed="a share of missing calls from 0 to 1")

#: In the order of the help.
_ROWS = (
    _main.option(
        "n_components",
        Check("count"),
        metavar="K",
        help="A count, a share such as 0.9, or parallel, gavish-donoho, mle, cv or kaiser.",
        spellings=("-k", "--n-components"),
    ),
    _main.switch("scale", Check("scale"), help="Unit variances: use it when units differ.", commands=_FIT_AND_EXPLAIN),
    _main.option(
        "columns",
        Check("columns"),
        type=_NAMES,
        metavar="NAMES",
        help="The variables: a,b,Jan:Dec.",
        commands=_FIT_AND_EXPLAIN,
    ),
    _main.option(
        "exclude",
        Check("columns"),
        type=_NAMES,
        metavar="NAMES",
        help="Columns to keep as labels only.",
        commands=_FIT_AND_EXPLAIN,
    ),
    _main.switch(
        "as_is",
        help="Set no column or row aside, and never stop on a doubt.",
        spellings=("--as-is",),
        default=False,
        commands=_FIT_AND_EXPLAIN,
    ),
    _main.option(
        "preset",
        Check("choice", choices=PRESETS),
        metavar="NAME",
        help="single-cell, bulk-rna, proteomics or genotypes.",
    ),
    _main.option(
        "dim",
        Check("dimensions"),
        type=_NAMES,
        metavar="NAMES",
        help="Of a grid or an array: the dimensions that count the rows.",
    ),
    # Preparing the data.
    _prepare.option(
        "categorical",
        Check("categories"),
        type=_NAMES,
        metavar="[NAMES]",
        help="Analyse these, or all text columns, as categories.",
    ),
    _prepare.switch(
        "robust", help="Set aside rows that lie far from the rest.", spellings=("--robust",), default=False
    ),
    _prepare.switch("center", help="Subtract each variable's mean (the default).", default=True),
    _prepare.option("weights", Check("weights"), metavar="COLUMN", help="A weight for each row."),
    _prepare.option(
        "weight_kind",
        Check("choice", choices=WEIGHT_KINDS),
        metavar="KIND",
        help="counts (the default for whole numbers) or relative.",
    ),
    _prepare.option(
        "column_weights",
        Check("column_weights"),
        metavar="HOW",
        help="area (the default for latitudes), none, or a number for each variable.",
    ),
    _prepare.option(
        "ddof",
        _NOT_NEGATIVE,
        type=float,
        metavar="N",
        help="Divide by the rows less this (default 1).",
        default=1,
        commands=_FIT_AND_EXPLAIN,
    ),
    _prepare.option(
        "missing",
        Check("choice", choices=MISSING),
        metavar="HOW",
        help="pairwise, iterative, drop, mean, low or error.",
    ),
    _prepare.option(
        "normalize",
        Check("normalisation"),
        metavar="HOW",
        help="A total for each row, median, ratios, vst, clr, l2, snv or none.",
    ),
    _prepare.option(
        "pseudocount", _NOT_NEGATIVE, type=float, metavar="X", help="What clr adds. By default it follows the units."
    ),
    _prepare.switch("log1p", help="Replace x by ln(1 + x).", default=False),
    _prepare.option(
        "derivative", Check("derivative"), metavar="ORDER,WINDOW", help="Savitzky-Golay along the variables, as 1,11."
    ),
    _prepare.option("top_variable", _AT_LEAST_ONE, type=int, metavar="N", help="Keep the N most variable columns."),
    _prepare.option(
        "rank_by", Check("choice", choices=RANKINGS), metavar="HOW", help="variance (the default), dispersion or vst."
    ),
    _prepare.option(
        "batch", Check("covariates"), type=_NAMES, metavar="COLUMN", help="Rank within each level of this label."
    ),
    _prepare.option("clip", Check("clip"), type=float, metavar="X", help="Limit the scaled values to ± this."),
    _prepare.option(
        "min_observed",
        Check("share", allowed="a number from 0 to 1"),
        type=float,
        metavar="SHARE",
        help="Leave out emptier variables.",
    ),
    _prepare.option(
        "regress_out", Check("covariates"), type=_NAMES, metavar="NAMES", help="Remove these columns' effect."
    ),
    _prepare.option("protect", Check("covariates"), type=_NAMES, metavar="NAMES", help="Keep the effect of these."),
    _prepare.option(
        "hold_out", Check("texts"), type=_NAMES, metavar="NAMES|FILE", help="Score these rows, but do not fit them."
    ),
    # Solving.
    _solve.option(
        "solver",
        Check("choice", choices=SOLVERS),
        metavar="NAME",
        help="auto, covariance, gram, krylov or svd.",
        default="auto",
    ),
    _solve.option(
        "tol", Check("probability"), type=float, metavar="TOL", help="Accuracy (default 1e-6; 1e-4 for float32)."
    ),
    _solve.option("signs_like", Check("model"), metavar="FILE", help="A saved model whose signs to follow."),
    _solve.option("max_passes", _AT_LEAST_ONE, type=int, metavar="N", help="Read the data at most this often."),
    _solve.option(
        "memory", Check("memory"), metavar="SIZE", help="Working memory, such as 500MB.", commands=_FIT_AND_TRANSFORM
    ),
    _solve.option("threads", _AT_LEAST_ONE, type=int, metavar="N", help="By default every core."),
    _solve.option("device", Check("device"), metavar="NAME", help="cuda, or cuda:N, to work on a GPU."),
    _solve.option(
        "random_state", Check("seed"), type=int, metavar="N", help="The Krylov solver's seed (default 0).", default=0
    ),
    _solve.switch(
        "progress", help="A progress bar (the default on a terminal).", default=False, commands=_FIT_AND_TRANSFORM
    ),
    # Reading the file.
    _read.switch("transpose", help="Whether the observations are in columns."),
    _read.option(
        "pivot", Check("pivot"), type=_NAMES, metavar="ROW,COLUMN,VALUE", help="Turn a long table into a wide one."
    ),
    _read.option(
        "ratings", Check("ratings"), type=_NAMES, metavar="ANSWERS", help="Ordered answers, to be coded 1, 2, ..."
    ),
    _read.option(
        "labels", Check("path"), metavar="FILE", help="A sample sheet to join by row name.", commands=_ALL_BUT_EXPLAIN
    ),
    _read.option("id_column", Check("column"), metavar="NAME", help="The column of row names."),
    _read.option(
        "take",
        Check("columns"),
        type=_NAMES,
        metavar="NAMES",
        help="The file's own columns to read: a,b, a:f or 'LFQ *'.",
    ),
    _read.option("sep", Check("separator"), metavar="SEP", help="The separator: a character, tab or space."),
    _read.option("decimal", Check("choice", choices=(".", ",")), metavar="MARK", help="The decimal mark: . or ,"),
    _read.option("encoding", Check("encoding"), metavar="NAME", help="Such as utf-8 or cp1252."),
    _read.switch("header", help="Whether the first row holds names."),
    _read.option("skip_rows", Check("whole_number", least=0), type=int, metavar="N", help="Lines above the table."),
    _read.option("n_rows", _AT_LEAST_ONE, type=int, metavar="N", help="End the table after this many rows."),
    _read.switch("totals", help="Drop the last row; or keep every row that sums up others."),
    _read.option("na", Check("gaps"), type=_NAMES, metavar="TEXT", help="A code for missing values: -999, or q1:q5=9."),
    _read.option("sheet", Check("sheet"), metavar="NAME", help="A sheet's name, or its number from 1."),
    _read.option(
        "cell_range", Check("text", allowed="a range"), metavar="RANGE", help="A part of the sheet, such as B3:F40."
    ),
    _read.option(
        "layer",
        Check("text", allowed="a layer's name"),
        metavar="NAME",
        help="A layer of an .h5ad, in place of X.",
        commands=_ALL_BUT_EXPLAIN,
    ),
    _read.option(
        "keep", Check("texts"), type=_NAMES, metavar="NAMES|FILE", help="Only these rows: names, or a file of them."
    ),
    _read.option("remove", Check("texts"), type=_NAMES, metavar="NAMES|FILE", help="All rows but these."),
    _read.option(
        "resize",
        Check("image_size"),
        metavar="WxH",
        help="Stretch images to this size, such as 92x112.",
        commands=_ALL_BUT_EXPLAIN,
    ),
    # Filtering genotypes.
    _genotypes.option(
        "autosomes",
        Check("autosomes"),
        type=int,
        metavar="[N]",
        help="Only chromosomes 1 to N (default 22). Or --no-autosomes.",
    ),
    _genotypes.option(
        "exclude_regions",
        Check("texts"),
        type=_NAMES,
        metavar="REGIONS|FILE",
        help="6:25000000-34000000, or a file of such.",
    ),
    _genotypes.option(
        "mind",
        _MISSING_CALLS,
        type=float,
        metavar="SHARE",
        help="Leave out samples that miss more of their calls.",
        commands=_ALL_BUT_EXPLAIN,  # it chooses samples, and not variants
    ),
    _genotypes.option(
        "geno", _MISSING_CALLS, type=float, metavar="SHARE", help="Leave out variants that miss more of their calls."
    ),
    _genotypes.switch("founders", help="Judge --maf and --prune on founders."),
    _genotypes.option(
        "prune", Check("linkage"), type=float, metavar="R2", help="The largest r² to leave within a window."
    ),
    _genotypes.option("prune_window", Check("window"), metavar="SIZE", help="In variants (default 200), or as 500kb."),
    _genotypes.option(
        "maf",
        Check("share", allowed="a frequency from 0 to 0.5", high=0.5),
        type=float,
        metavar="FREQUENCY",
        help="Leave out rarer variants.",
    ),
    _genotypes.option("extract", Check("path"), metavar="FILE", help="Keep only the variants that it lists."),
)
OPTIONS = {option.name: option for option in _ROWS}
#: Advice for one of these adds to the values that are in use.
CUMULATIVE = ("na", "exclude", "remove")


def owned_by(owner: Owner) -> list[str]:
    """The names of the options that `fit`, or `scan`, takes."""
    return [name for name, option in OPTIONS.items() if option.owner == owner]


def checked(given: Mapping[str, Any]) -> dict[str, Any]:
    """The given options, each in its standard form. Any value that its check refuses raises an `InputError`."""
    standard = {}
    for name, value in given.items():
        option = OPTIONS[name]
        if value is option.default:
            standard[name] = value
        else:
            standard[name] = option.check(name, value)
    return standard
