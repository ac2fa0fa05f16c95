"""Run users' functions, the blocking ones off the event loop.

The threads are daemons, unlike an executor's: a tool that hangs cannot keep a process alive
after its time-out or Ctrl-C.
"""

import asyncio
import contextvars
import inspect
import queue
import threading
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

from depute.core.plain import MOST_ITEMS, drained

T = TypeVar("T")

MOST_THREADS = 128

Outcome = tuple[Any, BaseException | None]
"""What a function returned, or what it raised."""


def run_blocking(work: Coroutine[Any, Any, T]) -> T:
    """`asyncio.run`, also where an event loop is running, as in a notebook.

    Ctrl-C cancels the work, and waits for it to clean up.
    """
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        loop = asyncio.new_event_loop()
        task = loop.create_task(work)

        def run() -> T:
            with asyncio.Runner(loop_factory=lambda: loop):
                return loop.run_until_complete(task)

        with ThreadPoolExecutor(1) as thread:
            try:
                return thread.submit(run).result()
            finally:
                with suppress(RuntimeError):  # the loop has closed
                    loop.call_soon_threadsafe(task.cancel)
    return asyncio.run(work)


async def resolved(value: Any) -> Any:
    """The result of a function that may or may not be async."""
    return await value if inspect.isawaitable(value) else value


async def result_of(thread: asyncio.Future[Outcome]) -> Any:
    value, error = await asyncio.shield(thread)
    if error:
        raise error
    return await resolved(value)


def _collected(value: Any) -> Any:
    """Run a generator's body as part of its call, and read a cursor in the thread that made it."""
    if isinstance(value, AsyncIterator):
        return _collect_async(value)
    return drained(value) if isinstance(value, Iterator) else value


async def _collect_async(items: AsyncIterator[Any]) -> list[Any]:
    taken = []
    async for item in items:
        taken.append(item)
        if len(taken) > MOST_ITEMS:
            break
        if len(taken) % 1000 == 0:
            await asyncio.sleep(0)  # a time-out can end a generator that never waits
    return drained(iter(taken))


class Threads:
    """A pool that grows with the calls that are running at once. Hold `places` for each."""

    def __init__(self) -> None:
        self.places = asyncio.Semaphore(MOST_THREADS)
        self._jobs: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._finished: list[tuple[asyncio.Future[Outcome], Outcome]] = []
        self._lock = threading.Lock()
        self._threads = self._busy = 0

    def start(
        self, function: Callable[..., Any], arguments: dict[str, Any]
    ) -> asyncio.Future[Outcome]:
        future: asyncio.Future[Outcome] = asyncio.get_running_loop().create_future()
        context = contextvars.copy_context()
        self._jobs.put(lambda: context.run(self._run, future, function, arguments))
        self._busy += 1
        if self._busy > self._threads:
            self._threads += 1
            threading.Thread(target=self._work, name="depute-tool", daemon=True).start()
        return future

    async def call(self, function: Callable[..., Any], arguments: dict[str, Any]) -> Any:
        return await result_of(self.start(function, arguments))

    def close(self) -> None:
        for _ in range(self._threads):
            self._jobs.put(None)

    def _work(self) -> None:
        while job := self._jobs.get():
            job()

    def _run(
        self, future: asyncio.Future[Outcome], function: Callable[..., Any], given: dict[str, Any]
    ) -> None:
        outcome: Outcome
        try:
            outcome = (_collected(function(**given)), None)
        except BaseException as error:
            outcome = (None, error)
        with self._lock:
            self._finished.append((future, outcome))
            first = len(self._finished) == 1
        if first:  # one wake-up serves all that finish before the loop gets to it
            with suppress(RuntimeError):  # the loop has closed
                future.get_loop().call_soon_threadsafe(self._deliver)

    def _deliver(self) -> None:
        with self._lock:
            finished, self._finished = self._finished, []
        self._busy -= len(finished)
        for future, outcome in finished:
            future.set_result(outcome)


async def uninterrupted(work: Coroutine[Any, Any, T]) -> T:
    """Finish a clean-up however often the caller is cancelled, and only then pass that on.

    Some frameworks, such as Starlette through AnyIO, cancel a task again at every `await`.
    """
    task, cancelled = asyncio.create_task(work), None
    while not task.done():
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError as error:
            cancelled = error
    if cancelled:
        raise cancelled from (None if task.cancelled() else task.exception())
    return task.result()
