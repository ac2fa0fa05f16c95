"""Progress as plain lines on standard error, for pipes and logs."""

import shlex
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from depute.cli.output import counted, note, one_line, printable
from depute.cli.readable import readable, readable_call
from depute.core import events as ev
from depute.core.messages import Json, as_text
from depute.journal.folders import runs_folder
from depute.journal.state import RunState

MOST_LINES = 200
SECONDS_BETWEEN_TOTALS = 5.0


class Progress:
    """A line for each task, call and outcome. Past `MOST_LINES`, only totals now and then."""

    state: RunState

    def __init__(self) -> None:
        self._lines = 0
        self._next_totals = self._next_countdown = 0.0
        self._notices: set[str] = set()

    @contextmanager
    def following(self, state: RunState) -> Iterator[None]:
        self.state, self._lines = state, 0
        yield

    @contextmanager
    def hidden(self) -> Iterator[None]:
        """Leave the terminal to a question."""
        yield

    def say(self, text: str) -> None:
        note(text)

    def hear(self, event: ev.Event) -> None:
        if type(event) is ev.RunStarted:
            self._lines += 1
            self.say(f"run {address(event.run, self.state.folder)}")
        if not (describe := _LINES.get(type(event))):
            return
        if isinstance(event, ev.Notice):
            self.notice(event)
        elif isinstance(event, ev.ModelFailed) and event.gives_up_in is not None:
            if event.time >= self._next_countdown:  # every request of a tree may be waiting
                self._next_countdown = event.time + SECONDS_BETWEEN_TOTALS
                self.say(countdown(event, event.time))
        elif self._lines < MOST_LINES:
            if line := describe(event):
                self._lines += 1
                self._next_totals = event.time + SECONDS_BETWEEN_TOTALS
                self.say(f"{event.agent}: {line}" if event.agent else line)
        elif event.time >= self._next_totals:
            self._next_totals = event.time + SECONDS_BETWEEN_TOTALS
            self.say(f"so far: {totals(self.state, self.state.seconds)}")

    def notice(self, event: ev.Notice) -> None:
        """Every agent of a tree may have the same to say."""
        if event.text not in self._notices:
            self._notices.add(event.text)
            self.say(f"note: {one_line(event.text, 500)}")


def address(run: str, folder: Path) -> str:
    """What to type for RUN: its id if that finds it, and else its folder."""
    return shlex.quote(run if folder == (runs_folder() / run).resolve() else str(folder))


def totals(run: Any, seconds: float) -> str:
    """What a `RunState` or a `Result` has come to."""
    agents = run.agents if isinstance(run.agents, int) else len(run.agents)
    parts = [
        counted(agents, "agent"),
        counted(run.model_calls, "model call"),
        counted(run.usage.tokens, "token"),
        f"${run.usage.cost:.4f}" if run.usage.cost else "",
        f"{seconds:.1f} s",
    ]
    return ", ".join(filter(None, parts))


def outcome_of(event: ev.AgentFinished, form: Callable[[Json], str] = as_text) -> str:
    if event.status == "completed":
        return f"answers {one_line(form(event.answer))}"
    return f"{event.status}: {one_line(event.error)}"


def wish_of(request: ev.ApprovalRequested) -> str:
    """A request in full, since a person cannot approve what they have not seen."""
    if request.question:
        return printable(f"asks: {request.question}")
    why = f" ({request.reason})" if request.reason else ""
    return printable(f"wants to call {request.name} {request.arguments}{why}")


def countdown(failed: ev.ModelFailed, now: float) -> str:
    """What the run is waiting for in an outage, and for how much longer."""
    passed = now - failed.time
    retry = max(0.0, (failed.retry_in or 0.0) - passed)
    minutes, seconds = divmod(round(max(0.0, (failed.gives_up_in or 0.0) - passed)), 60)
    return (
        f"waiting: next try in {retry:.0f} s, stopping in {minutes}:{seconds:02} if it lasts; "
        f"{one_line(failed.error, 200)}"
    )


def _tool_started(event: ev.ToolStarted) -> str:
    has_own_line = event.name == "delegate" or event.name.startswith("transfer_to_")
    return "" if has_own_line else f"calls {one_line(readable_call(event.name, event.arguments))}"


def _tool_finished(event: ev.ToolFinished) -> str:
    if not event.is_error or event.awaited:  # a child that fails has its own line
        return ""
    return f"{one_line(event.name)} failed: {one_line(as_text(event.value), 200)}"


def _model_failed(event: ev.ModelFailed) -> str:
    if event.retry_in is None:
        return ""
    return f"tries again in {event.retry_in:.1f} s: {one_line(event.error, 200)}"


_LINES: dict[type[ev.Event], Callable[[Any], str]] = {
    ev.TaskGiven: lambda e: f"task {one_line(e.message.content)}" if e.message else "",
    ev.ToolStarted: _tool_started,
    ev.ToolFinished: _tool_finished,
    ev.HandedOff: lambda e: f"hands off to {one_line(e.to)}",
    ev.ModelFailed: _model_failed,
    ev.AgentFinished: lambda e: "" if e.agent == ev.ROOT else outcome_of(e, readable),
    ev.Notice: lambda e: e.text,
}
