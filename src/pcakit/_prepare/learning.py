"""Fitting a pipeline: the previews before the first pass, and then each step in turn from the moments."""

from pcakit._base import Floats
from pcakit._findings import Finding
from pcakit._operator import Reader
from pcakit._prepare.moments import Moments
from pcakit._prepare.pipeline import Pipeline
from pcakit._prepare.roles import Bounds, HoldsMeans, OnCells, Preview, Previews, Recodes, SubtractsTerm
from pcakit._prepare.row_wise import OverSum
from pcakit._prepare.step import Step

#: The share of the source's bytes that a reader may keep as cleaned blocks, with all columns and with a selection.
_CACHED_SHARE = 0.1
_CACHED_SHARE_OF_SELECTION = 0.5
#: The roles of the steps after which the variables may have other means.
_MOVE_MEANS = Bounds, SubtractsTerm


def must_allow_for_gaps(steps: Pipeline) -> bool:
    """Whether a step sums over rows, and is still to be told to allow for their gaps, as by default it does."""
    return steps.missing is None and any(step.usual_shares is None for step in steps.in_role(OverSum))


def allowing_for_gaps(steps: Pipeline, n_columns: int, means: Floats | None = None) -> Pipeline:
    """The steps with sums over rows that make up for gaps. Unfitted steps need the means of the stored cells."""
    return steps.each(OverSum, lambda step: step.allowing_for_gaps(n_columns, means))


def previewed(steps: Pipeline, reader: Reader) -> tuple[Pipeline, list[Finding]]:
    """The steps with what they must know before the first pass, and their notes."""
    # The standard steps act before a fit only to drop the rows that have gaps.
    dropping = tuple(step for step in steps.in_role(OnCells) if step.is_standard and step.by_row)
    preview = Preview(reader.through(dropping), steps=(), refuses_gaps=steps.missing == "error")

    # A selection in a preview surveys the stored cells anyway, and hides most of their gaps from the first pass.
    n_columns = reader.source.n_columns
    if must_allow_for_gaps(steps) and steps.selects_in_preview and steps.n_variables(n_columns) < n_columns:
        raw = preview.raw.spread
        if raw.gaps.any():
            steps = allowing_for_gaps(steps, len(raw.mean), raw.mean)

    for step in steps:
        if isinstance(step, Previews) and step.previews:
            preview.steps += (step.previewed(preview),)
        else:
            preview.steps += (step,)
    steps = Pipeline(preview.steps)

    if steps.selects_early:  # so no later pass will see the other columns
        raw = preview.raw.spread
        steps = steps.each(OverSum, lambda step: step.with_totals(raw.mean * raw.weight))
    return steps, preview.notes


def learned(asked: Pipeline, moments: Moments) -> tuple[Pipeline, Moments]:
    """The steps fitted in turn, and the moments of what they leave, whose reader goes through all the steps."""
    fitted: list[Step] = []
    if moments.reader.steps:
        moments = moments._replace(reader=moments.reader.through(()))
    for unfitted in asked:
        if isinstance(unfitted, Bounds):
            earlier = Pipeline(fitted)
            unfitted = unfitted.about(earlier.mean, earlier.divisors * earlier.weight_roots, earlier.term())
        step, moments = unfitted.learn(moments)
        if step is None:
            continue
        _check_learning(unfitted, step)
        fitted.append(step)

        changes_cells = isinstance(step, OnCells) and step.acts
        if isinstance(step, _MOVE_MEANS):  # so the earlier steps that hold means must follow
            followed = [other.with_means_of(moments) if isinstance(other, HoldsMeans) else other for other in fitted]
            changes_cells = changes_cells or followed != fitted
            fitted = followed
        if changes_cells:
            moments = moments._replace(reader=_reader_through(Pipeline(fitted), moments.reader))
    return Pipeline(fitted), moments


def _check_learning(unfitted: Step, fitted: Step) -> None:
    """Refuses a step that recodes otherwise than it did in the first pass, whose sums the solver may use."""
    if fitted is unfitted or not (isinstance(unfitted, Recodes) and isinstance(fitted, Recodes)):
        return
    if fitted.constants() != unfitted.constants():
        raise TypeError(f"{type(fitted).__name__} recodes cells, so it must learn in `previewed`, and not in `learn`.")


def _reader_through(steps: Pipeline, reader: Reader) -> Reader:
    """A reader through these steps that keeps some of its cleaned blocks for later passes."""
    cached_share = _CACHED_SHARE if steps.keep is None else _CACHED_SHARE_OF_SELECTION
    return reader.through(steps.on_cells(), cached_share)
