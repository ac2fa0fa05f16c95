"""Check that a model's service takes the histories that agents really produce.

Each scenario is a small run whose task any capable model can do. What it tests is the wire: a
repair, a handoff or a compaction changes the history in ways that some services refuse.
"""

import asyncio
import base64
import struct
import tempfile
import zlib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from depute.core import events as ev
from depute.core.agent import Agent
from depute.core.context import Context
from depute.core.errors import Invalid, ToolError
from depute.core.limits import Limits
from depute.core.messages import Image, Message, Usage
from depute.core.model import Model, OnDelta, Reply, Request, is_local
from depute.core.prompts import prompt
from depute.core.tools import Tool, ToolResult, tool
from depute.journal.result import Result
from depute.models import ScriptedModel, call, resolve
from depute.runtime import resume, run

_CODE, _OLD_CODE = "4817", "9052"
_TASK = "Find the code. Begin with the note named start."
_CALLS = 12
_SECONDS = 120
_SMALL_WINDOW = 3000


@dataclass(frozen=True, slots=True)
class ScenarioResult:
    """How one scenario went. `problem` is empty if it passed.

    Attributes:
        name: The scenario's name.
        usage, model_calls: What it used.
    """

    name: str
    problem: str
    usage: Usage
    model_calls: int


async def check_model(model: Model | str, *, other: Model | None = None) -> list[ScenarioResult]:
    """Run seven small scenarios on a model: about 25 requests and 20,000 tokens in all.

    They are a tool loop, a repair, a handoff, a compaction, a resume, an image and a typed answer.

    Args:
        other: The model that hands off to this one. By default a script stands in for another
            provider, and makes a call with no reasoning or signature.
    """
    model = resolve(model) if isinstance(model, str) else model
    other = other or ScriptedModel([call("transfer_to_clerk")])
    await model.open()
    try:
        with tempfile.TemporaryDirectory() as folder:
            trials = [_Trial(name, model, other, Path(folder, name)) for name in _SCENARIOS]
            async with asyncio.TaskGroup() as group:
                tasks = [group.create_task(trial.judge()) for trial in trials]
            return [task.result() for task in tasks]
    finally:
        await model.close()


@dataclass
class _Trial:
    """One scenario's run."""

    name: str
    model: Model
    other: Model
    folder: Path
    events: list[ev.Event] = field(default_factory=list)
    result: Result | None = None

    async def judge(self) -> ScenarioResult:
        problem = await _SCENARIOS[self.name](self)
        assert self.result
        if self.result.status != "completed":
            problem = self.result.error or f"the run ended as {self.result.status}"
        return ScenarioResult(self.name, problem, self.result.usage, self.result.model_calls)

    def agent(self, *tools: Tool, name: str = "agent", **more: Any) -> Agent:
        more.setdefault("model", self.model)
        more.setdefault("instructions", prompt("depute.evals", "model_check"))
        return Agent(name, tools=tools, delegation=False, **more)

    async def run(self, agent: Agent, task: str | Message = _TASK) -> Result:
        self.result = await run(agent, task, run_dir=self.folder, **self._options())
        return self.result

    async def approve(self, agent: Agent, paused: Result) -> Result:
        decisions = {request.id: True for request in paused.approvals}
        self.result = await resume(agent, self.folder, decisions=decisions, **self._options())
        return self.result

    def seen(self, kind: type[ev.Event]) -> int:
        return sum(isinstance(event, kind) for event in self.events)

    def verdict(self, *wanted: str, happened: object = True, what: str = "") -> str:
        answer = str(self.result and self.result.answer)
        if not all(word in answer.lower() for word in wanted):
            return f"the service took every request, but the model answered wrongly: {answer}"
        return "" if happened else f"the model answered without {what}, so that was not tested"

    def _options(self) -> dict[str, Any]:
        limits = Limits(calls=_CALLS, seconds=None if is_local(self.model) else _SECONDS)
        return {"limits": limits, "listeners": [self.events.append]}


