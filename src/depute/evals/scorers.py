"""Scorers: from a task and an answer to a score between 0 and 1."""

import hashlib
import inspect
import math
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any, Literal

from pydantic import BaseModel

from depute.core.agent import Agent
from depute.core.errors import DeputeError, UsageError
from depute.core.messages import Json, ToolCall, as_text
from depute.core.model import Model
from depute.core.prompts import prompt
from depute.evals import bfcl, fields, matching, rubrics
from depute.evals.tasks import Task
from depute.journal.result import Result
from depute.runtime import RunOptions

Ask = Callable[[Agent, str], Awaitable[Result]]
_LONGEST_FOR_RUBRIC = 40_000


@dataclass(frozen=True, slots=True)
class Score:
    """What a scorer returns when a number is not enough. Only a `value` of 1 is correct.

    Attributes:
        detail: Why, for a person.
        metrics: Further figures, which the report averages over the attempts that have them.
        vote: Answers with the same text here count as one in a majority vote.
    """

    value: float
    detail: str = ""
    metrics: Mapping[str, float] = field(default_factory=dict)
    vote: str = ""


_Returned = bool | float | Score | Awaitable[bool | float | Score]
Function = Callable[[Task, Any], _Returned] | Callable[[Task, Any, Result], _Returned]


@dataclass(frozen=True)
class Scorer:
    """A way of scoring, and the form of answer that it needs.

    Attributes:
        name: What reports call it. Evaluations can be compared only if it is the same.
        function: Takes the task and the answer, and the run's `Result` if it has a third
            parameter that is required or is named `run`. May be async.
        answer_format: Added to the root agent's instructions.
        extract: Takes the run's answer, and gives the part to score.
        check: Says what keeps a task from being scored, before anything is run.
        model: One that it asks, so that a missing key is found before anything is run.
    """

    name: str
    function: Function
    answer_format: str = ""
    extract: Callable[[Any], Any] = lambda answer: answer
    check: Callable[[Task], str] = lambda task: ""
    model: Model | str | None = None

    @property
    def needs_answer(self) -> bool:
        """Whether a task must have an expected answer. One that takes the run needs none."""
        return _run_parameter(self.function) is None


def _run_parameter(function: Callable[..., Any]) -> inspect.Parameter | None:
    try:
        rest = list(inspect.signature(function).parameters.values())[2:]
    except (TypeError, ValueError):  # a built-in
        return None
    named = (each for each in rest if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD))
    return next((p for p in named if p.name == "run" or p.default is p.empty), None)


class Verdict(BaseModel):
    reason: str
    verdict: Literal["right", "wrong"]


@dataclass(frozen=True)
class Judge(Scorer):
    """Has its `model` give the verdict, in place of its `function`.

    Attributes:
        make_options: Gives the options that its model is found by, if not the evaluation's.
    """

    make_options: Callable[[], RunOptions] | None = None
    preamble: str = ""
    criteria: tuple[str, ...] = ()

    @property
    def needs_answer(self) -> bool:
        return not self.criteria

    def name_with(self, model: str) -> str:
        """Its name, which tells judges with other models or rubrics apart."""
        digest = hashlib.sha256(ascii((self.preamble, self.criteria)).encode()).hexdigest()[:8]
        parts = ", ".join(filter(None, (model, f"rubric {digest}" if self.criteria else "")))
        return f"judge ({parts})" if parts else "judge"


