"""The state of a run, rebuilt from its events. The runtime keeps one up to date as it writes."""

import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, Self

from depute.core import events as ev
from depute.core.errors import JournalError
from depute.core.limits import DEFAULT_LIMITS, Limits
from depute.core.messages import Json, Usage
from depute.core.model import Request, ToolSpec
from depute.journal import index
from depute.journal.agent_state import AgentState, Loader
from depute.journal.folders import StrPath, find_run
from depute.journal.legacy import add_error_kind
from depute.journal.reader import JournalReader
from depute.journal.store import RunStore

__all__ = ["AgentState", "RunState", "load_run"]


class RunState:
    """The state of a run after the events applied so far.

    Attributes:
        id: What `depute list` shows, with its `title`. Its journal lies in `folder`.
        limits: Those that hold for the whole tree.
        started_at: In seconds since the epoch; `updated_at` is the time of its last event.
        fork: Where it branched from another run, if it did.
        replay_of: The id of the run whose tool results it used, if it is a live replay.
        agents: By path, parents before their children.
        usage: What this run paid, over `model_calls` requests. A fork starts from nothing.
        entry: Internal: how to build its agent again, if it began on the command line.
        finished: Why it stopped, or `None` if it is running or has crashed.
        started: Internal: every agent in order, with those that a rewind took out of the tree.
        store: Internal: its files.
        offset: Internal: how many bytes of the journal are applied.
        checksum: The CRC-32 of the bytes of the journal that are applied.
        workspace: The folder that its agents work on a copy of, if there is one.
        with_files: Internal: the paths at which a call has ever made or changed files.
        file_revision: Internal: grows with each event that may change the workspace.
        flagged: Internal: the paths at which a task has ever ended early, asked for a person or
            reported a loss.
        undone_tools: Internal: the tools that had run in steps which were later taken back.
        calls_before_task: Internal: `model_calls` when the root got its latest task.
        calls_are_per_task: Internal: whether the limit on calls is the default, which starts
            again with each task of the root.
    """

    def __init__(self, folder: Path, events: Iterable[ev.Event] = ()) -> None:
        self.folder = folder
        self.store = RunStore(folder)
        self.id = self.title = self.fingerprint = self.replay_of = ""
        self.limits = Limits()
        self.entry: dict[str, Json] | None = None
        self.fork: ev.RunForked | None = None
        self.finished: ev.RunFinished | None = None
        self.agents: dict[str, AgentState] = {}
        self.toolsets: dict[str, tuple[ToolSpec, ...]] = {"": ()}
        self.usage = Usage()
        self.model_calls = self.seq = self.offset = self.checksum = self._indexed = 0
        self.started_at = self.updated_at = self.resumed_at = self.earlier_seconds = 0.0
        self.flagged: set[str] = set()
        self.workspace: ev.WorkspaceOpened | None = None
        self.with_files: set[str] = set()
        self.file_revision = 0
        self.undone_tools: set[str] = set()
        self.calls_before_task = 0
        self.calls_are_per_task = True
        self._loader = Loader(self.store)
        self.started: list[AgentState] = []
        self._removed: dict[str, list[AgentState]] = {}
        for event in events:
            self.apply(event)

    @classmethod
    def from_index(cls, folder: Path) -> Self:
        """Internal: the state as far as the index has it, or an empty one. `catch_up` is next."""
        state = cls(folder)
        if found := index.read_index(state.store):
            state._restore(*found)
        return state

    def _restore(self, header: index.Header, rows: Iterator[list[Json]]) -> None:
        for name, value in header:
            setattr(self, name, value)
        self._indexed = self.offset
        if self.finished:
            add_error_kind(self.finished)
        for row in rows:
            parent, in_tree = row[-2:]
            agent = self._loader.from_row(row, None if parent is None else self.started[parent])
            self.started.append(agent)
            if in_tree:
                self._attach(agent)
            else:
                self._removed.setdefault(agent.path, []).append(agent)

    def catch_up(self) -> None:
        """Internal: apply the rest of the journal."""
        for event, line in JournalReader(self.folder, self.offset, self.seq).with_lines():
            self.apply(event, line)
        self.save_index()

    def save_index(self) -> None:
        """Internal: write the index, if enough of the journal is not in it."""
        if self.offset - self._indexed >= index.WORTH_SAVING:
            number = {agent: n for n, agent in enumerate(self.started)}
            rows = (
                [*Loader.to_row(a), a.parent and number[a.parent], self.agents.get(a.path) is a]
                for a in self.started
            )
            index.write_index(self.store, self, rows)
            self._indexed = self.offset

    def apply(self, event: ev.Event, line: bytes = b"") -> None:
        """Internal: apply one more event. Without its `line`, agents can never leave memory."""
        kind = type(event)
        if change := _CHANGES.get(kind):
            try:
                change(self, event)
            except KeyError as missing:
                raise JournalError(
                    f"{self.store.location} is damaged at line {event.seq}: "
                    f"it names an agent that never started, {missing}"
                ) from None
        if kind is not ev.AgentStarted and (agent := self.agents.get(event.agent)):
            agent.apply(event, self.offset)
            if kind is ev.AgentFinished:
                self._loader.release(agent)
        self.seq, self.updated_at = event.seq, event.time
        self.offset += len(line)
        self.checksum = zlib.crc32(line, self.checksum)

    @property
    def root(self) -> AgentState | None:
        """The root agent, or `None` if the run never began."""
        return self.agents.get(ev.ROOT)

    @property
    def status(self) -> ev.RunStatus:
        """How it ended; `running` while a process writes it, and `interrupted` after a crash."""
        if self.finished:
            return self.finished.status
        return "running" if self.store.is_live() else "interrupted"

    @property
    def seconds(self) -> float:
        """Running time, without pauses and the gaps before resumes."""
        return self.earlier_seconds + (0 if self.finished else self.updated_at - self.resumed_at)

    @property
    def approvals(self) -> list[ev.ApprovalRequested]:
        """The approvals and questions that wait for a person."""
        return [request for agent in self._flagged_agents() for request in agent.approvals]

    def failed_tasks(self) -> list[ev.AgentFinished]:
        """Internal: the end of every task that did not complete, parents first."""
        outcomes = (each for agent in self._flagged_agents() for each in agent.outcomes.values())
        return [outcome for outcome in outcomes if outcome.status != "completed"]

    def losses(self) -> list[ev.Notice]:
        """Internal: every notice of something that an agent had to do without."""
        return [n for agent in self._flagged_agents() for n in agent.of_type(ev.Notice) if n.kind]

    def _flagged_agents(self) -> list[AgentState]:
        return (
            [a for path, a in self.agents.items() if path in self.flagged] if self.flagged else []
        )

    def past_events(self, path: str) -> Iterator[ev.Event]:
        """Internal: every event of the agents at a path, those that were taken back too."""
        return (event for agent in self._ever_at(path) for event in self._loader.events(agent))

    def _ever_at(self, path: str) -> list[AgentState]:
        return [*self._removed.get(path, ()), *filter(None, [self.agents.get(path)])]

    def request(self, event: ev.ModelRequested) -> Request:
        """Exactly what the model was asked."""
        found = (agent.requests.get(event.seq) for agent in reversed(self._ever_at(event.agent)))
        if not (asked := next(filter(None, found), None)):
            raise KeyError(event.seq)
        instructions, history = asked
        messages = [*history[: event.keep], *event.extra]
        tools = self.toolsets[event.tools]
        return Request(
            instructions, messages, tools, event.tool_choice, event.output, event.max_output
        )

    def _run_started(self, event: ev.RunStarted) -> None:
        self.id, self.title, self.fingerprint = event.run, event.title, event.fingerprint
        self.limits, self.entry, self.replay_of = event.limits, event.entry, event.replay_of
        self.started_at = self.resumed_at = event.time
        self._note_call_limit(event)

    def _run_resumed(self, event: ev.RunResumed) -> None:
        self.earlier_seconds, self.resumed_at = self.seconds, event.time
        self.limits, self.entry = event.limits, event.entry or self.entry
        self.finished = None
        self._note_call_limit(event)

    def _note_call_limit(self, event: ev.RunStarted | ev.RunResumed) -> None:
        if event.calls_given or event.limits.calls != DEFAULT_LIMITS.calls:
            self.calls_are_per_task = False

    def _run_forked(self, event: ev.RunForked) -> None:
        self.id, self.fork, self.finished = event.run, event, None
        self.usage, self.model_calls, self.earlier_seconds = Usage(), 0, 0.0
        self.calls_before_task = 0
        self.started_at = self.resumed_at = event.time
        if event.instructions is not None or event.model is not None:
            agent = self.agents[event.at]
            earlier = agent.fork if agent.fork and agent.fork.step <= event.step else event
            kept = {name: getattr(earlier, name) for name in ("instructions", "model")}
            agent.fork = event.model_copy(
                update={name: was for name, was in kept.items() if getattr(event, name) is None}
            )

    def _run_titled(self, event: ev.RunTitled) -> None:
        self.title = event.title

    def _run_finished(self, event: ev.RunFinished) -> None:
        self.finished, self.earlier_seconds = event, event.seconds

    def _tools_defined(self, event: ev.ToolsDefined) -> None:
        self.toolsets[event.id] = event.tools

    def _agent_started(self, event: ev.AgentStarted) -> None:
        parent = self.agents[event.parent] if event.parent else None
        agent = AgentState(event, parent, self._loader, self.offset)
        if earlier := self.agents.get(agent.path):
            self._remove(earlier)
        self.started.append(agent)
        self._attach(agent)

    def _attach(self, agent: AgentState) -> None:
        self.agents[agent.path] = agent
        if agent.parent:
            agent.parent.children[agent.path] = agent

    def _remove(self, agent: AgentState) -> None:
        if agent.parent:
            del agent.parent.children[agent.path]
        for gone in list(agent.subtree()):
            self._removed.setdefault(gone.path, []).append(self.agents.pop(gone.path))

    def _children_dropped(self, event: ev.ChildrenDropped) -> None:
        self.file_revision += 1
        for path in event.paths:
            self._remove(self.agents[path])

    def _agent_finished(self, event: ev.AgentFinished) -> None:
        if event.status != "completed":
            self.flagged.add(event.agent)

    def _approval_requested(self, event: ev.ApprovalRequested) -> None:
        self.flagged.add(event.agent)

    def _model_requested(self, event: ev.ModelRequested) -> None:
        agent = self.agents[event.agent]
        if not event.reused:
            agent.model_calls += 1
            self.model_calls += 1

    def _model_failed(self, event: ev.ModelFailed) -> None:
        self.agents[event.agent].model_calls -= event.free
        self.model_calls -= event.free

    def _task_given(self, event: ev.TaskGiven) -> None:
        if event.agent == ev.ROOT:
            self.calls_before_task = self.model_calls

    def _notice(self, event: ev.Notice) -> None:
        if event.kind:
            self.flagged.add(event.agent)

    def _model_replied(self, event: ev.ModelReplied) -> None:
        if not event.reused:
            self.agents[event.agent].usage += event.usage
            self.usage += event.usage

    def _workspace_opened(self, event: ev.WorkspaceOpened) -> None:
        self.workspace = event

    def _files_changed(self, event: ev.FilesChanged) -> None:
        self.with_files.add(event.agent)
        self.file_revision += 1

    def _tool_finished(self, event: ev.ToolFinished) -> None:
        if event.files:
            self.with_files.add(event.agent)

    def _rewound(self, event: ev.Rewound) -> None:
        self.file_revision += 1
        agent = self.agents[event.agent]
        self._cut(agent, event.step if event.anew else event.step + 1)
        agent.rewind(event.step, keep_effects=True)

    def _cut(self, agent: AgentState, step: int) -> None:
        """Take back all that the agent did from `step` on, and what that made others do."""
        self.undone_tools.update(e.name for e in agent.of_type(ev.ToolStarted, step))
        agent.rewind(step, keep_effects=False)
        for child in [child for child in agent.children.values() if child.parent_step >= step]:
            if child.started.parent_step >= step:
                started = (e for each in child.subtree() for e in each.of_type(ev.ToolStarted))
                self.undone_tools.update(e.name for e in started)
                self._remove(child)
            else:
                self._cut(child, next(t.step for t in child.tasks if t.parent_step >= step))


