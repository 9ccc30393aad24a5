"""`pcakit fit`."""

import json
import re
import shlex
import warnings
from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

import pcakit
from pcakit._base import (
    Array,
    DataWarning,
    InputError,
    choice,
    counted,
    natural_order,
    probability,
    using_threads,
    whole_number,
)
from pcakit._base.memory import using_budget
from pcakit._base.url import located
from pcakit._cli import cluster, display
from pcakit._cli.flags import typed
from pcakit._cli.plink import PlinkOutput
from pcakit._cli.running import (
    check_rotation,
    inputs,
    parsed_count,
    table_output,
    usage,
    wants_progress,
    with_split_names,
    write_outliers,
    write_rows,
)
from pcakit._findings import Finding, Level, advising_for, note
from pcakit._fit import Refitter, fit_table
from pcakit._fit.stages.reading import as_read
from pcakit._formats.scan import scan
from pcakit._formats.writers.output import Outputs, Rows, writing
from pcakit._job import K_METHODS, Options
from pcakit._model import Model, Result, Scorer, Turned, load, score_runs, turned_of
from pcakit._model.file import write_model
from pcakit._model.shrinkage import gains
from pcakit._options.clashes import FITTED, PREDICTION, RECALL, Situation, refuse_clashes
from pcakit._options.table import SCALINGS
from pcakit._sources import ColumnFinder, Table
from pcakit._wrappers.indicators import uncoded

if TYPE_CHECKING:
    from pcakit.stats._choose_k import Choice


@dataclass
class _Asked:
    """The command's own flags. The others are options of `pcakit.fit`."""

    files: list[str]
    k: str | None
    as_json: bool
    details: bool
    matrix: str | None
    n_samples: int | None
    scores: str | None
    vector_column: str | None
    loadings: str | None
    model: str | None
    plot: str | None
    report: str | None
    color: str | None
    plink_out: str | None
    fam: str | None
    unbiased: bool
    supplementary: str | None
    outliers: str | None
    alpha: float
    rotate: str | None
    kaiser: bool | None
    align_to: str | None
    scheduler: str | None
    scaling: str | None
    progress: bool | None

    def __post_init__(self) -> None:
        probability("alpha", self.alpha)
        if self.rotate is not None:
            check_rotation(self.rotate)
        if self.scaling is not None:
            choice("scaling", self.scaling, ("unit", *SCALINGS))
        if {"-", ""} & {self.loadings, self.model, *self.of_rows.values()}:
            raise InputError("Each output of fit needs a file's name. Its summary goes to standard output.")
        if self.matrix is not None:
            choice("--matrix", self.matrix, ("covariance", "correlation"))
        if self.scheduler == "":
            raise InputError("--scheduler takes an address. Give one, or leave it out.")
        if self.n_samples is not None:
            whole_number("n_samples", self.n_samples, 2)

    @property
    def situation(self) -> Situation:
        facts = {FITTED: False, PREDICTION: self.k in ("mle", "cv"), RECALL: bool(_wanted_recall(self.k))}
        return {**vars(self), **facts}

    @property
    def of_rows(self) -> dict[str, str | None]:
        """The outputs that need rows."""
        return {own: vars(self)[own] for own in ("scores", "outliers", "plot", "report", "plink_out", "supplementary")}

    @property
    def method(self) -> str | None:
        return self.k if self.k in K_METHODS or _wanted_recall(self.k) else None


class _Found(NamedTuple):
    model: Result
    choice: "Choice | None"
    fit_all: Callable[[], Result]


