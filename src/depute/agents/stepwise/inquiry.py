"""Have a plan written, run its steps as child agents, and replan when one finds nothing."""

from dataclasses import dataclass
from typing import Any

from depute.agents.stepwise.evidence import Quote, can_search
from depute.agents.stepwise.lookups import Finding
from depute.agents.stepwise.plans import Plan, Steps
from depute.core.agent import Agent
from depute.core.context import Child, Context
from depute.core.errors import ErrorKind, LimitReached
from depute.core.events import Loss, Notice
from depute.core.messages import Json
from depute.core.prompts import prompt
from depute.research.inquiry import ADDRESS

MOST_ITEMS = 12


def planner() -> Agent:
    return Agent(
        "planner",
        instructions=prompt(__package__, "plan"),
        output=Plan,
        delegation=False,
        validators=[_can_be_followed],
        max_repairs=1,
    )


def _can_be_followed(ctx: Context, plan: Plan) -> Plan:
    Steps(plan.steps, ctx.task)
    return plan


@dataclass(frozen=True, slots=True)
class Team:
    """The definitions of the lead's children."""

    planner: Agent
    lookup: Agent
    list_lookup: Agent


class Inquiry:
    """One question's plans and findings. All its choices follow from its children's answers.

    Attributes:
        findings: By the question that was asked, in order. None is asked twice.
        missing: The questions of the last plan that found nothing.
        errors: Why lookups failed.
    """

    def __init__(self, ctx: Context, team: Team, question: str) -> None:
        self._ctx, self._team, self._question = ctx, team, question
        self._gaps: list[str] = []
        self._planner = ctx.spawn(team.planner, background=False, key="plan")
        self.findings: dict[str, Finding] = {}
        self.missing: list[str] = []
        self.errors: list[str] = []

    @property
    def notes(self) -> list[str]:
        return [f"{q} {', '.join(f.answers)}" for q, f in self.findings.items() if f.answers]

    @property
    def quotes(self) -> list[Quote]:
        return [quote for finding in self.findings.values() for quote in finding.quotes]

    async def plan(self, task: str) -> Steps | None:
        """The planner's steps, or `None` if it failed, which the run's result then shows."""
        self._planner.start(task)
        plan, _ = await _answer_of(self._planner)
        return plan and Steps(plan["steps"], task)

    async def follow(self, steps: Steps) -> None:
        """Run a plan, and one more if a step finds nothing."""
        await self._run(steps)
        if self.missing:
            found = "\n".join([f"Question: {self._question}", *self.notes])
            again = prompt(__package__, "replan", found=found, missing=" ".join(self.missing))
            if second := await self.plan(again):
                await self._run(second)
        if self._gaps:
            text = f"Some items of a list were not found: {' '.join(dict.fromkeys(self._gaps))}"
            self._ctx.emit(Notice(kind=Loss.CUT_RESULT, text=text))

    async def _run(self, steps: Steps) -> None:
        """In waves: each has every step whose answers are known. The rest cannot be asked."""
        addresses = self._dropped_addresses(steps)
        answers: dict[int, list[str]] = {}
        left, self.missing = list(steps.texts), []
        while ready := [n for n in left if all(answers.get(need) for need in steps.needs(n))]:
            wave = {n: self._capped(steps.questions(n, answers)) for n in ready}
            await self._look_up({q: steps.is_list(n) for n in ready for q in wave[n]}, addresses)
            for number, questions in wave.items():
                found = (answer for q in questions for answer in self.findings[q].answers)
                answers[number] = list(dict.fromkeys(found))
                unanswered = [q for q in questions if not self.findings[q].answers]
                self.missing += unanswered
                self._gaps += unanswered if answers[number] else []
                left.remove(number)

    def _capped(self, questions: list[str]) -> list[str]:
        if left_out := questions[MOST_ITEMS:]:
            text = f"A step covers {MOST_ITEMS} items at most. Not asked: {' '.join(left_out)}"
            self._ctx.emit(Notice(kind=Loss.CUT_RESULT, text=text))
        return questions[:MOST_ITEMS]

    async def _look_up(self, wants_list: dict[str, bool], addresses: list[str]) -> None:
        children: dict[str, Child[Finding]] = {}
        for question, many in wants_list.items():
            if question not in self.findings:
                agent = self._team.list_lookup if many else self._team.lookup
                key = f"step{len(self.findings) + len(children) + 1}"
                children[question] = self._ctx.spawn(agent, background=False, key=key)
                children[question].start(" ".join([question, *addresses]))
        for question, child in children.items():
            finding, error = await _answer_of(child)
            self.findings[question] = Finding(**finding or {})
            self.errors += [error] if error else []
            await child.close()

    def _dropped_addresses(self, steps: Steps) -> list[str]:
        """The question's web addresses, if the plan has none. Every step must then look there."""
        if can_search(self._ctx) or any(map(ADDRESS.search, steps.texts.values())):
            return []
        return ADDRESS.findall(self._question)


async def _answer_of(child: Child[Any]) -> tuple[Json, str]:
    """Its answer, or `None` and why. A spent budget stops the tree, for a resume to continue."""
    outcome = await child.wait(adopt=False)  # the lead cites only what it uses
    if outcome.status == "limited" and outcome.error_kind != ErrorKind.OUTPUT_LIMIT:
        raise LimitReached(outcome.error, kind=ErrorKind(outcome.error_kind or ErrorKind.BUDGET))
    return (outcome.answer, "") if outcome.status == "completed" else (None, outcome.error)
