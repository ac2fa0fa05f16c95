"""The child agent that writes one section: a paragraph of checked claims for each question."""

import re
from dataclasses import dataclass, field
from itertools import count
from typing import Self

from pydantic import BaseModel

from depute.agents.reporter.outline import Part, passages
from depute.agents.reporter.statements import Drafted, Statement, checked
from depute.core.agent import Agent
from depute.core.context import Context
from depute.core.errors import Invalid
from depute.core.events import Notice
from depute.core.messages import Citation
from depute.core.model import Model
from depute.core.prompts import prompt
from depute.research import ClaimJudge
from depute.research.checks.judge import judge
from depute.research.opening import known_small
from depute.research.passage_search import PassageSearch
from depute.research.passages import excerpt

# For a model that is not small, and for one that is.
_PASSAGES, _SIZE, _CLAIMS = (8, 3), (3000, 600), (6, 2)
# Such a question does not name its subject, so alone it finds passages about something else.
_REFERS_BACK = re.compile(r"\b(this|these|those|it|its|they|them|their)\b", re.I)


class Brief(Part):
    """A section's task. `report` is the whole's title, and `site` the web address to keep to."""

    report: str = ""
    site: str | None = None


class Section(BaseModel):
    """What came of a brief.

    Attributes:
        unanswered: Questions on which no claim stands.
        dropped: Claims that failed a check.
        is_lost: Whether its agent failed, so that its questions were not researched.
    """

    heading: str
    paragraphs: list[list[Statement]] = []
    unanswered: list[str] = []
    dropped: list[str] = []
    is_lost: bool = False

    @classmethod
    def failed(cls, brief: Brief) -> Self:
        return cls(heading=brief.heading, unanswered=brief.questions, is_lost=True)


class Draft(BaseModel):
    claims: list[Drafted]


class DraftOrSearch(Draft):
    search: str = ""


def section_writer(
    search: PassageSearch, judging: ClaimJudge | None, model: Model | str | None
) -> Agent[Section]:
    async def write(ctx: Context) -> Section:
        brief = Brief.model_validate_json(ctx.task)
        writer = _Writer(ctx, brief, model, await known_small(ctx, model or ctx.model), judging)
        for question in brief.questions:
            await writer.answer(question)
        return writer.section

    return Agent(
        "section", tools=[search], input=Brief, output=Section, delegation=False, body=write
    )


@dataclass
class _Writer:
    ctx: Context
    brief: Brief
    model: Model | str | None
    small: bool
    judging: ClaimJudge | None
    section: Section = field(init=False)

    def __post_init__(self) -> None:
        self.section = Section(heading=self.brief.heading)
        self._calls = count()

    async def answer(self, question: str) -> None:
        """Two tries: the second with the model's own search, or else with the next passages."""
        size, query = _PASSAGES[self.small], question
        if _REFERS_BACK.search(question):
            query = f"{question} {self.brief.report}"
        shown: list[Citation] = []
        for _ in range(2):
            found = await passages(
                self.ctx, query, size + len(shown), self.brief.site, next(self._calls)
            )
            if not (new := [each for each in found if each not in shown][:size]):
                break
            shown += new
            statements, search = await self._draft(question, new)
            if statements := [each for each in statements if await self._stands(each)]:
                self.section.paragraphs.append(statements)
                return
            query = search.strip() or query
        self.section.unanswered.append(question)

    async def _draft(self, question: str, found: list[Citation]) -> tuple[list[Statement], str]:
        """The checked claims, and what the model would search for next."""
        shown = [
            f"[{number}] {each.title}\n{excerpt(question, each.quote, _SIZE[self.small])}"
            for number, each in enumerate(found, 1)
        ]
        said = [each.text for paragraph in self.section.paragraphs for each in paragraph]
        shown += ["\n".join(["Already written:", *said])] if said and not self.small else []
        may_mend = not self.small  # A small model says the same again.

        def check(ctx: Context, draft: Draft) -> None:
            nonlocal may_mend
            statements = checked(draft.claims, found)
            faults = [f'"{each.text}": {each.problem}' for each in statements if each.problem]
            if faults and may_mend and ctx.repairs_left:
                may_mend = False
                raise Invalid(prompt(__package__, "mend", faults="\n".join(faults)))

        how = [prompt(__package__, "write", claims=_CLAIMS[self.small])]
        how += [] if self.small else [prompt(__package__, "search")]
        try:
            draft = await self.ctx.ask(
                "\n\n".join([*shown, f"Question: {question}"]),
                purpose="write",
                instructions="\n".join(how),
                output=Draft if self.small else DraftOrSearch,
                validators=[check],
                model=self.model,
            )
        except Invalid:
            self.ctx.emit(Notice(text=f"The model gave no usable reply on: {question}"))
            return [], ""
        return checked(draft.claims, found), getattr(draft, "search", "")

    async def _stands(self, statement: Statement) -> bool:
        problem = statement.problem
        if self.judging and not problem:
            model = self.judging.model or self.model
            problem = await judge(self.ctx, statement.text, statement.citations, model)
        if problem:
            self.section.dropped.append(statement.text)
            self.ctx.emit(Notice(text=f'Left out "{statement.text}": {problem}'))
        else:
            for citation in statement.citations:
                self.ctx.cite(citation)
        return not problem
