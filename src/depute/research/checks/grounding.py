"""The validators that hold an answer to the sources that were read, claim by claim."""

import asyncio
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from pydantic_core import to_jsonable_python

from depute.core.context import Context
from depute.core.errors import Invalid
from depute.core.events import AgentStarted, AnswerCited, Notice
from depute.core.markers import ID, MARKER
from depute.core.messages import Citation, Claim, Json
from depute.core.model import Model
from depute.core.prompts import prompt
from depute.core.values import shape_of
from depute.research.checks.claims import Marked, claims_of, matching, relabelled
from depute.research.checks.evidence import Doubts
from depute.research.checks.gathered import FiguresFlagged, Gathered
from depute.research.checks.judge import judge
from depute.research.checks.names import unknown_names
from depute.research.words import stems

# By the name of the prompt that sends each back: how it is flagged if it stays.
_PROBLEMS = {
    "unsourced": "in no source",
    "miscited": "not in the quote cited",
    "dangling": "cites nothing that was read",
    "judged": "not supported by its quote",
}


@dataclass(frozen=True, slots=True)
class _Checked:
    claim: Marked
    citations: tuple[Citation, ...]
    doubts: Doubts
    verdict: str = ""

    @property
    def problems(self) -> dict[str, list[str]]:
        start = f'"{self.claim.text[:80]}"'
        return {
            "unsourced": self.doubts.unsourced,
            "miscited": self.doubts.miscited,
            # A claim whose quote code found has only lost its marker.
            "dangling": [] if self.citations or not self.claim.dangling else [start],
            "judged": [start] if self.verdict else [],
        }

    def stored(self) -> Claim:
        said = (f"{_PROBLEMS[kind]}: {', '.join(v)}" for kind, v in self.problems.items() if v)
        matched = bool(self.citations) and not self.claim.citations
        return Claim(self.claim.text, tuple(c.id for c in self.citations), "; ".join(said), matched)


async def grounded(ctx: Context[Any], answer: Any) -> Any:
    """A validator that resolves an answer's markers, and sends back what no source holds.

    It checks addresses, phone numbers, quotations and figures against what this agent and those
    under it have read. What stays after the last repair is flagged at the end of a text answer.
    The root's markers become `[1]`, `[2]`, and `Result.citations` lists those quotes.

        Agent(tools=[Research("handbook/")], validators=[grounded])
    """
    return await _ground(ctx, answer, None)


async def grounded_with_names(ctx: Context[Any], answer: Any, told: str) -> Any:
    """`grounded`, and an English answer's names must be in a source or in what it was `told`."""
    return await _ground(ctx, answer, None, stems(told))


@dataclass(frozen=True)
class ClaimJudge:
    """A validator like `grounded`, which also has a model judge each claim against its quotes.

    It costs one short request for each claim that has a quote. Use it in place of `grounded`.

    Attributes:
        model: The judge; by default the agent's own model.
    """

    model: Model | str | None = None

    async def __call__(self, ctx: Context[Any], answer: Any) -> Any:
        return await _ground(ctx, answer, self)


async def _ground(
    ctx: Context[Any], answer: Any, judging: ClaimJudge | None, names: frozenset[str] | None = None
) -> Any:
    data, gathered = to_jsonable_python(answer, fallback=str), Gathered(ctx)
    text = "\n".join(_leaves(data))
    checked = await asyncio.to_thread(_check, text, ctx.task, gathered, names)
    if judging and not (ctx.repairs_left and _problems(checked)):
        checked = await _judged(ctx, checked, judging.model)
    problems = _problems(checked)
    if problems and ctx.repairs_left:
        asks = (prompt("depute.research", kind, items="; ".join(v)) for kind, v in problems.items())
        raise Invalid("\n".join(asks))

    cited = _cited(checked, text, gathered)
    if gathered.citations:
        claims = tuple(each.stored() for each in checked if stems(each.claim.text))
        ctx.emit(AnswerCited(claims=claims, citations=tuple(cited)))
    unsourced = (*problems.get("unsourced", ()), *problems.get("miscited", ()))
    if (derived := _all(each.doubts.derived for each in checked)) or unsourced:
        ctx.emit(FiguresFlagged(unsourced=unsourced, derived=tuple(derived)))
    notes = "\n".join(f"[Unverified, {_PROBLEMS[k]}: {'; '.join(v)}]" for k, v in problems.items())
    if isinstance(answer, str):
        labels = _labels(ctx, cited)
        answer = "".join(relabelled(c.claim, gathered.by_id, labels, c.citations) for c in checked)
        return f"{answer.rstrip()}\n\n{notes}" if notes else answer
    if notes:
        ctx.emit(Notice(text=notes))
    bare = _mapped(data, lambda field: MARKER.sub("", field) or field)
    return shape_of(ctx.agent.output).load(bare) if bare != data and ctx.agent.output else answer


