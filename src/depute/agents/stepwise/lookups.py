"""The child agent that answers one step of a plan from the sources."""

from collections.abc import Awaitable, Callable, Sequence

from pydantic import BaseModel

from depute.agents.stepwise.evidence import Quote, Scope, gather, is_unknown, reading, support
from depute.core.agent import Agent
from depute.core.context import Context
from depute.core.prompts import prompt
from depute.core.tools import ToolSource

_TRIES: tuple[Scope, ...] = ("fact", "retry")


class Answer(BaseModel):
    answer: str


class Answers(BaseModel):
    answers: list[str]


class Finding(BaseModel):
    """A step's answers, of which there are none if it found nothing, and the quotes for them."""

    answers: list[str] = []
    quotes: list[Quote] = []


def lookup(tools: Sequence[ToolSource], *, many: bool) -> Agent:
    """An agent that gives a `Finding` for a question: one answer, or with `many` a list."""
    name, body = ("list lookup", _find_many) if many else ("lookup", _find_one)
    return Agent(name, tools=tools, output=Finding, delegation=False, body=body)


async def _find_one(ctx: Context) -> Finding:
    async def read(text: str) -> list[str]:
        how = prompt(__package__, "read")
        return [(await ctx.ask(text, purpose="read", instructions=how, output=Answer)).answer]

    return await _find(ctx, read)


async def _find_many(ctx: Context) -> Finding:
    async def read(text: str) -> list[str]:
        how = prompt(__package__, "read_list")
        return (await ctx.ask(text, purpose="read", instructions=how, output=Answers)).answers

    return await _find(ctx, read)


async def _find(ctx: Context, read: Callable[[str], Awaitable[list[str]]]) -> Finding:
    """Search first, and keep only answers that stand in a passage, so that none is from memory."""
    for index, scope in enumerate(_TRIES):
        if not (quotes := await gather(ctx, ctx.task, scope, index)):
            break
        answers = [each.strip() for each in await read(reading(ctx, quotes, ctx.task))]
        if found := {a: q for a in answers if not is_unknown(a) and (q := support(a, quotes))}:
            return Finding(answers=list(found), quotes=[q for q in quotes if q in found.values()])
    return Finding()