def fit(reading: dict[str, Any], n_components: str | None = None, **given: Any) -> None:
    with usage():
        given["k"] = n_components
        asked = _Asked(**{entry.name: given.pop(entry.name, None) for entry in fields(_Asked)})
        refuse_clashes({**asked.situation, **reading, "scale": given.get("scale")})
        given = _as_keywords(given, asked)
        options = Options.of({**asked.situation, **reading}, **given)
    sources = [*inputs(asked.files, reading | given), *filter(None, [asked.align_to, asked.fam])]
    where = cluster.connected(asked.scheduler, located(asked.files[0])) if asked.scheduler else nullcontext()
    with Outputs(sources) as outputs, using_threads(options.threads), advising_for(options.given), where:
        summary, notes = (_fit_matrix if asked.matrix else _fit_rows)(asked, options, given, reading, outputs)
    if isinstance(summary, dict):
        print(json.dumps(summary))
    else:
        display.show(summary)
        notes = [finding for finding in notes if finding.level is not Level.DECISION]
    display.tell(notes)


def _fit_matrix(
    asked: _Asked, options: Options, given: dict[str, Any], reading: dict[str, Any], outputs: Outputs
) -> tuple[Any, list[Finding]]:
    from pcakit._cli.matrix import opened
    from pcakit.stats._choose_k import choose_from

    write, matrix = _of_model(asked, outputs), opened(asked.files, str(asked.matrix), asked.n_samples, given, reading)
    if asked.method:
        chosen = choose_from(matrix.fit(matrix.n_variables), asked.method, options.random_state)
        model = _with_choice(matrix.fit(max(1, chosen.k)), chosen)
    else:
        model, chosen = matrix.fit(options.n_components), None
    rotation = _rotated(model, asked)
    details = _details(asked, _Found(model, chosen, lambda: matrix.fit(matrix.n_variables)), rotation, options)
    write(model, rotation)
    if asked.as_json:
        return display.as_json(model, None, rotation) | {"format": matrix.description} | details, list(model.notes)
    return [*matrix.heading, *display.result(model, rotation), *details], list(model.notes)


def _fit_rows(
    asked: _Asked, options: Options, given: dict[str, Any], reading: dict[str, Any], outputs: Outputs
) -> tuple[Any, list[Finding]]:
    earlier = load(asked.align_to) if asked.align_to else None
    scores = asked.scores and table_output(outputs, asked.scores, asked.vector_column)
    write, pictures = _of_model(asked, outputs), _pictures(outputs, asked)
    outliers, supplementary = (own and table_output(outputs, own) for own in (asked.outliers, asked.supplementary))
    with using_budget(options.memory):
        if asked.scheduler:
            table = cluster.opened(asked.files, reading)
        else:
            table = scan(asked.files, **reading)
            if table.origin.field.holds_calls:
                from pcakit._formats.genotypes.for_fit import with_preset_filters

                table = with_preset_filters(table, options["preset"])
    table, options = as_read(table, Options.of(asked.situation, **with_split_names(given, table)))
    options.progress = wants_progress(asked.progress, table)
    for_plink = asked.plink_out and PlinkOutput(
        outputs, asked.plink_out, table, options.steps, "weights" in given, asked.fam
    )
    if for_plink:
        is_pruned = table.origin.request.given.get("prune", 1) < 1
        of_fit = for_plink.claim(".eigenval"), for_plink.claim(".prune.in") if is_pruned else None
    if asked.color is not None:
        ColumnFinder(table).one(asked.color, "color")
    if scores:
        scores.check_room(table)
    if scores or outliers or ((asked.plot or asked.report) and not options.columns):  # a figure needs few of the others
        table.expect_rereading()
    if asked.details and options.columns is None:
        from pcakit._cli.details import check_size

        check_size(options.steps.n_variables(len(table.numeric())))

    found, training = _fitted(table, options, asked.method)
    model, is_new = found.model, asked.unbiased and _held_out(table, training)
    turned = turned_of(pcakit.stats.align(Model(model), earlier)) if earlier else None
    rotation, n_rows = _rotated(model, asked), model.training.n_rows
    details = _details(asked, found, rotation, options)

    # Scoring the rows would only say again what the fit has said of them. `run` restores the filters.
    warnings.simplefilter("ignore", DataWarning)
    if scores:
        scores.holds_scores_of(model, is_turned=bool(turned or rotation))
        runs = score_runs(turned or rotation or model, table, with_labels=True, unbiased=is_new)
        n_rows = write_rows(scores, runs, (turned or rotation or model).names, n_rows, options.progress).n_scored
    write(model, turned or rotation)
    if supplementary:
        supplementary.write([_supplementary(model, training)], model.names)
    flagged = [write_outliers(outliers, model, training, asked.alpha, True)[-1]] if outliers else []
    if for_plink:
        for_plink.write_scores(model, is_new, as_fitted=True)
        for_plink.write_fit(model, *of_fit)
    said = []
    if turned:
        said.append(
            f"The scores, loadings and model are in the coordinates of {located(asked.align_to or '')!r}. For new rows "
            f"they reproduce about {turned.reproduced:.1%} of the variance of its scores."
        )
    said += ["The figures show the components before they were aligned."] * bool(
        earlier and (asked.plot or asked.report)
    )
    if np.any(is_new) and (scores or for_plink) and (gains(model) > 1).any():
        said.append("The held-out rows were scored as new ones, with their shrinkage undone.")
    notes = [note("outputs", sentence) for sentence in said]
    notes += for_plink.notes if for_plink else []
    notes += [note("figure", sentence) for sentence in pictures(rotation or model, training, notes)]
    if asked.as_json:
        return display.as_json(model, table, turned or rotation) | details, [*model.notes, *notes]
    lines = [*display.reading_of_fit(training, model, options), *display.result(model, rotation), *flagged]
    return [*lines, *[display.compression(model, n_rows)] * bool(scores and not earlier), *details], [
        *model.notes,
        *notes,
    ]


