"""Find the best passages for a question in documents and on the web, with no model."""

import asyncio
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Unpack

from depute.core.context import Context
from depute.core.errors import Stop
from depute.core.messages import Citation
from depute.core.tools import Tool, tool
from depute.documents.markdown import links
from depute.research.checks.quotes import readable
from depute.research.index import Index, Paths
from depute.research.inquiry import Inquiry
from depute.research.passages import Passage, rank, split
from depute.research.reading import Finding, Question, Reader
from depute.research.reranking import Reranker
from depute.research.shortlist import best_links, has_a_name, topic
from depute.research.toolbox import Research, ResearchOptions
from depute.research.views import View
from depute.research.web.fetcher import Page

_POOL = 20
# A whole paragraph of marked lines. Elsewhere, or before a figure, `>` may mean "more than".
_BLOCK_QUOTE = re.compile(r"(?:\A|(?<=\n\n))(?!> \W?\d)(?:>.*\n?)+")
_QUOTE_MARKS = re.compile(r"^(?:>(?: |$))+", re.M)


@dataclass(frozen=True)
class _Collector(Reader):
    """A reader that answers nothing, so that research goes on to its limit of pages."""

    views: list[View] = field(default_factory=list)

    def view(
        self, question: Question, page: Page, follows: Callable[[str], bool], is_result: bool
    ) -> View:
        onward = best_links(topic(question.terms, besides=page.title), page.text, follows)
        return View(page, readable(page.text), [], onward)

    async def read(
        self, ctx: Context[Any], question: Question, views: Sequence[View]
    ) -> list[Finding]:
        self.views.extend(views)
        return [Finding(view.page.source, links=tuple(view.links)) for view in views]


def _prose(view: View) -> list[Passage]:
    """A page's passages, less those that are mostly links: a list of contents states nothing."""
    labels = {label.strip() for label, _ in links(view.page.text)}
    labels.update(re.findall(r"^#+ (.+)", view.text, re.M))  # links within the page are plain text

    def is_a_menu(passage: Passage) -> bool:
        lines = [bare for line in passage.text.splitlines() if (bare := line.strip(" -*+|"))]
        return 2 * sum(len(line) for line in lines if line in labels) > sum(map(len, lines))

    return [
        p for p in split(view.text, view.page.source, view.page.title[:200]) if not is_a_menu(p)
    ]


def _without_quote_marks(text: str) -> str:
    return _BLOCK_QUOTE.sub(lambda block: _QUOTE_MARKS.sub("", block[0]), text)


class PassageSearch(Research):
    """A tool for code to call. It takes what `Research` takes, and a reranker."""

    def __init__(
        self,
        docs: Paths | Index,
        web: bool,
        reranker: Reranker | None,
        **options: Unpack[ResearchOptions],
    ) -> None:
        super().__init__(docs, web, **options)
        self._reranker = reranker

    def tools(self) -> Sequence[Tool]:
        return [self.find_passages]

    @tool(safe_to_repeat=True)
    async def find_passages(
        self, ctx: Context[Any], query: str, k: int, site: str | None = None
    ) -> list[Citation]:
        """Find the passages that match a query best.

        Args:
            k: The most passages.
            site: A web address to start from and keep to.
        """
        pool: list[Passage] = []
        if documents := self._sources.documents:
            found = await asyncio.to_thread(documents.index.search, query, max(k, _POOL))
            pool += [replace(each, text=readable(each.text)) for each in found]
        if self._sources.web:
            pool += await self._on_the_web(ctx, query, site, must_find=not pool)
        best = await asyncio.to_thread(self._best, query, pool, k)
        return [Citation(p.source, p.text, ctx.keep(p.text.encode()), p.title) for p in best]

    async def _on_the_web(
        self, ctx: Context[Any], query: str, site: str | None, must_find: bool
    ) -> list[Passage]:
        collector = _Collector(None, 0, small=False)
        reach = replace(self._reach, needs_search=must_find)
        sources = replace(self._sources, documents=None, records_failures=False)
        inquiry = Inquiry(ctx, sources, collector, reach, query)
        report = await inquiry.run(site, [])
        if must_find and not collector.views and (report.pages or inquiry.search_failed):
            causes = [*report.tried, *(f"{page}: {end}" for page, end in report.pages.items())]
            raise Stop(f"no page could be read: {'; '.join(causes)}")
        views = sorted(collector.views, key=lambda view: view.page.source)
        return await asyncio.to_thread(lambda: [each for view in views for each in _prose(view)])

    def _best(self, query: str, pool: list[Passage], k: int) -> list[Passage]:
        """The index's own order stands, unless there are pages to merge with it."""
        pool = [replace(each, text=_without_quote_marks(each.text)) for each in pool]
        pool = list({passage.text: passage for passage in pool}.values())
        if self._sources.web:
            pool = rank(query, pool, 3 * max(k, _POOL), favour_titles=True)
            # Among a few pages a common word can outweigh the name that the question is about.
            pool.sort(key=lambda each: not has_a_name(query, f"{each.title} {each.text}"))
            pool = pool[: max(k, _POOL)]
        if self._reranker and pool:
            pool = [passage for passage, _ in self._reranker.rank(query, pool)]
        return pool[:k]
