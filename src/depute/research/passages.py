"""Cut a text into passages, and rank passages for a query."""

import re
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass

from depute.core.messages import well_formed
from depute.research.words import TOKENIZER, any_of, indexed, keywords

SIZE = 900
MAX_KEYWORDS = 256

_SENTENCE_END = re.compile(r"(?<![A-Z])[.!?][\"”’)]*\s+|[。！？]")
_BREAKS = (re.compile(r"\n\s*\n"), re.compile(r"\n"), _SENTENCE_END, re.compile(r"\s"))
# A single line break may be only wrapping, unless a row or an item follows.
_STATEMENT_END = re.compile(_SENTENCE_END.pattern + r"|\n(?:\s*\n|(?= *(?:[-*|#]|\d+\. )))")
_INK = re.compile(r"\S")
_LANDMARK = re.compile(
    r"^(?:(?P<fence>```|~~~).*|#{1,6} +(?P<heading>.+)|(?P<columns>\|.*)\n\|[-:| ]+)$", re.M
)


@dataclass(frozen=True, slots=True)
class Passage:
    """A stretch of a document, word for word. `source` is its path or address.

    Attributes:
        title: Names its document, and its section or page.
        text: Its words.
    """

    source: str
    title: str
    text: str


def split(text: str, source: str = "", title: str = "", size: int = SIZE) -> list[Passage]:
    """Passages of at most `size` characters. Each title says where in the document it stands."""
    return [
        Passage(source, place(title, section), piece.strip())
        for section, piece in pieces(text, size)
        if piece.strip()
    ]


def place(title: str, section: str) -> str:
    """A passage's title: the document's, then the section's."""
    return " › ".join(part for part in dict.fromkeys((title, section)) if part)


def pieces(text: str, size: int = SIZE) -> Iterator[tuple[str, str]]:
    """Slices that add up to the whole text, each with its heading or its table's columns."""
    for heading, columns, part in _sections(text):
        for number, piece in enumerate(_cut(part, size)):
            within_table = number and piece.startswith("|")
            yield (place(heading, columns) if within_table else heading), piece


def _sections(text: str) -> Iterator[tuple[str, str, str]]:
    """Parts that begin at a heading, or at a second table under one heading."""
    start, heading, columns, fenced, body_from = 0, "", "", False, 0
    for mark in _LANDMARK.finditer(text):
        if mark["fence"]:
            fenced = not fenced
        elif not fenced:
            # A heading with nothing under it stays with what follows.
            if (mark["heading"] or columns) and _INK.search(text, body_from, mark.start()):
                yield heading, columns, text[start : mark.start()]
                start = mark.start()
            if mark["heading"]:
                heading, columns, body_from = _label(mark["heading"]), "", mark.end()
            else:
                columns = _label(mark["columns"])
    yield heading, columns, text[start:]


def _label(line: str) -> str:
    return line[:200].strip(" #|")


def _cut(text: str, size: int) -> Iterator[str]:
    """Slices of at most `size`, each ending at the strongest break in its latter part."""
    start = 0
    while len(text) - start > size:
        end = start + size
        for pattern in _BREAKS:
            if ends := [found.end() for found in pattern.finditer(text, start + size // 3, end)]:
                end = ends[-1]
                break
        yield text[start:end]
        start = end
    yield text[start:]


def scores(query: str, texts: Sequence[str]) -> list[float]:
    """How well each text matches a query, by BM25. Zero means no word in common."""
    terms = keywords(query)[:MAX_KEYWORDS]
    found = [0.0] * len(texts)
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute(f"CREATE VIRTUAL TABLE t USING fts5(text, content='', tokenize={TOKENIZER})")
        rows = enumerate(indexed(well_formed(text)) for text in texts)
        db.executemany("INSERT INTO t(rowid, text) VALUES (?, ?)", rows)
        # FTS5 gives no weight to a word that half the rows hold, which among a few rows is
        # nearly every word. Rows that match nothing keep the weights apart.
        padding = range(len(texts), 2 * len(texts) + 2)
        db.executemany("INSERT INTO t(rowid, text) VALUES (?, '')", zip(padding))
        if terms:
            for row, score in db.execute("SELECT rowid, -bm25(t) FROM t(?)", [any_of(terms)]):
                found[row] = score
    return found


def rank(
    query: str, passages: Sequence[Passage], k: int | None = None, *, favour_titles: bool = False
) -> list[Passage]:
    """The `k` passages that match a query best, best first.

    Args:
        favour_titles: Adds each title's own score, since a section on the subject may be a table
            that never names it.
    """
    found = scores(query, [f"{passage.title}\n{passage.text}" for passage in passages])
    if favour_titles:
        titles = scores(query, [passage.title for passage in passages])
        found = [whole + title for whole, title in zip(found, titles, strict=True)]
    order = sorted(range(len(passages)), key=lambda at: -found[at])
    return [passages[at] for at in order if found[at]][:k]


def excerpt(query: str, text: str, size: int) -> str:
    """The stretch of at most `size` characters that matches a query best, word for word."""
    if len(text) <= size:
        return text
    ends = sorted({found.end() for found in _STATEMENT_END.finditer(text)} | {len(text)})
    units = [unit for a, b in zip([0, *ends], ends, strict=False) for unit in _cut(text[a:b], size)]
    found = scores(query, units)
    first = last = found.index(max(found))
    room = size - len(units[first])
    while True:
        beside = [at for at in (last + 1, first - 1) if 0 <= at < len(units)]
        fitting = [at for at in beside if len(units[at]) <= room]
        if not fitting:
            return "".join(units[first : last + 1]).strip()
        best = max(fitting, key=found.__getitem__)
        first, last, room = min(first, best), max(last, best), room - len(units[best])
