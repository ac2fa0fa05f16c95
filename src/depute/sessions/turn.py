"""A turn that runs in the background, and that any number of clients can follow."""

import asyncio
from bisect import bisect_right
from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import replace
from itertools import zip_longest
from operator import itemgetter
from typing import Generic

from depute.core import events as ev
from depute.core.agent import Output, State
from depute.core.messages import Usage
from depute.journal.reader import JournalReader
from depute.journal.result import Result, result_of
from depute.journal.state import RunState
from depute.runtime import Run
from depute.sessions.updates import Position, Update, position_of, read_updates

Delta = ev.TextDelta | ev.ReasoningDelta
Work = AbstractAsyncContextManager[tuple[RunState, Sequence[Run]]]
"""Holds a run's lock, and gives its state and the runs to await, in order."""

KEPT_UPDATES = 20_000
"""The most updates of a turn that stay in memory. Older ones are read from the journal."""

_Entry = tuple[Position, ev.Event, str | None]
_POSITION = itemgetter(0)


class Turn(Generic[Output, State]):
    """A turn of a session. It keeps running whether or not anyone reads it or waits for it.

    `async for` gives its updates from its start, and `await turn.result()` its result.

    Attributes:
        state: The session's current state, rebuilt from its events.
        after: Internal: the position that its first update follows.
        position: That of its latest update.
        error: Internal: what it raised, if anything.
    """

    state: RunState

    def __init__(self) -> None:
        self.after: Position = (0, 0)
        self.error: Exception | None = None
        self._result: Result | None = None
        self._run: Run | None = None
        self._cancelled = self._accepted = False
        self._begun, self._ended = asyncio.Event(), asyncio.Event()
        self._waiting: list[asyncio.Future[None]] = []
        # A delta is kept as its text and the first delta of its reply, in a sixth of the memory.
        self._log: list[_Entry] = []
        self._log_after = self.position = self.after
        self._delta: Delta | None = None
        self._reply: tuple[object, ...] = ()

    @property
    def done(self) -> bool:
        """Whether the turn has stopped."""
        return self._ended.is_set()

    async def result(self) -> Result[Output, State]:
        """Wait for the turn to end. Cancelling the wait leaves the turn running."""
        await self._ended.wait()
        if self.error:
            raise self.error
        return self._result or result_of(self.state)

    def cancel(self, agent: str = ev.ROOT) -> None:
        """End the turn, or only the subtree at that path."""
        self._cancelled |= agent == ev.ROOT
        if self._run:
            self._run.cancel(agent)

    async def updates(self, after: str = "") -> AsyncIterator[Update]:
        """Its updates from its start, or after a cursor, until it ends."""
        async for batch in self.batches(position_of(after) if after else self.after):
            for update in batch:
                yield update

    def __aiter__(self) -> AsyncIterator[Update]:
        return self.updates()

    async def batches(self, after: Position) -> AsyncIterator[list[Update]]:
        """Internal: the updates after a position. Nothing is queued for a client that is slow."""
        reader: JournalReader | None = None
        while True:
            if after[0] < (until := self._log_after[0]):
                reader = reader or JournalReader(self.state.folder)
                async for batch in read_updates(reader, after[0], until):
                    yield batch
                after = (until, 0)
            elif entries := self._log[bisect_right(self._log, after, key=_POSITION) :]:
                after = entries[-1][0]
                yield _as_updates(entries)
            elif self.done:
                return
            else:
                self._waiting.append(woken := asyncio.get_running_loop().create_future())
                await woken

    def hear(self, event: ev.Event) -> None:
        """Internal: the run's listener."""
        text = None
        if isinstance(event, Delta):
            self.position = (self.position[0], self.position[1] + 1)
            if self._delta and self._reply == _reply_of(event):
                event, text = self._delta, event.text
            else:
                self._delta, self._reply = event, _reply_of(event)
        else:
            self.position = (event.seq, 0)
        self._log.append((self.position, event, text))
        if len(self._log) > KEPT_UPDATES:
            self._log_after = self._log[KEPT_UPDATES // 2 - 1][0]
            del self._log[: KEPT_UPDATES // 2]
        self._wake()

    def start(self, work: Work) -> asyncio.Task[None]:
        """Internal: run it. Cancelling the task interrupts it, so that it can be resumed."""
        task = asyncio.create_task(self._work(work))
        task.add_done_callback(self._end)
        return task

    async def accepted(self) -> bool:
        """Internal: wait until its input is in the journal, or it has ended without that."""
        await self._begun.wait()
        return self._accepted

    async def _work(self, work: Work) -> None:
        try:
            async with work as (self.state, runs):
                self.after = self._log_after = self.position = (self.state.seq, 0)
                await self._run_all(runs)
        except Exception as error:
            self.error = error

    async def _run_all(self, runs: Sequence[Run]) -> None:
        usage, calls = Usage(), 0
        for run in runs:
            self._run, self._result = run, None
            run.on_start(self._accept)
            if self._cancelled:
                run.cancel()
            result = await run
            usage, calls = usage + result.turn_usage, calls + result.turn_calls
            self._result = replace(result, turn_usage=usage, turn_calls=calls)
        self._accept()

    def _accept(self) -> None:
        self._accepted = True
        self._begun.set()

    def _end(self, _: object) -> None:
        self._run = None
        self._begun.set()
        self._ended.set()
        self._wake()

    def _wake(self) -> None:
        while self._waiting:
            if not (woken := self._waiting.pop()).done():
                woken.set_result(None)


def _as_updates(entries: list[_Entry]) -> list[Update]:
    """Pieces of one reply's text that are ready together become one delta."""
    updates, pieces = [], []
    for (at, event, text), following in zip_longest(entries, entries[1:]):
        if text is not None:
            pieces.append(text)
            if following and following[1] is event and isinstance(event, ev.TextDelta):
                continue
            event, pieces = event.model_copy(update={"text": "".join(pieces)}), []
        updates.append(Update(event, at))
    return updates


def _reply_of(delta: Delta) -> tuple[object, ...]:
    return type(delta), delta.agent, delta.step, delta.call, delta.slot
