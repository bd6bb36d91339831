"""A progress bar on standard error."""

from collections.abc import Iterator
from contextlib import contextmanager

import rich.progress
from rich.console import Console

from offnominal_detectors.contract import Progress


@contextmanager
def progress_bar(title: str) -> Iterator[Progress]:
    """Drawn only on a terminal, so that logs stay clean."""
    console = Console(stderr=True)
    columns = (
        rich.progress.TextColumn("{task.description}", markup=False),
        rich.progress.BarColumn(),
        rich.progress.TaskProgressColumn(),
        rich.progress.TimeElapsedColumn(),
    )
    with rich.progress.Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task(title, total=1)
        yield lambda share: bar.update(task, completed=share)
