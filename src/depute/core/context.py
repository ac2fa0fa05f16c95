"""What tools, hooks, validators and instructions can see of a run, and do in it."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, Protocol, overload

from typing_extensions import TypeVar

from depute.core.annotations import Injected
from depute.core.errors import ErrorKind
from depute.core.events import AgentFinished, AgentStatus, Event, ToolFinished
from depute.core.messages import Citation, Image, Json, Message, Usage
from depute.core.model import Model

if TYPE_CHECKING:
    from depute.core.agent import Agent
    from depute.core.tools import Tool

State = TypeVar("State", covariant=True, default=Any)
Deps = TypeVar("Deps", covariant=True, default=Any)
Output = TypeVar("Output", covariant=True, default=Any)
Value = TypeVar("Value", default=Any)
T = TypeVar("T")

Validator = Callable[["Context[Any, Any]", Value], Any]
"""Takes the context and a value. Returns the value to use, or raises `Invalid`. May be async."""


@dataclass(frozen=True, slots=True)
class Decision:
    """A person's reply to an `ApprovalRequested`.

    Attributes:
        approved: Whether the call may run.
        arguments: Edited arguments, to run the call with.
        text: Why it was denied, or the answer to an agent's question.
    """

    approved: bool = True
    arguments: dict[str, Json] | None = None
    text: str = ""


class Child(Protocol[Output]):
    """A handle on a sub-agent, from `ctx.spawn`. `name` is its path, unique in the run."""

    @property
    def name(self) -> str:
        """Its key in its parent's `ctx.children`."""

    @property
    def busy(self) -> bool:
        """Whether it has a task that it has not finished."""

    @property
    def spent(self) -> tuple[int, Usage]:
        """The number of requests and the usage of its subtree."""

    def start(self, task: str | Message) -> None:
        """Give it a task, its first or a follow-up, and return at once."""

    async def answer(self) -> Output:
        """Wait for it, and return its answer as an instance of its agent's `output` type.

        Raises:
            ChildFailed: If it did not complete its task.
        """

    async def wait(self, *, adopt: bool = True) -> AgentFinished:
        """Wait for it, and return its outcome, whether it failed or not, with the answer as JSON.

        With `adopt`, its citations and its changes to the state pass to the caller.
        """

    async def cancel(self) -> None:
        """Cancel it and everything under it."""

    async def close(self) -> None:
        """Free an idle child's toolboxes before its parent ends. A new task sets them up again."""


