"""The result of a run."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Generic

from pydantic_core import to_jsonable_python

from depute.core.agent import Output, State
from depute.core.events import (
    ROOT,
    ApprovalRequested,
    Loss,
    MessageAdded,
    RunStatus,
    ToolFinished,
    ToolStarted,
)
from depute.core.markers import ID
from depute.core.messages import Citation, Claim, Json, Message, Usage, as_text
from depute.journal.files import RunFiles
from depute.journal.state import AgentState, RunState, load_run


@dataclass(frozen=True, slots=True)
class Failure:
    """An agent that failed or was cut short. `error_kind` is the value of an `ErrorKind`.

    Attributes:
        agent: Its path.
        error: What went wrong.
    """

    agent: str
    error: str
    error_kind: str = ""


@dataclass(frozen=True, slots=True)
class RunWarning:
    """Something that an agent had to do without, such as a cut input. `kind` is a `Loss`.

    Attributes:
        agent: The agent's path.
        text: The warning, for a person.
    """

    agent: str
    kind: str
    text: str


@dataclass(frozen=True, slots=True)
class CallRecord:
    """A tool call that an agent made, and what came of it.

    Attributes:
        agent: The agent's path, such as `root/1.0`.
        name: The tool's name.
        arguments: As the caller gave them. `None` for a call from code or another tool that
            was refused, or whose result came from another run.
        value: The result, or with `is_error` the message.
    """

    agent: str
    name: str
    arguments: dict[str, Json] | None
    value: Json
    is_error: bool


@dataclass(frozen=True, slots=True)
class Result(Generic[Output, State]):
    """The end of a run, or of a conversation's turn. A failure is a result too: see `status`.

    Attributes:
        run: The run's id.
        run_dir: The folder of its journal.
        status: How it ended: `completed`, `partial`, `limited`, `failed`, `paused`, `cancelled` or
            `interrupted`.
        answer: Text, or an instance of the agent's `output`; `None` if there is none.
        error: Why the status is not `completed`.
        seconds: Its running time.
        failures: The agents that failed or were cut short.
        error_kind: That reason as the value of an `ErrorKind`, for code to decide by.
        warnings: Calls whose outcome is unknown, and inputs or results that were cut.
        usage: What the whole run has paid, over `model_calls` requests.
        turn_usage: The part of that since it was last started or resumed, or got a message, over
            `turn_calls` requests.
        agents: How many the tree has.
        citations: The quotes that the answer cites. Its marker `[2]` names the second.
        claims: The answer's sentences, each with its quotes, if a check such as `grounded` ran.
        approvals: What a `paused` run waits for.
        speaker: The name of the definition in charge of the root at the end.
        state: The root's typed state.
        history: The root's messages.
        files: What the run made or changed, as bytes by path. `files.save(folder)` writes them.
    """

    run: str
    run_dir: Path
    status: RunStatus
    answer: Output
    error: str
    usage: Usage
    model_calls: int
    agents: int
    seconds: float
    failures: list[Failure]
    citations: list[Citation]
    approvals: list[ApprovalRequested]
    speaker: str
    state: State
    history: list[Message] = field(repr=False)
    error_kind: str = ""
    warnings: list[RunWarning] = field(default_factory=list)
    turn_usage: Usage = field(default=Usage(), compare=False, kw_only=True)
    turn_calls: int = field(default=0, compare=False, kw_only=True)
    files: RunFiles = field(default_factory=RunFiles, repr=False, compare=False, kw_only=True)
    claims: list[Claim] = field(default_factory=list, repr=False, kw_only=True)

    @property
    def diff(self) -> str:
        """The run's changes to its workspace, as a patch that `git apply` takes."""
        return self.files.diff

    def tool_calls(self, name: str | None = None) -> list[CallRecord]:
        """The whole tree's finished calls, or those of one tool, in the order in which they ended.

        They are read from the run's folder. Calls made from code and from other tools count.
        """
        agents = load_run(self.run_dir).agents.values()
        found = sorted((p for agent in agents for p in calls_of(agent)), key=lambda p: p[0].seq)
        return [call for _, call in found if name in (None, call.name)]

    def to_dict(self) -> dict[str, Json]:
        """The object that the command line prints for `--json`."""
        shown = {"id", "agent", "name", "arguments", "reason", "question"}
        return {
            "run": self.run,
            "run_dir": str(self.run_dir),
            "status": self.status,
            "answer": to_jsonable_python(self.answer),
            "error": self.error,
            "error_kind": self.error_kind,
            "agents": self.agents,
            "model_calls": self.model_calls,
            "tokens": {"input": self.usage.input, "output": self.usage.output},
            "cost": self.usage.cost,
            "seconds": round(self.seconds, 3),
            "failures": [asdict(failure) for failure in self.failures],
            "warnings": [asdict(warning) for warning in self.warnings],
            "citations": [
                {"id": c.id, "source": c.source, "title": c.title, "quote": c.quote}
                for c in self.citations
            ],
            "claims": [asdict(claim) | {"quotes": list(claim.quotes)} for claim in self.claims],
            "files": list(self.files),
            "approvals": [request.model_dump(include=shown) for request in self.approvals],
        }


