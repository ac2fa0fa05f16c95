"""The seam between the loop and a model: a request in, deltas and one reply out."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from types import MappingProxyType
from typing import TYPE_CHECKING, Literal

from depute.core.errors import UsageError
from depute.core.messages import Json, Message, Usage

if TYPE_CHECKING:
    from depute.core.batches import BatchModel

OnDelta = Callable[[str], None]

SMALL_WINDOW = 8192
DEFAULT_LOCAL = "HuggingFaceTB/SmolLM3-3B"  # the repository that the spec `local` stands for


@dataclass(frozen=True, slots=True)
class ToolSpec:
    """A tool as a model sees it. `parameters` is a JSON Schema.

    Attributes:
        name: What the model calls it.
        description: What it does.
    """

    name: str
    description: str
    parameters: dict[str, Json]


@dataclass(frozen=True, slots=True)
class Request:
    """One question to a model.

    Attributes:
        instructions: The system prompt; may be empty.
        messages: The history, oldest first.
        tools: The tools that the model may call.
        tool_choice: `auto`, `none` or `required`.
        output: A JSON Schema for a reply that makes no call, to constrain decoding with.
        max_output: A budget's cap on output tokens; the model's own limit holds if it is lower.
        on_reasoning: Takes the model's reasoning as it streams, if someone is watching.
    """

    instructions: str
    messages: Sequence[Message]
    tools: Sequence[ToolSpec] = ()
    tool_choice: str = "auto"
    output: dict[str, Json] | None = None
    max_output: int | None = None
    on_reasoning: OnDelta | None = field(default=None, compare=False, repr=False)


@dataclass(frozen=True, slots=True)
class Reply:
    """A model's answer, unchecked. `usage` is `None` if the server reported none.

    Attributes:
        message: Its text and tool calls.
        finish: Why it ended. `length` means that the output limit cut it off.
    """

    message: Message
    usage: Usage | None = None
    finish: Literal["stop", "length", "refusal"] = "stop"


class Model(ABC):
    """A language model with its sampling settings. Only `name` and `complete` are required.

    Attributes:
        name: Its spec, such as `openai:gpt-6.2-sol`. It is journaled, so it holds no secret.
        context_window: In tokens, where known; histories are shortened to fit it.
        max_output: The most tokens in one reply, where set.
        reasons: Whether it reasons before it answers, so that a budget must leave room for that.
        settings: Its sampling settings as given, by which evaluations tell configurations apart.
    """

    name: str
    context_window: int | None = None
    max_output: int | None = None
    reasons: bool = False
    settings: Mapping[str, Json] = MappingProxyType({})

    @cached_property
    def small(self) -> bool:
        """Whether agents should ask little of it: short inputs, few tools, shallow delegation.

        True for an embedded model, and for a context window of 8,192 tokens or less.
        Assign to it to say otherwise: `model.small = True`.
        """
        return is_local(self) or 0 < (self.context_window or 0) <= SMALL_WINDOW

    @abstractmethod
    async def complete(self, request: Request, on_delta: OnDelta | None = None) -> Reply:
        """Send one request, once, passing text to `on_delta` as it arrives.

        The runtime owns retries, since each one counts against the budget.

        Raises:
            ModelError: With `retryable` set if the same request may yet succeed.
        """

    @cached_property
    def service(self) -> str:
        """What its requests share a rate limit with: its name, or its server's host and port."""
        return self.name

    def price(self, usage: Usage) -> float | None:
        """What that usage costs in US dollars, or `None` if no price is known."""
        return None

    def for_batches(self) -> "BatchModel":
        """Internal: the same model behind its provider's batch API."""
        raise UsageError(
            f"{self.name} has no batch API that Depute can use; "
            "name an openai: or anthropic: model, or run without batches"
        )

    async def open(self) -> None:  # noqa: B027
        """Called by each run before its first request. Runs may overlap."""

    async def close(self) -> None:  # noqa: B027
        """Called once for every `open` that succeeded, when that run ends."""


def is_small(model: Model | str) -> bool:
    """`Model.small`, for a model or a spec. Of specs, only the embedded ones count as small."""
    return is_local(model) if isinstance(model, str) else model.small


def is_local(model: Model | str) -> bool:
    """Whether a model, or its spec, is an embedded one, which runs on this machine."""
    spec = model if isinstance(model, str) else model.name
    return spec.strip().partition(":")[0] == "local"
