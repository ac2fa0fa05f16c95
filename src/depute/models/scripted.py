"""A strict model that plays a script, for tests."""

import inspect
import re
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

from depute.core.errors import ModelError, UsageError
from depute.core.messages import Json, Message, ToolCall, Usage, as_text
from depute.core.model import Model, OnDelta, Reply, Request

Step = (
    str | ToolCall | Sequence[ToolCall] | Message | Reply | BaseException | Callable[[Request], Any]
)
Script = Sequence[Step] | Mapping[str, Sequence[Step]] | Callable[[Request], Any]


def call(name: str, /, **arguments: Json) -> ToolCall:
    """A call to the tool `name`, as a step of a script."""
    return ToolCall(name, as_text(arguments))


class ScriptedModel(Model):
    """Replies from a script, and complains of surplus requests and of unused steps.

    Args:
        script: A list of steps, taken in order; a dict from a part of an agent's task to that
            agent's steps, where the longest key that matches wins; or a function, sync or async,
            from the `Request` to a step. A step is text, a `ToolCall` or a list of them, a
            `Message`, a `Reply`, an exception to raise, or a function that returns one of these.

    Attributes:
        requests: Every request so far. Usage is one token for every four characters.
    """

    def __init__(
        self, script: Script, *, name: str = "scripted", context_window: int | None = None
    ) -> None:
        self.name = name
        self.context_window = context_window
        self.requests: list[Request] = []
        self._function = script if callable(script) else None
        self._steps: dict[str, deque[Step]] = {}
        self._complaints: list[str] = []
        if not callable(script):
            for key, steps in (script if isinstance(script, Mapping) else {"": script}).items():
                if not isinstance(steps, list | tuple):
                    raise UsageError(f"a script's steps must be a list, as in [{steps!r}]")
                self._steps[key] = deque(steps)

    async def complete(self, request: Request, on_delta: OnDelta | None = None) -> Reply:
        # The caller's list goes on growing.
        request = replace(request, messages=tuple(request.messages))
        self.requests.append(request)
        step: Any = self._function or self._next_step(request)
        while callable(step) and not isinstance(step, type):
            try:
                step = step(request)
                if inspect.isawaitable(step):
                    step = await step
            except AssertionError as error:
                self._complaints.append(f"a step's assertion failed: {error}")
                raise
        reply = _as_reply(step, request)
        if on_delta:
            for piece in re.findall(r"\s*\S+|\s+", reply.message.content):
                on_delta(piece)
        return reply

    def assert_done(self) -> None:
        """Raise `AssertionError` if a step is unused, or a request found none."""
        unused = [
            f"{len(steps)} unused step(s){f' for {key!r}' if key else ''}, from {steps[0]!r}"
            for key, steps in self._steps.items()
            if steps
        ]
        if unused and not self.requests:
            unused.append("it got no request, as happens if the agent names a model of its own")
        if problems := self._complaints + unused:
            raise AssertionError("; ".join(problems))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None:
            self.assert_done()

    def _next_step(self, request: Request) -> Step:
        task = next((m.content for m in request.messages if m.role == "user"), "")
        key = max((key for key in self._steps if key in task), key=len, default=None)
        if key is not None and self._steps[key]:
            return self._steps[key].popleft()
        last = request.messages[-1].content if request.messages else ""
        # A run turns this error into a result, so `assert_done` has to remember it.
        self._complaints.append(
            f"the script has no step for request {len(self.requests)} "
            f"(task {task[:80]!r}, last message {last[:200]!r})"
        )
        raise ModelError(self._complaints[-1])


def _as_reply(step: Any, request: Request) -> Reply:
    match step:
        case Reply():
            return step
        case BaseException():
            raise step
        case type() if issubclass(step, BaseException):
            raise step()
        case Message():
            message = step
        case str():
            message = Message("assistant", step)
        case ToolCall():
            message = Message("assistant", calls=(step,))
        case [*calls] if all(isinstance(each, ToolCall) for each in calls):
            message = Message("assistant", calls=tuple(calls))
        case _:
            raise UsageError(f"{step!r} is no step: give text, calls, a Message or a Reply")
    read = len(request.instructions) + sum(map(_characters, request.messages))
    return Reply(message, Usage(read // 4 + 1, _characters(message) // 4 + 1))


def _characters(message: Message) -> int:
    return len(message.content) + sum(len(c.name) + len(c.arguments) for c in message.calls)
