"""See an evaluation or a training through: show its progress, and stop it on a signal."""

import asyncio
import math
import sys
import warnings
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager, suppress
from typing import Any, Protocol, TypeVar

from depute.cli.output import note
from depute.cli.running import on_signals
from depute.core import clock
from depute.core.errors import LimitReached

_SECONDS_BETWEEN_LINES = 10


class Counted(Protocol):
    @property
    def done(self) -> int: ...

    @property
    def total(self) -> int: ...


T = TypeVar("T")
P = TypeVar("P", bound=Counted)


def finish(
    start: Callable[[Callable[[P], None]], Coroutine[Any, Any, T]], describe: Callable[[P], str]
) -> T | None:
    """The result of work that reports its progress, or `None` after saying why it stopped."""
    try:
        with progress_bar(describe) as show:
            result = asyncio.run(until_signal(start(show)))
    except LimitReached as limit:
        note(str(limit))
        return None
    if result is None:
        note("stopped; run the same command again to resume")
    return result


async def until_signal(work: Coroutine[Any, Any, T]) -> T | None:
    task = asyncio.create_task(work)
    with on_signals(lambda _: task.cancel()), suppress(asyncio.CancelledError):
        return await task
    return None


@contextmanager
def progress_bar(describe: Callable[[P], str]) -> Iterator[Callable[[P], None]]:
    """A bar on a terminal; elsewhere, a line now and then. Each stage's last line stays."""
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: note(f"warning: {message}")
        if sys.stderr.isatty():
            yield from _bar(describe)
        else:
            yield _progress_lines(describe)


def _bar(describe: Callable[[P], str]) -> Iterator[Callable[[P], None]]:
    from rich import progress
    from rich.console import Console

    columns = (progress.BarColumn(20), progress.TextColumn("{task.description}", markup=False))
    with progress.Progress(*columns, console=Console(stderr=True), transient=True) as display:
        bar = display.add_task("starting", total=None)

        def show(at: P) -> None:
            display.update(bar, description=describe(at), completed=at.done, total=at.total or 1)
            if at.done == at.total > 0:
                display.console.print(describe(at), markup=False, highlight=False)

        yield show


def _progress_lines(describe: Callable[[P], str]) -> Callable[[P], None]:
    last = -math.inf

    def show(at: P) -> None:
        nonlocal last
        if at.done == at.total or clock.monotonic() - last > _SECONDS_BETWEEN_LINES:
            last = clock.monotonic()
            note(describe(at))

    return show
