"""A session's events, each with the position from which a client can ask for the rest."""

import asyncio
import re
from collections.abc import AsyncIterator
from itertools import islice
from typing import NamedTuple

from depute.core.errors import UsageError
from depute.core.events import Event
from depute.journal.reader import JournalReader

Position = tuple[int, int]
"""The `seq` of the last journaled event, and how many deltas have come since."""

_BATCH = 500


class Update(NamedTuple):
    """An event of a session. Keep the last `cursor`, and give it to `Session.attach`.

    Attributes:
        event: The event, as the journal has it, or a piece of streamed text.
        position: Internal: the cursor as numbers.
    """

    event: Event
    position: Position

    @property
    def cursor(self) -> str:
        """Text that names this place in the session, in any worker."""
        return "{}.{}".format(*self.position)


def position_of(cursor: str) -> Position:
    if not cursor:
        return 0, 0
    if not (found := re.fullmatch(r"(\d{1,12})\.(\d{1,12})", cursor)):
        raise UsageError(f"{cursor[:40]!r} is not the cursor of an update")
    return int(found[1]), int(found[2])


async def read_updates(
    reader: JournalReader, after: int, until: int | None = None
) -> AsyncIterator[list[Update]]:
    """The journaled events with a `seq` in that range, in batches, between which others run."""
    while events := list(
        islice(reader, _BATCH if until is None else max(0, min(_BATCH, until - reader.seq)))
    ):
        if batch := [Update(event, (event.seq, 0)) for event in events if event.seq > after]:
            yield batch
        await asyncio.sleep(0)
