"""Everything that can happen in a run. The journal is a list of these.

An event's address is its agent's path, a step and, inside a step, a call. A step is either a
task given to the agent (step 0 is its first) or one model turn with its tool calls. A call is
its index in the turn, as text; a call made from inside call `0` is `0.0`, `0.1` and so on.
Those that a hook makes are `.0`, `.1`.

An `error_kind` is the value of an `ErrorKind`. It is text, since a later release may add kinds.
"""

from enum import StrEnum
from typing import Any, ClassVar, Literal

from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_snake

from depute.core.limits import Limits
from depute.core.messages import Citation, Claim, Image, Json, Message, Usage
from depute.core.model import ToolSpec
from depute.core.versions import FileChange

ROOT = "root"
ACTION = "python"
"""The name of the tool as which an actor's actions, such as blocks of code, are journaled."""

AgentStatus = Literal["completed", "failed", "limited", "cancelled"]
RunStatus = Literal[
    "running", "completed", "partial", "failed", "limited", "paused", "cancelled", "interrupted"
]

BODY = "body"
"""The key of the `Recorded` that marks a step in which a workflow's code runs."""
STEP = "workflow_step"
"""How the key of a `Recorded` starts that holds what a workflow's plain function returned."""
SAVE = "save"
"""The name of the child in which a workflow stores a file."""


class Purpose(StrEnum):
    """Why the runtime itself asks a model. A request by `ctx.ask` has a purpose of its own."""

    TURN = "turn"
    WRAP_UP = "wrap_up"
    SUMMARY = "summary"
    TITLE = "title"


FIRST_TURN = f"{Purpose.TURN}:0"
"""The slot of a step's first request for a turn."""
TURNS = frozenset({Purpose.TURN, Purpose.WRAP_UP})
"""The purposes of requests whose replies join the agent's history."""


class Loss(StrEnum):
    """What an agent had to do without. A `Notice` of one shows in `Result.warnings`.

    Attributes:
        UNKNOWN_OUTCOME: A call was interrupted, and may or may not have taken effect.
        CUT_INPUT: Only part of an attachment reached the model.
        CUT_RESULT: A tool's result was cut before the model read it.
        CUT_PROMPT: The server counted far fewer tokens than were sent.
        SUMMARISED_ANSWERS: The agent got summaries of its sub-agents' answers.
        REFUSED_MESSAGE: A message that the service refused was left out.
        NOT_RECORDED: In a live replay, a call had no recorded result and was not run.
    """

    UNKNOWN_OUTCOME = "unknown_outcome"
    CUT_INPUT = "cut_input"
    CUT_RESULT = "cut_result"
    CUT_PROMPT = "cut_prompt"
    SUMMARISED_ANSWERS = "summarised_answers"
    REFUSED_MESSAGE = "refused_message"
    NOT_RECORDED = "not_recorded"


class Event(BaseModel):
    """Something that happened. Subclass it for a tool's own events, and pass one to `ctx.emit`.

    Attributes:
        type: The class's name in snake case; it names the event in the journal.
        effect: Whether it records something paid for or done to the world, which a step that is
            taken up again must not repeat. All other events follow from effects.
        seq: Its line in the journal, from 1.
        time: Seconds since the epoch.
        agent: The path of its agent, such as `root/1.0`; empty for events of the whole run.
        step: The agent's step. Step 0 is its first task.
        call: Which call of that step, such as `0`; `0.1` is a call made inside that one.
    """

    model_config = ConfigDict(defer_build=True, protected_namespaces=())

    type: ClassVar[str] = "event"
    effect: ClassVar[bool] = False

    seq: int = 0
    time: float = 0.0
    agent: str = ""
    step: int = 0
    call: str = ""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls.type = to_snake(cls.__name__)

    def to_dict(self) -> dict[str, Json]:
        """The event as the journal has it: its type, and the fields not at their defaults."""
        return {"type": self.type, **self.model_dump(mode="json", exclude_defaults=True)}


class OtherEvent(Event):
    """A stored event of a type that is not built in: a tool's own, or a later release's.

    Attributes:
        kind: Its `type` in the journal.
        data: Its other fields.
    """

    kind: str
    data: dict[str, Json]

    def to_dict(self) -> dict[str, Json]:
        return self.data


# The whole run


