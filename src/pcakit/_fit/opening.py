"""From a table and options to a job: the rows and variables that are to be fitted."""

from collections.abc import Sequence
from dataclasses import replace

from pcakit._base import option
from pcakit._base.errors import StrayCellError
from pcakit._base.memory import using_budget
from pcakit._findings import advising_for
from pcakit._fit.choosing import found_labels
from pcakit._fit.finish import check_enough_rows
from pcakit._fit.intensities import for_proteomics
from pcakit._fit.job import Job
from pcakit._fit.observed import with_observed_columns
from pcakit._fit.options import Options
from pcakit._fit.robust import screened
from pcakit._fit.situation import situation_of
from pcakit._fit.solving import fit_once
from pcakit._fit.training import as_read, for_training
from pcakit._fit.weighting import keeping_kind
from pcakit._options.clashes import refuse_clashes
from pcakit._prepare import adjust
from pcakit._prepare.roles import AddsColumns
from pcakit._sources import ColumnFinder, Table, choose_variables


def open_job(table: Table, options: Options, regions: Sequence[str] = ()) -> Job:
    """The source: the table's variables and weights, with whatever else the steps need of it."""
    table, options = as_read(table, options)
    situation = situation_of(table, options)
    refuse_clashes(situation)
    with using_budget(options.memory), advising_for(situation):
        table = for_proteomics(table, options)
        return _opened(*for_training(table, replace(options, given=situation), regions))


def _opened(table: Table, options: Options) -> Job:
    weights, steps = options.weights, options.steps
    side_columns = steps.side_columns(table)
    if isinstance(weights, str):
        table.check_weights_column(weights := ColumnFinder(table).one(weights, "weights"))
        side_columns.append(weights)
    labels, findings = found_labels(table, options, side_columns)
    side_columns += labels
    if steps.codes_categories:
        (coding,) = steps.in_role(AddsColumns)
        categories, table, columns = coding.coded(table, options.columns, options.exclude, side_columns, steps.missing)
        steps = steps.having(categories)
    else:
        columns = choose_variables(table, options.columns, options.exclude, side_columns)
    try:
        source = table.source(columns, weights, options.memory)
    except StrayCellError as error:
        if steps.codes_categories:
            error.args = (
                error.args[0]
                + " If its values are categories, name it with the others in "
                + option("categorical")
                + ".",
            )
        raise
    # Labels are matched by position, and the memory of those two solvers depends on the number of rows.
    if steps.reads_labels or steps.previews or (source.is_remote and options.solver in ("gram", "svd")):
        source = source.stored()
    check_enough_rows(source.n_rows)
    if labels and not steps.codes_categories:
        steps = adjust.without_labels(steps, columns, labels)
    steps = steps.for_fit(table, columns, source, options.memory)
    options = options if steps == options.steps else replace(options, steps=steps)
    job = Job(
        table, columns, source, options, source.dtype, notes=tuple(findings), labels=tuple(map(table.name, labels))
    )
    job = job if options["min_observed"] is None else with_observed_columns(job, weights)
    return screened(keeping_kind(job), fit_once) if options.robust else job