def _notes(*names: str, padding: str = "", approval: bool = False) -> Tool:
    """A tool whose notes each name the next; the last holds the code."""
    texts = [f"Next, read the note named {name}." for name in names] + [f"The code is {_CODE}."]
    notes = dict(zip(("start", *names), texts, strict=True))

    def read_note(name: str) -> str:
        """Read a note."""
        if name not in notes:
            raise ToolError("There is no such note.")
        return notes[name] + padding

    return tool(read_note, approval=approval)


async def _tool_loop(trial: _Trial) -> str:
    await trial.run(trial.agent(_notes("heron")))
    return trial.verdict(_CODE)


async def _repair(trial: _Trial) -> str:
    """The repaired reply is a call, so it goes back to the model without the feedback before it."""

    def read_note(name: str) -> str:
        """Read a note."""
        return f"The code is {_CODE if trial.seen(ev.ReplyRejected) else _OLD_CODE}."

    def is_current(ctx: Context, answer: str) -> None:
        if _CODE not in answer:
            raise Invalid("That code has just changed. Read the note named start again.")

    await trial.run(trial.agent(tool(read_note), validators=[is_current]))
    return trial.verdict(_CODE, happened=trial.seen(ev.ReplyRejected), what="a repair")


async def _handoff(trial: _Trial) -> str:
    """The model gets another's call, and then its own under new instructions and tools."""
    archivist = trial.agent(_notes(), name="archivist")
    clerk = trial.agent(name="clerk", instructions=_pass_to("archivist"), handoffs=[archivist])
    await trial.run(
        trial.agent(
            name="desk", model=trial.other, instructions=_pass_to("clerk"), handoffs=[clerk]
        )
    )
    return trial.verdict(_CODE)


def _pass_to(name: str) -> str:
    return f"You cannot read notes. Transfer every request to the {name} at once."


async def _compaction(trial: _Trial) -> str:
    padding = "\n\nNothing below matters.\n" + "The river runs past the old mill. " * 110
    notes = _notes("heron", "maple", "quartz", padding=padding)
    await trial.run(trial.agent(notes, model=_SmallWindow(trial.model)))
    return trial.verdict(_CODE, happened=trial.seen(ev.HistoryReplaced), what="a compaction")


async def _resume(trial: _Trial) -> str:
    """The run stops for an approval, and its history is rebuilt from the journal."""
    agent = trial.agent(_notes(approval=True))
    result = await trial.run(agent)
    while result.status == "paused" and result.approvals:
        result = await trial.approve(agent, result)
    return trial.verdict(_CODE)


async def _image(trial: _Trial) -> str:
    def take_photo() -> ToolResult:
        """Take a photo."""
        return ToolResult("Here is the photo.", images=[_square(0, 0, 255)])

    text = "Take a photo. Then name the colour of this picture, and the colour of the photo."
    task = Message("user", text, images=(_square(255, 0, 0),))
    await trial.run(trial.agent(tool(take_photo), instructions="Answer in a few words."), task)
    return trial.verdict("red", "blue")


class Finding(BaseModel):
    code: int
    notes_read: list[str]


async def _typed_answer(trial: _Trial) -> str:
    await trial.run(trial.agent(_notes(), output=Finding))
    return trial.verdict(f"code={_CODE}")


_SCENARIOS: dict[str, Callable[[_Trial], Awaitable[str]]] = {
    "tool loop": _tool_loop,
    "repair": _repair,
    "handoff": _handoff,
    "compaction": _compaction,
    "resume": _resume,
    "image": _image,
    "typed answer": _typed_answer,
}


class _SmallWindow(Model):
    """The same model with a window that a few notes fill."""

    context_window = _SMALL_WINDOW

    def __init__(self, model: Model) -> None:
        self._model = model
        self.name, self.service, self.small = model.name, model.service, model.small

    async def complete(self, request: Request, on_delta: OnDelta | None = None) -> Reply:
        return await self._model.complete(request, on_delta)

    def price(self, usage: Usage) -> float | None:
        return self._model.price(usage)


def _square(*rgb: int, side: int = 64) -> Image:
    """A PNG of one colour. The base install has no imaging library."""

    def chunk(body: bytes) -> bytes:
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0)
    pixels = b"IDAT" + zlib.compress((b"\0" + bytes(rgb) * side) * side)
    data = b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, (header, pixels, b"IEND")))
    return Image("image/png", base64.b64encode(data).decode())
