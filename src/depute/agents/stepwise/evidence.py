"""Find the passages that a small model reads, and tell which of them bears out an answer."""

import asyncio
import re
from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import Literal

from pydantic import BaseModel

from depute.agents.calls import value_of
from depute.core.context import Context
from depute.core.events import Loss, Notice
from depute.core.messages import Citation
from depute.core.tools import Toolbox, tool
from depute.research import Index, Passage, Reranker
from depute.research.checks.figures import values
from depute.research.document_search import gist
from depute.research.toolbox import LONGEST_QUESTION
from depute.research.words import keywords, stems, words

Scope = Literal["fact", "retry", "whole", "extra"]

_POOL = 20
_SIZE = 700  # characters of each passage
_PER_READING = 3
_MOST_READ = 16_000  # characters of quotes: about half of a small model's window
_MARGIN = 4.0  # a passage that the reranker scores this far under the best is seldom of use
_BY_WORDS = {"whole": 4, "extra": 2}
_FACT = re.compile(r"\W*(?:\w+ )?(?:who|whom|whose|what|where|when|which)\b", re.I)
_CHOICE = re.compile(r"\b(?:or|which of)\b", re.I)


class Quote(BaseModel):
    """A stretch of a source, word for word. `kept` names the whole passage in the run."""

    source: str
    title: str = ""
    text: str
    kept: str = ""

    def __str__(self) -> str:
        return f"[{self.title or self.source}] {self.text}"

    @property
    def citation(self) -> Citation:
        return Citation(self.source, self.text, self.kept, self.title)


class Search(Toolbox):
    """The search that code makes for the model. It cites nothing; only what is used is cited."""

    def __init__(self, index: Index, reranker: Reranker | None) -> None:
        self.index, self.reranker = index, reranker

    @tool(safe_to_repeat=True)
    async def search(self, ctx: Context, query: str, scope: Scope = "fact") -> list[Quote]:
        """Search the documents.

        Args:
            query: A question.
            scope: `fact` for one fact, and `retry` for the passages after those; `whole` for a
                question that was not split, and `extra` to add to what its steps found.
        """
        return [
            Quote(
                source=found.source,
                title=found.title,
                text=gist(query, found, _SIZE),
                kept=ctx.keep(found.text.encode()),
            )
            for found in await asyncio.to_thread(self._find, query, scope)
        ]

    def _find(self, query: str, scope: Scope) -> list[Passage]:
        by_words = self.index.search(query, _POOL)
        scored = [(passage, 0.0) for passage in by_words]
        if self.reranker and by_words:
            scored = self.reranker.rank(query, by_words)
        ranked = [passage for passage, _ in scored]
        if scope in _BY_WORDS:  # the index follows titles to a second hop, which a reranker undoes
            return list(dict.fromkeys([*by_words[: _BY_WORDS[scope]], *ranked[:1]]))
        close = sum(score > scored[0][1] - _MARGIN for _, score in scored[:_PER_READING])
        return ranked[:close] if scope == "fact" else ranked[close : close + _PER_READING]


def can_search(ctx: Context) -> bool:
    """Whether the agent searches documents itself. If not, it has the `research` tool."""
    return any(each.name == "search" for each in ctx.tools)


async def gather(ctx: Context, question: str, scope: Scope, index: int) -> list[Quote]:
    """What the sources say about a question, by call number `index` of the agent's tools."""
    question = question[:LONGEST_QUESTION]
    if can_search(ctx):
        found = value_of(await ctx.call("search", {"query": question, "scope": scope}, index))
        return [Quote(**each) for each in found]
    if scope != "fact":
        return []
    value_of(result := await ctx.call("research", {"question": question}, index))
    return [
        Quote(source=c.source, title=c.title, text=c.quote, kept=c.kept) for c in result.citations
    ]


def reading(ctx: Context, quotes: Iterable[Quote], question: str, notes: Sequence[str] = ()) -> str:
    """The text that the model answers from. After a wide fan-out, notes stand for most quotes."""
    texts = list(map(str, quotes))
    fitting = sum(size <= _MOST_READ for size in accumulate(map(len, texts))) or 1
    if left_out := len(texts[fitting:]):
        notice = f"{left_out} of {len(texts)} quotes did not fit, and the model did not read them."
        ctx.emit(Notice(kind=Loss.CUT_RESULT, text=notice))
        texts[fitting:] = [f"({left_out} more quotes are not shown.)"]
    found = ["Found so far:", *notes] if notes else []
    return "\n".join([*texts, *found, f"Question: {question}"])


def support(answer: str, quotes: Sequence[Quote]) -> Quote | None:
    """The first quote that holds the most of an answer's words, if that is over half of them."""
    if is_yes_or_no(answer):
        return quotes[0] if quotes else None
    wanted = set(keywords(answer) or words(answer))
    held = [len(wanted.intersection(words(f"{quote.title} {quote.text}"))) for quote in quotes]
    return quotes[held.index(max(held))] if 2 * max(held, default=0) > len(wanted) else None


def closest(answer: str, question: str, quotes: Sequence[Quote]) -> Quote:
    """The quote with most of what an answer adds to its question, or else of the question."""
    asked = stems(question)
    added = stems(answer) - asked
    return max(quotes, key=lambda q: (len(added & stems(str(q))), len(asked & stems(str(q)))))


def asks_for_a_fact(question: str) -> bool:
    """Whether its answer must stand in a source, unlike a yes, a no or a choice. English only."""
    return bool(_FACT.match(question)) and not _CHOICE.search(question)


def is_from_memory(answer: str, question: str, read: str) -> bool:
    """Whether none of the words that it adds to its question was read. A figure may be a sum."""
    added = stems(answer) - stems(question)
    return bool(added) and added.isdisjoint(stems(read)) and not values(answer)


def is_yes_or_no(answer: str) -> bool:
    return words(answer) in (["yes"], ["no"])


def is_unknown(answer: str) -> bool:
    return words(answer) in (["unknown"], [])
