"""`pcakit fit` on a table of rows, stage by stage."""

import warnings
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

import pcakit
from pcakit._base import Array, DataWarning
from pcakit._base.memory import using_budget
from pcakit._base.url import located
from pcakit._cli import display
from pcakit._cli.fit import cluster, summary
from pcakit._cli.fit.arguments import Arguments, FitFlags
from pcakit._cli.fit.files import ModelFiles, supplementary_rows
from pcakit._cli.fit.solution import solve_table
from pcakit._cli.outliers import write_outliers
from pcakit._cli.plink import PlinkFitOutput
from pcakit._cli.tables import claim_table_if_named, wants_progress, write_rows
from pcakit._cli.turning import rotated
from pcakit._cli.values import with_split_names
from pcakit._findings import Finding, note
from pcakit._fit.stages.reading import as_read
from pcakit._formats.scan import scan
from pcakit._formats.writers.output import Outputs
from pcakit._job import Options
from pcakit._model import Model, Result, Turned, load, score_runs, turned_of
from pcakit._model.scoring import with_scores_laid_out
from pcakit._model.shrinkage import gains
from pcakit._sources import ColumnFinder, Table
from pcakit._wrappers.subset import SubsetTable

if TYPE_CHECKING:
    from pcakit._cli.fit.figures import FigureFiles
    from pcakit._formats.writers.tables import TableOutput


@dataclass
class _Files:
    """The claimed outputs. Each that is not asked for is None."""

    scores: "TableOutput | None"
    of_model: ModelFiles
    figures: "FigureFiles | None"
    outliers: "TableOutput | None"
    supplementary: "TableOutput | None"
    #: These are claimed last, since they depend on the table.
    plink: PlinkFitOutput | None = None


class _Analysis(NamedTuple):
    """What the files are made from."""

    result: Result
    table: Table  # all the rows
    training: Table  # the rows that the fit saw
    #: Whether each row is scored as a new one, with its shrinkage undone; or False if none is.
    is_new: bool | Array
    #: The result under `--align-to`, and under `--rotate`. The two flags clash, so one at least is None.
    alignment: Turned | None
    rotation: Turned | None

    @property
    def turned(self) -> Turned | None:
        return self.alignment or self.rotation


def fit_rows(arguments: Arguments, outputs: Outputs) -> summary.Printout:
    """Fits the table, writes the files that are asked for, and returns what to print."""
    flags = arguments.flags

    # Claim the files and open the table, so that a mistake is found before the long work.
    earlier_model = load(flags.align_to) if flags.align_to else None
    files = _claim_files(flags, outputs)
    table, options = _open_table(arguments)
    files.plink = _claim_plink_files(arguments, outputs, table, options)
    _get_ready(flags, files, table, options)

    # Fit, and align or rotate.
    solution, training = solve_table(table, options, flags)
    result = solution.result
    analysis = _Analysis(
        result=result,
        table=table,
        training=training,
        is_new=_is_held_out(table, training) if flags.unbiased else False,
        alignment=turned_of(pcakit.stats.align(Model(result), earlier_model)) if earlier_model else None,
        rotation=rotated(result, flags.rotate, flags.kaiser) if flags.rotate else None,
    )
    details = summary.details_if_asked(flags, solution, analysis.rotation, options.random_state)

    # Write. Scoring the rows would only say again what the fit has said of them. `run` restores the filters.
    warnings.simplefilter("ignore", DataWarning)
    lines_on_files = _write_tables_and_model(flags, files, analysis, progress=options.progress)
    notes = _notes_on_files(flags, files, analysis)
    if files.figures:
        notes += files.figures.write(analysis.rotation or result, training, notes)

    # Sum up.
    notes = [*result.notes, *notes]
    if flags.as_json:
        return summary.json_printout(summary.as_json(result, table, analysis.turned), details, notes)
    lines = [
        *summary.lines_on_table(training, result, options),
        *summary.lines_on_result(result, analysis.rotation),
        *lines_on_files,
    ]
    return summary.text_printout(lines, details, notes)


def _claim_files(flags: FitFlags, outputs: Outputs) -> _Files:
    return _Files(
        scores=claim_table_if_named(outputs, flags.scores, flags.vector_column),
        of_model=ModelFiles(flags, outputs),
        figures=_claim_figures(flags, outputs),
        outliers=claim_table_if_named(outputs, flags.outliers),
        supplementary=claim_table_if_named(outputs, flags.supplementary),
    )


def _claim_figures(flags: FitFlags, outputs: Outputs) -> "FigureFiles | None":
    if not flags.has_figures:
        return None
    from pcakit._cli.fit.figures import FigureFiles

    return FigureFiles(flags, outputs)


