"""How long to wait before a failed request is sent again."""

import math
import random
from collections.abc import Container, Mapping

from depute.core import clock


def backoff(attempt: int, *, first: float = 0.25, longest: float = 30.0) -> float:
    """Seconds to wait after failed try number `attempt`, counted from 0.

    The wait doubles from `first` up to `longest`. Up to half is taken off at random, so that
    requests that failed together do not return together.
    """
    return min(longest, first * 2.0 ** min(attempt, 64)) * random.uniform(0.5, 1)


def waits_out_outages(options: Container[str]) -> bool:
    """Whether a run with these options does. `retries` alone replaces that wait with a count."""
    return "outage_timeout" in options or "retries" not in options


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds that a reply's headers ask the client to wait, or `None` if they do not say.

    Reads `Retry-After`, as a number or a date, and OpenAI's and Azure's `retry-after-ms`.
    """
    named = {name.lower(): value.strip() for name, value in headers.items()}
    if milliseconds := _number(named.get("retry-after-ms", "")):  # Azure sends 0 beside a wait
        return milliseconds / 1000
    value = named.get("retry-after", "")
    return _until(value) if value[:1].isalpha() else _number(value)


def _number(text: str) -> float | None:
    try:
        number = float(text)
    except ValueError:
        return None
    return max(number, 0.0) if math.isfinite(number) else None


def _until(date: str) -> float | None:
    from email.utils import mktime_tz, parsedate_tz  # slow to import, and seldom needed

    try:
        parsed = parsedate_tz(date)
        return max(mktime_tz(parsed) - clock.now(), 0.0) if parsed else None
    except (ValueError, OverflowError):
        return None
