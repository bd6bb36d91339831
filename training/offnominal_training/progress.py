"""Progress bars on standard error."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import rich.progress
from rich.console import Console

from offnominal_agent.text import printable
from offnominal_detectors.contract import Progress

T = TypeVar("T")


class Bar:
    """Drawn only on a terminal, so that logs stay clean, and only while a task runs."""

    def __init__(self) -> None:
        console = Console(stderr=True)
        self._display = rich.progress.Progress(
            rich.progress.TextColumn("{task.description}", markup=False),
            rich.progress.BarColumn(),
            rich.progress.TaskProgressColumn(),
            rich.progress.TimeElapsedColumn(),
            console=console,
            transient=True,
            redirect_stdout=sys.stdout.isatty(),
            disable=not console.is_terminal,
        )

    @contextmanager
    def task(self, title: str) -> Iterator[Progress]:
        """The bar pulses until the first report, as it does while a long file is opened."""
        task = self._display.add_task(printable(title), total=None)
        self._display.start()
        try:
            yield lambda share: self._display.update(task, total=1, completed=share)
        finally:
            self._display.remove_task(task)
            if not self._display.tasks:
                self._display.live.stop()


def counted(items: Iterable[T], total: int, progress: Progress, size: Callable[[T], int]) -> Iterator[T]:
    """Passes them on, and reports their share of the total."""
    done = 0
    for item in items:
        yield item
        done += size(item)
        progress(min(done / max(total, 1), 1))
