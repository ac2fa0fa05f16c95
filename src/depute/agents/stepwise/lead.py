"""The root of a stepwise tree: it has the question planned and looked up, and then answers."""

from dataclasses import replace
from typing import Any, Unpack

from depute.agents.calls import value_of
from depute.agents.stepwise.evidence import (
    Quote,
    Search,
    asks_for_a_fact,
    can_search,
    closest,
    gather,
    is_from_memory,
    is_unknown,
    is_yes_or_no,
    reading,
    support,
)
from depute.agents.stepwise.inquiry import Inquiry, Team, planner
from depute.agents.stepwise.lookups import Answer, lookup
from depute.core.agent import Agent, Hook
from depute.core.context import Context
from depute.core.errors import Stop, UsageError
from depute.core.events import AgentStarted, Notice
from depute.core.messages import as_text
from depute.core.prompts import prompt
from depute.core.tools import ToolSource, tool
from depute.documents.attachments import ATTACHED
from depute.research import Index, Reranker, grounded
from depute.research.checks.grounding import grounded_with_names
from depute.research.index import Paths
from depute.research.report import NOT_FOUND
from depute.research.toolbox import LONGEST_QUESTION, ResearchOptions, StrictResearch

NAME = "stepwise"

_LONGEST_EARLIER = 300  # characters of each message that a follow-up may refer to


def stepwise(
    docs: Paths | Index = (),
    web: bool = False,
    *,
    reranker: Reranker | None = None,
    **options: Unpack[ResearchOptions],
) -> Agent:
    """An agent that answers from documents or the web by a plan of sub-questions.

    The model only writes the plan and reads passages. Code runs the steps as child agents, so
    this suits a model that is too small to steer itself.

    Args:
        reranker: Chooses among the passages that a search finds. It is unused with the web.
        options: What `Research` takes. With the web, each step goes through it.
    """
    source: ToolSource
    if web or options.get("search") or options.get("search_url"):
        source = StrictResearch(docs, web, **options)
    elif docs:
        source = Search(docs if isinstance(docs, Index) else Index(docs), reranker)
    else:
        raise UsageError("stepwise needs somewhere to look; give it --docs PATH, --web or both")
    team = Team(planner(), lookup([source], many=False), lookup([source], many=True))

    @tool(safe_to_repeat=True)
    async def investigate(ctx: Context) -> Any:
        """Plan the task, look up its steps, and answer it."""
        return await _investigate(ctx, team)

    return Agent(
        NAME,
        description="Answers a question from sources, one sub-question at a time.",
        tools=[source, investigate],
        delegation=False,
        root_tools=True,
        hooks=[_Lead()],
    )


class _Lead(Hook):
    async def on_task(self, ctx: Context) -> Any:
        answer = value_of(await ctx.call("investigate", {}, 0))
        if asks_for_a_fact(ctx.task) and not str(answer).startswith(NOT_FOUND):
            return await grounded_with_names(
                ctx, answer, " ".join(await _instructions_and_form(ctx))
            )
        return await grounded(ctx, answer)


async def _investigate(ctx: Context, team: Team) -> Any:
    question = ctx.task.partition(ATTACHED)[0].strip()[:LONGEST_QUESTION]
    earlier, inquiry = _earlier(ctx), Inquiry(ctx, team, question)
    steps = await inquiry.plan(f"{earlier}Question: {question}")
    if steps and (len(steps.texts) > 1 or not can_search(ctx)):
        await inquiry.follow(steps)
    elif steps and earlier:  # the step names what a follow-up calls "it"
        question = steps.texts[1]
    found = inquiry.quotes
    if can_search(ctx):
        more = await gather(ctx, question, "extra" if found else "whole", 0)
    else:
        more = [] if steps else await gather(ctx, question, "fact", 0)
    quotes = _each_once([*more, *found])
    if inquiry.errors and not quotes:  # "Not found" would be untrue
        raise Stop(inquiry.errors[0])
    text = earlier + reading(ctx, quotes, ctx.task.strip(), inquiry.notes)
    answer = await _answer(ctx, text, quotes)
    if isinstance(answer, str) and not ctx.agent.output and asks_for_a_fact(question):
        answer = await _unless_from_memory(ctx, answer, question, text)
    if answer is None:
        return " ".join([NOT_FOUND, *(f"Nothing answers: {each}" for each in inquiry.missing)])
    _cite(ctx, answer, question, found, more)
    return answer


async def _answer(ctx: Context, text: str, quotes: list[Quote]) -> Any:
    """The answer in the form that the agent was asked for, or `None` if the sources have none."""
    own, form = await _instructions_and_form(ctx)

    def told(name: str) -> str:
        return "\n\n".join(filter(None, [prompt(__package__, name), own, form]))

    if ctx.agent.output:  # "not found" would not fit the type, so the model says what it can
        output = ctx.agent.output
        return await ctx.ask(text, purpose="answer", instructions=told("write"), output=output)
    if not quotes and ATTACHED not in ctx.task:
        return None
    if not form:
        return await ctx.ask(text, purpose="answer", instructions=told("write"))
    # A scorer has set the form. A small model keeps to a short one only inside JSON.
    short = await ctx.ask(text, purpose="answer", instructions=told("read"), output=Answer)
    return None if is_unknown(short.answer) else short.answer.strip()


async def _instructions_and_form(ctx: Context) -> tuple[str, str]:
    """The agent's own instructions, and those on the answer's form, such as a scorer's."""
    start = next(event for event in ctx.events if isinstance(event, AgentStarted))
    form = "" if start.parent and not start.stand_in else start.background
    return await ctx.instructions() or "", form


async def _unless_from_memory(ctx: Context, answer: str, question: str, read: str) -> str | None:
    # The instructions may give the words to answer in, such as a list of labels.
    if not is_from_memory(answer, question, " ".join([read, *await _instructions_and_form(ctx)])):
        return answer
    ctx.emit(Notice(text=f"No passage bears out the model's answer: {answer}"))
    return None


def _cite(ctx: Context, answer: Any, question: str, found: list[Quote], more: list[Quote]) -> None:
    """The steps' quotes are listed, and the lead's best. Its others are if a claim needs them."""
    used, text = list(found), as_text(answer)
    if not is_yes_or_no(text) and (best := support(text, more)):
        used.append(best)
    elif more and not used:
        used.append(closest(text, question, more))
    for quote in _each_once([*used, *more]):
        ctx.cite(replace(quote.citation, hit=quote not in used))


def _each_once(quotes: list[Quote]) -> list[Quote]:
    return list({(quote.source, quote.text): quote for quote in quotes}.values())


def _earlier(ctx: Context) -> str:
    """The last exchange of a conversation."""
    said = [m for m in ctx.history if m.role != "tool" and m.content and not m.origin][-3:-1]
    lines = (f"Earlier, the {m.role} said: {m.content[:_LONGEST_EARLIER]}\n" for m in said)
    return "".join(lines)
