"""Group an evaluation's wrong answers by cause."""

import asyncio
from collections import Counter, defaultdict
from dataclasses import asdict, dataclass
from itertools import islice
from typing import Any, Literal, Unpack

from pydantic import BaseModel

from depute.core import events as ev
from depute.core.agent import Agent
from depute.core.errors import DeputeError, ErrorKind
from depute.core.fingerprints import digest
from depute.core.messages import Json, as_text
from depute.core.prompts import prompt
from depute.core.threads import run_blocking
from depute.evals.attempts import Attempt
from depute.evals.causes import CAUSES, Case
from depute.evals.fields import wrong_values
from depute.evals.folders import Evaluation
from depute.evals.runner import resume_or_run
from depute.journal.folders import StrPath
from depute.journal.result import calls_of
from depute.journal.state import RunState, load_run
from depute.runtime import RunOptions, check_options

_RIGHT_RUNS_READ = 200
_LABELLED_AT_ONCE = 8
_LONGEST_TRACE = 12_000
_FOR_THE_MODEL = ("misread", "other")
_TITLES = {
    "other": "No cause found",
    "misunderstood": "It misunderstood the question",
    "reasoning": "A mistake in reasoning or arithmetic",
    "wrong_evidence": "It took the wrong fact from what it read",
    "invented": "It stated what nothing in the run supports",
    "incomplete": "It gave up, or answered only a part",
    "doubtful_label": "The answer may be right, and the expected one wrong",
}


@dataclass(frozen=True, slots=True)
class Miss:
    """An attempt that was wrong or failed, and the `evidence` for its cause.

    Attributes:
        attempt: Its result, with the path of its run.
    """

    attempt: Attempt
    evidence: str


@dataclass(frozen=True, slots=True)
class Cause:
    """The attempts that went wrong in one way.

    Attributes:
        name: A fixed word for code to decide by, such as `wrong_form`. `title` is for a person.
        advice: What to try.
        misses: The attempts.
        model_labelled: Whether a model chose this cause, and not code.
        share_of_right: The share of right attempts that show the same sign, where they can. A
            sign that they show as often as wrong ones explains little.
    """

    name: str
    title: str
    advice: str
    misses: list[Miss]
    model_labelled: bool = False
    share_of_right: float | None = None

    @property
    def patterns(self) -> list[tuple[str, int]]:
        """The evidence that recurs, with counts: an error, a field, or two confused answers."""
        texts = (miss.evidence for miss in self.misses if miss.evidence)
        parts = (t.split(", ") if self.name == "wrong_fields" else [t] for t in texts)
        return [
            pair for pair in Counter(p for ps in parts for p in ps).most_common() if pair[1] > 1
        ]


@dataclass(frozen=True, slots=True)
class Explanation:
    """What `explain` found: how many attempts are `scored`, and the `causes`, commonest first."""

    scored: int
    causes: list[Cause]

    @property
    def misses(self) -> int:
        """How many attempts were wrong or failed. Each has exactly one cause."""
        return sum(len(cause.misses) for cause in self.causes)

    def to_dict(self) -> dict[str, Json]:
        """The object that the command line prints for `--json`."""
        shown = ("id", "sample", "run", "question", "answer", "expected")
        causes = [
            asdict(cause)
            | {
                "count": len(cause.misses),
                "misses": [
                    {name: getattr(miss.attempt, name) for name in shown}
                    | {"evidence": miss.evidence}
                    for miss in cause.misses
                ],
            }
            for cause in self.causes
        ]
        return {"scored": self.scored, "misses": self.misses, "causes": causes}


async def explain(evaluation: Evaluation | StrPath, **options: Unpack[RunOptions]) -> Explanation:
    """Group an evaluation's wrong and failed attempts by their likeliest cause.

    Args:
        evaluation: An evaluation, or its folder.
        options: With a `model`, that model labels the attempts for which code finds no fault.
            Its labels are kept in the folder, so asking again costs nothing.
    """
    check_options(options)
    if not isinstance(evaluation, Evaluation):
        evaluation = Evaluation(evaluation)
    scored = [each for each in evaluation.attempts() if each.outcome != "unscored"]
    groups: dict[tuple[str, bool], list[Miss]] = defaultdict(list)
    unexplained: list[tuple[Attempt, str]] = []
    for attempt in (each for each in scored if each.outcome != "correct"):
        name, evidence = _first_sign(attempt, case := _case(evaluation, attempt))
        if case and options.get("model") and name in _FOR_THE_MODEL:
            unexplained.append((attempt, as_text(_material(attempt, case.run))))
        else:
            groups[name, False].append(Miss(attempt, evidence))
    for attempt, label in await _labels(evaluation, unexplained, options):
        groups[label.cause, True].append(Miss(attempt, label.reason))
    shares = _shares_of_right(evaluation, scored)
    causes = [
        Cause(name, kind.title, kind.advice, misses, False, shares.get(name))
        if (kind := CAUSES.get(name))
        else Cause(name, _TITLES[name], "", misses, by_model)
        for (name, by_model), misses in groups.items()
    ]
    return Explanation(len(scored), sorted(causes, key=lambda cause: -len(cause.misses)))