def _check(
    text: str, question: str, gathered: Gathered, names: frozenset[str] | None
) -> list[_Checked]:
    claims = claims_of(text, gathered.by_id)
    gathered.evidence.follow("\n".join(claim.text for claim in claims))
    # Where the model cites, a sentence with no marker is its own, such as a heading or a summary.
    cites = any(claim.citations for claim in claims)
    known = None if names is None else names | gathered.evidence.vocabulary
    checked = {}
    # Those with a marker come first, since the others may repeat their figures.
    for at, claim in sorted(enumerate(claims), key=lambda pair: not pair[1].citations):
        wants_quote = not claim.citations and stems(claim.text) and (claim.dangling or not cites)
        matched = matching(claim.text, question, gathered.citations) if wants_quote else []
        doubts = gathered.doubts(claim, matched)
        if known is not None:
            doubts.unsourced += unknown_names(claim.text, known)
        checked[at] = _Checked(claim, claim.citations or tuple(matched), doubts)
    return [checked[at] for at in range(len(claims))]


async def _judged(
    ctx: Context[Any], checked: list[_Checked], model: Model | str | None
) -> list[_Checked]:
    """A claim that a repair leaves as it was is not judged again."""
    verdicts = ctx.shared(("verdicts", ctx.path, ctx.step), dict[tuple[object, ...], str])

    async def one(each: _Checked, quotes: tuple[Citation, ...]) -> _Checked:
        if not quotes:
            return each
        text = each.claim.text
        if len(checked) == 1:  # A short answer says nothing without its question.
            text = f"{ctx.task[:500]} {text}" if len(stems(text)) < 4 else text
        if each.doubts.derived:  # Code has checked these, and the quotes do not hold them.
            text += f" (Take as given: {'; '.join(each.doubts.derived)}.)"
        if (key := (text, quotes)) not in verdicts:
            verdicts[key] = await judge(ctx, text, quotes, model)
        return replace(each, verdict=verdicts[key])

    judgements = map(one, checked, _quotes_to_judge_by(checked))
    outcomes = await asyncio.gather(*judgements, return_exceptions=True)
    if failure := next((each for each in outcomes if isinstance(each, BaseException)), None):
        raise failure
    return [each for each in outcomes if isinstance(each, _Checked)]


def _quotes_to_judge_by(checked: list[_Checked]) -> list[tuple[Citation, ...]]:
    """Each claim's own, or else those of the next marker on its line."""
    found = []
    following: tuple[Citation, ...] = ()
    for each in reversed(checked):
        following = each.claim.citations or (() if "\n" in each.claim.written else following)
        found.append(each.citations or (following if stems(each.claim.text) else ()))
    return found[::-1]


def _problems(checked: list[_Checked]) -> dict[str, list[str]]:
    found = {kind: _all(each.problems[kind] for each in checked) for kind in _PROBLEMS}
    return {kind: items for kind, items in found.items() if items}


def _cited(checked: list[_Checked], text: str, gathered: Gathered) -> list[Citation]:
    """What markers name, in their order. With no markers, quotes that a reader chose stay too."""
    marked = [citation for each in checked for citation in each.claim.citations]
    marked += [gathered.by_id[name] for name in ID.findall(text) if name in gathered.by_id]
    chosen = [] if marked else [c for c in gathered.citations if not c.hit]
    matched = [citation for each in checked for citation in each.citations]
    return list({each.id: each for each in [*marked, *chosen, *matched]}.values())


def _labels(ctx: Context[Any], cited: list[Citation]) -> dict[str, str]:
    """A child keeps the ids for its parent. Where a scorer has set the form, there are none."""
    if ctx.depth:
        return {citation.id: citation.id for citation in cited}
    if any(isinstance(event, AgentStarted) and event.background for event in ctx.events[:1]):
        return {}
    return {citation.id: str(number) for number, citation in enumerate(cited, 1)}


def _all(lists: Iterable[list[str]]) -> list[str]:
    return list(dict.fromkeys(item for items in lists for item in items))


def _leaves(value: Json) -> Iterator[str]:
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _leaves(inner)
    elif value is not None:
        yield str(value)


def _mapped(value: Json, change: Callable[[str], str]) -> Json:
    if isinstance(value, dict):
        return {key: _mapped(inner, change) for key, inner in value.items()}
    if isinstance(value, list):
        return [_mapped(inner, change) for inner in value]
    return change(value) if isinstance(value, str) else value
