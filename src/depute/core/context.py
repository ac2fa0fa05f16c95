"""What tools, hooks, validators and instructions can see of a run, and do in it."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from depute.core.events import AgentFinished, Event, ToolFinished
from depute.core.messages import Citation, Image, Json, Message, Usage
from depute.core.model import Model

if TYPE_CHECKING:
    from depute.core.agent import Agent
    from depute.core.tools import Tool

State = TypeVar("State", covariant=True)
T = TypeVar("T")

Validator = Callable[["Context[Any]", Any], Any]
"""Takes the context and a value. Returns the value to use, or raises `Invalid`. May be async."""


@dataclass(frozen=True, slots=True)
class Decision:
    """A person's reply to an `ApprovalRequested`.

    Attributes:
        arguments: Edited arguments, to run the call with.
        text: Why it was denied, or the answer to an agent's question.
    """

    approved: bool = True
    arguments: dict[str, Json] | None = None
    text: str = ""


class Child(Protocol):
    """An agent's handle on one of its sub-agents. `name` is its path, unique in the run."""

    @property
    def name(self) -> str: ...

    @property
    def busy(self) -> bool:
        """Whether it has a task that it has not finished."""

    @property
    def spent(self) -> tuple[int, Usage]:
        """The requests and the usage of its subtree."""

    def start(self, task: str | Message) -> None:
        """Give it a task, its first or a follow-up, and return at once."""

    async def wait(self, *, adopt: bool = True) -> AgentFinished:
        """Its outcome. With `adopt`, its citations and changes to the state pass to the caller."""

    async def cancel(self) -> None:
        """End it and everything under it."""

    async def close(self) -> None:
        """Free an idle child's toolboxes before its parent ends. A new task sets them up again."""


class Context(Protocol[State]):
    """One agent's view of its run. A tool gets it through a parameter annotated `Context`."""

    @property
    def agent(self) -> "Agent":
        """The definition now in charge."""

    @property
    def path(self) -> str: ...

    @property
    def depth(self) -> int: ...

    @property
    def step(self) -> int: ...

    @property
    def turns(self) -> int:
        """How many model turns the agent has finished on its current task."""

    @property
    def task(self) -> str: ...

    @property
    def history(self) -> Sequence[Message]: ...

    @property
    def events(self) -> Sequence[Event]:
        """This agent's events so far, from before a resume too."""

    @property
    def citations(self) -> Sequence[Citation]:
        """What this agent's calls, and the children that it waited for, have cited."""

    @property
    def state(self) -> State:
        """The typed state. A tool changes it in place; the change is journaled with its result."""

    @property
    def run_dir(self) -> Path: ...

    @property
    def model(self) -> Model: ...

    @property
    def tools(self) -> "Sequence[Tool]": ...

    @property
    def repairs_left(self) -> int:
        """In a validator: how many more times the model can be asked, after this reply."""

    @property
    def children(self) -> Mapping[str, Child]: ...

    def emit(self, event: Event) -> None:
        """Journal an event and pass it to whoever watches."""

    def say(self, message: Message) -> None:
        """From a hook: add a message to the history."""

    def cite(self, citation: Citation) -> None:
        """From a tool: attach a checked quote to the result."""

    def keep(self, data: bytes) -> str:
        """Store bytes with the run, and return the name that they are kept under."""

    def kept(self, name: str) -> bytes:
        """What `keep` stored."""

    def shared(self, key: object, make: Callable[[], T]) -> T:
        """The one object that the whole tree has under `key`.

        If it has an async `close`, that is called when the run ends.
        """

    def spawn(
        self, agent: "Agent | None" = None, *, stand_in: bool = False, background: bool = True
    ) -> Child:
        """From a tool: make a sub-agent, without running it.

        With `background`, its instructions end with this agent's task.
        A `stand_in` does this agent's own task in its place: at its depth, and from its history.
        """

    async def first_done(self, children: Sequence[Child]) -> Child:
        """The child that finishes first; the same one on resume and replay."""

    async def record(self, key: str, find: Callable[[], Awaitable[Json]]) -> Json:
        """Journal what `find` returns, and give the same on resume and replay."""

    async def call(self, name: str, arguments: Mapping[str, Json], index: int) -> ToolFinished:
        """From a tool, an action or a hook: call one of the agent's tools as the model would.

        `index` numbers the calls made from this one, and must be the same next time.
        """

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
        """Ask a model aside from the history: budgeted, journaled, validated and repaired.

        Returns text, or an instance of `output`. Let `LimitReached` pass.

        Raises:
            Invalid: If no reply passed the checks.
            ModelError: If the model gave none.
        """

    async def ask_user(self, question: str) -> str:
        """From a tool that is safe to repeat: wait for a person's answer, pausing if need be."""
