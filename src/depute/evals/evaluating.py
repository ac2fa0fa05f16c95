"""Run an agent over a dataset: check everything, then do what is left, then report."""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Unpack

from depute.agents.spec import AgentSpec
from depute.core.agent import Agent
from depute.core.errors import OUTAGES, SETUP_FAULTS, DeputeError, UsageError
from depute.core.limits import Limits
from depute.core.messages import Json, Message
from depute.core.model import is_local
from depute.core.threads import run_blocking
from depute.evals import scorers
from depute.evals.attempts import Attempt, Job
from depute.evals.batch import Batch, run_here
from depute.evals.datasets import as_dataset
from depute.evals.exports import export
from depute.evals.folders import Evaluation, answer_format_in, manifest_of, run_name, writing
from depute.evals.identity import describe
from depute.evals.progress import Meter, Progress
from depute.evals.runner import Runner, System, with_attachment
from depute.evals.specs import SpecAgents, config_of
from depute.evals.spending import budget_of, is_metered, spent_in
from depute.evals.tasks import Dataset, Task
from depute.journal.folders import StrPath
from depute.net.retry import waits_out_outages
from depute.runtime import RunOptions, check_options

_TRIED_FOR_SET_UP = 10


class ServiceFailed(DeputeError):
    """The model's service was down or refused the account, so some attempts are unfinished."""


async def evaluate(
    agent: Agent | AgentSpec | Callable[[Task], Agent],
    tasks: Sequence[Task] | StrPath,
    *,
    out: StrPath,
    scorer: str | scorers.Function | scorers.Scorer | None = None,
    answer_format: str | None = None,
    samples: int = 1,
    parallel: int | None = None,
    total: Limits | None = None,
    dask: str | None = None,
    retry_failed: bool = False,
    config: Mapping[str, Json] | None = None,
    make_options: Callable[[], RunOptions] | None = None,
    make_message: Callable[[Task], Message] = with_attachment,
    on_progress: Callable[[Progress], object] | None = None,
    **options: Unpack[RunOptions],
) -> Evaluation:
    """Score an agent on tasks. The same call again does only what is unfinished.

    Args:
        agent: An agent, a spec, or a function that gives an agent for each task.
        tasks: Tasks, or what `load_dataset` takes.
        out: The folder for the results and the runs.
        scorer: A name, a function or a `Scorer`. By default, the dataset's own.
        answer_format: Added to the root's instructions, in place of the scorer's. A folder
            that has answers keeps its own.
        samples: Attempts at each task.
        parallel: Attempts at once: 8, or 1 on a local model without `dask`.
        total: Calls, tokens and cost of the whole evaluation, and seconds of this call.
        dask: A scheduler's address, or `local` for worker processes on this machine.
        retry_failed: Whether attempts that failed earlier are resumed. With another scorer than
            the folder's, every answer is scored again.
        config: What else must stay the same for results to share a folder.
        make_options: Called once in each process, for options that cannot be pickled.
        make_message: Internal: makes the message that gives a task.
        options: For each run, so `limits` holds per task; see `RunOptions`.

    Raises:
        DeputeError: If an outage or a refused account left attempts unfinished. Call it again.
    """
    check_options(options)
    total = total or Limits()
    chosen = scorers.scorer(scorer) if scorer else None
    dataset = as_dataset(tasks, require_answers=not chosen or chosen.needs_answer)
    chosen = chosen or scorers.scorer(dataset.scorer)
    if samples < 1 or (parallel is not None and parallel < 1):
        raise UsageError("samples and parallel must be 1 or more")
    if not dataset:
        raise UsageError("there are no tasks to evaluate")
    check_tasks(dataset, chosen)
    if options.get("budget") and (dask or is_metered(total)):
        raise UsageError("a budget does not go with dask or total; give its limits as total")
    folder = Path(out).expanduser().absolute()
    if answer_format is None:
        answer_format = answer_format_in(folder, chosen.answer_format)
    if isinstance(agent, AgentSpec):
        config, make_options = {**config_of(agent), **(config or {})}, make_options or agent.options
        make_message = (agent := SpecAgents(agent)).message
    system = System(agent, chosen, answer_format, options, make_options, make_message)
    runner = runner_for(system, dataset)
    parallel = parallel or (1 if not dask and any(map(is_local, runner.models)) else 8)
    if budget := budget_of(total):
        for model in filter(None, [*runner.models, runner.judge]):
            budget.check_price(model)
    manifest = manifest_of(dataset, samples, {**(config or {}), **describe(runner)})

    with writing(folder, dataset, manifest, retry_failed=retry_failed) as write:
        left = _Remaining(folder, dataset, samples, parallel, runner, write, on_progress)
        try:
            if batch := left.batch(total):
                await _work_through(batch, runner, dask)
            left.release()
            left.refuse_losses()
        finally:
            export(evaluation := Evaluation(folder))
    return evaluation


