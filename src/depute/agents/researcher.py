"""The ready-made researcher."""

from functools import partial
from typing import Any, Unpack

from depute.agents.calls import value_of
from depute.core.agent import Agent, Hook
from depute.core.context import Context, Validator
from depute.core.errors import Stop
from depute.core.events import ToolFinished
from depute.core.markers import ID, without_markers
from depute.core.messages import Message, as_text
from depute.core.prompts import prompt
from depute.documents.attachments import ATTACHED
from depute.research import ClaimJudge, Index, Research, grounded
from depute.research.checks.judge import judge as judge_claim
from depute.research.index import Paths
from depute.research.opening import known_small
from depute.research.report import ADVICE, DISAGREE, NOT_FOUND
from depute.research.toolbox import LONGEST_QUESTION, ResearchOptions


def researcher(
    docs: Paths | Index = (),
    web: bool = False,
    *,
    judge: ClaimJudge | None = None,
    **options: Unpack[ResearchOptions],
) -> Agent:
    """An agent that answers from documents, the web or both.

    Args:
        judge: Has each claim of the answer judged against its quotes.
        options: What `Research` takes.
    """
    check = judge or grounded
    return Agent(
        "researcher",
        instructions=_instructions,
        description="Answers a question from sources, with checked quotes.",
        tools=[Research(docs, web, **options)],
        delegation=False,
        root_tools=True,
        hooks=[_ResearchFirst(judge)],
        validators=[partial(_true_to_the_research, check)],
    )


async def _instructions(ctx: Context) -> str:
    pace = "one_at_a_time" if await known_small(ctx, ctx.model) else "many_at_once"
    return prompt(__package__, "researcher", pace=prompt(__package__, pace))


class _ResearchFirst(Hook):
    """Researches each task before the model has a turn, so that no model can skip it."""

    def __init__(self, judge: ClaimJudge | None) -> None:
        self._judge = judge

    async def on_task(self, ctx: Context) -> str | None:
        """A small model, asked to restate a checked report, only adds mistakes. It gets no turn."""
        agent = ctx.agent
        has_more_to_do = agent.output or agent.acting or len(agent.tools) > 1 or _has_material(ctx)
        if has_more_to_do or not await known_small(ctx, ctx.model):
            return None
        result = await ctx.call("research", {"question": _question(ctx)}, 0)
        report = as_text(value_of(result))
        if self._judge and not report.startswith((NOT_FOUND, DISAGREE)):
            claim = f"{_question(ctx)} {report.splitlines()[0]}"
            if problem := await judge_claim(ctx, claim, result.citations, self._judge.model):
                return f"{report}\n\n[Unverified: {problem}]"
        return report

    async def before_turn(self, ctx: Context) -> None:
        if not any(e.name == "research" and e.step < ctx.step for e in _results(ctx)):
            result = await ctx.call("research", {"question": _question(ctx)}, 0)
            text = prompt(__package__, "researched", report=as_text(result.value))
            ctx.say(Message("user", text, sender="research", origin="research"))


async def _true_to_the_research(check: Validator, ctx: Context, answer: Any) -> Any:
    """With nothing to rest on, the answer is "not found"; and a disagreement is always told."""
    if not isinstance(answer, str):
        return await check(ctx, answer)
    results = _results(ctx)
    asked = [e for e in results if e.name == "research" and not e.is_error]
    reports = [as_text(e.value).partition(ADVICE)[0] for e in asked]
    found_nothing = all(e.is_error or as_text(e.value).startswith(NOT_FOUND) for e in results)
    if results and found_nothing and not ctx.citations and not _has_material(ctx):
        if not reports:
            raise Stop(f"research failed: {as_text(results[-1].value)}")
        return without_markers(reports[-1])
    hidden = (each for each in reports if each.startswith(DISAGREE) and not _tells(answer, each))
    answer = await check(ctx, "\n\n".join([answer, *dict.fromkeys(hidden)]))
    return answer + "\n\n[Research found no source that answers this.]" * found_nothing


def _tells(answer: str, report: str) -> bool:
    """Whether an answer cites every side of a disagreement."""
    cited = set(ID.findall(answer))
    return report in answer or all(cited & {*ID.findall(s)} for s in report.split("\n\n")[1:])


def _results(ctx: Context) -> list[ToolFinished]:
    """Those of the current task, less handoffs."""
    results = (event for event in ctx.events if isinstance(event, ToolFinished))
    return [e for e in results if e.step >= ctx.step - ctx.turns and not e.handoff]


def _question(ctx: Context) -> str:
    """The task without its attachments, which must not go to a search engine."""
    return ctx.task.partition(ATTACHED)[0].strip()[:LONGEST_QUESTION]


def _has_material(ctx: Context) -> bool:
    return _question(ctx) != ctx.task.strip()
