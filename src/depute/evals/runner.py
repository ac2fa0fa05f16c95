"""Make one attempt: run or resume the task, and score its answer. One runner serves a process."""

import asyncio
import json
import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from depute.core import events as ev
from depute.core.agent import Agent
from depute.core.errors import (
    OUTAGES,
    DeputeError,
    ErrorKind,
    JournalError,
    LimitReached,
    UsageError,
    describe,
    kind_of,
)
from depute.core.messages import Json, Message, as_text
from depute.core.tools import ToolResult, tool
from depute.documents import attach
from depute.evals.attempts import Attempt, Job
from depute.evals.bfcl import tool_specs
from depute.evals.scorers import Judge, Scorer, grade
from depute.evals.tasks import Task
from depute.journal import RunState, writer
from depute.journal.result import Failure, Result, result_of
from depute.journal.state import load_run
from depute.journal.store import RunStore
from depute.runtime import Budget, Definitions, ModelPool, Run, RunOptions, Throttle, resume, run

JUDGE = "judge"
_CALLED = "The calls are made."


def with_attachment(task: Task) -> Message:
    """The question, then the attachment's text, or a note on why it has none."""
    return attach(task.question, [task.file] if task.file else [], strict=False)


@dataclass(frozen=True)
class System:
    """What is evaluated, and how. It is all that a worker needs, and it is pickled for one."""

    agent: Agent | Callable[[Task], Agent]
    scorer: Scorer
    answer_format: str
    options: RunOptions
    make_options: Callable[[], RunOptions] | None
    make_message: Callable[[Task], Message]

    def agent_for(self, task: Task) -> Agent:
        agent = self.agent(task) if callable(self.agent) else self.agent
        if not task.tools:
            return agent
        tools = [
            tool(_end_on_call, name=spec.name, description=spec.description, schema=spec.parameters)
            for spec in tool_specs(task.tools)
        ]
        return replace(agent, tools=tools, delegation=False)

    def all_options(self) -> RunOptions:
        return (self.make_options() if self.make_options else RunOptions()) | self.options


async def _end_on_call(**arguments: Json) -> ToolResult:
    """BFCL scores the calls of one turn, and its functions have no bodies."""
    return ToolResult(_CALLED, final=True)


class Runner:
    """Holds what the attempts of a process share: open models and one throttle.

    Attributes:
        definitions: Those of the `first` task's agent; `models` are theirs.
        judge: The scorer's model, if it has one.
    """

    def __init__(self, system: System, first: Task) -> None:
        self.system, self.first = system, first
        self.options = options = system.all_options()
        options["throttle"] = options.get("throttle") or Throttle()
        root = system.agent_for(first)
        self.definitions = Definitions(root)
        self._pool = pool = ModelPool(root, options)
        if not root.model:
            options["model"] = pool.get(None)
        self.models = pool.used_by(self.definitions)
        options["resolved"] = dict(pool.resolved)
        scorer = system.scorer
        if isinstance(scorer, Judge) and scorer.make_options:
            pool = ModelPool(root, options | scorer.make_options())
        asks = scorer.model or isinstance(scorer, Judge)
        self.judge = pool.get(scorer.model or root.model) if asks else None

    async def open(self) -> None:
        """Keep the models open between runs, so that their connections last."""
        for model in filter(None, [*self.models, self.judge]):
            await self._pool.open(model)

    async def close(self) -> None:
        await self._pool.close()

    async def attempt(self, job: Job, folder: Path, budget: Budget | None) -> Attempt | None:
        """`None` if the overall budget cut it short, which leaves it to be resumed.

        Raises:
            JournalError: If the disk is at fault, so that no task could go better.
        """
        options = (self.options | {"budget": budget}) if budget else self.options
        state = None
        try:
            agent = self.system.agent_for(job.task)
            started = await self._start(agent, job.task, folder, options)
            state = started.state
            result = _checked(await started, budget)
        except LimitReached:
            return None
        except _DiskError:
            raise
        except Exception as error:
            # A damaged journal is no fault of the set-up.
            kind = ErrorKind.EXCEPTION if isinstance(error, JournalError) else kind_of(error)
            attempt = job.failed(describe(error), kind, state)
            return (
                replace(attempt, error=f"it cannot start: {error}")
                if attempt.never_started
                else attempt
            )
        attempt = job.failed(result.error, result.error_kind, state)
        if result.answer is None or result.status not in ("completed", "partial", "limited"):
            return attempt
        if lost := _lost_to_outage(result):
            return job.failed(f"{lost.agent}: {lost.error}", lost.error_kind, state)
        answer = _calls(state) if job.task.tools else result.answer
        options = options | {"model": self.judge, "entry": None}
        return await self._score(attempt, job, answer, result, _JudgeRun(folder / JUDGE, options))

    async def _start(self, agent: Agent, task: Task, folder: Path, options: RunOptions) -> Run:
        if has_begun(folder):
            again = bool(_lost_to_outage(result_of(load_run(folder))))
            return resume(agent, folder, retry_failed=again, **(options | {"evaluating": True}))
        make = self.system.make_message
        try:
            message = await asyncio.to_thread(make, task) if task.file else make(task)
        except UsageError as error:
            if task.file:  # one bad attachment is no reason to stop the rest
                raise DeputeError(str(error)) from error
            raise
        added = filter(
            None, (options.get("background"), self.system.answer_format, task.background)
        )
        options = options | {"background": "\n\n".join(added)}
        return run(agent, message, run_dir=folder, history=task.history, **options)

    async def _score(
        self, attempt: Attempt, job: Job, answer: Any, result: Result, judging: "_JudgeRun"
    ) -> Attempt | None:
        scorer = self.system.scorer
        changes: dict[str, Any] = {"outcome": "unscored"}
        try:
            answer = scorer.extract(answer)
            changes["answer"] = to_jsonable_python(answer, fallback=str)
            changes["vote"] = " ".join(as_text(answer).casefold().split())[:200]
            if job.is_scored:
                score = await grade(scorer, job.task, answer, judging.ask, result)
                changes |= {
                    "outcome": "correct" if score.value == 1 else "wrong",
                    "score": score.value,
                    "detail": score.detail,
                    "metrics": dict(score.metrics),
                    "vote": score.vote or changes["vote"],
                }
        except LimitReached:
            return None
        except _DiskError:
            raise
        except Exception as error:
            changes |= {"outcome": "failed", "error": f"the scorer failed: {describe(error)}"}
            changes["error_kind"] = judging.error_kind or kind_of(error)
        return replace(attempt, **changes, **judging.spent)


