"""How far an evaluation has come."""

from dataclasses import dataclass

from depute.core import clock
from depute.evals.attempts import Attempt
from depute.evals.spending import spent_on
from depute.runtime import NOTHING


@dataclass(frozen=True, slots=True)
class Progress:
    """Counts are of attempts, with those of earlier invocations.

    Attributes:
        done, total, failed: How many attempts are finished, are planned, and have failed.
        score: The mean so far; `None` before the first score.
        cost, tokens: What has been spent.
        seconds_left: An estimate; `None` until this invocation has finished an attempt.
    """

    done: int
    total: int
    failed: int
    score: float | None
    cost: float
    tokens: int
    seconds_left: float | None


class Meter:
    def __init__(self, total: int) -> None:
        self.total = total
        self.spent = NOTHING
        self._done = self._failed = self._scored = 0
        self._points = 0.0
        self.start_clock()

    def start_clock(self) -> None:
        """The pace is that of the attempts from now on."""
        self._since, self._before = clock.monotonic(), self._done

    def add(self, attempt: Attempt) -> None:
        self._done += 1
        self._failed += attempt.outcome == "failed"
        self._scored += attempt.score is not None
        self._points += attempt.score or 0.0
        self.spent = self.spent.plus(spent_on(attempt))

    def read(self) -> Progress:
        fresh, seconds = self._done - self._before, clock.monotonic() - self._since
        return Progress(
            done=self._done,
            total=self.total,
            failed=self._failed,
            score=self._points / self._scored if self._scored else None,
            cost=self.spent.cost,
            tokens=self.spent.tokens,
            seconds_left=(self.total - self._done) * seconds / fresh if fresh else None,
        )