async def grade(scorer: Scorer, task: Task, answer: Any, ask: Ask, run: Result) -> Score:
    """`ask` runs an agent beside the task's own run, journaled and within the budget."""
    if isinstance(scorer, Judge):
        if scorer.criteria:
            return await _marks(scorer, task, answer, ask)
        return await _verdict(task, answer, ask)
    function: Callable[..., _Returned] = scorer.function
    if not (wanted := _run_parameter(function)):
        given = function(task, answer)
    elif wanted.kind == wanted.POSITIONAL_ONLY:
        given = function(task, answer, run)
    else:
        given = function(task, answer, **{wanted.name: run})
    given = await given if inspect.isawaitable(given) else given
    score = given if isinstance(given, Score) else Score(given)
    if not hasattr(score.value, "__float__") or not 0 <= score.value <= 1:
        raise DeputeError(f"it returned {score.value!r}, not a bool or a number from 0 to 1")
    metrics = {str(name): float(value) for name, value in score.metrics.items()}
    if not all(map(math.isfinite, metrics.values())):
        raise DeputeError(f"its metrics {metrics} are not all finite")
    vote = "" if score.vote is None else str(score.vote)
    return Score(float(score.value), str(score.detail), metrics, vote)


async def _verdict(task: Task, answer: Any, ask: Ask) -> Score:
    instructions = prompt(__package__, "judge")
    agent = Agent("judge", instructions=instructions, output=Verdict, delegation=False)
    # As JSON, an answer cannot pass its own text off as the reference.
    case = {"question": task.question, "accepted": _truths(task), "answer": answer[:4000]}
    result = await ask(agent, as_text(case))
    if not isinstance(verdict := result.answer, Verdict):
        raise DeputeError(f"the judge gave no verdict: {result.error}")
    return Score(float(verdict.verdict == "right"), verdict.reason)


async def _marks(scorer: Judge, task: Task, answer: str, ask: Ask) -> Score:
    case = {
        "introduction": scorer.preamble,
        "criteria": {f"criterion_{n}": text for n, text in enumerate(scorer.criteria, 1)},
        "question": task.question,
        "reference": "" if task.answer is None else _text(task.answer),
    }
    case = {k: v for k, v in case.items() if v} | {"answer": answer[:_LONGEST_FOR_RUBRIC]}
    result = await ask(rubrics.marker(len(scorer.criteria)), as_text(case))
    if not isinstance(result.answer, BaseModel):
        raise DeputeError(f"the judge gave no verdict: {result.error}")
    marks: list[rubrics.Mark] = [mark for _, mark in result.answer]
    met = {f"criterion {n}": mark.verdict == "met" for n, mark in enumerate(marks, 1)}
    reasons = [f"{n} {m.verdict}: {m.reason}" for n, m in zip(met, marks, strict=True)]
    if len(answer) > _LONGEST_FOR_RUBRIC:
        reasons.append(f"The judge read only the first {_LONGEST_FOR_RUBRIC:,} characters.")
    metrics = {name: float(is_met) for name, is_met in met.items()}
    return Score(sum(met.values()) / len(met), "\n".join(reasons), metrics)


def judge(model: Model | str | None = None, *, rubric: str | Sequence[str] | None = None) -> Scorer:
    """A scorer that asks a model whether an answer is right, or how well it meets a rubric.

    Args:
        model: The judge. By default, the model under evaluation.
        rubric: Criteria, as a list or as text in which each starts with `-` or a number. The
            score is the share that the answer meets, and tasks need no expected answer.
    """
    preamble, criteria = ("", ()) if rubric is None else rubrics.criteria_of(rubric)
    made = Judge("", _exact, extract=_text, model=model, preamble=preamble, criteria=criteria)
    return replace(made, name=made.name_with(str(getattr(model, "name", model or ""))))


def scorer(chosen: str | Function | Scorer) -> Scorer:
    """The scorer of that name, or one made of a function."""
    if isinstance(chosen, Scorer):
        return chosen
    if callable(chosen):
        return Scorer(getattr(chosen, "__name__", type(chosen).__name__), chosen)
    if chosen == "judge":
        return judge()
    if chosen not in _BUILT_IN:
        raise UsageError(f"there is no scorer {chosen!r}; choose from {', '.join(NAMES)}")
    function, answer_format, options = _BUILT_IN[chosen]
    return Scorer(chosen, function, answer_format and prompt(__package__, answer_format), **options)


