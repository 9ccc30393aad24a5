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
from pcakit.stats._recall_trials import SlottedSample, Trial, on_centring, sample_rows

_NEIGHBOURS, _MOST_FOLDS, _LEAST_ROWS, _FIRST_COUNT = 10, 5, 20, 256
#: A fold's rows for each neighbour sought. Among fewer, the nearest would be too easy to tell from the rest.
_ROWS_A_NEIGHBOUR = 25
#: From this many distinct rows for each variable, the lean is far below the sample's own error, and one fit serves.
_PLENTY = 200


def _folds(sample: SlottedSample, n_rows: int, seed: int) -> Positions:
    """For each sampled row. Copies share a fold, and none holds over a fifth of the table."""
    n_folds = min(_MOST_FOLDS, math.ceil(_MOST_FOLDS * len(sample.taken) / n_rows))
    of_distinct = np.random.default_rng([seed, 5]).permutation(len(sample.distinct)) % n_folds
    return of_distinct[np.searchsorted(sample.distinct, sample.last_copies)]


def _trials(fits: Refitter, whole: Result, sample: SlottedSample) -> Iterator[Trial]:
    """Each fold searches itself, by a fit of all the other rows."""
    distinct, n_rows = sample.distinct, fits.source.n_rows
    if len(distinct) < _LEAST_ROWS:
        raise InputError(
            f"Recall is measured on rows that are held out of the fit, and {counted(len(distinct), 'different row')} "
            f"cannot spare any. Give at least {_LEAST_ROWS}, or a number of components."
        )
    folds = _folds(sample, n_rows, fits.options.random_state)
    n_folds = int(folds.max()) + 1
    n_distinct = (whole.n_samples or 0) * len(distinct) / len(sample.taken)
    if n_folds == 1 and n_distinct >= _PLENTY * len(whole.mean):
        yield Trial(whole, sample, distinct, _NEIGHBOURS, "cosine")
        return
    # The 2 nearest in a fifth of the sample lie as close as the 10 nearest in all of it.
    neighbours = max(1, min(_NEIGHBOURS // n_folds, len(distinct) // n_folds // _ROWS_A_NEIGHBOUR))
    for fold in range(n_folds):
        repeats = np.array(fits.repeats())
        repeats[sample.positions[folds == fold]] = 0
        model = fits.fit(whole.n_components, repeats)
        yield Trial(model, sample, distinct[folds[distinct] == fold], neighbours, "cosine")


def _pooled(trials: list[Trial]) -> tuple[Floats, Floats]:
    """The recall for each count, and the same less its standard error."""
    count = min(len(trial.recalls) for trial in trials)
    n_sought = [trial.n_sought for trial in trials]
    found = np.average([trial.recalls[:count] for trial in trials], axis=0, weights=n_sought)
    return found, found - np.sqrt(np.maximum(found * (1 - found), 0) / sum(n_sought))


def _out_of_reach(model: Result, found: Floats, assured: Floats) -> InputError:
    said = Message(
        f"On rows that were held out of the fit, even {counted(len(found), 'component')} find only {found.max():.1%} "
        "of the nearest neighbours."
    )
    lower = math.floor(100 * assured.max()) / 100
    less = Message("ask for less, as with ", Spelt(f"recall:{lower:g}", f"-k recall:{lower:g}"))
    if len(found) < len(model.mean):
        said += f" {model.n_samples:,} rows are too few to show how {len(model.mean):,} variables vary. Fit more rows"
        said += ", or " + less + "." if lower > 0 else "."
    elif lower > 0:
        said += " To go on, " + less + "."
    is_centred, is_scaled = model.steps.is_centred, model.steps.scale_rule != "none"
    if is_centred or is_scaled:
        remedy = {"center": False} | ({"scale": False} if is_scaled else {})
        said += advise("Cosines are kept better with", **remedy)
    return InputError(said)


def fit_for_recall(fits: Refitter, wanted: float) -> Result:
    """A fit of all the rows, with the fewest components that find this share of new rows' neighbours by cosine."""
    count, sample = _FIRST_COUNT, None
    with using_budget(fits.options.memory):
        while True:
            whole = fits.fit(count)
            sample = sample or sample_rows(whole, fits.table)
            trials = list(_trials(fits, whole, sample))
            found, assured = _pooled(trials)
            if (assured >= wanted).any():
                break
            if len(found) < count or count >= len(whole.mean):
                raise _out_of_reach(whole, found, assured)
            count *= 4
        k = int(np.argmax(assured >= wanted)) + 1
        model = whole.truncate(k)
        said = (
            f"With {counted(k, 'component')}, new rows find about {found[k - 1]:.1%} of their {_NEIGHBOURS} nearest "
            f"neighbours by cosine, in an index of {len(sample.distinct):,}."
        )
        return model.with_findings(note("count", said), *on_centring(model, trials, found[k - 1]))
