"""The `pcakit` command."""

import signal
import sys


def main() -> None:
    from pcakit._cli.app import app

    # As an exception, so that unfinished outputs are removed.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    app(prog_name="pcakit")