def _rotated(model: Result, asked: _Asked) -> Turned | None:
    if not asked.rotate:
        return None
    return turned_of(pcakit.stats.rotate(Model(model), asked.rotate, normalize=asked.kaiser is not False))  # type: ignore[arg-type]


def _details(asked: _Asked, found: _Found, rotation: Turned | None, options: Options) -> Any:
    """As entries of the JSON object, or as lines."""
    if not asked.details:
        return {} if asked.as_json else []
    from pcakit._cli.details import Details

    details = Details.of(found.model, rotation, found.choice, found.fit_all, options.random_state)
    details = replace(details, rotate=asked.rotate, kaiser=asked.kaiser is not False)
    return {"details": details.as_json()} if asked.as_json else details.lines()


def _of_model(asked: _Asked, outputs: Outputs) -> Callable[[Result, Turned | None], None]:
    """Claims the files that need no rows. The function that it returns writes them."""
    loadings, file = (
        asked.loadings and table_output(outputs, asked.loadings),
        asked.model and outputs.claim(asked.model),
    )

    def write(model: Result, rotation: Turned | None) -> None:
        if loadings:
            loadings.write([_loadings(model, rotation)], (rotation or model).names)
        if asked.model and file:
            with writing(asked.model):
                write_model(file, model, rotation.turn if rotation and asked.align_to else None)

    return write


def _as_keywords(flags: dict[str, Any], asked: _Asked) -> dict[str, Any]:
    """Where the command spells an option's values in a way of its own."""
    given: dict[str, Any] = flags | {"n_components": None if asked.method else parsed_count(asked.k)}
    if asked.scaling is not None:
        given["scale"] = True if asked.scaling == "unit" else asked.scaling
    if "" in given.get("categorical", ()):  # the flag alone
        if len(given["categorical"]) > 1:
            raise InputError("--categorical takes either columns, or none for all the text ones. Give it one way.")
        given["categorical"] = True
    if "normalize" in given:
        with suppress(ValueError):
            given["normalize"] = None if given["normalize"] == "none" else float(given["normalize"])
    return given


