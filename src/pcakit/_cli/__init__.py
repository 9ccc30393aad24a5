"""The `pcakit` command."""

import gc
import signal
import sys

from pcakit._libraries import AbsentLibraryError, importing_libraries


def main() -> None:
    gc.set_threshold(200_000)  # imports make many objects and no garbage
    _exit_on_signals()
    try:
        with importing_libraries():
            from pcakit._cli.app import app

            app(prog_name="pcakit")
    except AbsentLibraryError as error:
        sys.exit(f"error: {error}")
    finally:
        gc.freeze()  # or Python would search them all once more as it ends


def _exit_on_signals() -> None:
    """Makes a request to end raise `SystemExit`, so that unfinished outputs are removed."""
    endings = [signal.SIGTERM] if sys.platform == "win32" else [signal.SIGTERM, signal.SIGHUP]
    for ending in endings:
        if signal.getsignal(ending) != signal.SIG_IGN:  # as it is under nohup
            signal.signal(ending, lambda number, _: sys.exit(128 + number))
