"""The run manager, for sessions and for the viewer: one turn at a time in each run's folder.

A run's lock is held only during a turn. Between turns its conversation stays in memory for a
while, with its toolboxes and connections, and is used again if no other process has written to it.
"""

import asyncio
import os
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from depute.core import clock
from depute.core.errors import Busy, DeputeError, JournalError, UsageError
from depute.core.events import Event
from depute.core.threads import resolved, uninterrupted
from depute.journal.state import RunState
from depute.journal.store import RunStore
from depute.journal.writer import has_begun
from depute.runtime import Conversation, Run
from depute.sessions.turn import Turn, Work

Listener = Callable[[Event], None]
Open = Callable[[Path | None, Listener], Conversation | Awaitable[Conversation]]
"""Makes a conversation that continues the run in that folder, or with `None` a new one."""
Plan = Callable[[Conversation], Sequence[Run]]
"""Says what a turn does. It is called with the lock held, so what it reads cannot change."""

STOP = "stop-requested"
"""A file in a run's folder, by which one process asks another to cancel its turn."""

_TICK = 0.25
_STOP_WAIT = 10.0
_BUSY = "a turn of this conversation is still running; wait for it to end, or cancel it"


class Overloaded(DeputeError):
    """This process takes no new turn now: it runs as many as it may, or is shutting down."""


class _Kept:
    """A conversation in memory, and its latest turn."""

    conversation: Conversation

    def __init__(self, turn: Turn) -> None:
        self.turn = turn
        self.idle_since = 0.0

    def hear(self, event: Event) -> None:
        self.turn.hear(event)


