"""A progress bar on standard error."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress_bar(activity: str) -> Iterator[Callable[[int, float], None]]:
    """Yields a function to call, from any thread, with the pass's number and the share of it just done."""
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(console=console, transient=console.is_terminal, redirect_stdout=False) as bar:
        task, current = bar.add_task(activity, total=1), [1]

        def advance(number: int, share: float) -> None:
            if number != current[0]:
                current[0] = number
                bar.reset(task, description=f"{activity}, pass {number}")
            bar.advance(task, share)

        yield advance