class RunStarted(Event):
    """A journal's first line.

    Attributes:
        format: The version of the journal's format.
        run: The run's id.
        title: What `depute list` shows.
        limits: Those of the whole tree.
        entry: How to build the agent again; the command line keeps its flags here.
        fingerprint: A hash of the definitions' names, instructions and tools.
        calls_given: Whether the user set the limit on calls. The default holds for each turn.
        replay_of: The id of the run whose tool results it used, if it is a live replay.
    """

    format: int
    run: str
    title: str = ""
    limits: Limits = Limits()
    entry: dict[str, Json] | None = None
    fingerprint: str = ""
    calls_given: bool = False
    replay_of: str = ""


class RunResumed(Event):
    """The run goes on: after a stop, or with a conversation's next turn.

    Attributes:
        run, limits, entry, calls_given: As in `RunStarted`.
    """

    run: str = ""
    limits: Limits = Limits()
    entry: dict[str, Json] | None = None
    calls_given: bool = False


class RunForked(Event):
    """What precedes this is a copy of the run `origin`; it branches at `at`, step `step`.

    `instructions` and `model` replace those of that agent from there on.

    Attributes:
        run: The fork's own id.
    """

    run: str
    origin: str
    at: str
    instructions: str | None = None
    model: str | None = None


class RunTitled(Event):
    """The run got a title.

    Attributes:
        title: The new title.
    """

    title: str


class RunFinished(Event):
    """The run, or a conversation's turn, stopped. `seconds` is all its running time so far.

    Attributes:
        status: How it ended.
        error, error_kind: Why it did not complete, as text and as the value of an `ErrorKind`.
    """

    status: RunStatus
    error: str = ""
    error_kind: str = ""
    seconds: float = 0.0


class ToolsDefined(Event):
    """A set of tools, stored once, that requests refer to by `id`.

    Attributes:
        tools: The tools, as the model sees them.
    """

    id: str
    tools: tuple[ToolSpec, ...]


# An agent's life


class AgentStarted(Event):
    """A node joined the tree, under the definition `name`, made by that call of its parent.

    Attributes:
        parent, parent_step, parent_call: The address of the call that started it.
        background: Text added to its instructions.
        history: Messages that it starts from.
        state: Its typed state, as JSON.
        stand_in: Whether it does its parent's own task, and so counts as at its parent's depth.
        key: What its parent finds it by, if that is not the order of the spawns.
        fingerprint: With a key, a hash of its definition and its model.
    """

    name: str
    parent: str = ""
    parent_step: int = 0
    parent_call: str = ""
    background: str = ""
    history: tuple[Message, ...] = ()
    state: dict[str, Json] | None = None
    stand_in: bool = False
    key: str = ""
    fingerprint: str = ""


class TaskGiven(Event):
    """An agent got a task, by that call of its parent. `now` is what `{time}` stands for.

    Attributes:
        message: The task, or `None` if the agent continues from its history.
        edited: Whether a fork put it in.
        parent_step, parent_call: The parent's call that gave it.
    """

    message: Message | None = None
    now: str = ""
    edited: bool = False
    parent_step: int = 0
    parent_call: str = ""


class AgentFinished(Event):
    """An agent is done with a task. One that was cut short may still have an answer.

    `with_parent` marks one that was stopped only because an ancestor ended. `citations` are those
    that a workflow took over from its children.

    Attributes:
        status: How the task ended.
        answer: Its answer, as JSON.
        error, error_kind: Why it did not complete, as text and as the value of an `ErrorKind`.
    """

    status: AgentStatus
    answer: Json = None
    error: str = ""
    error_kind: str = ""
    with_parent: bool = False
    citations: tuple[Citation, ...] = ()


class ChildrenDropped(Event):
    """A workflow's code no longer uses these children, so they leave the tree.

    Attributes:
        paths: The children's paths.
    """

    paths: tuple[str, ...]


class MessageAdded(Event):
    """A message joined the agent's history.

    Attributes:
        message: The new message.
    """

    message: Message


class HistoryReplaced(Event):
    """What the agent remembers changed; `reason` says why, such as `summary` or `handoff`.

    Attributes:
        messages: The whole new history.
    """

    messages: tuple[Message, ...]
    reason: str


class HandedOff(Event):
    """The node goes on under the definition `to`."""

    to: str


class StateUpdated(Event):
    """Fields of the agent's typed state got these values.

    Attributes:
        updates: The new values, by field.
    """

    updates: dict[str, Json]


