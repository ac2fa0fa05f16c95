"""The tree as it grows, on a terminal. A frame costs the same for ten agents or ten thousand."""

import asyncio
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

from rich.console import Console, Group
from rich.live import Live
from rich.table import Table
from rich.text import Text

from depute.cli.outline import branches, most_telling
from depute.cli.output import one_line, printable
from depute.cli.progress import Progress, countdown, totals
from depute.cli.readable import readable, readable_call
from depute.core import clock
from depute.core import events as ev
from depute.journal.diagnosis import failed_calls
from depute.journal.state import AgentState, RunState

_FRAME_SECONDS = 0.2
_MOST_ROWS, _REPLY_ROWS = 30, 8
_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_MARKS = {
    "completed": ("✓", "green"),
    "failed": ("✗", "red"),
    "limited": ("■", "yellow"),
    "cancelled": ("■", "yellow"),
}


class LiveTree(Progress):
    """Everything is drawn as `Text`, in which rich reads no markup."""

    def __init__(self, console: Console) -> None:
        super().__init__()
        self._console = console
        self._live: Live | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._hidden = False
        self._reply: list[str] = []
        self._zero = 0.0
        self._outage: ev.ModelFailed | None = None

    @classmethod
    def if_supported(cls) -> Self | None:
        console = Console(file=sys.stderr)
        drawable = console.is_interactive and console.encoding.startswith("utf")
        return cls(console) if drawable else None

    @contextmanager
    def following(self, state: RunState) -> Iterator[None]:
        self.state, self._reply, self._outage = state, [], None
        self._zero = clock.monotonic() - state.seconds
        try:
            yield
        finally:
            self._clear()
            self._reply = []
            if state.root and _children(state.root):
                self._console.print(self._tree(state.root))

    @contextmanager
    def hidden(self) -> Iterator[None]:
        self._clear()
        self._hidden, since = True, clock.monotonic()
        try:
            yield
        finally:
            self._hidden = False
            self._zero += clock.monotonic() - since

    def say(self, text: str) -> None:
        self._console.print(Text(printable(text), "dim"))

    def hear(self, event: ev.Event) -> None:
        if type(event) is ev.TextDelta:
            if event.agent == ev.ROOT and event.purpose in ev.TURNS:
                self._reply.append(event.text)
        elif type(event) is ev.Notice:
            self.notice(event)
        elif event.agent == ev.ROOT:
            self._hear_root(event)
        if type(event) is ev.ModelFailed and event.gives_up_in is not None:
            self._outage = event
        elif type(event) is ev.ModelReplied:
            self._outage = None
        # Not before the first request, since loading a model has a progress bar of its own.
        if not self._live and not self._hidden and event.effect:
            self._live = Live(console=self._console, auto_refresh=False, transient=True)
            self._live.start()
            self._draw()

    def _hear_root(self, event: ev.Event) -> None:
        match event:
            case ev.ModelRequested() | ev.ReplyRejected():
                self._reply = []
            case ev.MessageAdded(message=said) if said.calls:
                self._reply = []
                if said.content.strip():
                    self.say(f"{said.sender}: {said.content.strip()}")
            case ev.HandedOff():
                self.say(f"→ {one_line(event.to)}")

    def _clear(self) -> None:
        if self._timer:
            self._timer.cancel()
        if self._live:
            self._live.stop()
        self._live = self._timer = None

    def _draw(self) -> None:
        self._timer = asyncio.get_running_loop().call_later(_FRAME_SECONDS, self._draw)
        if self._live and (root := self.state.root):
            sums = Text(totals(self.state, clock.monotonic() - self._zero), "dim")
            if self._outage:
                sums.append(
                    f"\n{printable(countdown(self._outage, clock.now()))}", "not dim yellow"
                )
            self._live.update(Group(self._tree(root), sums, *self._speech(root)), refresh=True)

    def _speech(self, root: AgentState) -> list[Text]:
        """The end of the reply that the root is writing."""
        if not self._reply:
            return []
        said = printable("".join(self._reply)[-2000:])
        text = Text.assemble((f"{one_line(root.name)}: ", "bold cyan"), said)
        return list(text.wrap(self._console, self._console.width))[-_REPLY_ROWS:]

    def _tree(self, root: AgentState) -> Table:
        room = max(1, min(_MOST_ROWS, self._console.height - _REPLY_ROWS - 3))
        shown = most_telling(root, _children, room)
        table = Table.grid(expand=True, padding=(0, 1))
        table.add_column(no_wrap=True, overflow="ellipsis", ratio=1)
        table.add_column(no_wrap=True, justify="right", style="dim")
        table.add_column(no_wrap=True, justify="right", style="dim")
        for lines, _, agent in branches(root, lambda each: shown[each.path]):
            more = len(_children(agent)) - len(shown[agent.path])
            row = Text.assemble((lines, "dim"), _row(agent, more, self._console.width // 3))
            began = agent.tasks[-1].time if agent.tasks else agent.started.time
            seconds = (agent.outcome.time if agent.outcome else clock.now()) - began
            table.add_row(row, Text(f"{agent.usage.tokens:,} tok"), Text(f"{seconds:.1f} s"))
        return table


def _children(agent: AgentState) -> list[AgentState]:
    """Those of its latest task, which in a conversation is this turn."""
    since = agent.tasks[-1].step if agent.tasks else 0
    return [c for c in agent.children.values() if c.busy or c.parent_step >= since]


def _row(agent: AgentState, more: int, task_width: int) -> Text:
    if outcome := agent.outcome:
        mark = _MARKS[outcome.status]
        doing = outcome.error or (f"→ {readable(outcome.answer)}" if agent.parent else "")
        if failed := failed_calls(agent):
            mark, doing = ("!", "yellow"), f"{failed[0].name} failed {doing}"
    else:
        mark = (_SPINNER[int(clock.monotonic() / _FRAME_SECONDS) % len(_SPINNER)], "cyan")
        doing = _activity(agent)
    named = not agent.parent or agent.name != agent.parent.name
    return Text.assemble(
        mark,
        (f" {one_line(agent.name, 30)}" if named else "", "bold"),
        f" {one_line(agent.task, max(task_width, 10))} ",
        (f"(+{more:,}) " if more else "", "cyan"),
        (one_line(doing, 200), "dim"),
    )


def _activity(agent: AgentState) -> str:
    match agent.events[-1]:
        case ev.ToolStarted(name=name, arguments=arguments) if name != "delegate":
            return readable_call(name, arguments)
        case ev.ModelFailed(error=error):
            return f"tries again: {error}"
        case ev.ModelRequested(purpose=purpose):
            return "thinking" if purpose == ev.Purpose.TURN else purpose.replace("_", " ")
        case ev.ApprovalRequested():
            return "waits for you"
    return ""
