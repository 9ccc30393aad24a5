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
        task = bar.add_task(activity, total=1)
        current_pass = 1

        def advance(pass_number: int, share: float) -> None:
            nonlocal current_pass
            if pass_number != current_pass:
                current_pass = pass_number
                bar.reset(task, description=f"{activity}, pass {pass_number}")
            bar.advance(task, share)

        yield advance