def _text(value: Json) -> str:
    """A list as a person would answer with it."""
    return ", ".join(map(_text, value)) if isinstance(value, list) else as_text(value)


def _final(answer: Json) -> str:
    return matching.final_answer(_text(answer))


def _truths(task: Task) -> list[str]:
    return [_text(task.answer), *task.aliases]


def _gaia(task: Task, answer: str) -> Score:
    right = any(matching.gaia_match(answer, truth) for truth in _truths(task))
    return Score(right, vote=matching.gaia_form(answer))


def _exact(task: Task, answer: str) -> Score:
    form = matching.exact_form(answer)
    return Score(form in map(matching.exact_form, _truths(task)), vote=form)


def _f1(task: Task, answer: str) -> Score:
    form, truths = matching.plain_words(answer), _truths(task)
    value = max(matching.word_f1(answer, truth) for truth in truths)
    return Score(value, metrics={"exact": form in map(matching.plain_words, truths)}, vote=form)


def _number(task: Task, answer: str) -> Score:
    if (given := matching.last_number(answer)) is None:
        return Score(0, "the answer holds no number")
    truths = [truth for truth in map(matching.only_value, _truths(task)) if truth is not None]
    right = any(abs(given - truth) <= _leeway(truth) for truth in truths)
    return Score(right, vote=matching.number_form(given))


def _leeway(truth: Decimal) -> Decimal:
    """Enough for a program's `0.30000000000000004`, and never enough for another whole number."""
    return min(abs(truth), Decimal(1000)) * Decimal("1e-9")


def _not_a_number(task: Task) -> str:
    if matching.only_value(_text(task.answer)) is not None:
        return ""
    return f"its answer {task.answer!r} is not a number like -1234.5"


def _fanoutqa(task: Task, answer: str) -> Score:
    missing, count = matching.missing_references(answer, task.answer)
    detail = f"lacks {', '.join(missing)}" if missing else ""
    return Score(1 - len(missing) / max(count, 1), detail, {"strict": not missing})


def _fields(task: Task, answer: Json) -> Score:
    compared = list(fields.compare_fields(answer, fields.as_object(task.answer)))
    right = {name: is_right for name, _, is_right in compared}
    wrong = "; ".join(
        f"{name} is {as_text(value)[:80]!r}" for name, value, ok in compared if not ok
    )
    detail = wrong if isinstance(answer, dict) else "the answer is not an object"
    metrics = {"all fields": not wrong} | {f"field {name}": ok for name, ok in right.items()}
    return Score(sum(right.values()) / len(right), detail, metrics, fields.field_form(answer))


def _not_an_object(task: Task) -> str:
    if isinstance(expected := fields.as_object(task.answer), dict) and expected:
        return ""
    return (
        f"its answer {task.answer!r:.80} is not an object with fields; if each field has a "
        "column, list them, as in --column answer=company,total"
    )


def _bfcl(task: Task, answer: list[dict[str, Json]]) -> Score:
    calls = [ToolCall(name, as_text(given)) for each in answer for name, given in each.items()]
    why = bfcl.mismatch(calls, task.answer, task.tools)
    return Score(not why, why, vote=" ".join(sorted(map(as_text, answer))))


def _not_a_call(task: Task) -> str:
    return "" if task.tools or task.answer == [] else "it offers no functions, as BFCL's tasks do"


_BUILT_IN: dict[str, tuple[Function, str, dict[str, Any]]] = {
    "gaia": (_gaia, "gaia", {"extract": _final}),
    "exact": (_exact, "short", {"extract": _final}),
    "f1": (_f1, "short", {"extract": _final}),
    "number": (_number, "number", {"extract": _final, "check": _not_a_number}),
    "fanoutqa": (_fanoutqa, "fanoutqa", {"extract": _text}),
    "fields": (_fields, "", {"extract": fields.as_object, "check": _not_an_object}),
    "bfcl": (_bfcl, "", {"check": _not_a_call}),
}
NAMES = (*_BUILT_IN, "judge")