_CHANGES: dict[type[ev.Event], Callable[[RunState, Any], None]] = {
    ev.RunStarted: RunState._run_started,
    ev.RunResumed: RunState._run_resumed,
    ev.RunForked: RunState._run_forked,
    ev.RunTitled: RunState._run_titled,
    ev.RunFinished: RunState._run_finished,
    ev.ToolsDefined: RunState._tools_defined,
    ev.AgentStarted: RunState._agent_started,
    ev.ChildrenDropped: RunState._children_dropped,
    ev.AgentFinished: RunState._agent_finished,
    ev.ApprovalRequested: RunState._approval_requested,
    ev.ModelRequested: RunState._model_requested,
    ev.ModelReplied: RunState._model_replied,
    ev.WorkspaceOpened: RunState._workspace_opened,
    ev.FilesChanged: RunState._files_changed,
    ev.ToolFinished: RunState._tool_finished,
    ev.ModelFailed: RunState._model_failed,
    ev.TaskGiven: RunState._task_given,
    ev.Notice: RunState._notice,
    ev.Rewound: RunState._rewound,
}


def load_run(run: StrPath) -> RunState:
    """The state of a run, given by folder or id.

    The agents of a large run are read from its journal when they are used, so the folder must stay.
    """
    state = RunState.from_index(find_run(run))
    state.catch_up()
    return state