def evaluate_sync(
    agent: Agent | AgentSpec | Callable[[Task], Agent],
    tasks: Sequence[Task] | StrPath,
    **keywords: Any,
) -> Evaluation:
    """`evaluate`, for code that is not async. It also works inside a notebook's event loop."""
    return run_blocking(evaluate(agent, tasks, **keywords))


def runner_for(system: System, dataset: Dataset) -> Runner:
    """Set up by one of the first tasks, since a fault in the very first may be its own."""
    for task in dataset[:_TRIED_FOR_SET_UP]:
        with suppress(Exception):
            return Runner(system, task)
    return Runner(system, dataset[0])


async def _work_through(batch: Batch, runner: Runner, dask: str | None) -> None:
    try:
        async with asyncio.timeout(batch.total.seconds) as deadline:
            if dask:
                from depute.evals.cluster import run_on_dask

                await run_on_dask(batch, runner, dask)
            else:
                await run_here(batch, runner)
    except TimeoutError:
        if not deadline.expired():
            raise


class _Remaining:
    """What a folder lacks, and the count of what it has.

    Until an attempt ends in another way, those that fail as on a wrong key are held back. If more
    do than were begun together, or all do, the set-up is at fault and they stay unfinished.
    """

    def __init__(
        self,
        folder: Path,
        dataset: Dataset,
        samples: int,
        parallel: int,
        runner: Runner,
        write: Callable[[Attempt], None],
        on_progress: Callable[[Progress], object] | None,
    ) -> None:
        self.folder, self.dataset, self.samples = folder, dataset, samples
        self._parallel, self._write, self._on_progress = parallel, write, on_progress
        self._needs_answer = runner.system.scorer.needs_answer
        # These errors say nothing of the agent, unless the user has chosen that they fail it.
        self._not_scored = OUTAGES | SETUP_FAULTS if waits_out_outages(runner.options) else ()
        self._held: list[Attempt] = []
        self._in_doubt = True
        self._last_lost: Attempt | None = None
        self._lost_in_a_row = 0
        self._meter = Meter(len(dataset) * samples)
        self._done: set[tuple[str, int]] = set()
        for attempt in Evaluation(folder).attempts():
            self._done.add((attempt.id, attempt.sample))
            self._meter.add(attempt)
            self._in_doubt &= not attempt.replies
        self._meter.start_clock()
        self._announce()

    def batch(self, total: Limits) -> Batch | None:
        if not next(self._jobs(), None):
            return None
        spent = self._meter.spent
        for job in self._jobs() if is_metered(total) else ():
            if (self.folder / job.run).exists():
                spent = spent.plus(spent_in(self.folder / job.run))
        parallel = min(self._parallel, self._meter.total - len(self._done))
        return Batch(self.folder, self._jobs(), parallel, total, spent, self._record)

    def _jobs(self) -> Iterator[Job]:
        """Every task once before any twice, so that a stop leaves the most tasks scored."""
        for sample in range(self.samples):
            for task in self.dataset:
                if (task.id, sample) not in self._done:
                    yield Job(task, sample, run_name(task, sample), self._needs_answer)

    def _record(self, attempt: Attempt) -> None:
        self._held.append(attempt)
        is_set_up = attempt.never_started or attempt.error_kind in SETUP_FAULTS
        self._in_doubt &= is_set_up and not attempt.replies
        if not self._in_doubt:
            self.release()
            if self._lost_in_a_row >= max(self._parallel, 2):  # one task alone may break a server
                self.refuse_losses()
        elif len(self._held) >= min(self._parallel + 2, self._meter.total - len(self._done)):
            first = self._held[0]
            raise UsageError(f"no task gets a reply from the model; task {first.id}: {first.error}")

    def release(self) -> None:
        while self._held:
            attempt = self._held.pop(0)
            if attempt.outcome == "failed" and attempt.error_kind in self._not_scored:
                self._last_lost, self._lost_in_a_row = attempt, self._lost_in_a_row + 1
                continue
            self._lost_in_a_row = 0
            self._write(attempt)
            self._meter.add(attempt)
            self._announce()

    def refuse_losses(self) -> None:
        if lost := self._last_lost:
            raise ServiceFailed(
                f"the model's service failed, so task {lost.id} is not scored: {lost.error}; "
                "run this again once it works, or with --retries N if only some tasks fail it"
            )

    def _announce(self) -> None:
        if self._on_progress:
            self._on_progress(self._meter.read())


def check_tasks(dataset: Dataset, scorer: scorers.Scorer) -> None:
    for task in dataset:
        if not isinstance(task, Task) or not isinstance(task.id, str):
            raise UsageError(f"{task!r:.100} is not a Task with text for its id")
        if not task.question.strip():
            raise UsageError(f"task {task.id} has no question")
        if task.file and not Path(task.file).is_file():
            raise UsageError(f"task {task.id} has no attachment at {task.file}")
        if task.answer is not None and (problem := scorer.check(task)):
            raise UsageError(f"{scorer.name} cannot score task {task.id}: {problem}")
    for name, count in Counter(task.id for task in dataset).most_common(1):
        if count > 1:
            raise UsageError(f"{count} tasks have the id {name!r}; give each its own")