class AnswerReviewed(Event):
    """A hook sent an answer back. It stands as the agent's best until there is another.

    Attributes:
        answer: The answer that was sent back.
        feedback: What the agent was told.
    """

    answer: Json = None
    feedback: str


class AnswerCited(Event):
    """An answer's claims, and the quotes that they cite.

    In the root's answer, the marker `[2]` names the second of `citations`.

    Attributes:
        claims: The answer's sentences, each with its quotes.
    """

    claims: tuple[Claim, ...] = ()
    citations: tuple[Citation, ...] = ()


class Rewound(Event):
    """The agent takes up `step` again.

    It forgets all later steps, and the tasks that it gave in them. Of `step` itself it keeps the
    effects, and works the rest out again; with `anew` it keeps nothing, and the model is asked.
    """

    anew: bool = False


# Models


class ModelRequested(Event):
    """A request is about to be sent, stored as its change from the agent's last one.

    Attributes:
        model: The model's name.
        tool_choice, output, max_output: As in `Request`.
        service: The host and port of a model behind an HTTP API.
        slot: Tells apart the requests of one step or call: a purpose and a count, as `turn:0`.
        hash: Of the whole request, but for the model's name and the providers' ids.
        instructions: The system prompt, or `None` if it is that of the agent's last request.
        tools: The id of a `ToolsDefined`.
        keep: How many messages of the history it starts with; `extra` follows them.
        sampling: The model's `temperature`, `top_p`, `seed` and `reasoning_effort`, where set.
        reused: Whether the reply comes from the journal, so that nothing is sent or paid.
    """

    effect = True

    slot: str
    model: str
    hash: str
    instructions: str | None = None
    tools: str = ""
    keep: int = 0
    extra: tuple[Message, ...] = ()
    tool_choice: str = "auto"
    output: dict[str, Json] | None = None
    max_output: int | None = None
    reused: bool = False
    sampling: dict[str, Json] | None = None
    service: str = ""

    @property
    def purpose(self) -> str:
        """`turn`, `wrap_up`, `summary`, or what a hook or tool gave to `ctx.ask`."""
        return self.slot.partition(":")[0]


class ModelReplied(Event):
    """A reply as the model gave it, before any check. `edited` marks one that a fork put in.

    Attributes:
        slot, hash: Those of its `ModelRequested`.
        message, usage, finish: As in `Reply`.
        reused: Whether it comes from the journal, so that nothing was paid.
    """

    effect = True

    slot: str
    hash: str = ""
    message: Message
    usage: Usage = Usage()
    finish: Literal["stop", "length", "refusal"] = "stop"
    reused: bool = False
    edited: bool = False

    @property
    def purpose(self) -> str:
        """That of the request which it answers."""
        return self.slot.partition(":")[0]


class ModelFailed(Event):
    """A request got no reply.

    Attributes:
        slot, hash: Those of its `ModelRequested`.
        error, error_kind: What went wrong, as text and as the value of an `ErrorKind`.
        retry_in: Seconds before the next try, if there is one.
        gives_up_in: In an outage, the seconds until the run stops if the service stays down.
        free: Whether the service refused it without billing, so that it counts as no call.
    """

    effect = True

    slot: str
    hash: str = ""
    error: str
    error_kind: str = ""
    retry_in: float | None = None
    gives_up_in: float | None = None
    free: bool = False


class BatchPlanned(Event):
    """Requests are about to go to a provider's batch API. The root holds this, in its step 0.

    Attributes:
        name: Unique to the batch, and known before the service gives it an id.
        model: The name of the model that the requests go to.
        group: What its requests share, in the terms of the model's client.
        requests: The `seq` of each `ModelRequested`.
        most: The most requests for a batch, if the service has refused one for its size.
    """

    effect = True

    name: str
    model: str
    group: str
    requests: tuple[int, ...]
    most: int | None = None


class BatchSubmitted(Event):
    """The service has the batch `name` under this `id`; if that is empty, it does not have it."""

    effect = True

    name: str
    id: str = ""


class BatchEnded(Event):
    """The service has finished the batch `name`, and its results have been read."""

    effect = True

    name: str


class ReplyRejected(Event):
    """The reply in `slot` failed a check, and stays out of the history.

    Attributes:
        feedback: What the model was told to fix.
    """

    slot: str
    feedback: str


class ReplyMended(Event):
    """The syntax of the reply in `slot` was mended without asking again."""

    slot: str


