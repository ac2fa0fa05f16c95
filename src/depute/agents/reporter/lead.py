"""The root of a report: it has the outline and the sections written, and puts them together."""

from typing import Unpack

from depute.agents.reporter.layout import lay_out
from depute.agents.reporter.outline import outliner
from depute.agents.reporter.sections import Brief, Section, section_writer
from depute.core.agent import Agent
from depute.core.errors import UsageError
from depute.core.limits import COUNT
from depute.documents.attachments import ATTACHED
from depute.research import ClaimJudge, Index, Reranker
from depute.research.index import Paths
from depute.research.inquiry import ADDRESS
from depute.research.passage_search import PassageSearch
from depute.research.toolbox import ResearchOptions
from depute.workflows import ItemFailed, WorkflowContext, workflow


def reporter(
    docs: Paths | Index = (),
    web: bool = False,
    *,
    sections: int | None = None,
    judge: ClaimJudge | None = None,
    reranker: Reranker | None = None,
    **options: Unpack[ResearchOptions],
) -> Agent:
    """An agent that writes a report in Markdown, in which every claim cites a checked quote.

    Its task is the topic. `depute.research.save_report` saves the result as a file.

    Args:
        sections: The most sections: 6, or 3 with a small model.
        judge: Has each claim judged against its quotes too.
        reranker: Chooses among the passages that a search finds.
        options: What `Research` takes. `reader` is the model that writes the sections.
    """
    if sections is not None and not COUNT.accepts(sections):
        raise UsageError(f"sections must be {COUNT.words}, not {sections!r}")
    search = PassageSearch(docs, web, reranker, **options)
    planner, writer = (
        outliner(search, sections),
        section_writer(search, judge, options.get("reader")),
    )

    async def write_report(ctx: WorkflowContext, topic: str) -> str:
        """Writes a report on a topic, with a checked quote for each claim."""
        if ATTACHED in topic:
            raise UsageError("the reporter reads no attachments; give the file as documents")
        outline = await ctx.run(planner, topic)
        site = next(iter(ADDRESS.findall(topic)), None)
        briefs = [
            Brief(report=outline.title, site=site, **part.model_dump()) for part in outline.sections
        ]
        written = await ctx.map(writer, briefs, on_error="collect")
        done = [
            Section.failed(brief) if isinstance(each, ItemFailed) else each
            for brief, each in zip(briefs, written, strict=True)
        ]
        text, cited = lay_out(outline.title, done)
        ctx.context.emit(cited)
        return text

    return workflow(write_report, name="reporter")
