"""`pcakit fit`, from its flags to what it prints."""

import json
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from pcakit._base import using_threads
from pcakit._base.url import located
from pcakit._cli import display
from pcakit._cli.fit import cluster
from pcakit._cli.fit.arguments import Arguments, FitFlags, checked_arguments
from pcakit._cli.fit.rows import fit_rows
from pcakit._cli.fit.summary import Printout
from pcakit._cli.inputs import input_paths
from pcakit._cli.running import checking_usage
from pcakit._findings import Level, advising_for
from pcakit._formats.writers.output import Outputs


def fit(reading: dict[str, Any], n_components: str | None = None, **flags: Any) -> None:
    """Checks the flags, fits the rows or the matrix, and prints a summary once every file is in place."""
    with checking_usage():
        arguments = checked_arguments(reading, flags | {"k": n_components})

    with (
        Outputs(_inputs(arguments)) as outputs,
        using_threads(arguments.options.threads),
        advising_for(arguments.options.given),
        _on_any_cluster(arguments.flags),
    ):
        if arguments.flags.matrix:
            from pcakit._cli.fit.matrix import fit_matrix  # late, since it imports pandas

            printout = fit_matrix(arguments, outputs)
        else:
            printout = fit_rows(arguments, outputs)

    _print(printout)


def _inputs(arguments: Arguments) -> list[str]:
    flags = arguments.flags
    paths = input_paths(flags.files, arguments.reading | arguments.keywords)
    return paths + [path for path in (flags.align_to, flags.fam) if path]


def _on_any_cluster(flags: FitFlags) -> AbstractContextManager[None]:
    if flags.scheduler:
        return cluster.connected(flags.scheduler, located(flags.files[0]))
    return nullcontext()


def _print(printout: Printout) -> None:
    if isinstance(printout.summary, dict):
        print(json.dumps(printout.summary))
        display.tell(printout.notes)
    else:
        display.show(printout.summary)  # which lists the decisions
        display.tell([finding for finding in printout.notes if finding.level is not Level.DECISION])
