"""One pass through a workflow's code: its children, their keys, and how it pauses or stops.

A pause or a spent budget is never raised into the user's code, where `except` or
`gather(return_exceptions=True)` would take it for a result. The call that meets one waits for
ever, and `Execution.run` ends the code from outside.
"""

import asyncio
import re
from collections.abc import Callable, Coroutine, Iterable
from contextvars import ContextVar
from dataclasses import replace
from itertools import count, islice
from typing import Any, TypeVar
from weakref import WeakKeyDictionary, WeakSet

from depute.core.agent import Agent
from depute.core.context import Child, Context
from depute.core.errors import LimitReached, Paused, UsageError
from depute.core.fingerprints import digest, identity
from depute.core.inputs import as_data, typed_task
from depute.core.messages import Message, as_text
from depute.runtime import current_context

T = TypeVar("T")

_QUIET_TURNS = 20
"""Turns of the event loop without a call, after which every branch counts as waiting."""

_previous: ContextVar[str] = ContextVar("previous", default="")
"""The key of the last call in this branch of the code."""

called: ContextVar[list[str] | None] = ContextVar("called", default=None)
"""If set, it gets the path of each child that this branch calls, or a branch started from it."""


class Execution:
    """Runs a workflow's function, and the children that it asks for."""

    def __init__(self, ctx: Context) -> None:
        self.ctx = ctx
        self._used: set[str] = set()
        self._next_number: dict[str, int] = {}
        self._names: WeakKeyDictionary[Agent, tuple[str, str]] = WeakKeyDictionary()
        self._callers: WeakSet[asyncio.Task[Any]] = WeakSet()
        self._changed = asyncio.Event()
        self._working = 0
        self._paused = self._ended = False
        self._limit: LimitReached | None = None

    async def run(self, code: Coroutine[Any, Any, T]) -> T:
        """The code's result. However it ends, none of its branches goes on running."""
        _previous.set("")
        called.set(None)
        main = asyncio.create_task(code)
        main.add_done_callback(lambda _: self._changed.set())
        try:
            while not main.done():
                await self._changed.wait()
                self._changed.clear()
                if self._limit and await self._is_quiet():
                    raise self._limit
                if self._paused and await self._is_quiet() and not main.done():
                    raise Paused
            if main.cancelled():
                raise RuntimeError("the workflow's code was cancelled from within")
            return main.result()
        finally:
            self._ended = True
            if left := [task for task in {main, *self._callers} if task.cancel()]:
                await asyncio.gather(*left, return_exceptions=True)

    async def _is_quiet(self) -> bool:
        for _ in range(_QUIET_TURNS):
            if self._working:
                return False
            await asyncio.sleep(0)
        return not self._working

    async def call(self, agent: Agent, value: Any, key: str = "") -> Any:
        """Run a child on an input, or find that it has run, and return its typed answer."""
        if self._ended:
            raise asyncio.CancelledError
        if self._limit:
            await _for_ever()
        if (inside := current_context()) and inside.path != self.ctx.path:
            raise UsageError(
                f"{inside.agent.name} uses the ctx of the workflow {self.ctx.agent.name}; "
                "call it directly instead of as a step, or make it a workflow"
            )
        if caller := asyncio.current_task():
            self._callers.add(caller)
        task = _task_for(agent, value)
        key = key or self._content_key(agent, task)
        # First calls come in a fixed order, such as that of a map's items; later ones may race.
        key = await self._for_this_branch(key) if _previous.get() else self._first_free(key)
        _previous.set(key)
        child = self.ctx.spawn(agent, key=key, background=False)
        if (paths := called.get()) is not None:
            paths.append(child.name)
        self._working += 1
        try:
            child.start(replace(task, sender=task.sender or self.ctx.agent.name))
            return await self._answer(child)
        except Paused:
            self._paused = True
        except LimitReached as limit:
            self._limit = limit
        finally:
            self._working -= 1
            if not self._working and (self._paused or self._limit):
                self._changed.set()
        return await _for_ever()

    async def _answer(self, child: Child) -> Any:
        try:
            return await child.answer()
        except asyncio.CancelledError:
            if not self._ended:  # by the code itself, as `asyncio.timeout` does
                await child.cancel()
            raise
        finally:
            await child.close()

    def _content_key(self, agent: Agent, task: Message) -> str:
        if not (known := self._names.get(agent)):
            label = re.sub(r"[^A-Za-z0-9_]+", "_", agent.name).strip("_")[:24] or "agent"
            known = self._names[agent] = (label, identity(agent)[:6])
        content = digest(task.content, *(image.data for image in task.images), length=10)
        return f"{known[0]}-{content}-{known[1]}"

    def _first_free(self, key: str) -> str:
        """Number the calls that are the same, so that each has a child of its own."""
        if key in self._used:
            numbers = count(self._next_number.get(key, 2))
            number = next(n for n in numbers if f"{key}.{n}" not in self._used)
            self._next_number[key] = number + 1
            key = f"{key}.{number}"
        self._used.add(key)
        return key

    async def _for_this_branch(self, key: str) -> str:
        """The child that this branch had before, whichever branch makes the same call first."""
        fresh = ""

        async def claim() -> str:
            nonlocal fresh
            return (fresh := self._first_free(key))

        had: str = await self.ctx.record(f"call {digest(key, _previous.get())}", claim)
        return fresh or self._first_free(key if had in self._used else had)


def _task_for(agent: Agent, value: Any) -> Message:
    if agent.input not in (None, str):
        return typed_task(agent, value)
    return value if isinstance(value, Message) else Message("user", as_text(as_data(value)))


async def _for_ever() -> Any:
    await asyncio.Event().wait()


async def for_each(
    work: Callable[[int, T], Coroutine[Any, Any, object]], items: Iterable[T], concurrency: int
) -> None:
    """Await `work` for each item, in order, with a bounded number at once.

    After an error no further item begins. Those under way are paid for, so they finish first.
    """
    waiting = enumerate(items)
    errors: list[tuple[float, Exception]] = []

    async def worker(index: int, item: T) -> None:
        try:
            for done in count(1):
                _previous.set("")
                await work(index, item)
                if not done % 64:  # items that come from the journal never wait
                    await asyncio.sleep(0)
                if errors or (following := next(waiting, None)) is None:
                    return
                index, item = following
        except Exception as error:
            errors.append((index, error))

    first = list(islice(waiting, concurrency))
    await asyncio.gather(*(worker(index, item) for index, item in first))
    if errors:
        raise min(errors, key=lambda each: each[0])[1]
