"""An agent's task and its work on it, as one message for a planner or a critic to read."""

from depute.core.context import Context
from depute.core.events import TaskGiven
from depute.core.messages import Message
from depute.core.model import SMALL_WINDOW, Model, is_small

_CHARACTERS_PER_TOKEN = 2  # low, to leave room for the instructions and the reply
_MOST = 60_000
_LONGEST_INSTRUCTIONS = 2000
_UNSEEN = " [a picture that only the agent sees]"
_SPEAKERS = {"plan": "Plan", "critic": "Reviewer", "code": "Output", "summary": "Notes"}


async def work_so_far(
    ctx: Context, reader: Model | str | None, answer: str | None = None
) -> Message:
    """The user's instructions, the task, the history without hints, and any answer.

    Long parts lose their middles. Only the agent's own model is known to see the task's pictures.
    """
    task = next(event.message for event in reversed(ctx.events) if type(event) is TaskGiven)
    images = task.images if task else ()
    shown, unseen = ((), images) if reader else (images, ())
    rules = await ctx.instructions()
    room = await _room(ctx, reader or ctx.model)
    rules = abridge(rules or "", min(room // 6, _LONGEST_INSTRUCTIONS))
    messages = [message for message in ctx.history if message.origin != "hint"]
    start = max((i for i, m in enumerate(messages) if _is_task(m, ctx.task)), default=-1)
    earlier, work = messages[: max(start, 0)], messages[start + 1 :]
    if answer is not None and work and (work[-1].role, work[-1].content) == ("assistant", answer):
        work.pop()
    parts = [
        rules and f"The agent's instructions: {rules}",
        earlier and f"Earlier conversation:\n{_lines(earlier, room // 6)}",
        f"Task: {abridge(ctx.task, room // 3)}{_UNSEEN * len(unseen)}",
        work and f"Work so far:\n{_lines(work, room // 2)}",
        answer is not None and f"Proposed answer: {abridge(answer, room // 3)}",
    ]
    return Message("user", "\n\n".join(str(part) for part in parts if part), images=shown)


async def _room(ctx: Context, reader: Model | str) -> int:
    """In characters. It is journaled, since a replay has no model to look at."""

    async def find() -> int:
        if isinstance(reader, str):
            window = SMALL_WINDOW if is_small(reader) else None
        else:
            window = reader.context_window
        return min(_MOST, window * _CHARACTERS_PER_TOKEN) if window else _MOST

    return int(await ctx.record("room", find))


async def reader_is_small(ctx: Context, reader: Model | str | None) -> bool:
    """`Model.small` of the reader or the agent's model. Journaled, since a replay has no model."""

    async def find() -> bool:
        return is_small(reader or ctx.model)

    return bool(await ctx.record("local", find))


def _is_task(message: Message, task: str) -> bool:
    return message.role == "user" and not message.origin and message.content == task


def _lines(messages: list[Message], room: int) -> str:
    lines = [_line(message) for message in messages]
    if sum(map(len, lines)) > room:
        lines = [abridge(line, max(400, room // len(lines))) for line in lines]
    return abridge("\n".join(lines), room)


def _line(message: Message) -> str:
    role = {"assistant": "Agent", "tool": f"Result of {message.sender}", "user": "User"}
    calls = [f"{call.name}({call.arguments})" for call in message.calls]
    said = " ".join(filter(None, [message.content, *calls]))
    speaker = _SPEAKERS.get(message.origin, role[message.role])
    return f"{speaker}: {said}{_UNSEEN * len(message.images)}"


def abridge(text: str, size: int) -> str:
    """The start and end of a text that is longer than `size`, with a mark between them."""
    return text if len(text) <= size else f"{text[: size // 2]} [...] {text[-(size // 2) :]}"
