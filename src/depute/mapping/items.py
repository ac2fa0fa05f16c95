"""Read a map's items: the rows of a dataset, the lines of a text, or the files of a folder."""

import logging
import marshal
import os
import tempfile
import weakref
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache, lru_cache, partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from depute.core.errors import UsageError
from depute.core.messages import as_text, well_formed
from depute.core.values import plain
from depute.documents.reading import load
from depute.documents.text import decode
from depute.evals.rows import Row, column_key, named_rows
from depute.journal.folders import StrPath, home
from depute.journal.store import RunStore
from depute.research.index.files import walk

logger = logging.getLogger("depute")

_TABLES = ".csv .tsv .json .jsonl .ndjson .parquet .xlsx .xlsm .xls .xlsb .ods".split()  # noqa: SIM905
_BATCH = 500


class Item(NamedTuple):
    """What the model is to see, as `text` or as a `file`; or else the `problem` with it."""

    id: str | int
    text: str = ""
    file: str = ""
    problem: str = ""


class Items:
    """All the items, counted and checked. They wait in a temporary file, and not in memory.

    Attributes:
        size: The characters of all their texts. Files are read later, and count as none.
        files: How many are files.
        problems: How many cannot be sent.
    """

    def __init__(self, items: Iterable[Item]) -> None:
        self.size = self.files = self.problems = self._count = 0
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._batches: list[tuple[int, int]] = []
        waiting = iter(items)
        while batch := list(islice(waiting, _BATCH)):
            data = marshal.dumps(list(map(tuple, batch)))
            self._batches.append((self._file.tell(), self._file.write(data)))
            self._count += len(batch)
            _, texts, files, problems = zip(*batch, strict=True)
            self.size += sum(map(len, texts))
            self.files += len(batch) - files.count("")
            self.problems += len(batch) - problems.count("")

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Item]:
        for start, size in self._batches:
            self._file.seek(start)
            yield from map(Item._make, marshal.loads(self._file.read(size)))


def read_items(
    source: StrPath | Iterable[Any],
    columns: Sequence[str] = (),
    id_column: str | None = None,
    skip: Collection[Path] = (),
    keys: Collection[str] | None = None,
) -> Items:
    """The items of a file, a folder or a collection.

    Args:
        skip: Files that the map writes. The folders of runs are left out too.
        keys: Makes each row a JSON object of these columns or, if it is empty, of those shown.
    """
    of_rows = partial(_of_rows, columns=columns, id_column=id_column, keys=keys)
    if not isinstance(source, str | os.PathLike):
        name, found = "the list", of_rows(_given_rows(source), "the list")
    elif (path := Path(source).expanduser()).is_dir():
        if columns or id_column:
            raise UsageError(f"{path} is a folder, so its items are files, which have no columns")
        name, found = str(path), _files(path, skip)
    else:
        name = str(path)
        found = of_rows(_rows(path, [*columns, *filter(None, [id_column])]), name)
    if not len(items := Items(found)):
        raise UsageError(f"{name} has no items")
    if items.problems == len(items):
        raise UsageError(f"no item of {name} can be used; the first: {next(iter(items)).problem}")
    return items


def _files(folder: Path, skip: Collection[Path]) -> Iterator[Item]:
    problems: list[str] = []
    skipped = {path.resolve() for path in skip}

    @cache
    def in_a_run(place: Path) -> bool:
        return place != folder and (RunStore(place).exists() or in_a_run(place.parent))

    for file in walk([folder], home(), problems):
        if not (file.resolve() in skipped or in_a_run(file.parent)):
            problem = "" if file.is_file() else "it is a broken link, a pipe or a device"
            yield Item(well_formed(file.relative_to(folder).as_posix()), "", str(file), problem)
    if problems:
        raise UsageError(problems[0])


def _rows(path: Path, named: Sequence[str]) -> Iterator[Row]:
    if path.suffix.lower() in _TABLES:
        return named_rows(path, set(map(column_key, named)))
    data = load(path)
    if path.suffix.lower() != ".txt":
        raise UsageError(
            f"cannot take items from {path}: give a folder, a .txt file with an item on each line, "
            "or a .csv, .tsv, .json, .jsonl, .parquet or .xlsx file"
        )
    lines = enumerate(decode(data, str(path)).split("\n"), 1)
    return (Row(f"line {n}", {"id": n, "text": line}) for n, line in lines if line.strip())


def _given_rows(values: Iterable[Any]) -> Iterator[Row]:
    for number, value in enumerate(map(plain, values), 1):
        fields = value if isinstance(value, Mapping) else {"text": value}
        yield Row(f"item {number}", dict(fields))


def _of_rows(
    rows: Iterator[Row],
    source: str,
    columns: Sequence[str],
    id_column: str | None,
    keys: Collection[str] | None,
) -> Iterator[Item]:
    unseen = dict.fromkeys((*columns, *filter(None, [id_column])))
    known: dict[str, None] = {}

    @lru_cache(256)
    def layout(names: tuple[str, ...]) -> tuple[str, list[str], list[str], bool]:
        """What follows from a row's columns, which are mostly those of the row before."""
        known.update(dict.fromkeys(names if unseen else ()))
        for given in [given for given in unseen if _column(given, names) in names]:
            del unseen[given]
        id_name = _column(id_column or "id", names)
        chosen = [_column(given, names) for given in columns]
        shown = chosen or [each for each in names if each and each != id_name] or [id_name]
        return id_name, chosen, shown, len(chosen) == 1 or shown == [_column("text", names)]

    for number, (place, fields, problem) in enumerate(rows, 1):
        id_name, chosen, shown, is_plain = layout(tuple(fields))
        name = fields.get(id_name)
        if type(name) is not int:
            name = number if name in (None, "") else well_formed(as_text(name))
        if problem and not fields:
            yield Item(name, problem=f"{place}: {problem}")
            continue
        text = _plain(fields.get(shown[0])) if is_plain else _labelled(fields, shown)
        if text and keys is not None:
            text = _object(fields, keys or shown, chosen)
        yield Item(name, text, "", "" if text else f"{place}: it is empty")
    if unseen and known:
        names = ", ".join(filter(None, known))
        raise UsageError(f"{source} has no column {next(iter(unseen))!r}; it has {names}")


def _column(name: str, fields: Collection[str]) -> str:
    """The row's own spelling of a column's name, which may differ in case and punctuation."""
    if name in fields or not (key := column_key(name)):
        return name
    return next((each for each in fields if column_key(each) == key), name)


def _plain(value: Any) -> str:
    text = "" if value is None else as_text(value)
    return "" if text.isspace() else well_formed(text)


def _object(fields: Mapping[str, Any], keys: Collection[str], chosen: Sequence[str]) -> str:
    """An empty cell is left out, so that the field's default holds."""
    allowed = {name: fields.get(name) for name in chosen} or fields
    cells = ((key, allowed.get(_column(key, allowed))) for key in keys)
    return well_formed(as_text({key: cell for key, cell in cells if _plain(cell)}))


def _labelled(fields: Mapping[str, Any], names: Sequence[str]) -> str:
    cells = ((name, _plain(fields.get(name))) for name in names)
    return well_formed("\n".join(f"{name}: {text}" for name, text in cells if text))
