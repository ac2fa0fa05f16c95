"""The rows that a map finished before this resume, which a stop must not take from its output."""

from collections.abc import Callable, Iterator
from functools import cached_property

from depute.journal.state import RunState
from depute.mapping.items import Item, Items
from depute.mapping.records import Record, batches_of, decode_batch


class EarlierRows:
    """Finds an item's earlier record by its key, so an item or a job that has changed has none."""

    def __init__(self, run: RunState, key_of: Callable[[Item], str]) -> None:
        self._store, self._key_of = run.store, key_of
        self._batches = batches_of(run, after=run.fork.seq if run.fork else 0)
        self._keys: set[str] = set()
        self._ids: set[str | int] = set()
        for record in self._finished():
            self._keys.add(record.key)
            self._ids.add(record.id)

    def extent(self, items: Items) -> int:
        """How many of the items it takes to include every one that has an earlier row."""
        numbered = enumerate(items if self._keys else (), 1)
        return max((number for number, item in numbered if self._may_have(item)), default=0)

    def find(self, item: Item) -> Record | None:
        if not (self._keys and self._may_have(item)):
            return None
        key = self._key_of(item)
        return self._latest.get((key, item.id)) or self._latest.get((key, None))

    def _may_have(self, item: Item) -> bool:
        """A file's key takes reading it, so its name is tried first."""
        return item.id in self._ids if item.file else self._key_of(item) in self._keys

    @cached_property
    def _latest(self) -> dict[tuple[str, str | int | None], Record]:
        """Only a stop needs whole records. The id tells apart the answers to equal items."""
        return {(r.key, name): r for r in self._finished() for name in (r.id, None)}

    def _finished(self) -> Iterator[Record]:
        for batch in self._batches:
            yield from (each for each in decode_batch(self._store.read_blob(batch)) if each.key)
