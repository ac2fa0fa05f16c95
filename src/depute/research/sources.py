"""Search and open sources for one call, so that what it saw is journaled and kept with the run."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from depute.core.context import Context
from depute.core.errors import Stop, UsageError
from depute.core.events import Event, Notice
from depute.core.messages import Json, well_formed
from depute.documents import Unreadable
from depute.research.backends import Local, SearchBackend, SearchFailed
from depute.research.passages import Passage
from depute.research.web.addresses import Allowed
from depute.research.web.fetcher import Fetcher, Page
from depute.research.web.singleflight import SingleFlight

SEARCHES_AT_ONCE = 2
_LONGEST_SHOWN = 300


class SourceRead(Event):
    """Research is done with a page. `outcome` says what came of it, or why it was not read.

    Attributes:
        source: The page's path or URL.
    """

    source: str
    outcome: str


@dataclass(frozen=True, slots=True)
class Sources:
    """Where research may look: the documents, the web, or both.

    Attributes:
        records_failures: Whether a failure is the same after a resume, as it must be if later
            requests of the same call depend on it. If not, a resume tries again.
    """

    documents: Local | None
    web: SearchBackend | None
    allowed: Allowed
    records_failures: bool = True

    async def search(
        self,
        ctx: Context[Any],
        backend: SearchBackend,
        query: str,
        k: int,
        site: str | None,
        *,
        required: bool = False,
    ) -> list[Passage]:
        """What a back end finds, with the start of each text. A tree sends each search once.

        If a `required` search fails, the agent stops and nothing is recorded, so that a resume
        searches again.
        """
        searches, slots = ctx.shared(("searches", id(backend)), _searches)

        async def send() -> Json:
            try:
                async with slots:
                    return _stored(await backend.search(query, k, site))
            except SearchFailed as error:
                ctx.emit(Notice(text=str(error)))
                raise

        async def find() -> Json:
            try:
                return await searches.get((query, k, site), send)
            except SearchFailed as error:
                if required:
                    raise Stop(str(error)) from None
                if not self.records_failures:
                    raise
                return {"error": str(error)}

        result = await ctx.record("web search" if backend is self.web else "search", find)
        if "error" in result:
            raise SearchFailed(result["error"])
        shown = result.get("shown") or [("", "")] * len(result["found"])  # an older run has none
        return [Passage(source, *more) for source, more in zip(result["found"], shown, strict=True)]

    async def open(self, ctx: Context[Any], source: str, local: bool) -> Page:
        """A document of the index, or a web page. Raises `Unreadable`."""
        get = partial(self._document if local else Fetcher.of(ctx, self.allowed).page, source)
        return await recorded(ctx, f"page {source}", get, self.records_failures)

    async def _document(self, source: str) -> Page:
        index = self.documents.index if self.documents else None
        if not index or not (found := await asyncio.to_thread(index.document, source)).text:
            raise Unreadable(source, "it is not among the documents")
        return Page(source, found.title, found.text)


def _stored(results: list[Passage]) -> Json:
    shown = [[well_formed(t[:_LONGEST_SHOWN]) for t in (r.title, r.text)] for r in results]
    return {"found": [result.source for result in results], "shown": shown}


def _searches() -> tuple[SingleFlight[Json], asyncio.Semaphore]:
    return SingleFlight(), asyncio.Semaphore(SEARCHES_AT_ONCE)


async def recorded(
    ctx: Context[Any], key: str, get: Callable[[], Awaitable[Page]], records_failure: bool = True
) -> Page:
    """A page or its failure, the same after a resume. Its text is kept; its pictures are not."""
    fresh: list[Page] = []

    async def find() -> Json:
        try:
            fresh.append(page := await get())
        except UsageError as error:
            failure = error if isinstance(error, Unreadable) else Unreadable("the page", str(error))
            if not records_failure:
                raise failure from None
            return {"source": failure.name, "error": failure.reason}
        kept = ctx.keep(well_formed(page.text).encode())
        return {"source": page.source, "title": page.title, "kept": kept}

    found = await ctx.record(key, find)
    if "error" in found:
        raise Unreadable(found["source"], found["error"])
    text = ctx.kept(found["kept"]).decode()
    return Page(found["source"], found["title"], text, fresh[0].images if fresh else ())
