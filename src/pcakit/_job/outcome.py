"""What a fit knows after each of its stages."""

from typing import NamedTuple

from pcakit._base import Array, Floats, Positions
from pcakit._findings import Finding
from pcakit._job.job import Job
from pcakit._model import Accuracy, Result, Training
from pcakit._operator import PreparedMatrix
from pcakit._prepare import Moments, Pipeline
from pcakit._solvers import Solution
from pcakit._solvers.goal import RowSizes
from pcakit._solvers.tail import Tail


class Answer(NamedTuple):
    """The components that were asked for, with their signs fixed and the verdict on their accuracy."""

    components: Floats
    shares: Floats  # of the total variance
    accuracy: Accuracy
    findings: list[Finding]
    #: The variances that were discarded.
    tail: Tail
    #: The sizes of the rows, which a solver on their side knows without another pass.
    of_rows: RowSizes | None
    row_vectors: Floats | None


class AroundGaps(NamedTuple):
    """The solution of a matrix that was estimated from the observed cells."""

    solution: Solution
    #: By what factor the gaps lower the number of observations, as a test of the spectrum sees it.
    thinning: float
    #: The pairs of variables whose correlation was inferred from the others.
    unknown: Array
    #: Whether the gaps lie in blocks, and the budget had no room for the matrix that allows for that.
    lacks_memory: bool = False
    #: Whether the gaps were not at random, so that the matrix is the likeliest one.
    is_by_likelihood: bool = False


class Outcome(NamedTuple):
    """All that is known once a fit has been solved. Its result and its findings are made from this."""

    job: Job
    steps: Pipeline
    moments: Moments
    training: Training
    total_variance: float
    answer: Answer
    matrix: PreparedMatrix
    single: bool
    #: The covariance matrix over its trace, if it is to be kept.
    unit_matrix: Floats | None
    #: The rows that have no value, and took no part.
    blank_rows: Positions
    around_gaps: AroundGaps | None
    #: If empty columns took no part, the outcome without them. `moments`, `answer` and `matrix` are then its own.
    narrow: "Outcome | None" = None


class Fitted(NamedTuple):
    """A fit's result, with what it takes to go over the same rows again."""

    result: Result
    #: The fitted steps as they act on the job's source. Those of the result are for new rows.
    steps: Pipeline
    job: Job
