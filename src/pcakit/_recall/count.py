"""`-k recall:0.95`: the fewest components that keep the neighbours of rows that took no part in the fit.

The components lean toward the fitted rows, so neither the queries nor the rows that they search may be among those.
"""

import math
from collections.abc import Iterator

import numpy as np

from pcakit._base import Floats, InputError, Message, Positions, counted
from pcakit._base.memory import using_budget
from pcakit._base.message import Spelt
from pcakit._findings import advise, note
from pcakit._fit.refit import Refitter
from pcakit._model import Result
from pcakit._recall.sample import SlottedSample, sample_rows
from pcakit._recall.trials import Trial, notes_on_centring

_N_NEIGHBOURS = 10
_MAX_FOLDS = 5
_MIN_ROWS = 20
#: So many components are tried first, and four times as many whenever they fall short.
_FIRST_COUNT = 256
#: A fold needs so many rows for each neighbour sought. Among fewer, the nearest are too easy to tell from the rest.
_ROWS_PER_NEIGHBOUR = 25
#: With this many distinct rows for each variable, the lean is far below the sample's own error, and one fit serves.
_AMPLE_ROWS_PER_VARIABLE = 200


def fit_for_recall(fits: Refitter, wanted: float) -> Result:
    """A fit of all the rows, with the fewest components that find this share of new rows' neighbours by cosine."""
    with using_budget(fits.options.memory):
        count = _FIRST_COUNT
        whole = fits.fit(count)
        sample = sample_rows(whole, fits.table)
        while True:
            trials = list(_trials(fits, whole, sample))
            recalls, assured = _pooled(trials)
            is_enough = assured >= wanted
            if is_enough.any():
                break
            if len(recalls) < count or count >= len(whole.mean):
                raise _out_of_reach(whole, recalls, assured)
            count *= 4
            whole = fits.fit(count)

        k = int(np.argmax(is_enough)) + 1
        recall = recalls[k - 1]
        result = whole.truncate(k)
        message = (
            f"With {counted(k, 'component')}, new rows find about {recall:.1%} of their {_N_NEIGHBOURS} nearest "
            f"neighbours by cosine, in an index of {len(sample.distinct):,}."
        )
        return result.with_findings(note("count", message), *notes_on_centring(result, trials, recall))


def _trials(fits: Refitter, whole: Result, sample: SlottedSample) -> Iterator[Trial]:
    """A trial for each fold of the sample, in which it searches itself by a fit of all the other rows."""
    distinct = sample.distinct
    if len(distinct) < _MIN_ROWS:
        raise InputError(
            f"Recall is measured on rows that are held out of the fit, and {counted(len(distinct), 'different row')} "
            f"cannot spare any. Give at least {_MIN_ROWS}, or a number of components."
        )
    folds = _folds(sample, fits.source.n_rows, fits.options.random_state)
    n_folds = int(folds.max()) + 1
    n_distinct_in_table = (whole.n_samples or 0) * len(distinct) / sample.n_rows
    if n_folds == 1 and n_distinct_in_table >= _AMPLE_ROWS_PER_VARIABLE * len(whole.mean):
        yield Trial(whole, sample, distinct, _N_NEIGHBOURS, "cosine")
        return

    # The 2 nearest in a fifth of the sample lie as close as the 10 nearest in all of it.
    rows_per_fold = len(distinct) // n_folds
    neighbours = max(1, min(_N_NEIGHBOURS // n_folds, rows_per_fold // _ROWS_PER_NEIGHBOUR))
    for fold in range(n_folds):
        repeats = np.array(fits.repeats())
        repeats[sample.positions[folds == fold]] = 0
        without_fold = fits.fit(whole.n_components, repeats)
        yield Trial(without_fold, sample, distinct[folds[distinct] == fold], neighbours, "cosine")


def _folds(sample: SlottedSample, n_rows: int, seed: int) -> Positions:
    """The fold of each sampled row. Copies share a fold, and no fold holds over a fifth of the table's `n_rows`."""
    n_folds = min(_MAX_FOLDS, math.ceil(_MAX_FOLDS * sample.n_rows / n_rows))
    fold_of_distinct = np.random.default_rng([seed, 5]).permutation(len(sample.distinct)) % n_folds
    return fold_of_distinct[np.searchsorted(sample.distinct, sample.last_copies)]


def _pooled(trials: list[Trial]) -> tuple[Floats, Floats]:
    """The recall over all the trials for each count, and the assured recall, which is one standard error lower."""
    count = min(len(trial.recalls) for trial in trials)
    n_sought = [trial.n_sought for trial in trials]
    recalls = np.average([trial.recalls[:count] for trial in trials], axis=0, weights=n_sought)
    standard_errors = np.sqrt(np.maximum(recalls * (1 - recalls), 0) / sum(n_sought))
    return recalls, recalls - standard_errors


def _out_of_reach(whole: Result, recalls: Floats, assured: Floats) -> InputError:
    """The error for a recall that no count reaches, with the ways forward."""
    message = Message(
        f"On rows that were held out of the fit, even {counted(len(recalls), 'component')} find only "
        f"{recalls.max():.1%} of the nearest neighbours."
    )
    reachable = math.floor(100 * assured.max()) / 100
    ask_for_less = Message("ask for less, as with ", Spelt(f"recall:{reachable:g}", f"-k recall:{reachable:g}"))
    d = len(whole.mean)
    if len(recalls) < d:
        message += f" {whole.n_samples:,} rows are too few to show how {d:,} variables vary. Fit more rows"
        if reachable > 0:
            message += ", or " + ask_for_less
        message += "."
    elif reachable > 0:
        message += " To go on, " + ask_for_less + "."

    if whole.steps.scale_rule != "none":
        message += advise("Cosines are kept better with", center=False, scale=False)
    elif whole.steps.is_centred:
        message += advise("Cosines are kept better with", center=False)
    return InputError(message)
