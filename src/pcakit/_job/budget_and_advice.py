"""The settings of a fit that reach code which takes no options."""

from pcakit._base import InputError
from pcakit._base.memory import using_budget
from pcakit._findings.advice import keep_usable_advice
from pcakit._job.options import Options


class BudgetAndAdvice:
    """Within this `with` block the options' memory budget holds, and an error keeps only advice that they allow."""

    def __init__(self, options: Options) -> None:
        self._budget = using_budget(options.memory)
        self._situation = options.given

    def __enter__(self) -> None:
        self._budget.__enter__()

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._budget.__exit__(None, None, None)
        if isinstance(error, InputError):
            keep_usable_advice(error, self._situation)
