"""Budgets of calls, tokens and money, nested as agents nest."""

import asyncio
import heapq
import itertools
from collections.abc import Callable
from typing import NamedTuple

from depute.core.errors import LimitReached, Paused, UsageError
from depute.core.limits import Limits
from depute.core.messages import Usage
from depute.core.model import Model
from depute.core.semaphore import Priority


class Amount(NamedTuple):
    calls: int = 0
    tokens: int = 0
    cost: float = 0.0

    def plus(self, other: "Amount", times: int = 1) -> "Amount":
        return Amount(
            self[0] + times * other[0], self[1] + times * other[1], self[2] + times * other[2]
        )


NOTHING = Amount()
ONE_CALL = Amount(calls=1)

Retry = Callable[[bool], "Level | None"]
"""Tries again to reserve a request that waits; with `True`, for the last time.

It returns the level that still lacks room, or `None` once the wait is over.
"""

_ARRIVALS = itertools.count()


class Level:
    """One limit in a chain of nested budgets, and what counts against it.

    Attributes:
        taken: What is spent or reserved.
        active: How many agents under it are running or have a request in flight. Only those can
            give room back, so with none a request that does not fit never will.
        exhausted: Why it refused a request. From then on it pays only for final answers.
        queue: The requests that wait for room in it, as a heap.
    """

    def __init__(self, limits: Limits, owner: str, *, pauses: bool = False) -> None:
        self.limits, self.owner, self.pauses = limits, owner, pauses
        self.taken = NOTHING
        self.active = 0
        self.exhausted = self.lacking = ""
        self.queue: list[tuple[Priority, int, Retry]] = []

    def lacks(self, amount: Amount) -> str:
        """The limit that `amount` more would exceed, in words, if there is one."""
        calls, tokens, cost = self.taken.plus(amount)
        limits = self.limits
        if limits.calls and amount.calls > 0 and calls > limits.calls:
            return f"{limits.calls:,} model calls"
        if limits.tokens and tokens > limits.tokens:
            return f"{limits.tokens:,} tokens"
        return f"${limits.cost:g}" if limits.cost and cost > limits.cost else ""

    def refusal(self) -> BaseException:
        return Paused() if self.pauses else LimitReached(self.exhausted)


class Waiters:
    """The requests that wait for room anywhere under one outermost budget."""

    def __init__(self) -> None:
        self._levels: dict[Level, None] = {}
        self._scheduled: asyncio.AbstractEventLoop | None = None

    def add(self, level: Level, priority: Priority, retry: Retry) -> None:
        heapq.heappush(level.queue, (priority, next(_ARRIVALS), retry))
        self._levels[level] = None
        self.changed()

    def changed(self) -> None:
        """Serve the queues once the current callback has made all its changes."""
        if self._levels and self._scheduled is not (loop := asyncio.get_running_loop()):
            self._scheduled = loop
            loop.call_soon(self._serve)

    def _serve(self) -> None:
        self._scheduled = None
        for level in list(self._levels):
            while level.queue and self._retry(level, last_try=False):
                pass
        for level in list(self._levels):
            while level.queue and not level.active:
                self._retry(level, last_try=True)
            if not level.queue:
                del self._levels[level]

    def _retry(self, level: Level, *, last_try: bool) -> bool:
        """Try the first request in the level's queue. Returns whether it left the queue."""
        priority, _, retry = level.queue[0]
        if (short := retry(last_try)) is level:
            return False
        heapq.heappop(level.queue)
        if short:
            self.add(short, priority, retry)
        return True


class Budget:
    """Calls, tokens and money that several runs share: pass one as `budget=` to each."""

    def __init__(self, limits: Limits) -> None:
        self._chain: tuple[Level, ...] = (Level(limits, "the shared budget"),)
        self._waiters = Waiters()

    @property
    def exhausted(self) -> str:
        """Why it refused a request, if it has. From then on it pays only for final answers."""
        return self._chain[0].exhausted

    @exhausted.setter
    def exhausted(self, reason: str) -> None:
        self._chain[0].exhausted = reason


class NestedBudget(Budget):
    """The budget of a run, a subtree or an evaluation: what it spends, those above it spend too.

    One that `pauses` never changes what a run does: where another would shorten a reply or ask for
    a final answer, it leaves the run to be resumed.

    Attributes:
        levels: Its own level, and then those above it.
        priced: Whether any of them limits money; `metered`, money or tokens.
    """

    def __init__(
        self, limits: Limits, owner: str, above: Budget | None = None, *, pauses: bool = False
    ) -> None:
        own = Level(limits, owner, pauses=pauses)
        self.owner = owner
        self.levels = self._chain = (own, *(above._chain if above else ()))
        self.waiters = self._waiters = above._waiters if above else Waiters()
        self.priced = any(level.limits.cost for level in self.levels)
        self.metered = self.priced or any(level.limits.tokens for level in self.levels)

    def charge(self, calls: int, usage: Usage) -> None:
        """Count, at this level alone, what was spent before the budget was made."""
        own = self.levels[0]
        own.taken = own.taken.plus(Amount(calls, usage.tokens, usage.cost))

    def renew_calls(self) -> None:
        """Count calls from nothing again, at this level alone."""
        own = self.levels[0]
        own.taken, own.exhausted = own.taken._replace(calls=0), ""

    def check_price(self, model: Model) -> None:
        if self.priced and model.price(Usage(1, 1)) is None:
            raise UsageError(
                f"no price is known for {model.name}, so a limit on money cannot hold; "
                "give one with price= (for --model, --price IN,OUT), or limit tokens instead"
            )

    def short_of(self, amount: Amount) -> Level | None:
        """The innermost level that has no room for `amount`."""
        for level in self.levels:
            if level.lacks(amount):
                return level
        return None

    def take(self, amount: Amount, active: int) -> None:
        for level in self.levels:
            if amount is not NOTHING:
                level.taken = level.taken.plus(amount)
            level.active += active
        self.waiters.changed()