def explain_sync(evaluation: Evaluation | StrPath, **options: Unpack[RunOptions]) -> Explanation:
    """`explain`, for code that is not async."""
    return run_blocking(explain(evaluation, **options))


def _case(evaluation: Evaluation, attempt: Attempt) -> Case | None:
    """`None` if its run never began, or has been deleted."""
    try:
        state = load_run(evaluation.folder / attempt.run)
    except DeputeError:
        return None
    return Case(attempt, state, evaluation.manifest["scorer"]) if state.root else None


def _first_sign(attempt: Attempt, case: Case | None) -> tuple[str, str]:
    if not case:
        failed = attempt.outcome == "failed"
        return ("run_failed", attempt.error) if failed else ("other", "its run cannot be read")
    return next(case.signs(), ("other", _mistake(attempt, case.scorer)))


def _mistake(attempt: Attempt, scorer: str) -> str:
    """The scorer's reason, or else the two answers that were confused."""
    # A wrong field here can only be a label: `wrong_fields` has taken the rest.
    is_label = scorer == "fields" and wrong_values(attempt.answer, attempt.expected)
    return attempt.detail if attempt.detail and not is_label else confusion(attempt)


def confusion(attempt: Attempt) -> str:
    """The answer and the expected one, or those of the first wrong field."""
    both = (attempt.answer, attempt.expected)
    given, expected = next(iter(wrong_values(*both).values()), both)
    return f"{as_text(given)[:60]} in place of {as_text(expected)[:60]}"


def _shares_of_right(evaluation: Evaluation, attempts: list[Attempt]) -> dict[str, float]:
    right = (_case(evaluation, each) for each in attempts if each.outcome == "correct")
    kinds = {name: kind for name, kind in CAUSES.items() if kind.in_right_runs}
    shown = [
        {name for name, kind in kinds.items() if kind.find(case)}
        for case in islice(filter(None, right), _RIGHT_RUNS_READ)
    ]
    return {name: sum(name in s for s in shown) / len(shown) for name in kinds if shown}


class _Label(BaseModel):
    reason: str
    cause: Literal[
        "misunderstood",
        "reasoning",
        "wrong_evidence",
        "invented",
        "incomplete",
        "doubtful_label",
        "other",
    ]


async def _labels(
    evaluation: Evaluation, cases: list[tuple[Attempt, str]], options: RunOptions
) -> list[tuple[Attempt, _Label]]:
    instructions = prompt(__package__, "explain")
    agent = Agent("explainer", instructions=instructions, output=_Label, delegation=False)
    model = options.get("model")
    places = asyncio.Semaphore(_LABELLED_AT_ONCE)

    async def label(attempt: Attempt, text: str) -> tuple[Attempt, _Label]:
        asked = digest(getattr(model, "name", model), instructions, text, length=8)
        async with places:
            folder = evaluation.folder / attempt.run / f"explain-{asked}"
            result = await resume_or_run(agent, text, folder, options)
        if isinstance(result.answer, _Label):
            return attempt, result.answer
        if result.error_kind != ErrorKind.INVALID_OUTPUT:
            raise DeputeError(f"the model could not label task {attempt.id}: {result.error}")
        return attempt, _Label(reason="the model gave no valid label", cause="other")

    tasks = [asyncio.ensure_future(label(*case)) for case in cases]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


def _material(attempt: Attempt, state: RunState) -> dict[str, Any]:
    """The case for the model. Each step gets an equal share of the room, and a cut is marked."""
    steps = []
    for agent in state.agents.values():
        said = (e for e in agent.of_type(ev.MessageAdded) if e.message.role == "assistant")
        steps += [(e.seq, f"{agent.path} said: {t}") for e in said if (t := e.message.content)]
        steps += [
            (end.seq, f"{agent.path} called {c.name}({as_text(c.arguments)}): {as_text(c.value)}")
            for end, c in calls_of(agent)
        ]
    texts = [text for _, text in sorted(steps)]
    if len(texts) > 60:
        texts[30:-30] = [f"({len(texts) - 60} steps are left out)"]
    room = _LONGEST_TRACE // max(len(texts), 1)
    return {
        "question": attempt.question[:4000],
        "expected": attempt.expected,
        "answer": as_text(attempt.answer)[:4000],
        "scorer": attempt.detail,
        "steps": [text if len(text) <= room else f"{text[:room]} (cut)" for text in texts],
    }