class _JudgeRun:
    """A judge's run, which lies inside the task's."""

    def __init__(self, folder: Path, options: RunOptions) -> None:
        self.folder, self.options = folder, options
        self.spent: dict[str, Any] = {}
        self.error_kind = ""

    async def ask(self, agent: Agent, text: str) -> Result:
        options = self.options | {"limits": None, "background": ""}
        result = await resume_or_run(agent, text, self.folder, options)
        self.error_kind = result.error_kind
        self.spent = {
            "judge_calls": result.model_calls,
            "judge_tokens": result.usage.tokens,
            "judge_cost": result.usage.cost,
        }
        # A verdict stands even if it took a shared budget's last request.
        return result if result.answer else _checked(result, options.get("budget"))


class _DiskError(JournalError):
    """A journal could not be written."""


def _lost_to_outage(result: Result) -> Failure | None:
    """A sub-agent that ran out of `retries`. An answer made without it is not the agent's fault."""
    return next((each for each in result.failures if each.error_kind in OUTAGES), None)


def _checked(result: Result, budget: Budget | None) -> Result:
    if budget and budget.exhausted:
        stopped = result.status in ("interrupted", "paused")
        if stopped or (result.status == "limited" and result.error_kind == ErrorKind.BUDGET):
            raise LimitReached(budget.exhausted)
    if result.status == "interrupted":
        raise _DiskError(result.error)
    return result


def resume_or_run(agent: Agent, task: str, folder: Path, options: RunOptions) -> Run:
    """The run in that folder, so that a question which has its answer there costs nothing."""
    if has_begun(folder):
        return resume(agent, folder, **options)
    return run(agent, task, run_dir=folder, **options)


def has_begun(folder: Path) -> bool:
    """Whether there is a run to resume. One that died before it got its task is removed."""
    store = RunStore(folder)
    with suppress(JournalError):  # resuming it reports that it cannot be read
        if not writer.has_begun(store):
            if store.exists():
                shutil.rmtree(folder)
            return False
    return True


def _calls(state: RunState) -> list[dict[str, Json]]:
    said = (event.message for event in state.agents[ev.ROOT].of_type(ev.MessageAdded))
    calls = next((message.calls for message in said if message.calls), ())
    return [{call.name: json.loads(call.arguments)} for call in calls]
