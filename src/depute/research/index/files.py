"""Find the files to index, and read each as one document or as a corpus of them."""

import json
import os
import stat
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from depute.core.messages import as_text, well_formed
from depute.documents import Unreadable, read
from depute.documents.text import decode

_CORPUS_SUFFIXES = (".jsonl", ".ndjson")
_LARGEST_CORPUS = 500_000_000
_CLUTTER = {"__pycache__", "node_modules", "__MACOSX", "Thumbs.db", "desktop.ini"}


@dataclass(frozen=True, slots=True)
class Entry:
    """A document. `row` is its id if it is a row of a corpus."""

    row: str
    title: str
    text: str


@dataclass(frozen=True, slots=True)
class Contents:
    """A file's documents, and why some or all of it is unread. See `Unreadable` for `lasting`."""

    entries: list[Entry]
    problem: str = ""
    lasting: bool = True


def walk(roots: Collection[Path], home: Path, problems: list[str]) -> Iterator[Path]:
    """The files at or under `roots`, but for hidden ones, Office's lock files and Depute's own."""

    def report(error: OSError) -> None:
        problems.append(str(Unreadable(error.filename, error.strerror or str(error))))

    yield from (root for root in roots if not root.is_dir())
    seen = {own.resolve() for own in (home, home / "index", home / "runs")}.difference(roots)
    for root in filter(Path.is_dir, roots):
        for folder, folders, names in os.walk(root, onerror=report, followlinks=True):
            if (real := Path(folder).resolve()) in seen:
                folders.clear()
            else:
                seen.add(real)
                folders[:] = _wanted(folders)
                yield from (Path(folder, name) for name in _wanted(names))


def _wanted(names: list[str]) -> list[str]:
    return sorted(n for n in names if not n.startswith((".", "~$")) and n not in _CLUTTER)


def contents(path: Path) -> Contents:
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            return Contents([], "it is a pipe or a device; save what it gives to a file")
        if path.suffix.lower() not in _CORPUS_SUFFIXES:
            document = read(path)
            return Contents([Entry("", document.title, document.text)])
        if status.st_size > _LARGEST_CORPUS:
            return Contents([], f"it is over {_LARGEST_CORPUS // 10**6} MB; split it into parts")
        return _corpus(decode(path.read_bytes()))
    except Unreadable as error:
        return Contents([], error.reason, error.lasting)
    except OSError as error:
        return Contents([], (error.strerror or str(error)).lower(), lasting=False)


def _corpus(text: str) -> Contents:
    with suppress(ValueError, RecursionError):  # Some exports give one JSON list this suffix.
        if text.lstrip().startswith("["):
            return Contents([_row(value, at) for at, value in enumerate(json.loads(text), 1)])
    rows, broken = [], []
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            try:
                rows.append(_row(json.loads(line, strict=False), number))
            except (ValueError, RecursionError):
                broken.append(number)
    if not broken:
        return Contents(rows)
    more = f" (and {len(broken) - 1} more)" if broken[1:] else ""
    why = f"line {broken[0]}{more} is not JSON and is left out; put one object on each line"
    return Contents(rows, why)


def _row(value: object, line: int) -> Entry:
    """A row with no `text` is searched by all that it holds; one with no `id` goes by its line."""
    given = value if isinstance(value, dict) else {"text": value}
    fields = {key.strip().lower(): item for key, item in given.items() if item not in (None, "")}
    row = fields.pop("id", fields.pop("_id", line))
    title = fields.pop("title", "")
    text = fields.get("text") or "\n".join(f"{key}: {as_text(v)}" for key, v in fields.items())
    return Entry(*(well_formed(as_text(part)) for part in (row, title, text or title)))