def _supplementary(model: Result, table: Table) -> Rows:
    """A row for each statistic of each label or category."""
    import polars as pl

    found, keys, numbers = pcakit.stats.supplementary(Model(model), table), [], []
    statistics = {"correlation": found.correlations, "eta2": found.eta2, "p_value": found.p_values}
    of_categories = {"centre": found.centres, "v_test": found.v_tests, "p_value": found.category_p_values}
    for statistic, frame in [*statistics.items(), *of_categories.items()]:
        keys += [
            (key[0], str(key[1]), statistic) if isinstance(key, tuple) else (key, None, statistic)
            for key in frame.index
        ]
        numbers.append(frame.to_numpy())
    order = sorted(range(len(keys)), key=lambda at: (keys[at][0], natural_order(keys[at][1] or "")))
    column, *others = pl.DataFrame(keys, dict.fromkeys(["column", "category", "statistic"], pl.String), orient="row")[
        order
    ]
    return Rows(np.vstack(numbers)[order], column, others)


def _held_out(table: Table, training: Table) -> bool | Array:
    """Whether each row was kept out of the fit."""
    if training.origin.training_rows is None:
        return False
    held = np.ones(getattr(training, "n_whole", table.n_rows), bool)
    held[training.origin.training_rows] = False
    return held


def _pictures(outputs: Outputs, asked: _Asked) -> Callable[..., list[str]]:
    """Claims the files now. The function that it returns writes them, and gives any notes."""
    plot, report = asked.plot, asked.report
    if not (plot or report):
        return lambda *_: []
    from pcakit._report import figures, page
    from pcakit._report.study import Study
    from pcakit.plot._saving import figure_format

    kind = figure_format(plot) if plot else ""
    plot_file, report_file = (path and outputs.claim(path) for path in (plot, report))

    def write(model: Scorer, table: Table, said: list[Finding]) -> list[str]:
        study = Study.of(model, table, asked.color, asked.alpha if report else None)
        with writing(str(report)):
            if report_file:
                report_file.write(page.as_page(study, display.for_terminal, said, shlex.join(typed.get())))
        with writing(str(plot)):
            return figures.write_overview(study, plot_file, kind) if plot_file else []

    return write


def _wanted_recall(k: str | None) -> float | None:
    if not (k or "").startswith("recall"):
        return None
    if not (found := re.fullmatch(r"recall:(0?\.\d*[1-9]\d*)", str(k))):
        raise InputError(f"-k {k} needs a share between 0 and 1, as in -k recall:0.95.")
    return float(found[1])


def _fitted(table: Table, options: Options, method: str | None) -> tuple[_Found, Table]:
    """And the table as the fit saw it."""

    def fit_all() -> Result:
        from pcakit.stats._adequacy import fit_all

        return fit_all(Refitter(table, options))

    if method is None:
        model, _, job = fit_table(table, options)
        return _Found(model, None, fit_all), uncoded(job.table)
    fits = Refitter(table, options)
    if wanted := _wanted_recall(method):
        from pcakit.stats._recall_count import fit_for_recall

        return _Found(fit_for_recall(fits, wanted), None, fit_all), uncoded(fits.table)
    from pcakit.stats._choose_k import choose_with

    chosen = choose_with(fits, method)
    return _Found(_with_choice(fits.fit(max(1, chosen.k)), chosen), chosen, fit_all), uncoded(fits.table)


def _with_choice(model: Result, chosen: "Choice") -> Result:
    none = "found no component above noise; the first is shown"
    outcome = f"chose {counted(chosen.k, 'component')}" if chosen.k else none
    return model.with_findings(note("count", f"The {chosen.method} method {outcome}."))


def _loadings(model: Result, rotation: Turned | None) -> Rows:
    import polars as pl

    values = rotation.loadings.to_numpy() if rotation else model.loading_matrix()
    sites = [pl.Series(name, own) for name, own in model.layout.variants().items()]
    return Rows(values, pl.Series("variable", model.feature_names), sites)
