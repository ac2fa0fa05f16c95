"""The research tool, and one to open a source in full."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypedDict, Unpack

from depute.core.context import Context
from depute.core.errors import ToolError, UsageError
from depute.core.events import Notice
from depute.core.messages import Json
from depute.core.model import Model
from depute.core.tools import Tool, Toolbox, tool
from depute.documents import Unreadable
from depute.research.backends import Local, SearchBackend, backend
from depute.research.checks.gathered import FiguresFlagged
from depute.research.index import Index, Paths
from depute.research.inquiry import Inquiry, Reach, earlier_lead
from depute.research.material import describe_sources
from depute.research.opening import has_tool, known_small, show_part
from depute.research.reading import Reader
from depute.research.sources import Sources
from depute.research.web.addresses import Allowed
from depute.research.words import words

LONGEST_QUESTION = 1000
SMALL_SIZE, USUAL_SIZE = 700, 6000


class ResearchOptions(TypedDict, total=False):
    """The keywords of `Research`.

    Attributes:
        search: The web back end: `searxng`, `brave`, `tavily`, `wikipedia`, `ddgs`, or your own.
        search_url: Its address. Giving this or `search` switches `web` on.
        allow_hosts: Private hosts that may be read, as `HOST` or `HOST:PORT`.
        reader: The model that reads pages; by default the agent's.
        depth: How many links deep it may go from a search result or a named page (2).
        pages: The most pages for one question (8).
        results: How many results of each search are read before it may stop (3).
        seconds: The most time for one question (600).
        size: How many characters of a page the reader sees: 6,000, or 700 for a small model.
    """

    search: str | SearchBackend | None
    search_url: str | None
    allow_hosts: str | Iterable[str]
    reader: Model | str | None
    depth: int
    pages: int
    results: int
    seconds: float
    size: int | None


class Research(Toolbox):
    """A `research` tool over documents, the web, or both. Code drives it, and a model only reads.

    A model that is not small also gets `read_source`, to open a page or document in full.

    Args:
        docs: Files and folders, or their `Index`.
        web: Whether to search and read the web.
    """

    def __init__(
        self, docs: Paths | Index = (), web: bool = False, **options: Unpack[ResearchOptions]
    ) -> None:
        _check(options)
        search, url = options.get("search"), options.get("search_url")
        if isinstance(search, str) or (search is None and (web or url)):
            search = backend(search or None, url)
        if not docs and not search:
            raise UsageError("research needs somewhere to look; give it --docs PATH, --web or both")
        documents = Local(docs if isinstance(docs, Index) else Index(docs)) if docs else None
        self._sources = Sources(documents, search, Allowed.of(options.get("allow_hosts") or ()))
        self._reach = Reach(
            options.get("depth", 2),
            options.get("pages", 8),
            options.get("results", 3),
            options.get("seconds", 600),
        )
        self._opens = True
        self._model, self._size = options.get("reader"), options.get("size")

    @property
    def _material(self) -> list[str]:
        documents = self._sources.documents
        return describe_sources(documents.index if documents else None, bool(self._sources.web))

    async def setup(self, ctx: Context[Any]) -> None:
        self._earlier: list[Json] = []
        self._last: list[Json] = []
        self._steers = not await known_small(ctx, ctx.model)
        self._opens = self._steers and not has_tool(ctx, "read_source", self)
        announced = ctx.shared("search back ends", set[str])
        if (web := self._sources.web) and web.name not in announced:
            announced.add(web.name)
            more = "; for the whole web, see --search" if web.name == "Wikipedia" else ""
            ctx.emit(Notice(text=f"Web searches go to {web.name}{more}"))

    def tools(self) -> Sequence[Tool]:
        return [each for each in super().tools() if self._opens or each.name != "read_source"]

    def save(self) -> Json:
        return {"earlier": self._earlier, "last": self._last}

    def restore(self, saved: Json) -> None:
        self._earlier, self._last = saved["earlier"], saved["last"]

    @tool(safe_to_repeat=True)
    async def research(self, ctx: Context[Any], question: str, site: str | None = None) -> str:
        """Find the answer to one question, with quotes from its sources.

        Args:
            question: A full question.
            site: A web address to keep to, if you know one.
        """
        if not words(question) or len(question) > LONGEST_QUESTION:
            raise ToolError(f"Ask one question, of at most {LONGEST_QUESTION} characters.")
        site = (site or "").strip() or None
        # A model that asks the same again on one task would only pay for the same again.
        asked = [ctx.step - ctx.turns, " ".join(words(question)), site]
        if self._last[:-1] == asked:
            return str(self._last[-1])
        inquiry = Inquiry(ctx, self._sources, await self._reader(ctx), self._reach, question)
        report = await inquiry.run(site, [earlier_lead(*each) for each in self._earlier])
        for citation in report.citations:
            ctx.cite(citation)
        self._earlier = [[e.source, e.local] for e in inquiry.answered_by[:1]] or self._earlier
        if derived := [each for finding in report.answers for each in finding.derived]:
            ctx.emit(FiguresFlagged(derived=tuple(dict.fromkeys(derived))))
        self._last = [*asked, text := report.text(steers=self._steers)]
        return text

    @tool(safe_to_repeat=True)
    async def read_source(self, ctx: Context[Any], source: str, part: int = 1) -> str:
        """Read a page or document yourself, with nothing left out.

        Args:
            source: Its address or path, as a result gave it.
            part: Which part, if it is long.
        """
        source, page = source.strip(), None
        if self._sources.documents:
            with suppress(Unreadable):
                page = await self._sources.open(ctx, source, local=True)
        if not (page or self._sources.web):
            raise ToolError(f"{source} is not among the documents; give it as a result did.")
        try:
            page = page or await self._sources.open(ctx, source, local=False)
        except Unreadable as error:
            raise ToolError(str(error)) from None
        return show_part(ctx, page.source, page.title[:200], page.text, part)

    async def _reader(self, ctx: Context[Any]) -> Reader:
        small = await known_small(ctx, self._model or ctx.model)
        return Reader(self._model, self._size or (SMALL_SIZE if small else USUAL_SIZE), small)


class StrictResearch(Research):
    """`Research` whose result no model reads, so a failed search is an error and no report."""

    def __init__(self, docs: Paths | Index, web: bool, **options: Unpack[ResearchOptions]) -> None:
        super().__init__(docs, web, **options)
        self._reach = replace(self._reach, needs_search=True)


def _check(options: ResearchOptions) -> None:
    if unknown := options.keys() - ResearchOptions.__annotations__.keys():
        known = ", ".join(ResearchOptions.__annotations__)
        raise UsageError(f"research has no option {min(unknown)!r}; it has: {known}")
    for name, least in (
        ("depth", 0),
        ("pages", 1),
        ("results", 1),
        ("seconds", 0.001),
        ("size", 100),
    ):
        value = options.get(name)
        if value is not None and not (isinstance(value, int | float) and value >= least):
            raise UsageError(f"{name} of research must be at least {least}, not {value!r}")
