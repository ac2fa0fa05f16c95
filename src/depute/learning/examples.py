"""Turn a run's tree into examples: what each agent saw, and what it wrote."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from depute.core import events as ev
from depute.core.messages import Json, Message, as_text
from depute.core.model import Request, ToolSpec
from depute.evals import Evaluation
from depute.journal import AgentState, RunState
from depute.journal.state import load_run
from depute.learning.hints import Traces, without_hints
from depute.learning.words import words

_CUT_OFF = "a reply cut off at the output limit"
_ABOUT_A_SOURCE = ("read", "look", "page")


@dataclass(frozen=True, slots=True)
class Source:
    """Where an example came from: a line of `sources.jsonl`.

    Attributes:
        task: The task's id; for a run on its own, the run's.
        run: The run's folder. For a starter example, its file.
        agent: The agent's path in that run.
        kind: `turn` for an agent's own work, `starter`, or a purpose such as `plan` or `critic`.
        hints: How many the attempt was given.
    """

    task: str
    run: str
    agent: str = ""
    kind: str = ev.Purpose.TURN.value
    model: str = ""
    hints: int = 0


@dataclass(frozen=True, slots=True)
class Example:
    """A conversation that ends with the model's turn.

    Attributes:
        instructions, messages, tools: The system prompt, the history and the tools on offer.
        learned: The indexes of the turns to learn.
        source: The task, run and agent that it came from.
        speaker: Internal: the name of the agent that wrote them.
    """

    instructions: str
    messages: tuple[Message, ...]
    tools: tuple[ToolSpec, ...]
    learned: frozenset[int]
    source: Source
    speaker: str = field(default="", compare=False)


def texts_of(example: Example) -> Iterator[str]:
    """All that its messages say, the arguments of calls too."""
    for message in example.messages:
        yield message.content
        for call in message.calls:
            yield from _strings(json.loads(call.arguments))


def right_runs(evaluation: Evaluation, only: str = "") -> Iterator[tuple[RunState, str]]:
    """The right attempts' runs and task ids, in an order that is not that of finishing."""
    right = (a for a in evaluation.attempts() if a.outcome == "correct" and only in ("", a.run))
    for attempt in sorted(right, key=lambda attempt: (attempt.id, attempt.sample)):
        yield load_run(evaluation.folder / attempt.run), attempt.id


def examples_of(run: RunState, task: str, dropped: Counter[str]) -> list[Example]:
    """A run's examples, without hints. `dropped` counts what is left out, by the reason."""
    traces = Traces(run)
    source = Source(task, str(run.folder), hints=len(traces.hints))
    examples = []
    for agent in _successful(run, dropped):
        replies = [e for e in agent.of_type(ev.ModelReplied) if e.purpose in ev.TURNS]
        if replies and replies[-1].finish == "length":
            dropped[_CUT_OFF] += 1
        # A child's background repeats its parent's task, which a model may have written.
        background = without_hints(agent.started.background) if agent.parent else ""
        ends = (end for child in agent.children.values() for end in child.outcomes.values())
        child_mentions = traces.mentioned_in(as_text(end.answer) for end in ends)
        for example in _of_agent(run, agent, replace(source, agent=agent.path)):
            seen = background if background in example.instructions else ""
            # A page may say "clue" by chance, but a child's answer comes as a result too.
            written = example if child_mentions else _without_results(example)
            quotes = traces.quoted_in([seen, *texts_of(example)])
            if quotes or traces.mentioned_in([seen, *texts_of(written)]):
                dropped["quotes or mentions a hint"] += 1
            else:
                examples.append(example)
    return examples


def left_out(dropped: Mapping[str, int]) -> str:
    """The reasons as the end of a message; empty if there are none."""
    reasons = ", ".join(f"{reason} ({count:,})" for reason, count in dropped.items())
    advice = "; raise --max-output to get whole replies" if _CUT_OFF in dropped else ""
    return reasons and f"; left out: {reasons}{advice}"


def _without_results(example: Example) -> Example:
    """Without what tools, programs and sources gave."""
    given = "user" if example.source.kind in _ABOUT_A_SOURCE else "tool"
    kept = (m for m in example.messages if m.role != given and m.origin not in ("code", "research"))
    return replace(example, messages=tuple(kept))


def _successful(run: RunState, dropped: Counter[str]) -> Iterator[AgentState]:
    """The root, whose answer was judged, and the children that led to it; nearest first."""
    agents = [run.root] if run.root else []
    for agent in agents:
        yield agent
        for child in agent.children.values():
            ends = {outcome.status for outcome in child.outcomes.values()}
            finished = ends == {"completed"} and not child.busy
            if finished and not (child.started.stand_in and _answer(child) != _answer(agent)):
                agents.append(child)
            elif child.tasks:
                dropped["outvoted" if finished else "failed child"] += len(list(child.subtree()))


