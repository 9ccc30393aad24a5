"""The `pcakit` command."""

import signal
import sys


def main() -> None:
    from pcakit._cli.app import app

    # As an exception, so that unfinished outputs are removed.
    for ending in (getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)):
        if signal.getsignal(ending) != signal.SIG_IGN:  # as under nohup
            signal.signal(ending, lambda number, _: sys.exit(128 + number))
    app(prog_name="pcakit")
