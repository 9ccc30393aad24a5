"""`signs_like`: each component takes the sign with which it agrees with an earlier model's.

The earlier model is opened, and its variables are found, before the first pass. From then on the option holds only a
copy of its components. The signs are settled before anything is worked out from the new ones.
"""

import os
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from pcakit._base import Floats, InputError, Positions, counted, listed, option_name
from pcakit._findings import warning
from pcakit._job import Task
from pcakit._job.outcome import Answer
from pcakit._model import Layout, Model, Result, Rotation, Scorer, load_scorer, scorer_of
from pcakit._solvers.signs import agreeing_signs
from pcakit._sources import Table, real_array

_OPTION = option_name("signs_like")


class Earlier(NamedTuple):
    """An earlier model's components, on the variables that the new table shares with it."""

    #: Where those lie in the new table.
    columns: Positions
    components: Floats

    def signs_for(self, components: Floats, columns: Positions) -> Floats | None:
        """The signs by which to multiply components of these columns, or None if no variable is shared."""
        _, among_new, among_earlier = np.intersect1d(columns, self.columns, return_indices=True)
        if not len(among_new):
            return None
        return agreeing_signs(components[:, among_new], self.components[:, among_earlier])


class _Opened(NamedTuple):
    layout: Layout
    #: The components, and for each of their entries the position of its variable among the columns read.
    components: Floats
    read: Positions


def open_earlier_model(task: Task) -> Task:
    """The task with an `Earlier` in place of the model that `signs_like` gives."""
    given = task.options.given
    if isinstance(given["signs_like"], Earlier):
        return task
    assert task.columns is not None, "the variables are chosen first"
    opened = _opened(given["signs_like"])
    columns, directions = _find(opened.layout, task.table, task.columns)
    is_shared = np.isin(columns, task.columns) & (directions != 0)
    if not is_shared.any():
        raise _error_of_none_shared(opened.layout, task.table, task.columns)

    entries = np.flatnonzero(is_shared[opened.read])
    read = opened.read[entries]
    earlier = Earlier(columns[read], opened.components[:, entries] * directions[read])
    return task._replace(options=replace(task.options, given={**given, "signs_like": earlier}))


def with_signs_like(answer: Answer, earlier: Earlier, columns: Positions) -> Answer:
    """The answer, for these columns of the table, with the signs that agree with the earlier model."""
    signs = earlier.signs_for(answer.components, columns)
    if signs is None:
        finding = warning(
            "signs", "This fit and the model of ", _OPTION, " use no variable in common, so it had no effect."
        )
        return answer._replace(findings=[*answer.findings, finding])
    of_rows = answer.of_rows
    if of_rows is not None:
        of_rows = of_rows._replace(along=of_rows.along * signs)
    components = answer.components * signs[:, None]
    components += 0.0  # which turns −0 into 0
    return answer._replace(components=components, of_rows=of_rows)


def _opened(model: Any) -> _Opened:
    if isinstance(model, str | os.PathLike):
        return _of_scorer(load_scorer(model))
    if hasattr(model, "model_") and "components_" not in vars(model):  # which a compact `PCA` builds only when read
        model = model.model_
    if isinstance(model, Model | Rotation):
        return _of_scorer(scorer_of(model))

    # An estimator's own attribute has the last word, since its user may have flipped a sign there.
    components = np.asarray(real_array(model.components_), float)
    width = components.shape[1]
    names = getattr(model, "feature_names_in_", None)
    layout = Layout(width=width, positions=np.arange(width), names=None if names is None else tuple(map(str, names)))
    return _Opened(layout, components, np.arange(width))


def _of_scorer(scorer: Scorer) -> _Opened:
    if not isinstance(scorer, Result):
        raise InputError(
            _OPTION, " needs a plain model, and this one is rotated or aligned. Give the model that it was made from."
        )
    layout = scorer.layout
    read = np.arange(len(layout.positions)) if layout.keep is None else layout.keep
    if scorer.in_use is None:
        return _Opened(layout, scorer.components, read)
    return _Opened(layout, scorer.in_use.components, read[scorer.in_use.columns])


def _find(layout: Layout, table: Table, variables: Positions) -> tuple[Positions, Positions]:
    """Where each column that the earlier model read is in the table; and 1, or −1 if it is reversed, or 0 if absent."""
    n_read = len(layout.positions)
    if "alleles" in layout.traits and table.origin.field.holds_genotypes:
        return _find_variants(layout, table, variables)
    if layout.shape is not None:
        from pcakit._shapes.matching import found_cells, have_same_dims

        if have_same_dims(layout.shape, table.origin.shape):
            cells = found_cells(layout.shape, layout.positions, table.origin.shape)
            return cells, (cells >= 0).astype(np.intp)
    if layout.names is not None and table.names is not None:
        is_present = layout.present_in(table)
        names = tuple(layout.names[column] for column in np.flatnonzero(is_present).tolist())
        columns = np.zeros(n_read, np.intp)
        columns[is_present] = replace(layout, positions=layout.positions[is_present], names=names).find_in(table)
        return columns, is_present.astype(np.intp)

    are_both_bare = layout.names is None and table.names is None
    is_as_wide = layout.width == table.n_columns
    if n_read == len(variables) and not (are_both_bare and is_as_wide):
        return variables, np.ones(n_read, np.intp)
    if is_as_wide:
        return layout.positions, np.ones(n_read, np.intp)
    raise InputError(
        "The model of ",
        _OPTION,
        f" has {counted(n_read, 'variable')} and the data have {len(variables):,}, and without names on both sides "
        "they cannot be matched. Fit both to named columns, or to the same ones.",
    )


def _find_variants(layout: Layout, table: Table, variables: Positions) -> tuple[Positions, Positions]:
    """Matches variants as `transform` does. One for which the other allele is counted is reversed."""
    from pcakit._formats.genotypes.contents import Bim  # late, since these import Polars
    from pcakit._formats.genotypes.matching import match_variants

    traits = table.traits(variables)
    names = list(map(table.name, variables.tolist()))
    chromosomes, positions = traits["sites"]
    counted_alleles, other_alleles = traits["alleles"]
    ids = [traits["renamed"].get(name, [name])[0] for name in names]
    bim = Bim(chromosomes, ids, positions, counted_alleles, other_alleles)
    match = match_variants(bim, names, layout.traits, layout.names or ())
    return variables[match.variants], match.directions


def _error_of_none_shared(layout: Layout, table: Table, variables: Positions) -> InputError:
    theirs = listed(list(map(layout.name, range(len(layout.positions)))), 3)
    ours = listed(list(map(table.name, variables.tolist())), 3)
    return InputError(
        "The model of ",
        _OPTION,
        f" shares no variable with the data: it has {theirs}, and they have {ours}. Give a model of the same "
        "variables, or rename the columns.",
    )