class TextDelta(Event):
    """A piece of a reply as it streams. Live only: never journaled.

    Attributes:
        slot: That of its `ModelRequested`.
        text: The new piece.
    """

    slot: str
    text: str

    @property
    def purpose(self) -> str:
        """That of the request which it answers."""
        return self.slot.partition(":")[0]


class ReasoningDelta(Event):
    """A piece of a model's reasoning as it streams. Live only: never journaled.

    Attributes:
        slot: That of its `ModelRequested`.
        text: The new piece.
    """

    slot: str
    text: str


# Tools


class ToolStarted(Event):
    """A validated call is about to run. `arguments` is JSON text.

    Attributes:
        name: The tool's name.
    """

    effect = True

    name: str
    arguments: str = "{}"


class ToolFinished(Event):
    """A call's result.

    Attributes:
        name: The tool's name.
        hash: Of the tool's name and the arguments that the model gave.
        is_error: Whether the call failed; `value` is then the message.
        images: Pictures for the model.
        citations: The quotes that the call cited.
        ran_with: The arguments that it ran with, if a person changed them.
        handoff: The name of the definition that takes over.
        updates: Fields of the typed state that the call changed.
        final: Whether `value` is the agent's answer.
        printed: What an action printed before it gave that answer.
        saved: Its toolbox's name and state, if the toolbox saves any.
        composite: Whether it used children or other tools.
        awaited: The children whose outcomes it read.
        files: What it made, from file name to the name kept with the run.
        unstored: Whether the call ran but its result could not be stored. A resume runs it again.
        reused: Whether it comes from the journal, so that the tool did not run.
        edited: Whether a fork put it in.
    """

    effect = True

    name: str
    hash: str = ""
    value: Json = None
    is_error: bool = False
    images: tuple[Image, ...] = ()
    citations: tuple[Citation, ...] = ()
    ran_with: str = ""
    handoff: str = ""
    updates: dict[str, Json] | None = None
    final: bool = False
    printed: str = ""
    saved: tuple[str, Json] | None = None
    composite: bool = False
    awaited: tuple[str, ...] = ()
    files: dict[str, str] | None = None
    unstored: bool = False
    reused: bool = False
    edited: bool = False


class Recorded(Event):
    """A value that could differ next time, such as who won a race.

    Attributes:
        key: Tells it apart from the other values of its step or call.
        value: The value, as JSON.
    """

    effect = True

    key: str
    value: Json = None


class ApprovalRequested(Event):
    """An agent waits for a person: to allow a call, or to answer `question`.

    `parameters` is the tool's JSON Schema, which an edit of the arguments must fit.

    Attributes:
        id: The key of its decision in `resume(decisions=...)`.
        name: The tool's name; `approve` for `ctx.approve`, and `ask_user` for a question.
        arguments: The call's arguments, as JSON text.
        reason: Why a person is asked; may be empty.
    """

    effect = True

    id: str
    name: str
    arguments: str = "{}"
    reason: str = ""
    question: str = ""
    parameters: dict[str, Json] | None = None


class ApprovalDecided(Event):
    """The person's decision. `arguments` replace the model's; `text` is a reason or an answer.

    Attributes:
        id: That of the `ApprovalRequested`.
        approved: Whether the call may run.
    """

    effect = True

    id: str
    approved: bool
    arguments: dict[str, Json] | None = None
    text: str = ""


class WorkspaceOpened(Event):
    """The run stored a copy of `folder`, which the blob `snapshot` lists. No rewind undoes it.

    Attributes:
        format: The version of the workspace's stored format.
    """

    format: int
    folder: str
    snapshot: str


class FilesChanged(Event):
    """A call changed files of the workspace.

    Attributes:
        changes: One for each file.
        index: Its place among that call's changes. It replaces any from that place on, which an
            earlier attempt at the call made.
        awaited: The sub-agents' outcomes that the call had read, as path and `seq`. The change
            stands only while they do.
    """

    changes: tuple[FileChange, ...] = ()
    index: int = 0
    awaited: dict[str, int] = {}


class Notice(Event):
    """Something that the user should know, which does not stop the run.

    Attributes:
        text: The message for the user.
        kind: The value of a `Loss`, if it reports one.
    """

    text: str
    kind: str = ""


BUILT_IN: dict[str, type[Event]] = {
    kind.type: kind
    for kind in Event.__subclasses__()
    if kind not in (OtherEvent, TextDelta, ReasoningDelta)
}