def _answer(agent: AgentState) -> tuple[str, ...]:
    return words(as_text(agent.outcome.answer)) if agent.outcome else ()


@dataclass
class _Stretch:
    """Turns of one agent over which what the model saw only grew.

    `seen` is the history's version of them, and `written` the model's, by index.
    """

    request: Request
    source: Source
    seen: list[Message] = field(default_factory=list)
    written: dict[int, Message] = field(default_factory=dict)

    def leads_to(self, request: Request, source: Source) -> bool:
        same = (request.instructions, request.tools) == (
            self.request.instructions,
            self.request.tools,
        )
        return same and source == self.source and request.messages[: len(self.seen)] == self.seen

    def add(self, request: Request, said: Message, written: Message | None) -> None:
        self.seen = [*request.messages, said]
        if written:
            self.written[len(self.seen) - 1] = written

    def example(self) -> Example | None:
        refused = _refused_answers(self.seen)
        if not (learned := self.written.keys() - refused):
            return None
        kept = [at for at in range(max(learned) + 1) if at not in refused]
        return Example(
            self.request.instructions,
            tuple(self.written.get(at, self.seen[at]) for at in kept),
            tuple(self.request.tools),
            frozenset(new for new, old in enumerate(kept) if old in learned),
            self.source,
            self.seen[-1].sender,
        )


def _of_agent(run: RunState, agent: AgentState, source: Source) -> Iterator[Example]:
    turns: list[_Stretch] = []
    asides: list[_Stretch] = []
    accepted = {
        e.step: e.message for e in agent.of_type(ev.MessageAdded) if e.message.role == "assistant"
    }
    sent_back = {event.step for event in agent.of_type(ev.AnswerReviewed)}
    repaired = set(map(_address, agent.of_type(ev.ReplyMended)))
    for asked, reply in _exchanges(agent):
        request, said = _as_unaided(run.request(asked), asked), reply.message
        if asked.purpose not in ev.TURNS:
            if (
                _address(reply) not in repaired
                and asked.purpose != ev.Purpose.TITLE
                and not said.calls
            ):
                asides.append(
                    _Stretch(request, replace(source, kind=asked.purpose, model=asked.model))
                )
                asides[-1].add(request, said, said)
        elif kept := accepted.get(reply.step):
            origin = replace(source, model=asked.model)
            if not (turns and turns[-1].leads_to(request, origin)):
                turns.append(_Stretch(request, origin))
            # A validator may rewrite an answer, and those words are not the model's.
            written = kept if said.calls or _address(reply) in repaired else said
            turns[-1].add(request, kept, None if reply.step in sent_back else written)
    return filter(None, (stretch.example() for stretch in (*turns, *asides)))


def _exchanges(agent: AgentState) -> Iterator[tuple[ev.ModelRequested, ev.ModelReplied]]:
    """Each whole reply that passed its checks, with the last request for it."""
    rejected = set(map(_address, agent.of_type(ev.ReplyRejected)))
    requests: dict[tuple[int, str, str], ev.ModelRequested] = {}
    for event in agent.events:
        if isinstance(event, ev.ModelRequested):
            requests[_address(event)] = event
        elif isinstance(event, ev.ModelReplied) and event.finish == "stop":
            asked = requests.get(_address(event))
            if asked and _address(event) not in rejected:
                yield asked, event


def _address(
    event: ev.ModelRequested | ev.ModelReplied | ev.ReplyRejected | ev.ReplyMended,
) -> tuple[int, str, str]:
    return event.step, event.call, event.slot


def _as_unaided(request: Request, asked: ev.ModelRequested) -> Request:
    """The request as it would be at the first try, with no hints."""
    history, extra = request.messages[: asked.keep], request.messages[asked.keep :]
    messages = [*history, *(message for message in extra if message.origin != "repair")]
    return replace(
        request,
        instructions=without_hints(request.instructions),
        messages=[message for message in messages if message.origin != "hint"],
    )


def _refused_answers(history: list[Message]) -> set[int]:
    """An answer given by a call is repaired inside the history: those turns, and the feedback."""
    refused: set[int] = set()
    turn = 0
    for at, message in enumerate(history):
        if message.role == "assistant":
            turn = at
        elif message.origin == "repair":
            refused.update(range(turn or at, at + 1))
    return refused


def _strings(value: Json) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)
    else:
        yield str(value)
