"""A fit as data: its options, the table that it has opened, and what it has found. Nothing here fits."""

from pcakit._job.budget_and_advice import BudgetAndAdvice
from pcakit._job.job import Job, Task
from pcakit._job.options import K_METHODS, Options
from pcakit._job.outcome import Fitted, Outcome