def calls_of(agent: AgentState) -> Iterator[tuple[ToolFinished, CallRecord]]:
    """An agent's finished calls, each with the event of its result."""
    given = {(e.step, e.call): e.arguments for e in agent.of_type(ToolStarted)}
    for said in agent.of_type(MessageAdded):
        given |= {(said.step, str(n)): c.arguments for n, c in enumerate(said.message.calls)}
    for address, end in {(e.step, e.call): e for e in agent.of_type(ToolFinished)}.items():
        arguments = None
        with suppress(KeyError, ValueError):
            arguments = json.loads(given[address])
        yield end, CallRecord(agent.path, end.name, arguments, end.value, end.is_error)


def result_of(run: RunState) -> Result:
    root = run.root
    cited = root.cited if root else None
    return Result(
        run=run.id,
        run_dir=run.folder,
        status=run.status,
        answer=root.outcome.answer if root and root.outcome else None,
        error=run.finished.error if run.finished else "",
        error_kind=run.finished.error_kind if run.finished else "",
        usage=run.usage,
        model_calls=run.model_calls,
        agents=len(run.agents),
        seconds=run.seconds,
        failures=failures(run),
        warnings=warnings_of(run),
        citations=list(cited.citations) if cited else _named_in_answer(run),
        claims=list(cited.claims) if cited else [],
        approvals=run.approvals,
        files=RunFiles(run),
        speaker=root.name if root else "",
        state=root.state if root else {},
        history=list(root.history) if root else [],
    )


def _named_in_answer(run: RunState) -> list[Citation]:
    """For an answer that no check has read: the quotes that its markers name, or else all."""
    if not (run.root and (citations := run.root.citations)):
        return []
    named = set(ID.findall(as_text(run.root.outcome.answer))) if run.root.outcome else ()
    return [each for each in citations if each.id in named] or citations


def failures(run: RunState) -> list[Failure]:
    """Every task that did not complete since the root got its latest one."""
    since = run.root.tasks[-1] if run.root and run.root.tasks else None
    return [
        Failure(outcome.agent, outcome.error, outcome.error_kind)
        for outcome in run.failed_tasks()
        if since and outcome.seq > since.seq
    ]


def cut_input(run: RunState) -> tuple[str, ...]:
    """What was left out of the root's latest task."""
    return tuple(each.text for each in warnings_of(run) if each.kind == Loss.CUT_INPUT)


def warnings_of(run: RunState, *, all_tasks: bool = False) -> list[RunWarning]:
    """Those of the root's latest task. A step that ran again may have reported one twice."""
    since = run.root.tasks[-1].seq if run.root and run.root.tasks and not all_tasks else 0
    message = run.root.tasks[-1].message if run.root and run.root.tasks else None
    omitted = message.omitted if message else ()
    reported = {(e.agent, e.step, e.call, e.text): e for e in run.losses() if e.seq > since}
    return [
        *(RunWarning(ROOT, Loss.CUT_INPUT.value, text) for text in omitted),
        *(RunWarning(e.agent, e.kind, e.text) for e in reported.values()),
    ]
