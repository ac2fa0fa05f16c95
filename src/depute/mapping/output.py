"""Write a map's rows to CSV, JSON Lines or XLSX, in the input's order and as they are ready."""

import asyncio
import csv
import io
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

from depute.core import clock
from depute.core.errors import UsageError, needs_extra
from depute.core.files import atomic_write
from depute.core.messages import Json, as_text
from depute.evals.exports import FORMULA
from depute.mapping.quotes import Quote

_MOST_SHEET_ROWS = 1_048_575
_LONGEST_CELL = 32_767
_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


@dataclass(frozen=True, slots=True)
class Row:
    """The outcome of one item.

    Attributes:
        id: The item's id.
        status: `completed`, `failed`, `limited` or `cancelled`; `pending` if the run stopped first.
        answer: An instance of the schema, or `None` unless it completed. `fields` is it as JSON.
        error: Why it did not complete.
        quotes: The evidence of its quoted fields.
        parts: How many parts a long item was read in.
    """

    id: str | int
    status: str
    answer: Any = None
    error: str = ""
    fields: Mapping[str, Json] = field(default_factory=dict)
    quotes: Mapping[str, Quote] = field(default_factory=dict)
    parts: int = 1


class Columns:
    """The output's columns: `id`, the answer's fields with any quotes, `status` and `error`."""

    def __init__(self, fields: Iterable[str], with_quotes: Iterable[str]) -> None:
        self._fields, self._quoted = list(fields), list(with_quotes)
        quotes = [f"{name}_{part}" for name in self._quoted for part in ("quote", "line")]
        own = {"id", "status", "error", *quotes}
        renamed = [f"answer_{name}" if name in own else name for name in self._fields]
        self.names = ["id", *renamed, *quotes, "status", "error"]

    def cells(self, row: Row) -> list[Json]:
        cells = [row.id, *map(row.fields.get, self._fields)]
        for quote in map(row.quotes.get, self._quoted):
            cells += (quote.text, quote.line) if quote else (None, None)
        return [*cells, row.status, row.error]


class Table:
    """An output file. Nothing that is there is replaced until rows are flushed, or it is closed."""

    def __init__(self, path: Path, columns: Columns) -> None:
        self.path, self.columns = path, columns

    def add(self, row: Row) -> None:
        raise NotImplementedError

    def flush(self) -> None:
        """Let readers see the rows so far."""

    async def close(self) -> None:
        raise NotImplementedError


class _Lines(Table):
    encoding = "utf-8"
    _file: IO[str] | None = None

    def __init__(self, path: Path, columns: Columns) -> None:
        super().__init__(path, columns)
        self._waiting: list[str] = []

    def add(self, row: Row) -> None:
        self._waiting.append(self._line(self.columns.cells(row)))

    def _header(self) -> str:
        return ""

    def _line(self, cells: Sequence[Json]) -> str:
        return f"{as_text(dict(zip(self.columns.names, cells, strict=True)))}\n"

    def flush(self) -> None:
        if not self._waiting:
            return
        if not self._file:
            self._file = self.path.open("w", encoding=self.encoding, newline="")
            self._file.write(self._header())
        text, self._waiting = "".join(self._waiting), []
        self._file.write(text)
        self._file.flush()

    async def close(self) -> None:
        try:
            self.flush()
        finally:
            if self._file:
                self._file.close()


class _Csv(_Lines):
    encoding = "utf-8-sig"  # without the byte order mark, Excel takes UTF-8 for its own code page

    def _header(self) -> str:
        return self._line(self.columns.names)

    def _line(self, cells: Sequence[Json]) -> str:
        csv.writer(line := io.StringIO(), quoting=csv.QUOTE_NONNUMERIC).writerow(
            map(_csv_cell, cells)
        )
        return line.getvalue()


