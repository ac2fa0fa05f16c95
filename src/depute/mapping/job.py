"""`Map`: one task for many items, as a workflow."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Unpack

from depute.core.agent import Agent, Workflow
from depute.core.context import Context, Decision
from depute.core.errors import UsageError
from depute.core.events import Notice
from depute.core.limits import Limits, with_defaults
from depute.core.messages import Message
from depute.core.model import Model, is_local
from depute.core.values import shape_of
from depute.evals.tasks import Dataset
from depute.journal.folders import StrPath, find_run
from depute.journal.store import RunStore
from depute.mapping.answering import Answerer
from depute.mapping.collector import Collector, MapSummary
from depute.mapping.estimate import Estimate, check_limits, default_calls, forecast, sample
from depute.mapping.item_agents import ItemAgents, with_instructions
from depute.mapping.items import Item, Items, read_items
from depute.mapping.labels import labelled_tasks
from depute.mapping.output import Columns, Row, check_output, open_table
from depute.mapping.records import ROWS_FORMAT, MapStarted
from depute.mapping.schema import Form, load_schema
from depute.runtime import ModelPool, Run, RunOptions, Throttle, as_task, current_run, resume, run
from depute.workflows import WorkflowContext, workflow


@dataclass(frozen=True, eq=False)
class Map:
    """One task for each row of a dataset or file of a folder: `depute map`, in Python.

        job = Map("invoices/", "Read the invoice.", schema=Invoice, out="invoices.xlsx")
        result = job.run(model="openai:gpt-6.2-sol").sync()

    The items are read once, when they are first needed. Make a new `Map` to read them again.

    Attributes:
        items: A dataset's file, a `.txt` file of lines, a folder, or a list of texts or dicts.
        task: What to do with each item.
        schema: The answers' type: a Pydantic model or any other output type, a JSON Schema as a
            dict, or `FILE.py:NAME` or a JSON Schema's file. By default the agent's, or text.
        out: The `.csv`, `.jsonl` or `.xlsx` file to write.
        columns: The columns that the model sees; by default all but the id.
        id_column: The column that names a row; by default `id`, or else the row's number.
        quoted: Fields to treat as `Quoted`.
        with_quotes: Whether the output has each quoted field's evidence and its line.
        agent: The agent for each item, with its instructions and tools.
        vote: How many attempts each item gets, of which the majority counts.
        tuned: A folder that `optimize` wrote, to apply to that agent.
        on_row: Called with each `Row`, in the input's order.
    """

    items: StrPath | Iterable[Any]
    task: str | Message
    _: KW_ONLY
    schema: Any = None
    out: StrPath | None = None
    columns: Sequence[str] = ()
    id_column: str | None = None
    quoted: Sequence[str] = ()
    with_quotes: bool = False
    agent: Agent = Agent("item")  # noqa: RUF009 - it is immutable
    vote: int | None = None
    tuned: StrPath | None = None
    on_row: Callable[[Row], object] | None = None

    def run(
        self,
        *,
        run_dir: StrPath | None = None,
        title: str = "",
        dask: str | None = None,
        **options: Unpack[RunOptions],
    ) -> Run[MapSummary]:
        """Start the map, as `depute.run` starts an agent.

        Args:
            dask: A scheduler's address, or `local` for worker processes on this machine.
            options: See `RunOptions`. `reuse=RUN` keeps unchanged answers, and `batch=True` sends
                the requests through the provider's batch API.

        Raises:
            UsageError: For bad items, a bad schema or output, or a limit that cannot fit the job.
        """
        flow, task = self.workflow(), as_task(self.task)
        options["limits"] = limits = self.limits(options.get("limits"))
        if not (options.get("reuse") or self.agent.body):
            throttle = options.get("throttle")
            check_limits(self._items, task.content, limits, self._model(options), throttle)
        return run(flow, task, run_dir=run_dir, title=title, **self._on(dask, options))

    def resume(
        self,
        run: StrPath,
        *,
        decisions: Mapping[str, Decision | bool] | None = None,
        retry_failed: bool = False,
        dask: str | None = None,
        **options: Unpack[RunOptions],
    ) -> Run[MapSummary]:
        """Finish a run of this map and write its file. Only new and changed items are paid for."""
        options["limits"] = self.limits(options.get("limits"))
        flow, options = self.workflow(), self._on(dask, options)
        if "remote" not in options and any(RunStore(find_run(run)).copies.glob("*")):
            raise UsageError('some items were under way on a cluster; give dask=, such as "local"')
        return resume(flow, run, decisions=decisions, retry_failed=retry_failed, **options)

    async def dry_run(
        self, count: int = 3, *, run_dir: StrPath | None = None, **options: Unpack[RunOptions]
    ) -> Estimate:
        """Really run `count` of the items, write no output, and estimate the whole job.

        The trial runs here and at once. With `batch=True`, the cost is that of batches.
        """
        batched = self._model(options) if options.get("batch") else None
        options["batch"] = False
        options.pop("remote", None)
        tried: list[Item] = sample(self._items, count)
        rows: list[Row] = []
        few = replace(self, out=None, on_row=rows.append)
        vars(few)["_items"] = Items(tried)
        options["entry"] = None  # a trial is not to be resumed as the whole job
        options["limits"] = few.limits(options.get("limits"))
        title = f"Dry run: {as_task(self.task).content[:60]}"
        trial = await run(few.workflow(), self.task, run_dir=run_dir, title=title, **options)
        throttle, serial = options.get("throttle") or Throttle(), is_local(self._model(options))
        estimate = forecast(self._items, tried, rows, trial, throttle, serial)
        if batched and estimate.cost:
            prices = [model.price(trial.usage) for model in (batched, self._model(options))]
            share = (prices[0] or 0) / (prices[1] or 1)
            return replace(estimate, cost=estimate.cost * share)
        return estimate

    def limits(self, given: Limits | None = None) -> Limits:
        """The run's limits, with enough calls for the job unless those are given."""
        calls = default_calls(self._items, self.agent, self.vote or 1)
        return with_defaults(given, Limits(calls=calls))

    def workflow(self) -> Workflow[str | Message, MapSummary]:
        """The map as a workflow whose input is the task, for `fork` and `replay`."""
        items, form, agents = self._items, self._form, self._agents
        if self._out:
            check_output(self._out, len(items))
        fields, with_quotes = tuple(form.fields), tuple(form.quoted if self.with_quotes else ())
        columns = Columns(fields, with_quotes)
        started = MapStarted(
            format=ROWS_FORMAT, items=len(items), fields=fields, with_quotes=with_quotes
        )

        async def map_items(ctx: WorkflowContext, task: str) -> MapSummary:
            ctx.context.emit(started)
            message = ctx.context.history[-1]  # the task with its pictures
            answerer = Answerer(ctx, agents, message)
            await answerer.prepare()
            out = self._output_of_this_run(ctx.context)
            table = open_table(out, columns) if out else None
            collector = Collector(ctx.context, items, answerer, table, self.on_row)

            async def one(numbered: tuple[int, Item]) -> None:
                collector.add(numbered[0], await answerer.answer(numbered[1]))

            async with collector:
                await ctx.map(one, enumerate(items))
            return collector.summary

        made: Workflow = workflow(map_items, name="map", model=self.agent.model)
        return made

    def labelled(self, table: StrPath) -> Dataset:
        """The map's output, corrected by a person, as tasks for `optimize` or `evaluate`."""
        task = as_task(self.task).content
        return labelled_tasks(Path(table).expanduser(), self._items, task, self._form)

    @property
    def item_agent(self) -> Agent:
        """The agent for one of those tasks: `agent`, with the map's instructions and output."""
        return replace(with_instructions(self.agent), output=self._form.output)

    def _tuned_agent(self) -> Agent:
        if not self.tuned:
            return self.agent
        from depute.agents.tuning import tuned

        return replace(self.agent, hooks=tuned(self.item_agent, self.tuned).hooks)

    def _output_of_this_run(self, ctx: Context) -> Path | None:
        """A fork is an experiment, so it leaves the original's file alone."""
        state, out = current_run(), self._out
        if out and state and state.fork:
            out = out.with_stem(f"{out.stem}-{state.id}")
            ctx.emit(Notice(text=f"a fork leaves the original output alone, and writes {out}"))
        return out

    def _on(self, dask: str | None, options: RunOptions) -> RunOptions:
        if not dask:
            return options
        from depute.mapping.cluster import for_workers, on_cluster

        job = replace(self, items=(), on_row=None)
        return on_cluster(dask, self._agents, partial(_set_up, job, for_workers(options)), options)

    @cached_property
    def _agents(self) -> ItemAgents:
        return ItemAgents(self._tuned_agent(), self._form, self.vote)

    def _model(self, options: RunOptions) -> Model:
        return ModelPool(self.agent, options).get(self.agent.model)

    @cached_property
    def _out(self) -> Path | None:
        return Path(self.out).expanduser().absolute() if self.out else None

    @cached_property
    def _items(self) -> Items:
        source, out = self.items, self._out
        is_path = isinstance(source, str | os.PathLike)
        if out and is_path and Path(str(source)).expanduser().resolve() == out.resolve():
            raise UsageError(f"the output would replace the items in {source}; name another file")
        columns = [self.columns] if isinstance(self.columns, str) else self.columns
        return read_items(source, columns, self.id_column, [out] if out else [], self._input_keys)

    @property
    def _input_keys(self) -> list[str] | None:
        """The fields of a workflow's input, if that is an object."""
        if not self.agent.body or self.agent.input in (None, str):
            return None
        schema = shape_of(self.agent.input).schema
        return list(schema.get("properties", ())) if schema.get("type") == "object" else None

    @cached_property
    def _form(self) -> Form:
        schema = self.schema
        if isinstance(schema, str | os.PathLike):
            schema = load_schema(os.fspath(schema))
        quoted = [self.quoted] if isinstance(self.quoted, str) else self.quoted
        form = Form(self.agent.output if schema is None else schema, quoted)
        if self.with_quotes and not form.quoted:
            raise UsageError("no field is quoted, so there are no quotes; mark one with --quote")
        return form


def _set_up(job: Map, options: RunOptions) -> tuple[ItemAgents, RunOptions]:
    return job._agents, options
