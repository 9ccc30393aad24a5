"""Whether, in a table of counts, the first component says little but how much each row holds."""

import numpy as np

from pcakit._base import ROWS, Floats
from pcakit._blocks import CellBlock
from pcakit._findings import Finding, advise, note
from pcakit._job.job import Job
from pcakit._operator import Reader
from pcakit._prepare import Pipeline

_MIN_COLUMNS = 10
_MIN_ROWS = 5
_SAMPLED_CELLS = 3e5
#: The highest rating on a questionnaire.
_TOP_RATING = 10
#: The correlation of PC1 with the totals, for a note.
_TRACKS = 0.9


def on_row_totals(job: Job, reader: Reader, steps: Pipeline, component: Floats) -> list[Finding]:
    """A note if the scores on this component follow the rows' totals. It is judged on a sample."""
    source = reader.source
    if source.n_columns < _MIN_COLUMNS or source.n_rows < _MIN_ROWS:
        return []
    if steps.normalises or steps.fills_low:
        return []
    if steps.fill_values.min() < 0 or not source.is_local:
        return []
    cells_to_a_row = max(1, source.cells / source.n_rows)
    max_rows = int(np.clip(_SAMPLED_CELLS / cells_to_a_row, 8, 500))
    (raw,) = source.sample(max_rows).cellwise()
    values = np.nan_to_num(raw.values)
    if values.min(initial=0) < 0 or (values != np.rint(values)).any():
        return []
    # The total of ratings is a finding, and no matter of depth.
    if values.max(initial=0) <= min(_TOP_RATING, 10 * np.median(job.with_empty_columns(steps.fill_values))):
        return []

    direction = component / steps.divisors
    scores = _scores(reader, steps, raw, direction, stride=-(-source.n_rows // max_rows))
    totals = raw.totals(values, ROWS)
    sizes = steps.recoded(totals[:, None])[:, 0]
    correlation = abs(np.corrcoef(scores, sizes)[0, 1]) if np.ptp(sizes) > 0 else 0
    # Depth matters only where totals differ, and is not the cause where one column is most of every total.
    is_one_column = np.abs(direction).max() > 0.95 * np.linalg.norm(direction)
    if not correlation >= _TRACKS or totals.std() < 0.1 * totals.mean() or is_one_column:
        return []
    return [
        note(
            "row-totals",
            f"PC1 mostly tracks the row totals (correlation {correlation:.2f}).",
            advise("If these are counts whose totals differ for technical reasons, try", normalize=10_000, log1p=True),
        )
    ]


def _scores(reader: Reader, steps: Pipeline, raw: CellBlock, direction: Floats, stride: int) -> Floats:
    """The scores, but for a constant, of a sample whose rows lie `stride` apart in the source."""
    scores = np.zeros((raw.shape[0], 1))
    term = steps.term()
    if term:
        scores[:, 0] -= (term.columns @ direction) @ term.rows[:, ::stride]
    reader.clean(raw).multiply(direction[None], scores, np.ones(len(scores)), out=None, single=False)
    return scores[:, 0]