def _csv_cell(value: Json) -> Json:
    if value is None or type(value) in (int, float):
        return value
    text = as_text(value)
    # A number that came as text, such as a `Decimal`, is no formula.
    return f"'{text}" if FORMULA.match(text) and not re.fullmatch(r"-\d+(\.\d+)?", text) else text


class _Workbook(Table):
    """A workbook cannot be appended to, so it is written anew now and then, in a thread."""

    def __init__(self, path: Path, columns: Columns) -> None:
        super().__init__(path, columns)
        self._rows: list[str] = []
        self._saving: asyncio.Task[None] | None = None
        self._flushed, self._saved, self._due = 0, 0, 0.0

    def add(self, row: Row) -> None:
        self._rows.append(as_text(self.columns.cells(row)))

    def flush(self) -> None:
        self._flushed = len(self._rows)
        if self._rows and (not self._saving or self._saving.done()):
            self._saving = asyncio.create_task(self._save_when_due())

    async def _save_when_due(self) -> None:
        while self._saved < self._flushed:
            await asyncio.sleep(self._due - clock.monotonic())
            began, self._saved = clock.monotonic(), self._flushed
            self._writing = asyncio.create_task(asyncio.to_thread(self._try_to_save, self._saved))
            await asyncio.shield(self._writing)
            self._due = clock.monotonic() + max(2, 20 * (clock.monotonic() - began))

    _writing: asyncio.Task[None] | None = None

    def _try_to_save(self, count: int) -> None:
        with suppress(OSError):  # on Windows, while it is open in Excel; the last save reports it
            self._save(count)

    async def close(self) -> None:
        if self._saving:
            self._saving.cancel()
        if self._writing:
            await self._writing
        if self._rows:
            self._save(len(self._rows))

    def _save(self, count: int) -> None:
        from openpyxl import Workbook
        from openpyxl.cell import WriteOnlyCell

        book = Workbook(write_only=True)
        sheet = book.create_sheet("Results")
        sheet.freeze_panes = "A2"

        def cell(value: Json) -> Any:
            if value in (None, "") or (isinstance(value, int | float) and _fits_a_cell(value)):
                return None if value == "" else value
            made = WriteOnlyCell(sheet, _sheet_text(as_text(value)))
            made.data_type = "s"  # even if it begins with "=", or reads "#N/A"
            return made

        sheet.append([cell(name) for name in self.columns.names])
        for cells in self._rows[:count]:
            sheet.append([cell(value) for value in json.loads(cells)])
        with atomic_write(self.path) as file:
            book.save(file)


def _fits_a_cell(number: float) -> bool:
    """A spreadsheet keeps 15 digits, so a longer whole number, such as an id, goes as text."""
    return isinstance(number, float) or abs(number) < 10**15


def _sheet_text(text: str) -> str:
    escaped = _NOT_IN_XML.sub(lambda found: f"_x{ord(found[0]):04X}_", text)
    if len(escaped) <= _LONGEST_CELL:
        return escaped
    note = f" [cut: a cell cannot hold all {len(text):,} characters; .csv and .jsonl can]"
    return escaped[: _LONGEST_CELL - len(note)] + note


_FORMATS: dict[str, type[Table]] = {".csv": _Csv, ".jsonl": _Lines, ".xlsx": _Workbook}


def check_output(path: Path, rows: int) -> None:
    """Raise `UsageError` now for whatever would keep the rows from being written later."""
    if (kind := _FORMATS.get(path.suffix.lower())) is None:
        raise UsageError(f"cannot write {path.name}: the output must be .csv, .jsonl or .xlsx")
    if kind is _Workbook:
        with needs_extra("docs", "writing XLSX"):
            import openpyxl  # noqa: F401
        if rows > _MOST_SHEET_ROWS:
            raise UsageError(f"a sheet cannot hold {rows:,} rows; write .csv or .jsonl instead")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        existed = path.exists()
        path.open("a").close()
        if not existed:
            path.unlink()
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from error


def open_table(path: Path, columns: Columns) -> Table:
    return _FORMATS[path.suffix.lower()](path, columns)