class Context(Injected, Protocol[State, Deps]):
    """An agent's view of its run. A tool gets it through a parameter annotated `Context`.

    `Context[Cart, Shop]` gives `ctx.state` the type `Cart`, and `ctx.deps` the type `Shop`.
    """

    @property
    def agent(self) -> "Agent":
        """The agent now in charge. A handoff changes it."""

    @property
    def path(self) -> str:
        """The agent's place in the tree, such as `root/1.0`."""

    @property
    def depth(self) -> int:
        """How many levels under the root the agent is."""

    @property
    def step(self) -> int:
        """The current step: a task is one step, and each model turn another."""

    @property
    def call_id(self) -> str:
        """In a tool: the call's place in its step, such as `0` or `0.1`. Empty elsewhere."""

    @property
    def turns(self) -> int:
        """How many model turns the agent has finished on its current task."""

    @property
    def task(self) -> str:
        """The text of the agent's current task."""

    @property
    def history(self) -> Sequence[Message]:
        """The agent's messages so far."""

    @property
    def events(self) -> Sequence[Event]:
        """This agent's events so far, from before a resume too."""

    @property
    def citations(self) -> Sequence[Citation]:
        """What this agent's calls, and the children that it waited for, have cited."""

    @property
    def state(self) -> State:
        """The typed state. Change it in place; the change is journaled when your code returns."""

    @property
    def deps(self) -> Deps:
        """What the run was given as `deps=`: shared by the whole tree, and never journaled."""

    @property
    def run_dir(self) -> Path:
        """The run's folder."""

    @property
    def model(self) -> Model:
        """The agent's model."""

    @property
    def tools(self) -> "Sequence[Tool]":
        """The tools that the agent is offered."""

    @property
    def concurrency(self) -> int:
        """The most requests that the run may have in flight."""

    @property
    def repairs_left(self) -> int:
        """In a validator: how many more times the model can be asked, after this reply."""

    @property
    def children(self) -> Mapping[str, Child]:
        """The agent's sub-agents, by name."""

    async def instructions(self) -> str | None:
        """The agent's own instructions, filled in; `None` if it has the default ones."""

    def emit(self, event: Event) -> None:
        """Journal an event and pass it to the run's listeners."""

    def say(self, message: Message) -> None:
        """From a hook: add a message to the history."""

    def cite(self, citation: Citation) -> None:
        """From a tool: attach a checked quote to the result."""

    def finish(
        self,
        answer: Any = None,
        *,
        status: AgentStatus = "completed",
        error: str = "",
        kind: ErrorKind | None = None,
    ) -> NoReturn:
        """End the agent's task at once with this outcome. No model is asked, and no validator."""

    def keep(self, data: bytes) -> str:
        """Store bytes with the run, and return the name that they are stored under."""

    def kept(self, name: str) -> bytes:
        """Read what `keep` stored."""

    def shared(self, key: object, make: Callable[[], T]) -> T:
        """The one object that the whole tree has under `key`, made on first use.

        If it has an async `close`, that is called when the run ends.
        """

    def spawn(
        self,
        agent: "Agent[Value, Any] | None" = None,
        *,
        stand_in: bool = False,
        background: bool = True,
        key: str = "",
    ) -> Child[Value]:
        """From a tool: create a sub-agent, without starting it.

        A resume finds it again by the order of the spawns. With a `key`, it is found by that
        instead, starts afresh if its definition has changed, and a hook or a body may spawn it too.
        With `background`, its instructions end with this agent's task.
        A `stand_in` does this agent's own task in its place: at its depth, and from its history.
        """

    async def first_done(self, children: Sequence[Child[Value]]) -> Child[Value]:
        """The child that finishes first; the same one on resume and replay."""

    async def record(self, key: str, find: Callable[[], Awaitable[Json]]) -> Json:
        """Call `find` once and journal its result. A resume or a replay gets that result."""

    async def call(self, name: str, arguments: Mapping[str, Json], index: int) -> ToolFinished:
        """From a tool, an action or a hook: call one of the agent's tools as the model would.

        `index` numbers the calls made from this one, and must be the same on resume.
        """

    @overload
    async def ask(
        self,
        prompt: str | Sequence[Message],
        *,
        purpose: str,
        instructions: str = "",
        output: type[T],
        validators: Sequence[Validator] = (),
        model: Model | str | None = None,
        images: Sequence[Image] = (),
    ) -> T: ...
    @overload
    async def ask(
        self,
        prompt: str | Sequence[Message],
        *,
        purpose: str,
        instructions: str = "",
        output: Any = None,
        validators: Sequence[Validator] = (),
        model: Model | str | None = None,
        images: Sequence[Image] = (),
    ) -> Any: ...
    async def ask(
        self,
        prompt: str | Sequence[Message],
        *,
        purpose: str,
        instructions: str = "",
        output: Any = None,
        validators: Sequence[Validator] = (),
        model: Model | str | None = None,
        images: Sequence[Image] = (),
    ) -> Any:
        """Ask a model outside the history. The request is budgeted, journaled and repaired.

        Returns text, or an instance of `output`. Let `LimitReached` propagate.

        Raises:
            Invalid: If no reply passed the checks.
            ModelError: If the model gave none.
        """

    async def model_of(self, agent: "Agent") -> Model:
        """The model that a sub-agent with this definition would use, opened."""

    async def approve(self, reason: str, details: Mapping[str, Json] | None = None) -> Decision:
        """Wait for a person to approve or deny something, pausing if need be."""

    async def ask_user(self, question: str) -> str:
        """From a tool that is safe to repeat: wait for a person's answer, pausing if need be."""