class RunManager:
    """The runs that this process works on.

    Attributes:
        running: The turn that is running in each folder.
        by_owner: How many of those each owner has.
        draining: Whether it refuses new turns, as it does from `close` on.
    """

    def __init__(
        self, *, max_running: int = 1000, idle_seconds: float = 60, max_idle: int = 256
    ) -> None:
        self.running: dict[Path, Turn] = {}
        self.by_owner: Counter[str] = Counter()
        self._max_running, self._idle_seconds, self._max_idle = max_running, idle_seconds, max_idle
        self._idle: dict[Path, _Kept] = {}  # the longest idle first
        self._turns: dict[Turn, asyncio.Task[None]] = {}
        self._closing: set[asyncio.Task[None]] = set()
        self._timer: asyncio.TimerHandle | None = None
        self.draining = False

    @property
    def in_memory(self) -> int:
        return len(self.running.keys() | self._idle.keys())

    async def start(
        self, folder: Path, open_: Open, plan: Plan, *, owner: str = "", reopen: bool = False
    ) -> Turn:
        """Start a conversation's turn, or raise what stops it from starting.

        With `reopen`, a conversation that is in memory is not used again.
        """
        return await self._launch(
            folder, owner, lambda turn: self._converse(folder, turn, open_, plan, reopen)
        )

    async def start_run(self, folder: Path, make: Callable[[Listener], Run]) -> Turn:
        """Start a run that is no conversation, such as a fork."""

        @asynccontextmanager
        async def work(turn: Turn) -> AsyncIterator[tuple[RunState, Sequence[Run]]]:
            run = make(turn.hear)
            yield run.state, [run]

        return await self._launch(folder, "", work)

    async def latest(self, folder: Path) -> Turn | None:
        """The run's latest turn, if this process runs it, or ran it and still has it."""
        while turn := self.running.get(folder):
            if await turn.accepted():
                return turn
        kept = self._idle.get(folder)
        return kept.turn if kept and kept.conversation.is_current else None

    async def cancel(self, folder: Path) -> None:
        """Cancel the run's turn, whichever process runs it, and wait until it has ended."""
        if turn := self.running.get(folder):
            turn.cancel()
            await asyncio.wait([self._turns[turn]])
        elif (store := RunStore(folder)).is_live():
            with suppress(FileNotFoundError):  # the lock's holder was deleting the run
                (folder / STOP).touch()
            deadline = clock.monotonic() + _STOP_WAIT
            try:
                while store.is_live():
                    if clock.monotonic() > deadline:
                        raise Busy("another process runs this conversation, and did not stop")
                    await asyncio.sleep(_TICK / 5)
            finally:
                (folder / STOP).unlink(missing_ok=True)

    async def forget(self, folder: Path) -> None:
        """Close an idle conversation now."""
        if kept := self._idle.pop(folder, None):
            await kept.conversation.aclose()

    async def close(self, grace: float = 0) -> None:
        """Refuse new turns, give those that run `grace` seconds, and interrupt the rest."""
        self.draining = True
        try:
            if grace and self._turns:
                await asyncio.wait(self._turns.values(), timeout=grace)
        finally:
            await uninterrupted(self._close())

    async def _close(self) -> None:
        if tasks := list(self._turns.values()):
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
        for folder in list(self._idle):
            self._evict(folder)
        if self._timer:
            self._timer.cancel()
            self._timer = None
        await asyncio.gather(*self._closing)

    async def _launch(self, folder: Path, owner: str, work: Callable[[Turn], Work]) -> Turn:
        if folder in self.running:
            raise Busy(_BUSY)
        if self.draining:
            raise Overloaded("this process is shutting down; try again")
        if len(self.running) >= self._max_running:
            raise Overloaded(f"{self._max_running:,} turns are running, the limit; try again")

        def ended(_: object) -> None:
            del self.running[folder], self._turns[turn]
            self.by_owner[owner] -= 1
            if not self.by_owner[owner]:
                del self.by_owner[owner]

        turn: Turn = Turn()
        self.running[folder], self._turns[turn] = turn, turn.start(work(turn))
        self._turns[turn].add_done_callback(ended)
        self.by_owner[owner] += 1
        self._timer = self._timer or asyncio.get_running_loop().call_later(_TICK, self._tick)
        if not await turn.accepted():
            raise turn.error or Overloaded("this process is shutting down; try again")
        return turn

    @asynccontextmanager
    async def _converse(
        self, folder: Path, turn: Turn, open_: Open, plan: Plan, reopen: bool
    ) -> AsyncIterator[tuple[RunState, Sequence[Run]]]:
        kept = self._idle.pop(folder, None)
        if kept and (reopen or not kept.conversation.reclaim()):
            await kept.conversation.aclose()
            kept = None
        earlier = kept.turn if kept else None
        kept = kept or await _open(folder, turn, open_)
        kept.turn, state = turn, kept.conversation.state
        seq = state.seq
        try:
            yield state, plan(kept.conversation)
        finally:
            if state.seq == seq and not earlier:  # refused, or there was nothing to do
                await kept.conversation.aclose()
            else:
                kept.turn = earlier if state.seq == seq and earlier else turn
                kept.idle_since, self._idle[folder] = clock.monotonic(), kept
                kept.conversation.release()
                if len(self._idle) > self._max_idle:
                    self._evict(next(iter(self._idle)))

    def _evict(self, folder: Path) -> None:
        task = asyncio.create_task(self._idle.pop(folder).conversation.aclose())
        self._closing.add(task)
        task.add_done_callback(self._closing.discard)

    def _tick(self) -> None:
        for folder, turn in self.running.items():
            if os.access(f"{folder}/{STOP}", os.F_OK):  # cheaper than `Path.exists`
                (folder / STOP).unlink(missing_ok=True)
                turn.cancel()
        expired = clock.monotonic() - self._idle_seconds
        for folder in [folder for folder, kept in self._idle.items() if kept.idle_since <= expired]:
            self._evict(folder)
        active = self.running or self._idle
        wait = _TICK * min(8, 1 + len(self.running) // 50)  # a tick costs a system call a turn
        self._timer = asyncio.get_running_loop().call_later(wait, self._tick) if active else None


async def _open(folder: Path, turn: Turn, open_: Open) -> _Kept:
    """Open a run's conversation and take its lock, without blocking on one that is held."""
    store, kept = RunStore(folder), _Kept(turn)
    if store.is_live():
        await asyncio.sleep(0.02)  # another process that only looks holds it for an instant
        if store.is_live():
            raise Busy(_BUSY)
    begun = has_run(folder)
    try:
        kept.conversation = await resolved(open_(folder if begun else None, kept.hear))
        seq = kept.conversation.state.seq  # takes the lock
    except UsageError as error:
        # Another process was faster, to start it or to delete it.
        if isinstance(error, Busy) or was_deleted(folder, error) or has_run(folder) != begun:
            raise Busy(_BUSY) from None
        raise
    if begun and not seq:  # it was deleted just before the lock was taken
        await kept.conversation.aclose()
        raise Busy(_BUSY)
    return kept


def has_run(folder: Path) -> bool:
    """Whether the folder holds a run that has begun. Another process may be deleting it."""
    try:
        return has_begun(RunStore(folder))
    except JournalError as error:
        if was_deleted(folder, error):
            return False
        raise


def was_deleted(folder: Path, error: Exception) -> bool:
    """Whether the error is that the folder or its journal is gone. A missing blob is damage."""
    cause = error.__cause__
    missing = Path(cause.filename or "") if isinstance(cause, FileNotFoundError) else None
    return bool(missing and folder in (missing, missing.parent))