def _open_table(arguments: Arguments) -> tuple[Table, Options]:
    """The table as the fit will read it, and the options with their lists of names split."""
    with using_budget(arguments.options.memory):
        table = _scanned(arguments)
    keywords = with_split_names(arguments.keywords, table)
    table, options = as_read(table, Options.of(arguments.flags.situation, **keywords))
    options.progress = wants_progress(arguments.flags.progress, table)
    return table, options


def _scanned(arguments: Arguments) -> Table:
    if arguments.flags.scheduler:
        return cluster.open_table(arguments.flags.files, arguments.reading)
    table = scan(arguments.flags.files, **arguments.reading)
    if table.origin.field.holds_genotypes:
        from pcakit._formats.genotypes.for_fit import with_preset_filters

        return with_preset_filters(table, arguments.options["preset"])
    return table


def _claim_plink_files(arguments: Arguments, outputs: Outputs, table: Table, options: Options) -> PlinkFitOutput | None:
    flags = arguments.flags
    if not flags.plink_out:
        return None
    is_weighted = "weights" in arguments.keywords
    return PlinkFitOutput(outputs, flags.plink_out, table, steps=options.steps, is_weighted=is_weighted, fam=flags.fam)


def _get_ready(flags: FitFlags, files: _Files, table: Table, options: Options) -> None:
    """Refuses outputs that this table cannot give, and tells the table if it will be read again after the fit."""
    if flags.color is not None:
        ColumnFinder(table).position_of(flags.color, "color")
    if files.scores:
        files.scores.check_room(table)
    _check_shapes(files, table)
    figures_read_all = flags.has_figures and not options.columns  # a figure needs few of the other columns
    if files.scores or files.outliers or figures_read_all:
        table.expect_rereading()
    if flags.details and options.columns is None:
        from pcakit._cli.fit.details import check_size

        check_size(options.steps.n_variables(len(table.numeric())))


def _check_shapes(files: _Files, table: Table) -> None:
    """Refuses a NetCDF or GeoTIFF output that the result will not suit."""
    for flat in files.outliers, files.supplementary:
        if flat:
            flat.lay_out(None)
    files.of_model.check_shape(table.origin.shape)
    if files.scores and files.scores.needs_shape:
        from pcakit._model.in_shape import shape_of_scores

        files.scores.lay_out(shape_of_scores(table, ["PC1"]))


def _is_held_out(table: Table, training: Table) -> bool | Array:
    """Whether each row was kept out of the fit; or False if the fit chose no rows."""
    if training.origin.training_rows is None:
        return False
    n_rows = training.n_whole if isinstance(training, SubsetTable) else table.n_rows
    is_held_out = np.ones(n_rows, bool)
    is_held_out[training.origin.training_rows] = False
    return is_held_out


def _write_tables_and_model(flags: FitFlags, files: _Files, analysis: _Analysis, progress: bool) -> list[str]:
    """Writes every file but the figures. Returns the summary's lines on the outliers and the scores."""
    result = analysis.result
    n_scored = _write_scores(files.scores, analysis, progress) if files.scores else None
    files.of_model.write(result, analysis.turned)
    if files.supplementary:
        files.supplementary.write([supplementary_rows(result, analysis.training)], result.names)

    lines = []
    if files.outliers:
        outliers = write_outliers(files.outliers, result, analysis.training, flags.alpha, is_training=True)
        lines.append(outliers.sentence)
    if files.plink:
        files.plink.write_fit(result, unbiased=analysis.is_new)
    if n_scored is not None and not analysis.alignment:
        lines.append(display.compression(result, n_scored))
    return lines


def _write_scores(output: "TableOutput", analysis: _Analysis, progress: bool) -> int:
    """Writes the scores of all the rows, and returns how many of those are not blank."""
    scorer = analysis.turned or analysis.result
    output.holds_scores_of(analysis.result, is_turned=analysis.turned is not None)
    table = with_scores_laid_out(output, scorer, analysis.table)
    runs = score_runs(scorer, table, with_labels=output.takes_labels, unbiased=analysis.is_new)
    counts = write_rows(output, runs, scorer.names, expected_rows=analysis.result.training.n_rows, progress=progress)
    return counts.n_scored


def _notes_on_files(flags: FitFlags, files: _Files, analysis: _Analysis) -> list[Finding]:
    """What a reader of the files should know about them."""
    sentences = []
    if analysis.alignment:
        sentences.append(
            f"The scores, loadings and model are in the coordinates of {located(str(flags.align_to))!r}. For new rows "
            f"they reproduce about {analysis.alignment.reproduced:.1%} of the variance of its scores."
        )
        if files.figures:
            sentences.append("The figures show the components before they were aligned.")
    has_scores = bool(files.scores or files.plink)
    if has_scores and np.any(analysis.is_new) and (gains(analysis.result) > 1).any():
        sentences.append("The held-out rows were scored as new ones, with their shrinkage undone.")

    notes = [note("outputs", sentence) for sentence in sentences]
    if files.plink:
        notes += files.plink.notes
    return notes
