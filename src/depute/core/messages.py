"""What agents and models say to each other, in no provider's dialect."""

import hashlib
import json
from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic_core import PydanticSerializationError, to_json

Json = Any
"""A value that JSON can carry."""

Role = Literal["user", "assistant", "tool"]


@dataclass(frozen=True, slots=True)
class Image:
    """A picture for a model that can see. `data` is base64.

    Attributes:
        media_type: Such as `image/png`.
    """

    media_type: str
    data: str


@dataclass(frozen=True, slots=True)
class ToolCall:
    """A model's request to run a tool.

    `arguments` is JSON text. In a reply it is whatever the model wrote; in a history it is
    always a JSON object, and `id` is unique.

    Attributes:
        name: The tool's name.
    """

    name: str
    arguments: str = "{}"
    id: str = ""


@dataclass(frozen=True, slots=True)
class Private:
    """Reasoning fields and the like, which go back only to the model that wrote them."""

    model: str
    data: Json


@dataclass(frozen=True, slots=True)
class Message:
    """One turn of a history. The system prompt is no message: see `Request.instructions`.

    Attributes:
        role: `user`, `assistant` or `tool`.
        content: Its text.
        calls: The tool calls of an assistant's message.
        images: Pictures that go with the text.
        call_id: For a tool's result, the id of the call that it answers.
        is_error: For a tool's result, whether the call failed.
        sender: The name of the agent or tool that wrote it.
        origin: Where it came from, if not from its role's usual source: `hint`, `plan`,
            `critic`, `repair`, `summary`, `limit`, `check`, `code`, or `shrunk` for a
            result cut short.
        private: A provider's own fields, which go back only to the model that wrote them.
        omitted: For a task, a line for the user on each part of its input that was left out.
        id: For a user's message, the application's own id for it. No model sees it.
    """

    role: Role
    content: str = ""
    calls: tuple[ToolCall, ...] = ()
    images: tuple[Image, ...] = ()
    call_id: str = ""
    is_error: bool = False
    sender: str = ""
    origin: str = ""
    private: Private | None = None
    omitted: tuple[str, ...] = ()
    id: str = ""


@dataclass(frozen=True, slots=True)
class Citation:
    """A quote that code found in a source.

    Attributes:
        source: Its path or URL.
        quote: The words, as the source spells them.
        kept: Names the text that was read, in the run.
        title: The source's title, if it has one.
        hit: Whether a search only showed it. It is then listed only if the answer uses it.
    """

    source: str
    quote: str
    kept: str = ""
    title: str = ""
    hit: bool = False

    @property
    def id(self) -> str:
        """What a marker such as `[q1a2b3c4]` calls it. It is the same for every agent."""
        content = f"{self.source}\0{self.quote}".encode(errors="replace")
        return f"q{hashlib.sha256(content).hexdigest()[:7]}"


@dataclass(frozen=True, slots=True)
class Claim:
    """A sentence of an answer, and the quotes that it rests on.

    Attributes:
        text: The sentence.
        quotes: The `id` of each of those citations.
        problem: Why a check doubts it; empty if none does.
        matched: Whether code chose the quotes, by their words, since the model gave no marker.
    """

    text: str
    quotes: tuple[str, ...] = ()
    problem: str = ""
    matched: bool = False


@dataclass(frozen=True, slots=True)
class Usage:
    """What requests cost, in tokens as the provider bills them.

    Attributes:
        cached: The part of `input` that was read from the provider's cache.
        cost: In US dollars, where known.
        reasoning: The part of `output` that was reasoning, where the provider says.
        cache_written: The part of `input` that was written to the cache, which costs more.
    """

    input: int = 0
    output: int = 0
    cached: int = 0
    cost: float = 0.0
    # These only break the totals down, so usages with equal totals are equal.
    reasoning: int = field(default=0, compare=False)
    cache_written: int = field(default=0, compare=False)

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.input + other.input,
            self.output + other.output,
            self.cached + other.cached,
            self.cost + other.cost,
            self.reasoning + other.reasoning,
            self.cache_written + other.cache_written,
        )

    def __sub__(self, other: "Usage") -> "Usage":
        return Usage(
            self.input - other.input,
            self.output - other.output,
            self.cached - other.cached,
            round(self.cost - other.cost, 12),
            self.reasoning - other.reasoning,
            self.cache_written - other.cache_written,
        )

    @property
    def tokens(self) -> int:
        """Input and output together."""
        return self.input + self.output


def as_text(value: Json) -> str:
    """A value as a model or a person reads it: text as it is, anything else as JSON."""
    if isinstance(value, str):
        return value
    try:
        return to_json(value, fallback=str).decode()
    except PydanticSerializationError:  # text with half of a surrogate pair
        return well_formed(
            json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=str)
        )


def well_formed(text: str) -> str:
    """Replace lone surrogates, which file names and JSON escapes can hold and UTF-8 cannot."""
    return (
        text
        if text.isascii()
        else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    )
