"""Draw a fit's progress in a terminal or a notebook."""

import html
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import progress as bars
from rich.console import Console

from windfirm.runtime.watch import Progress, Watch

_NOTEBOOK_INTERVAL = 0.2


@contextmanager
def show_progress(watch: Watch) -> Iterator[None]:
    """Show one bar for each stage that begins inside the block."""
    console = Console(stderr=True)
    if console.is_jupyter:
        with _listening(watch, notebook_bar(watch.progress)):
            yield
        return
    columns = (
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeElapsedColumn(),
    )
    # Results that the program prints meanwhile must stay on standard output.
    with bars.Progress(*columns, console=console, redirect_stdout=False) as display:
        rows: dict[str, bars.TaskID] = {}

        def update(progress: Progress) -> None:
            if progress.stage not in rows:
                rows[progress.stage] = display.add_task(progress.stage, total=progress.total)
            display.update(rows[progress.stage], completed=progress.done, total=progress.total)

        with _listening(watch, update):
            yield


def notebook_bar(start: Progress, title: str = "") -> Callable[[Progress], None]:
    """Display a bar in the current cell, and return the function that redraws it."""
    from IPython.display import display

    handle = display(_bundle(start, title), raw=True, display_id=True)
    drawn = 0.0

    def update(progress: Progress) -> None:
        nonlocal drawn
        if progress.done in (0, progress.total) or time.monotonic() - drawn > _NOTEBOOK_INTERVAL:
            drawn = time.monotonic()
            handle.update(_bundle(progress, title), raw=True)

    return update


def _bundle(progress: Progress, title: str) -> dict[str, str]:
    count = f" {progress.done}/{progress.total}" if progress.total else ""
    text = f"{title} {progress.stage}{count}".strip()
    bar = f'<progress value="{progress.fraction:.3f}"></progress> {html.escape(text)}'
    return {"text/plain": text, "text/html": bar}


@contextmanager
def _listening(watch: Watch, listener: Callable[[Progress], None]) -> Iterator[None]:
    watch.listeners.append(listener)
    try:
        yield
    finally:
        watch.listeners.remove(listener)
