"""See a run through: show its progress, ask for approvals, and stop it cleanly on a signal."""

import asyncio
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import TextIO

from depute.agents.settings import SpecFields
from depute.cli.approvals import Prompter
from depute.cli.files import deliver
from depute.cli.progress import Progress
from depute.cli.report import report
from depute.journal.result import Result
from depute.runtime import Run, RunOptions


class Watcher:
    """The command line's side of a run, or of each turn of a conversation."""

    def __init__(self) -> None:
        self.terminated = False
        self.progress = Progress()
        self.interactive = sys.stdin.isatty() and sys.stderr.isatty()
        if sys.stderr.isatty():
            from depute.cli.live import LiveTree

            self.progress = LiveTree.if_supported() or self.progress

    def attached_to(self, options: RunOptions) -> RunOptions:
        if "map" in (options.get("entry") or {}):
            from depute.cli.progress_bar import ProgressBar

            self.progress = ProgressBar()
        options["listeners"] = [*options.get("listeners", ()), self.progress.hear]
        options["approve"] = Prompter(self.progress).decide if self.interactive else None
        return options

    async def follow(self, run: Run) -> Result:
        def stop(number: int) -> None:
            self.terminated = number == signal.SIGTERM
            run.cancel()

        with on_signals(stop), self.progress.following(run.state):
            return await run

    def see_through(self, run: Run, spec: SpecFields, out: TextIO, *, as_json: bool) -> int:
        """Follow a command's one run, print its result, write its files, and give the exit code."""
        result = asyncio.run(self.follow(run))
        code = report(result, out, as_json=as_json)
        deliver(result, spec)
        return code


@contextmanager
def on_signals(stop: Callable[[int], object]) -> Iterator[None]:
    """Call `stop` on the event loop with the first Ctrl-C or SIGTERM. A second does not wait."""
    loop = asyncio.get_running_loop()

    def first(number: int, _: FrameType | None) -> None:
        signal.signal(number, signal.default_int_handler)
        loop.call_soon_threadsafe(stop, number)

    with handling_signals(first):
        yield


@contextmanager
def handling_signals(handler: Callable[[int, FrameType | None], object]) -> Iterator[None]:
    is_main = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if is_main else ()
    earlier = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, was in earlier.items():
            signal.signal(number, was)
