"""Find what tends to go wrong in a tree of agents, and where its money went."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, fields
from itertools import pairwise
from operator import attrgetter
from typing import Literal

from depute.core import events as ev
from depute.core.messages import Usage, as_text
from depute.journal.agent_state import AgentState, task_key
from depute.journal.folders import StrPath
from depute.journal.state import RunState, load_run

LOOP = 3
"""How many times the same thing must happen to count as a loop."""

_COSTLIEST = 5
_ENDINGS = {
    "failed": "failed",
    "limited": "reached a limit",
    "cancelled": "got cancelled",
    "interrupted": "was interrupted",
    "paused": "is paused",
}


@dataclass(frozen=True, slots=True)
class Finding:
    """Something worth a look. `agents` are paths, and `text` is one sentence for a person.

    The kind `unfinished` is for agents that failed, reached a limit or were cancelled, and for a
    run that stopped early.
    """

    kind: Literal[
        "unfinished", "failed call", "overcommitment", "undercommitment", "repeated", "loop"
    ]
    agents: tuple[str, ...]
    text: str


@dataclass(frozen=True, slots=True)
class Branch:
    """An agent with all under it. `share` is of the tree's cost, or if that is 0, its tokens."""

    agent: str
    task: str
    agents: int
    usage: Usage
    share: float


@dataclass(frozen=True, slots=True)
class Diagnosis:
    """What `diagnose` found.

    Attributes:
        overcommitted: Whether the root could delegate, and the tree has at most two agents. This
            is ReDel's measure, and it is a fault only if the task needed splitting.
        undercommitted: Whether three or more agents, down to a leaf, form a chain with no branch.
        findings: What may have gone wrong, such as a loop or a failed call.
        costliest: The costliest of the root's children, with all under them.
        depth: Of the deepest agent; the root is at 0.
        replies: From models. Of those, `rejected` failed a check and `mended` had their syntax
            mended without asking again.
    """

    overcommitted: bool
    undercommitted: bool
    findings: list[Finding]
    costliest: list[Branch]
    depth: int
    replies: int
    rejected: int
    mended: int


def diagnose(run: RunState | StrPath) -> Diagnosis:
    """Diagnose a run, given as its state, folder or id. What a fork took back does not count."""
    state = run if isinstance(run, RunState) else load_run(run)
    agents = list(state.agents.values())
    over, chains = list(_overcommitment(state)), list(_undercommitment(agents))
    unusual = [agent for agent in agents if not agent.summary.routine]
    failed = [finding for agent in unusual for finding in _answers_in_doubt(agent)]
    loops = [finding for agent in unusual for finding in _loops(agent)]
    return Diagnosis(
        overcommitted=bool(over),
        undercommitted=bool(chains),
        findings=[*_unfinished(state), *failed, *over, *chains, *_repeats(agents), *loops],
        costliest=_costliest(state.root) if state.root else [],
        depth=max((agent.depth for agent in agents), default=0),
        replies=sum(agent.summary.replies for agent in agents),
        rejected=_count(unusual, ev.ReplyRejected),
        mended=_count(unusual, ev.ReplyMended),
    )


def failed_calls(agent: AgentState, task: int = -1) -> list[ev.ToolFinished]:
    """For a task that the agent completed, the last failure of each tool that never worked again.

    A child's failure is left out, since it shows as the child's.
    """
    since = agent.tasks[task].step if agent.tasks else 0
    outcome = agent.outcomes.get(since)
    if not outcome or outcome.status != "completed":
        return []
    # A fork's edit of a result has the address of the one that it replaces.
    until = outcome.step + 1
    results = {(e.step, e.call): e for e in agent.of_type(ev.ToolFinished, since, until)}
    failed: dict[str, ev.ToolFinished] = {}
    for result in (e for e in results.values() if e.seq < outcome.seq):
        if result.is_error:
            failed[result.name] = result
        # The calls of one reply are no retries of each other, as those that code makes may be.
        elif (last := failed.get(result.name)) and (last.step < result.step or "." in result.call):
            del failed[result.name]
    return [result for result in failed.values() if not result.awaited]


def _unfinished(state: RunState) -> Iterator[Finding]:
    """One finding for each way in which tasks ended early, and one if only the run says so."""
    causes: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
    for outcome in state.failed_tasks():
        if not outcome.with_parent:
            causes[outcome.status, outcome.error][outcome.agent] = None
    stop = (state.status, state.finished.error if state.finished else "")
    if stop[0] in _ENDINGS and stop not in causes:
        busy = tuple(agent.path for agent in state.agents.values() if agent.busy)
        yield Finding("unfinished", busy, _ending("The run", *stop))
    for cause, paths in causes.items():
        who = next(iter(paths)) if len(paths) == 1 else f"{len(paths):,} agents"
        yield Finding("unfinished", tuple(paths), _ending(who, *cause))


