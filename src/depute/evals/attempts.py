"""What is kept of one attempt at one task: a line of `results.jsonl`."""

from dataclasses import dataclass, field
from typing import Any, Literal

from depute.core.errors import ErrorKind
from depute.core.messages import Json
from depute.evals.tasks import Task
from depute.journal import RunState
from depute.journal.diagnosis import diagnose


@dataclass(frozen=True, slots=True, kw_only=True)
class Attempt:
    """One sample of one task.

    Attributes:
        id, question, level, category: Those of the task.
        sample: Which attempt at that task it is, from 0.
        score: From 0 to 1; `None` if it is unscored.
        expected: The task's right answer.
        metrics: The scorer's further figures.
        run: Its run's folder, relative to the evaluation's.
        outcome: `failed` if there was no answer to score; `unscored` if the truth is withheld.
        answer: The part of the run's answer that was scored.
        detail: The scorer's reason.
        vote: What its answer counts as in a majority vote.
        status: The run's.
        model_calls, input_tokens, output_tokens, cost, seconds: What its run used.
        judge_calls, judge_tokens, judge_cost: What scoring it used.
        agents: How many its tree has.
        depth, overcommitted, undercommitted: As in `Diagnosis`.
        width: The most children of one agent.
        replies: From models. Of these, `rejected` failed a check, and `mended` were repaired.
        error_kind: The value of an `ErrorKind`, if there is an `error`.
    """

    id: str
    sample: int
    outcome: Literal["correct", "wrong", "failed", "unscored"]
    score: float | None
    answer: Json = None
    expected: Json = None
    question: str = ""
    detail: str = ""
    metrics: dict[str, float] = field(default_factory=dict)
    vote: str = ""
    level: str = ""
    category: str = ""
    run: str = ""
    status: str = "failed"
    error: str = ""
    model_calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float = 0.0
    seconds: float = 0.0
    judge_calls: int = 0
    judge_tokens: int = 0
    judge_cost: float = 0.0
    agents: int = 0
    depth: int = 0
    width: int = 0
    overcommitted: bool = False
    undercommitted: bool = False
    replies: int = 0
    rejected: int = 0
    mended: int = 0
    error_kind: str = ""

    @property
    def never_started(self) -> bool:
        """Internal: whether its agent or its task was refused before any request."""
        return self.error_kind == ErrorKind.USAGE and not self.model_calls


@dataclass(frozen=True, slots=True)
class Job:
    """An attempt that is yet to be made. `run` is the folder that it gets."""

    task: Task
    sample: int
    run: str
    needs_answer: bool = True

    @property
    def is_scored(self) -> bool:
        return self.task.answer is not None or not self.needs_answer

    def failed(self, error: str, kind: str = "", state: RunState | None = None) -> Attempt:
        """The attempt with no answer, from which one with an answer differs in a few fields."""
        task = self.task
        return Attempt(
            id=task.id,
            sample=self.sample,
            outcome="failed",
            score=0.0 if self.is_scored else None,
            expected=task.answer,
            question=task.question,
            level=task.level,
            category=task.category,
            run=self.run,
            error=error,
            error_kind=kind,
            **(_measures(state) if state else {}),
        )


def _measures(state: RunState) -> dict[str, Any]:
    found = diagnose(state)
    return {
        "status": state.status,
        "model_calls": state.model_calls,
        "input_tokens": state.usage.input,
        "output_tokens": state.usage.output,
        "cost": state.usage.cost,
        "seconds": round(state.seconds, 3),
        "agents": len(state.agents),
        "depth": found.depth,
        "width": max((len(agent.children) for agent in state.agents.values()), default=0),
        "overcommitted": found.overcommitted,
        "undercommitted": found.undercommitted,
        "replies": found.replies,
        "rejected": found.rejected,
        "mended": found.mended,
    }
