"""The loop that code drives for one question: search, read, follow links, and stop."""

import asyncio
import re
from dataclasses import dataclass, replace
from typing import Any

from yarl import URL

from depute.core.context import Context
from depute.core.errors import Invalid, LimitReached, ModelError, Stop
from depute.documents import Unreadable
from depute.research.backends import SearchBackend, SearchFailed
from depute.research.reading import Finding, Question, Reader
from depute.research.report import Report
from depute.research.sources import SourceRead, Sources
from depute.research.views import View
from depute.research.web.addresses import shown, web_address
from depute.research.web.fetcher import Page
from depute.research.words import keywords, words

_BARE = r"\bhttps?://(?:[^\s<>()\"`\u3001\u3002\uff0c\uff1b]|\([^\s()]*\))+(?<![.,;:!?'])"
# These marks can be part of an address, so they end one only if they also stand before it.
_ENCLOSED = (
    rf"(?<=[{opens}])https?://[^\s{opens}{closes}]+?(?=[.,]?[{closes}])"
    for opens, closes in ("**", "“”", "„“", "‘’", "«»", "「」", "\uff08\uff09", (r"\[", r"\]"))
)
ADDRESS = re.compile(f"(?:{'|'.join([*_ENCLOSED, _BARE])})", re.I)

# The order in which leads are taken up.
_EARLIER, _NAMED, _FIRST_RESULT, _CHOSEN_LINK, _LATER_RESULT, _RANKED_LINK = range(6)
_CHOICE_COUNTS = 0.2


@dataclass(frozen=True, slots=True)
class Reach:
    """The limits on one question. `Research` explains them.

    Attributes:
        needs_search: Whether the agent stops if a search fails and there is nowhere else to look.
    """

    depth: int
    pages: int
    results: int
    seconds: float
    needs_search: bool = False


@dataclass(frozen=True, slots=True)
class Lead:
    """A source to read, `depth` links away from a search result or a named page."""

    source: str
    rank: int
    local: bool = False
    depth: int = 0
    fit: float = 0.0


