"""Who makes a request, and how much they may ask."""

from dataclasses import KW_ONLY, dataclass, field, fields
from typing import Any

from depute.core import clock
from depute.core.errors import UsageError
from depute.core.limits import Limits


@dataclass(frozen=True, slots=True)
class Quota:
    """What one user may ask of one process.

    Attributes:
        running: The most of their sessions that run a turn at once.
        requests_per_minute: Their rate of requests. A minute's worth may come at once.
        body_bytes: The largest request, with any history and pictures in it.
    """

    running: int = 4
    requests_per_minute: int = 120
    body_bytes: int = 4 * 2**20

    def __post_init__(self) -> None:
        for each in fields(self):
            if not (value := getattr(self, each.name)) > 0:
                raise UsageError(f"a quota's {each.name} must be above 0, not {value}")


@dataclass(frozen=True, slots=True)
class User:
    """The user that a request comes from, as your application has authenticated them.

    Attributes:
        id: Their sessions belong to this id, so it must never pass to another person.
        deps: What tools read as `ctx.deps` in the turn that this request starts.
        limits: For that turn alone.
        quota: Their limits on running turns, requests a minute and a request's size.
        may_approve: Whether they may approve calls. If not, they can still deny one, and answer
            questions; your staff approve with `Session.resume`.
    """

    id: str
    _: KW_ONLY
    deps: Any = field(default=None, repr=False)
    limits: Limits | None = None
    quota: Quota = Quota()
    may_approve: bool = True

    def __post_init__(self) -> None:
        if not isinstance(self.id, str):
            raise TypeError(f"a user's id must be a str, not {type(self.id).__name__}")
        if not isinstance(self.limits, Limits | None):
            raise TypeError(f"a user's limits must be Limits, not {type(self.limits).__name__}")


class Rates:
    """A token bucket for each user who has made a request in the last minute."""

    def __init__(self) -> None:
        self._full_at: dict[str, float] = {}  # the user who asked longest ago first

    def wait(self, user: User) -> float:
        """Count a request, or return the seconds until there is room for one."""
        now, cost = clock.monotonic(), 60 / user.quota.requests_per_minute
        while self._full_at and self._full_at[oldest := next(iter(self._full_at))] <= now:
            del self._full_at[oldest]
        full_at = max(self._full_at.get(user.id, now), now) + cost
        if (wait := full_at - now - 60) > 1e-6:
            return wait
        self._full_at.pop(user.id, None)
        self._full_at[user.id] = full_at
        return 0
