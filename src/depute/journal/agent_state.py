"""The fold of one agent's events."""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from depute.core import events as ev
from depute.core.messages import Citation, Json, Message, Usage

E = TypeVar("E", bound=ev.Event)

_NOTHING = Usage()
_UNTRACKED: set[str] = set()
_NAMED_BY: dict[type[ev.Event], str] = {
    ev.ModelRequested: "slot",
    ev.ModelReplied: "slot",
    ev.Recorded: "key",
    ev.ApprovalRequested: "id",
    ev.ApprovalDecided: "id",
}


class AgentState:
    """Where one agent stands.

    Attributes:
        path: Its place in the tree, `depth` levels under the root.
        children: By path; `parent` is `None` for the root.
        name: The definition now in charge.
        step: Its latest.
        state: Its typed state, as JSON.
        events: Its events, less those that a `Rewound` took back.
        history: What it remembers. The list only grows; any other change makes a new list.
        tasks: Every task that it was given; `outcomes` has their ends, by the task's step.
        outcome: The end of its latest task, or `None` while that is open.
        usage: All that it paid for itself, over `model_calls` requests.
        shortened: Internal: whether results in its history were ever shrunk.
        fork: Internal: the fork that changed its instructions or model, if one did.
    """

    def __init__(self, started: ev.AgentStarted, parent: "AgentState | None") -> None:
        self.started = started
        self.path = started.agent
        self.parent = parent
        self.depth: int = parent.depth + 1 if parent else 0
        self.children: dict[str, AgentState] = {}
        self.usage = _NOTHING
        self.model_calls = 0
        self.instructions = ""
        self.fork: ev.RunForked | None = None
        self._reset()

    def _reset(self) -> None:
        self.name = self.started.name
        self.events: list[ev.Event] = [self.started]
        self.history: list[Message] = list(self.started.history)
        self.state: dict[str, Json] = self.started.state or {}
        self.tasks: list[ev.TaskGiven] = []
        self.outcomes: dict[int, ev.AgentFinished] = {}
        self.outcome: ev.AgentFinished | None = None
        self.step = 0
        self.shortened = False
        self._effects: dict[tuple[type[ev.Event], str, str], ev.Event] = {}

    def apply(self, event: ev.Event) -> None:
        """Internal: fold one more event."""
        # Pydantic notes on each object which fields were given. Nothing here asks, and those
        # sets would be half the memory of a large run.
        object.__setattr__(event, "__pydantic_fields_set__", _UNTRACKED)
        self.events.append(event)
        if event.step > self.step:
            self.step = event.step
            self._effects = {}
        kind = type(event)
        if event.effect and event.step == self.step:
            name = getattr(event, _NAMED_BY[kind]) if kind in _NAMED_BY else ""
            self._effects[kind, event.call, name] = event
        elif change := _CHANGES.get(kind):
            change(self, event)

    def keep_only(self, wanted: Callable[[ev.Event], bool]) -> None:
        """Internal: fold again, with only the events that are wanted."""
        events = self.events[1:]
        self._reset()
        for event in filter(wanted, events):
            self.apply(event)

    def effect(self, kind: type[E], step: int, call: str = "", name: str = "") -> E | None:
        """Internal: what the latest step did at that address, if `step` is its latest."""
        found: Any = self._effects.get((kind, call, name)) if step == self.step else None
        return found  # type: ignore[no-any-return]

    def of_type(self, kind: type[E], since: int = 0) -> list[E]:
        """Its events of one type, from step `since` on."""
        return [e for e in self.events if type(e) is kind and e.step >= since]

    def subtree(self) -> Iterator["AgentState"]:
        """This agent and all under it, parents first."""
        waiting = [self]
        while waiting:
            yield (agent := waiting.pop())
            waiting.extend(reversed(agent.children.values()))

    @property
    def task(self) -> str:
        message = self.tasks[-1].message if self.tasks else None
        return message.content if message else ""

    @property
    def busy(self) -> bool:
        """Whether it has a task that has not ended."""
        return bool(self.tasks) and not self.outcome

    @property
    def results(self) -> list[ev.ToolFinished]:
        """The result of each call that its hooks or its model made, in the order of the calls."""
        outer = (e for e in self.of_type(ev.ToolFinished) if e.call.removeprefix(".").isdigit())
        latest = {(e.step, e.call.isdigit(), int(e.call.removeprefix("."))): e for e in outer}
        return [latest[place] for place in sorted(latest)]

    @property
    def citations(self) -> list[Citation]:
        return list(dict.fromkeys(c for result in self.results for c in result.citations))

    @property
    def approvals(self) -> list[ev.ApprovalRequested]:
        """Its requests that wait for a person."""
        asked = [e for e in self._effects.values() if isinstance(e, ev.ApprovalRequested)]
        return [request for request in asked if self.busy and not self.decision(request)]

    def decision(self, request: ev.ApprovalRequested) -> ev.ApprovalDecided | None:
        """Internal: the reply to a request of the latest step."""
        found = self.effect(ev.ApprovalDecided, request.step, request.call, request.id)
        return found if found and found.seq > request.seq else None

    def _task_given(self, event: ev.TaskGiven) -> None:
        self.tasks.append(event)
        self.outcome = None
        if event.message:
            self.history.append(event.message)

    def _finished(self, event: ev.AgentFinished) -> None:
        self.outcome = self.outcomes[self.tasks[-1].step if self.tasks else 0] = event
        self._effects = {}

    def _message_added(self, event: ev.MessageAdded) -> None:
        self.history.append(event.message)

    def _history_replaced(self, event: ev.HistoryReplaced) -> None:
        self.history = list(event.messages)
        self.shortened |= event.reason == "shrink"

    def _handed_off(self, event: ev.HandedOff) -> None:
        self.name = event.to

    def _state_updated(self, event: ev.StateUpdated) -> None:
        self.state = self.state | event.updates


_CHANGES: dict[type[ev.Event], Callable[[AgentState, Any], None]] = {
    ev.TaskGiven: AgentState._task_given,
    ev.AgentFinished: AgentState._finished,
    ev.MessageAdded: AgentState._message_added,
    ev.HistoryReplaced: AgentState._history_replaced,
    ev.HandedOff: AgentState._handed_off,
    ev.StateUpdated: AgentState._state_updated,
}