class Inquiry:
    """One question. Pages of a round are read together, and their order never rests on timing."""

    def __init__(
        self, ctx: Context[Any], sources: Sources, reader: Reader, reach: Reach, question: str
    ) -> None:
        self._ctx, self._sources, self._reader, self._reach = ctx, sources, reader, reach
        self._named = [url for url in map(_web, ADDRESS.findall(question)) if url and sources.web]
        self._question = Question(question, without_addresses(question))
        self._site: URL | None = None
        self._leads: list[Lead] = []
        self._seen: set[str] = set()
        self._texts: set[str] = set()
        self._pages = 0
        self._failure: Exception | None = None
        self.report = Report(self._question.terms)
        self.answered_by: list[Lead] = []
        self.search_failed = False

    async def run(self, site: str | None, earlier: list[Lead]) -> Report:
        self._site = (_web(site) if site and self._sources.web else None) or next(
            iter(self._named), None
        )
        try:
            async with asyncio.timeout(self._reach.seconds):
                self._leads = [lead for lead in earlier if self._on_site(lead.source)]
                await self._read_leads()
                if not self.report.answers:
                    await self._search(site)
                    await self._read_leads()
        except TimeoutError:
            self.report.limit = f"{self._reach.seconds:g} seconds"
        except LimitReached:
            if not self.report.answers:
                raise
        if self._failure and not self.report.findings:
            raise self._failure
        return self.report

    async def _search(self, site: str | None) -> None:
        documents, web = self._sources.documents, self._sources.web
        starts = [self._site, *self._named] if self._site else []
        self._leads += [Lead(shown(url), _NAMED) for url in starts]
        if documents:
            await self._ask(documents, site)
        if web:
            await self._ask(web, self._site.host if self._site else None)

    async def _ask(self, backend: SearchBackend, site: str | None) -> None:
        local = backend is self._sources.documents
        required = self._reach.needs_search and not (self._sources.documents or self._site)
        try:
            found = await self._sources.search(
                self._ctx, backend, self._question.terms, self._reach.pages, site, required=required
            )
        except SearchFailed as error:
            self.report.tried.append(str(error))
            self.search_failed = True
            return
        if not local:
            urls = ((each, _web(each.source)) for each in found)
            found = [replace(r, source=shown(u)) for r, u in urls if u and self._on_site(str(u))]
        self.report.results += found
        self.report.tried.append(f"a search of {backend.name}: {'' if found else 'no '}results")
        for at, result in enumerate(found):
            first = at < self._reach.results and not (local and self._site)
            self._leads.append(
                Lead(result.source, _FIRST_RESULT if first else _LATER_RESULT, local, 0, -at)
            )

    async def _read_leads(self) -> None:
        while not self.report.answers and (leads := self._next_round()):
            self._seen.update(lead.source for lead in leads)
            self._pages += len(leads)
            opened = await asyncio.gather(*map(self._open, leads))
            pages: dict[str, tuple[Lead, Page]] = {}
            for lead, page in zip(leads, opened, strict=True):
                # A redirect or a mirror may lead to a page that was read already.
                if page and page.text not in self._texts:
                    pages.setdefault(page.source, (lead, page))
            self._seen.update(pages)
            await self._read_round(list(pages.values()))

    def _next_round(self) -> list[Lead]:
        waiting: dict[str, Lead] = {}
        for lead in sorted(self._leads, key=lambda lead: (lead.rank, -lead.fit, lead.depth)):
            if lead.source not in self._seen:
                waiting.setdefault(lead.source, lead)
        leads, room = list(waiting.values()), self._reach.pages - self._pages
        if not leads or room <= 0:
            self.report.limit = f"{self._reach.pages} pages" if leads else ""
            return []
        if (rank := leads[0].rank) == _RANKED_LINK:
            return leads[:1]
        most = room if rank == _FIRST_RESULT else min(room, self._reach.results)
        return [lead for lead in leads if lead.rank == rank][:most]

    async def _open(self, lead: Lead) -> Page | None:
        try:
            return await self._sources.open(self._ctx, lead.source, lead.local)
        except Unreadable as error:
            self._note(lead.source, f"not read: {error.reason}")
            return None

    async def _read_round(self, pages: list[tuple[Lead, Page]]) -> None:
        """What is finished counts, even if a limit cuts the round short."""
        leads = {page.source: lead for lead, page in pages if self._admit(lead, page)}
        views = [await self._view(lead, page) for lead, page in pages if page.source in leads]
        tasks = [asyncio.create_task(self._read(each)) for each in self._reader.batches(views)]
        try:
            outcomes = await asyncio.gather(*tasks, return_exceptions=True)
        finally:
            done = [t for t in tasks if t.done() and not t.cancelled() and not t.exception()]
            findings = {finding.source: finding for task in done for finding in task.result()}
            for source in filter(findings.__contains__, leads):
                self._take(leads[source], findings[source])
        for outcome in outcomes:
            if isinstance(outcome, BaseException):
                raise outcome

    def _admit(self, lead: Lead, page: Page) -> bool:
        """Whether a page that has been opened is to be read."""
        if lead.rank == _EARLIER and not _could_follow_up(self._question.terms, page):
            self._seen.discard(lead.source)
            self._leads.remove(lead)
            self._pages -= 1
            return False
        self._texts.add(page.text)
        if lead.rank == _NAMED and self._site and lead.source == shown(self._site):
            self._site = URL(page.source)  # A site may have moved.
        return True

    async def _view(self, lead: Lead, page: Page) -> View:
        # From an earlier source no link is followed: a search is the better next step.
        onward = bool(self._sources.web) and lead.depth < self._reach.depth and lead.rank > _EARLIER

        def follows(address: str) -> bool:
            return onward and address not in self._seen and self._on_site(address, strictly=True)

        found = lead.rank in (_FIRST_RESULT, _LATER_RESULT)
        return await asyncio.to_thread(self._reader.view, self._question, page, follows, found)

    async def _read(self, views: list[View]) -> list[Finding]:
        try:
            return await self._reader.read(self._ctx, self._question, views)
        except (Invalid, Stop):
            outcome = "the model gave no usable reading"
        except ModelError as error:
            self._failure = error
            outcome = f"the model failed: {error}"
        for view in views:
            self._note(view.page.source, outcome)
        return []

    def _take(self, lead: Lead, finding: Finding) -> None:
        self.report.findings.append(finding)
        partly = f" in what was read, {finding.unseen}" * bool(finding.unseen)
        unanswered = "no answer" if self._reader.small else f"no answer{partly}"
        self._note(finding.source, "answered" if finding.answer else unanswered)
        if finding.answer:
            self.answered_by.append(Lead(finding.source, _EARLIER, lead.local))
        for link in finding.links:
            chosen, url = link is finding.chosen, _web(link.url)
            # A small model's choice is one more word in a link's favour. On a site that was named,
            # or where such a model was given no choice, code goes on by itself.
            if url and (chosen or (link.fit and (self._site or self._reader.small))):
                rank = _CHOSEN_LINK if chosen and not self._reader.small else _RANKED_LINK
                fit = link.fit + _CHOICE_COUNTS * chosen
                self._leads.append(Lead(shown(url), rank, False, lead.depth + 1, fit))

    def _note(self, source: str, outcome: str) -> None:
        self.report.pages[source] = outcome
        self._ctx.emit(SourceRead(source=source, outcome=outcome))

    def _on_site(self, address: str, strictly: bool = False) -> bool:
        """Whether an address is on the site, if there is one. Strictly, it must be valid too."""
        if not self._site and not strictly:
            return True
        if not (url := _web(address)) or not self._site:
            return bool(url)
        host = (self._site.host or "").removeprefix("www.")
        return f".{url.host}".endswith(f".{host}")


def earlier_lead(source: str, local: bool) -> Lead:
    return Lead(source, _EARLIER, local)


def _web(address: str) -> URL | None:
    """An address, unless it is only a word, such as a folder's name."""
    try:
        url = web_address(address)
    except Unreadable:
        return None
    return url if re.search("[.:]", address.partition("/")[0]) or url.host == "localhost" else None


def without_addresses(question: str) -> str:
    """What to search and rank by: the parts of an address would only mislead."""
    if not ADDRESS.search(question):
        return question
    rest = re.sub(rf"(?:\s+(?:at|on|from|in))?\s*{ADDRESS.pattern}", "", question, flags=re.I)
    rest = " ".join(rest.replace("()", "").split())
    return rest if words(rest) else "What is this page about?"


def _could_follow_up(question: str, page: Page) -> bool:
    """A question is about something else if it has a name that the page lacks."""
    names = [word for word in re.findall(r"(?<=[^.?!] )\w+", question) if word[0].isupper()]
    text = f"{page.source} {page.title} {page.text}".casefold()
    return all(name in text for name in keywords(" ".join(names)))
