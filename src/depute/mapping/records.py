"""Keep a map's rows with its run, so that the viewer can show them without the items or the code.

Rows are stored in batches, each a blob that an `ItemsCounted` names. They stay out of the events
themselves, because a running agent's events are held in memory.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from pydantic_core import from_json

from depute.core.events import ROOT, Event
from depute.core.messages import Json, Usage, as_text
from depute.journal.state import RunState
from depute.mapping.output import Row
from depute.mapping.quotes import Quote

ROWS_FORMAT = 1
LONGEST_TEXT = 2000
"""How much of an item's text its record holds."""


class MapStarted(Event):
    """A pass over the items begins: the first, or that of a resume or a fork.

    Attributes:
        format: That of the batches which follow.
        fields: The answer's. `with_quotes` are those whose evidence the output file has too.
    """

    format: int
    items: int
    fields: tuple[str, ...]
    with_quotes: tuple[str, ...] = ()


class ItemsCounted(Event):
    """How far a map has come. `done` includes those that `failed`.

    Attributes:
        items: How many the map has in all.
        usage: What the run has paid so far, over `calls` requests.
        rows: Internal: the blob that holds the rows since the last count, if there are any.
    """

    items: int
    done: int = 0
    failed: int = 0
    calls: int = 0
    usage: Usage = Usage()
    rows: str = ""


class Record(NamedTuple):
    """A row as it is stored. A later record for the same `place` in the input replaces it.

    Attributes:
        quotes: For each quoted field, the arguments of its `Quote`.
        agent: The path of the last agent that worked on it.
        text: The start of the item, which has `size` characters.
        kept: The blob with all of a longer item, if quotes point into it.
        key: A hash of the item and the job, by which a resume knows the row; empty if `pending`.
        others: The paths of the agents before the last, such as those of its parts.
    """

    place: int
    id: str | int
    status: str
    error: str
    fields: dict[str, Json]
    quotes: dict[str, tuple[str, int, int, int]]
    agent: str
    text: str
    size: int
    kept: str
    key: str = ""
    others: Sequence[str] = ()

    @classmethod
    def of(
        cls,
        place: int,
        row: Row,
        text: str,
        agents: Sequence[str] = (),
        key: str = "",
        kept: str = "",
    ) -> "Record":
        quotes = {name: (q.text, q.line, q.start, q.end) for name, q in row.quotes.items()}
        outcome = (row.id, row.status, row.error, dict(row.fields), quotes)
        *others, agent = agents or [""]
        return cls(place, *outcome, agent, text[:LONGEST_TEXT], len(text), kept, key, others)

    def row(self) -> Row:
        quotes = {name: Quote(*quote) for name, quote in self.quotes.items()}
        return Row(self.id, self.status, None, self.error, self.fields, quotes)


def encode_batch(records: list[Record]) -> bytes:
    return as_text(records).encode()


def decode_batch(data: bytes) -> list[Record]:
    return [Record(*each) for each in from_json(data)]


def batches_of(run: RunState, after: int = 0) -> list[str]:
    """The blobs with the rows of every pass, oldest first, from the events past number `after`."""
    stored = (event.to_dict() for event in run.past_events(ROOT) if event.seq > after)
    return [e["rows"] for e in stored if e["type"] == ItemsCounted.type and e.get("rows")]


def item_ids(run: RunState, paths: Iterable[str]) -> dict[str, str | int]:
    """The id of the item that each of these agents worked on, however far down it is."""
    tops = {path: "/".join(path.split("/")[:2]) for path in paths}
    wanted, ids = set(tops.values()), {}
    for batch in batches_of(run):
        for record in decode_batch(run.store.read_blob(batch)):
            ids.update({top: record.id for top in (record.agent, *record.others) if top in wanted})
    return {path: ids[top] for path, top in tops.items() if top in ids}
