"""Put a map's rows back in the input's order, write them, and report the count so far."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import islice
from typing import Self

from depute.core import clock
from depute.core.context import Context
from depute.core.errors import UsageError
from depute.mapping.answering import Answered, Answerer
from depute.mapping.earlier import EarlierRows
from depute.mapping.items import Item, Items
from depute.mapping.output import Row, Table
from depute.mapping.records import LONGEST_TEXT, ItemsCounted, Record, encode_batch
from depute.runtime import current_run

_SECONDS_BETWEEN_COUNTS = 1.0
_LARGEST_BATCH = 2000


@dataclass(frozen=True, slots=True)
class MapSummary:
    """A map's answer: how many `items` there were, and how many were `split` for being long.

    Attributes:
        completed, failed: How many items got an answer, and how many did not.
    """

    items: int
    completed: int
    failed: int
    split: int


class Collector:
    """Takes rows in any order, and writes them in the input's.

    The file never loses a row to a resume, however that ends. A row reaches it only once the run
    has its record, and a resume replaces it only after passing the last earlier row. If the run
    stops early, each item left gets its earlier row, or else is `pending`.
    """

    def __init__(
        self,
        ctx: Context,
        items: Items,
        answerer: Answerer,
        table: Table | None,
        on_row: Callable[[Row], object] | None,
    ) -> None:
        self._ctx, self._items, self._table, self._on_row = ctx, items, table, on_row
        self._answerer, run = answerer, current_run()
        self._earlier = EarlierRows(run, answerer.key) if run else None
        self._catch_up = self._earlier.extent(items) if self._earlier and table else 0
        self._early: dict[int, Row] = {}
        self._written = self._done = self._failed = self._split = 0
        self._next_count = 0.0
        self._records: list[Record] = []
        self._counting: asyncio.Task[None] | None = None
        self._unwritable: UsageError | None = None

    @property
    def summary(self) -> MapSummary:
        completed = self._done - self._failed
        return MapSummary(len(self._items), completed, self._failed, self._split)

    def add(self, index: int, answered: Answered) -> None:
        if self._unwritable:
            raise self._unwritable
        row, text, agents, key = answered
        kept = self._ctx.keep(text.encode()) if row.quotes and len(text) > LONGEST_TEXT else ""
        self._record(Record.of(index, row, text, agents, key, kept))
        self._early[index] = row
        self._split += row.parts > 1
        while ready := self._early.pop(self._written, None):
            self._write(ready)
        if index == 0 or clock.monotonic() >= self._next_count:
            self._count_and_flush()
        elif not self._counting:
            self._counting = asyncio.create_task(self._count_when_due())

    def _record(self, record: Record) -> None:
        if len(self._records) >= _LARGEST_BATCH:
            self._count()
        self._records.append(record)
        self._done += record.status != "pending"
        self._failed += record.status not in ("pending", "completed")

    async def _count_when_due(self) -> None:
        """The next row may be minutes away, and those before it should not wait for it."""
        await asyncio.sleep(self._next_count - clock.monotonic())
        self._counting = None
        with suppress(OSError, UsageError):  # the next row raises it
            if self._records:
                self._count_and_flush()

    def _count_and_flush(self) -> None:
        self._count()
        if self._table and self._written >= self._catch_up:
            with self._writing():
                self._table.flush()

    def _write(self, row: Row) -> None:
        self._written += 1
        if self._table:
            self._table.add(row)
        if self._on_row:
            self._on_row(row)

    def _count(self) -> None:
        self._next_count = clock.monotonic() + _SECONDS_BETWEEN_COUNTS
        rows = self._ctx.keep(encode_batch(self._records)) if self._records else ""
        self._records = []
        count = ItemsCounted(
            items=len(self._items), done=self._done, failed=self._failed, rows=rows
        )
        if run := current_run():
            count.calls, count.usage = run.model_calls, run.usage
        self._ctx.emit(count)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if not self._table:
                raise
            problem = f"cannot write {self._table.path}: {error.strerror}"
            self._unwritable = UsageError(f"{problem}; fix that, then resume the run")
            raise self._unwritable from error

    def _left_over(self, index: int, item: Item) -> Row:
        """The row of an item that this pass did not finish."""
        if earlier := self._earlier and self._earlier.find(item):
            self._record(earlier._replace(place=index, id=item.id))
            return self._answerer.typed(replace(earlier.row(), id=item.id))
        self._record(Record.of(index, row := Row(item.id, "pending"), item.text))
        return row

    async def __aenter__(self) -> Self:
        self._count()
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._counting:
            self._counting.cancel()
        with self._writing():
            try:
                left = islice(enumerate(self._items), self._written, None)
                for index, item in left if self._done and self._done < len(self._items) else ():
                    row = self._early.pop(index, None)
                    self._write(row or self._left_over(index, item))
            finally:
                if self._table:
                    await self._table.close()
        self._count()
        if self._unwritable:
            raise self._unwritable