def _ending(who: str, status: str, error: str) -> str:
    return f"{who} {_ENDINGS[status]}" + (f": {error}" if error else ".")


def _answers_in_doubt(agent: AgentState) -> Iterator[Finding]:
    for task in range(len(agent.tasks)):
        for result in failed_calls(agent, task):
            failure = f"{result.name} failed ({_brief(as_text(result.value))})"
            text = f"{agent.path} answered after {failure}, with no later success."
            yield Finding("failed call", (agent.path,), text)


def _count(agents: list[AgentState], kind: type[ev.Event]) -> int:
    """Replies with an event of that kind; one with several bad calls is mended several times."""
    events = (event for agent in agents for event in agent.of_type(kind))
    return len({(e.agent, e.step, e.call, getattr(e, "slot", "")) for e in events})


def _overcommitment(state: RunState) -> Iterator[Finding]:
    agents = state.agents
    if len(agents) == 2 or (len(agents) == 1 and _offers_delegation(state)):
        who = "The root worked alone" if len(agents) == 1 else "The root had only one helper"
        text = f"{who}. If the task has several parts, it may have taken on too much."
        yield Finding("overcommitment", tuple(agents), text)


def _offers_delegation(state: RunState) -> bool:
    """A journal does not say which tools spawn, but those of specialists all take a `task`."""
    tools = (tool for toolset in state.toolsets.values() for tool in toolset)
    return any(t.name == "delegate" or "task" in t.parameters.get("properties", ()) for t in tools)


def _undercommitment(agents: list[AgentState]) -> Iterator[Finding]:
    for leaf in (agent for agent in agents if not agent.children):
        chain = [leaf]
        while (parent := chain[-1].parent) and len(parent.children) == 1:
            chain.append(parent)
        if len(chain) >= 3:
            text = f"A chain of {len(chain)} agents passed a task down without splitting it."
            yield Finding("undercommitment", tuple(agent.path for agent in chain[::-1]), text)


def _repeats(agents: list[AgentState]) -> Iterator[Finding]:
    """Tasks given to several agents, but for case, spacing and the closing punctuation."""
    given: dict[int, dict[AgentState, str]] = defaultdict(dict)
    for agent in agents:
        if agent.summary.routine:
            given[agent.summary.task_key][agent] = agent.summary.task
        elif not agent.started.stand_in:  # as in a vote, it has its parent's task on purpose
            for task in (task.message.content for task in agent.tasks if task.message):
                given[task_key(task)][agent] = task
    for key, same in given.items():
        if key and len(same) > 1:
            text = f"{len(same)} agents got the same task: {_brief(next(iter(same.values())))}"
            yield Finding("repeated", tuple(agent.path for agent in same), text)


def _loops(agent: AgentState) -> Iterator[Finding]:
    """Within one task: a call that keeps giving the same result, or a recurring handoff."""
    if agent.step < LOOP:
        return
    starts = [task.step for task in agent.tasks]
    for first, end in pairwise([*starts, agent.step + 1]):
        steps: dict[tuple[str, str, str], set[int]] = defaultdict(set)
        for result in agent.of_type(ev.ToolFinished, first, end):
            if result.call.isdigit() and not result.handoff:
                steps[result.name, result.hash, repr(result.value)].add(result.step)
        for (name, *_), seen in steps.items():
            if len(seen) >= LOOP:
                text = (
                    f"It made the same call to {name} in {len(seen)} steps, with the same result."
                )
                yield Finding("loop", (agent.path,), text)
        takers = [e.to for e in agent.of_type(ev.HandedOff, first, end)]
        if (taker := max(takers, key=takers.count, default="")) and takers.count(taker) >= LOOP:
            text = f"The task was handed to {taker} {takers.count(taker)} times."
            yield Finding("loop", (agent.path,), text)


def _costliest(root: AgentState) -> list[Branch]:
    trees = {child: list(child.subtree()) for child in root.children.values()}
    spent = {child: _total([each.usage for each in tree]) for child, tree in trees.items()}
    total = sum(spent.values(), root.usage)

    def share(child: AgentState) -> float:
        usage = spent[child]
        return usage.cost / total.cost if total.cost else usage.tokens / (total.tokens or 1)

    return [
        Branch(
            child.path, _brief(child.summary.task), len(trees[child]), spent[child], share(child)
        )
        for child in sorted(trees, key=share, reverse=True)[:_COSTLIEST]
    ]


def _total(usages: list[Usage]) -> Usage:
    return Usage(*(sum(map(attrgetter(field.name), usages)) for field in fields(Usage)))


def _brief(text: str) -> str:
    line = re.sub(r"\s+", " ", text[:400]).strip()
    return line if len(line) <= 100 else f"{line[:99]}…"
