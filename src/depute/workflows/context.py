"""What a workflow's code can do through its `ctx`."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path, PurePosixPath
from typing import Any, Generic, Literal, ParamSpec, overload

from typing_extensions import TypeVar

from depute.core.agent import Agent, Workflow
from depute.core.annotations import name_of
from depute.core.context import Context
from depute.core.errors import ChildFailed, DeadEnd, ErrorKind, UsageError
from depute.core.fingerprints import digest
from depute.core.inputs import as_data
from depute.core.messages import Image, Message, as_text
from depute.core.model import Model
from depute.core.prompts import prompt
from depute.core.tools import Tool, Toolbox
from depute.journal.store import RunStore
from depute.workflows import steps
from depute.workflows.errors import Denied, ItemFailed
from depute.workflows.execution import Execution, for_each
from depute.workflows.parts import group, room_for, size_of, split_text

Deps = TypeVar("Deps", covariant=True, default=Any)
In = TypeVar("In")
Out = TypeVar("Out")
P = ParamSpec("P")

_MOST_LEVELS = 30


class WorkflowContext(Generic[Deps]):
    """The first argument of a workflow. `WorkflowContext[Shop]` gives `ctx.deps` the type `Shop`.

    Every call is journaled, and a resume finds it again by its content. So calls may come in any
    order, from loops, branches and `asyncio.gather`.

    Attributes:
        context: The `Context` that tools and hooks get, for what only that offers.
    """

    def __init__(self, execution: Execution, function: Callable[..., Any]) -> None:
        self._execution, self._function = execution, function
        self.context: Context[Any, Deps] = execution.ctx
        self._equipped: dict[Agent, Agent] = {}

    @property
    def deps(self) -> Deps:
        """What the run was given as `deps=`. It is never journaled, so pass it on resume too."""
        return self.context.deps

    @overload
    async def run(self, agent: Workflow[In, Out], input: In, *, key: str = "") -> Out: ...
    @overload
    async def run(self, agent: Agent[Out, Any], input: Any, *, key: str = "") -> Out: ...
    async def run(self, agent: Agent, input: Any = None, *, key: str = "") -> Any:
        """Run an agent or another workflow, and return its typed answer.

        Args:
            input: Text, a `Message` with images, or data, which an agent reads as JSON.
            key: A name for the child, in its path and for `fork`. By default a hash of the call.
                A workflow with a key keeps its finished calls when its input changes.

        Raises:
            ChildFailed: If it did not complete its task.
        """
        return await self._execution.call(self._with_tools(agent), input, key)

    @overload
    async def map(
        self,
        agent: Agent[Out, Any] | Callable[[In], Awaitable[Out]],
        items: Iterable[In],
        *,
        concurrency: int | None = None,
        on_error: Literal["raise"] = "raise",
    ) -> list[Out]: ...
    @overload
    async def map(
        self,
        agent: Agent[Out, Any] | Callable[[In], Awaitable[Out]],
        items: Iterable[In],
        *,
        concurrency: int | None = None,
        on_error: Literal["collect"],
    ) -> list[Out | ItemFailed]: ...
    async def map(
        self,
        agent: Agent | Callable[[Any], Awaitable[Any]],
        items: Iterable[Any],
        *,
        concurrency: int | None = None,
        on_error: str = "raise",
    ) -> list[Any]:
        """Run an agent on each item, and return the answers in the items' order.

        Args:
            agent: An agent, a workflow, or an async function of one item that uses this `ctx`.
            items: They are taken one by one, so a generator is never held in memory whole.
            concurrency: The most items under way at once; by default the run's concurrency.
            on_error: `"raise"` starts no further item after a failure, and raises it.
                `"collect"` puts an `ItemFailed` in that item's place.
        """
        if on_error not in ("raise", "collect"):
            raise UsageError(f'on_error must be "raise" or "collect", not {on_error!r}')
        if isinstance(items, str | bytes):
            raise UsageError("ctx.map needs a list of items, not one text")
        if concurrency is not None and concurrency < 1:
            raise UsageError(f"concurrency must be 1 or more, not {concurrency}")
        work = agent if callable(agent) else partial(self._execution.call, self._with_tools(agent))
        answers: list[Any] = []

        async def one(index: int, item: Any) -> None:
            answers.extend([None] * (index + 1 - len(answers)))
            try:
                answers[index] = await work(item)
            except ChildFailed as failure:
                if on_error == "raise":
                    raise ItemFailed(failure, index, item) from failure.__cause__
                answers[index] = ItemFailed(failure, index, item)

        await for_each(one, items, concurrency or self.context.concurrency)
        return answers

    async def reduce(
        self,
        agent: Agent[Out, Any],
        items: Iterable[Any],
        task: str = "",
        *,
        fan_in: int | None = None,
    ) -> Out:
        """Combine many items into one answer, in as many levels as the model's window needs.

        The agent answers for each group of items that fits, then for groups of those answers, and
        so on. An item that is too long for one request is split. Nothing is left out.

        Args:
            task: What to do with the items, if the agent's instructions do not say.
            fan_in: The most items or answers in one request; by default as many as fit.
        """
        if fan_in is not None and fan_in < 2:
            raise UsageError(f"fan_in must be 2 or more, not {fan_in}")
        if not (texts := [as_text(as_data(item)) for item in items]):
            raise UsageError("ctx.reduce needs at least one item")
        room = max(100, await self.room(self._with_tools(agent)) - size_of(task) - 200)
        texts = [part for text in texts for part in split_text(text, room - 2)]
        for level in range(_MOST_LEVELS):
            groups = group(texts, room, fan_in)
            if (level and len(groups) == len(texts)) or max(map(size_of, texts)) > room:
                break
            form = partial(prompt, __package__, "combine" if level else "reduce", task=task)
            tasks = (form(items="\n\n".join(each)).strip() for each in groups)
            answers = await self.map(agent, tasks)
            if len(answers) == 1:
                return answers[0]
            texts = [as_text(as_data(answer)) for answer in answers]
        raise DeadEnd(
            f"the answers of {agent.name} are too long to combine: no two fit in one request; "
            "ask for shorter ones, or use a model with a larger window",
            ErrorKind.TOO_LONG,
        )

    async def room(self, agent: Agent) -> int:
        """How many bytes of input fit in one task of this agent, by its model's context window."""
        model = await self.context.model_of(agent)
        now = room_for(agent, model)

        async def measure() -> int:
            return now

        then: int = await self.context.record(f"room {agent.name}", measure)
        return now if model.context_window else then  # a replay has no model to ask

    @overload
    async def step(
        self, function: Callable[P, Awaitable[Out]], /, *args: P.args, **kwargs: P.kwargs
    ) -> Out: ...
    @overload
    async def step(
        self, function: Callable[P, Out], /, *args: P.args, **kwargs: P.kwargs
    ) -> Out: ...
    async def step(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Call a function once, and journal its result. A blocking one runs in a thread.

        It is called again only if it did not return last time, or after a change to its arguments,
        its source, or the functions and constants of its own file that it uses. The result comes
        back through JSON, as the function's return type.

        Raises:
            ChildFailed: If the function raised. That exception is its `__cause__`.
        """
        call = steps.StepCall(partial(function, *args, **kwargs))
        task = steps.step_task(call.work, self._function, self.deps)
        token = steps.current_step.set(call)
        try:
            return await self._execution.call(steps.step_agent(call.work.func), task)
        except ChildFailed as failure:
            raise failure from call.error
        finally:
            steps.current_step.reset(token)

    @overload
    async def ask(
        self,
        prompt: str,
        *,
        output: type[Out],
        instructions: str = "",
        model: Model | str | None = None,
        images: Sequence[Image] = (),
    ) -> Out: ...
    @overload
    async def ask(
        self,
        prompt: str,
        *,
        output: Any = None,
        instructions: str = "",
        model: Model | str | None = None,
        images: Sequence[Image] = (),
    ) -> Any: ...
    async def ask(
        self,
        prompt: str,
        *,
        output: Any = None,
        instructions: str = "",
        model: Model | str | None = None,
        images: Sequence[Image] = (),
    ) -> Any:
        """Ask a model one question, with no tools. Returns text, or an instance of `output`."""
        agent = _asker(instructions, output, model or self.context.agent.model)
        return await self._execution.call(agent, Message("user", prompt, images=tuple(images)))

    async def approve(self, question: str, details: Any = None) -> str:
        """Wait for a person's approval, pausing the run if need be. Returns their comment.

        Args:
            details: Data to show with the question. If it changes, the person is asked again.

        Raises:
            Denied: If they say no.
        """
        asked = {"question": question} | ({} if details is None else {"details": details})
        decision = await self._execution.call(steps.APPROVE, asked)
        if not decision["approved"]:
            raise Denied(question, decision["text"])
        return str(decision["text"])

    async def save(self, name: str, content: str | bytes) -> Path:
        """Store a file with the run, and return its path. Saving a name again replaces it."""
        if not name or name in (".", "..") or PurePosixPath(name.replace("\\", "/")).name != name:
            raise UsageError(f"ctx.save needs a file name without folders, not {name!r}")
        data = content.encode() if isinstance(content, str) else content
        file = {"name": name, "blob": self.context.keep(data)}
        await self._execution.call(steps.SAVE, file, key=f"save-{digest(name, length=10)}")
        return RunStore(self.context.run_dir).write_attachment(name, data)

    def _with_tools(self, agent: Agent) -> Agent:
        """The agent with the workflow's tools, such as those of `--workspace`, that it lacks."""
        own = set(map(_kind, _checked(agent).tools))
        if not (more := [each for each in self.context.agent.tools if _kind(each) not in own]):
            return agent
        if agent not in self._equipped:
            self._equipped[agent] = replace(agent, tools=[*agent.tools, *more])
        return self._equipped[agent]


def _kind(source: Any) -> object:
    """Two toolboxes of one class, or two functions of one name, would offer the same tools."""
    if isinstance(source, Toolbox):
        return type(source)
    return source.name if isinstance(source, Tool) else name_of(source)


def _checked(agent: Any) -> Agent:
    if not isinstance(agent, Agent):
        raise UsageError(f"{agent!r} is no Agent or workflow; call a plain function with ctx.step")
    return agent


@lru_cache(maxsize=256)
def _asker(instructions: str, output: Any, model: Model | str | None) -> Agent:
    return Agent("ask", instructions=instructions, output=output, model=model, delegation=False)
