"""The child agent that plans a report, from a first look at the sources."""

from pydantic import BaseModel, TypeAdapter

from depute.agents.calls import value_of
from depute.core.agent import Agent
from depute.core.context import Context
from depute.core.errors import Invalid
from depute.core.messages import Citation
from depute.core.prompts import prompt
from depute.research.inquiry import ADDRESS, without_addresses
from depute.research.opening import known_small
from depute.research.passage_search import PassageSearch
from depute.research.toolbox import LONGEST_QUESTION
from depute.research.words import words

# For a model that is not small, and for one that is.
_SECTIONS, _QUESTIONS, _PASSAGES, _PREVIEW = (6, 3), (4, 2), (20, 6), (300, 80)


class Part(BaseModel):
    heading: str
    questions: list[str]


class Outline(BaseModel):
    title: str
    sections: list[Part]


def outliner(search: PassageSearch, sections: int | None) -> Agent[Outline]:
    async def plan(ctx: Context) -> Outline:
        small = await known_small(ctx, ctx.model)
        most, questions = sections or _SECTIONS[small], _QUESTIONS[small]
        site = next(iter(ADDRESS.findall(ctx.task)), None)
        found = await passages(ctx, without_addresses(ctx.task), _PASSAGES[small], site, 0)
        seen = (
            f"- {c.title or c.source}: {' '.join(c.quote.split())[: _PREVIEW[small]]}"
            for c in found
        )
        outline: Outline = await ctx.ask(
            "\n".join(["The sources include:", *seen, f"Topic: {ctx.task}"]),
            purpose="outline",
            instructions=prompt(__package__, "outline", sections=most, questions=questions),
            output=Outline,
            validators=[_has_questions],
        )
        parts = [
            Part(heading=p.heading, questions=p.questions[:questions]) for p in outline.sections
        ]
        return Outline(title=outline.title, sections=parts[:most])

    return Agent("outline", tools=[search], output=Outline, delegation=False, body=plan)


def _has_questions(ctx: Context, outline: Outline) -> Outline:
    """The outline with each question once, and without the sections that are then empty."""
    asked: set[tuple[str, ...]] = {()}
    parts = []
    for part in outline.sections:
        new = {key: q for q in part.questions if (key := tuple(words(q))) not in asked}
        asked.update(new)
        parts += [Part(heading=part.heading, questions=list(new.values()))] if new else []
    if not parts:
        raise Invalid("Give at least one section, with at least one question.")
    return Outline(title=outline.title, sections=parts)


async def passages(
    ctx: Context, query: str, k: int, site: str | None, index: int
) -> list[Citation]:
    """Search, as call number `index`."""
    arguments = {"query": query[:LONGEST_QUESTION], "k": k, "site": site}
    found = value_of(await ctx.call("find_passages", arguments, index))
    return TypeAdapter(list[Citation]).validate_python(found)
