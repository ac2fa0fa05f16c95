"""Tools: typed functions, and toolboxes of them with one instance per agent."""

import copy
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from types import MethodType
from typing import (
    TYPE_CHECKING,
    Any,
    ClassVar,
    Concatenate,
    Generic,
    Self,
    TypedDict,
    Unpack,
    overload,
)
from weakref import WeakKeyDictionary

from typing_extensions import ParamSpec, TypeVar

from depute.core.annotations import name_of
from depute.core.context import Context
from depute.core.messages import Image, Json
from depute.core.model import ToolSpec
from depute.core.signature import Parameters, SchemaParameters, TypedParameters

if TYPE_CHECKING:
    from depute.core.agent import Agent

P = ParamSpec("P", default=...)
Rest = ParamSpec("Rest")
R = TypeVar("R", covariant=True, default=Any)
T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class ToolResult:
    """What a tool returns when a plain value is not enough.

    Attributes:
        agent: Hands the conversation to this agent.
        updates: New values for fields of the typed state.
        images: Pictures for a model that can see.
        files: Files to keep with the run, by name.
        is_error: Tells the model that the call failed.
        final: Ends the agent, with `value` as its answer.
        printed: Internal: what an action printed before it gave its answer.
    """

    value: Any = ""
    agent: "Agent | None" = None
    updates: Mapping[str, Any] | None = None
    images: Sequence[Image] = ()
    files: Mapping[str, bytes] | None = None
    is_error: bool = False
    final: bool = False
    printed: str = ""


class ToolOptions(TypedDict, total=False):
    """The keywords of `tool`; `Tool` says what each means."""

    name: str
    description: str
    schema: dict[str, Json]
    safe_to_repeat: bool
    approval: bool | Callable[..., bool]
    precondition: Callable[..., Any]
    in_order: bool
    timeout: float
    max_calls: int
    reuse: bool


@dataclass(frozen=True, eq=False)
class Tool(Generic[P, R]):
    """A function that a model may call. Make one with `tool`; it can still be called directly.

    Attributes:
        schema: A JSON Schema for the arguments, in place of the function's annotations.
        function: What a call runs.
        parameters: Internal: checks the arguments of a call.
        name: What the model calls it; by default the function's name.
        description: What the model is told about it; by default from the docstring.
        safe_to_repeat: Whether it may run again when a crash left its outcome unknown.
        approval: Whether a person must allow each call; or a function of the context and the
            arguments, by keyword, that says so.
        precondition: A function of the context and the arguments, by keyword. Text that it
            returns refuses the call, and goes to the model. Implies `in_order`.
        in_order: Makes the calls of a turn that uses it run one after another.
        timeout: Seconds after which the model is told that it timed out.
        max_calls: The most calls in the whole run.
        reuse: Whether a fork may take the result of an identical call from the run that it left.
    """

    function: Callable[P, R]
    parameters: Parameters
    name: str
    description: str = ""
    safe_to_repeat: bool = False
    approval: bool | Callable[..., bool] = False
    precondition: Callable[..., Any] | None = None
    in_order: bool = False
    timeout: float | None = None
    max_calls: int | None = None
    reuse: bool = True

    @cached_property
    def spec(self) -> ToolSpec:
        """What a model is told of it."""
        return ToolSpec(self.name, self.description, self.parameters.schema)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.function(*args, **kwargs)

    @overload
    def __get__(self, box: None, owner: type | None = None) -> Self: ...
    @overload
    def __get__(
        self: "Tool[Concatenate[Any, Rest], T]", box: object, owner: type | None = None
    ) -> "Tool[Rest, T]": ...
    @overload
    def __get__(self, box: object, owner: type | None = None) -> "Tool": ...
    def __get__(self, box: object, owner: type | None = None) -> "Tool":
        """Bind a toolbox's method to its instance."""
        if box is None:
            return self
        bound = object.__new__(Tool)
        vars(bound).update(vars(self), function=MethodType(self.function, box))
        return bound


@overload
def tool(function: Callable[Rest, T], /, **options: Unpack[ToolOptions]) -> Tool[Rest, T]: ...
@overload
def tool(**options: Unpack[ToolOptions]) -> Callable[[Callable[Rest, T]], Tool[Rest, T]]: ...
def tool(
    function: Callable[..., Any] | None = None, /, **options: Unpack[ToolOptions]
) -> Tool | Callable[[Callable[..., Any]], Tool]:
    """Make a function a tool with options, as a decorator or a call. See `Tool` for them.

    A plain function needs no decorator: its schema comes from annotations and docstring.
    """
    if function is None:
        return lambda function: tool(function, **options)
    if isinstance(function, partial) and isinstance(base := function.func, Tool):
        # Binding an argument keeps the tool's options, such as `approval`.
        bound = partial(base.function, *function.args, **function.keywords)
        function = replace(base, function=bound, parameters=TypedParameters(bound))
    given: dict[str, Any] = dict(options)
    if (schema := given.pop("schema", None)) is not None:
        inner = function.function if isinstance(function, Tool) else function
        given["parameters"] = SchemaParameters(schema, inner)
    if isinstance(function, Tool):
        return replace(function, **given)
    parameters = given.pop("parameters", None) or _parameters_of(function)
    name = name_of(function)
    return Tool(function, parameters, **{"name": name, "description": parameters.summary, **given})


_KNOWN: WeakKeyDictionary[Callable[..., Any], Parameters] = WeakKeyDictionary()


def _parameters_of(function: Callable[..., Any]) -> Parameters:
    """Reading a signature costs as much as a model call, so a function's is read once."""
    if not inspect.isfunction(function):
        return TypedParameters(function)
    if function not in _KNOWN:
        _KNOWN[function] = TypedParameters(function)
    return _KNOWN[function]


class Toolbox:
    """Tools that share state. Each public method that a subclass defines is a tool.

    Give an agent the class, or an instance as a prototype: every agent in the tree gets a
    shallow copy of its own, so create what it changes in `setup`.

    Attributes:
        root_keeps: Whether a root that leaves its tools to its children still has these.
    """

    root_keeps: ClassVar[bool] = False

    def for_agent(self) -> Self:
        """The instance for one agent."""
        return copy.copy(self)

    async def setup(self, ctx: Context) -> None:
        """Called before the agent's first step, and again after a resume."""

    def tools(self) -> Sequence[Tool]:
        """The tools on offer, asked once after `setup`."""
        kind: type = type(self)
        return [method.__get__(self) for method in _methods(kind)]

    def __missing__(self, name: str) -> Tool | None:
        """The tool for a call whose name was not offered. With `None` the model must try again."""
        return None

    def save(self) -> Json:
        """State to journal after each call, or `None` for none."""

    def restore(self, saved: Json) -> None:
        """Take back what `save` gave, on resume or fork."""

    async def close(self) -> None:
        """Called when the agent can get no more tasks, however it ended."""


@cache
def _methods(box: type) -> list[Tool]:
    members = {k: v for parent in reversed(box.__mro__) for k, v in vars(parent).items()}
    return [
        tool(member)
        for name, member in members.items()
        if not name.startswith("_")
        and name not in vars(Toolbox)
        and (isinstance(member, Tool) or inspect.isfunction(member))
    ]


ToolSource = Callable[..., Any] | Tool | Toolbox | type[Toolbox]
