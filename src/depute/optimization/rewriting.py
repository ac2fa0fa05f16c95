"""Have a model read failed trees, and rewrite the prompts of the agent at fault."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

from pydantic import BaseModel, create_model

from depute.agents.record import abridge
from depute.agents.tuning.applying import role_of
from depute.agents.tuning.examples import labelled
from depute.agents.tuning.folder import Tuning, can_name_a_file
from depute.core import events as ev
from depute.core.agent import Agent
from depute.core.context import Context
from depute.core.errors import Invalid
from depute.core.fingerprints import digest
from depute.core.messages import Json, as_text
from depute.core.prompts import prompt
from depute.evals import Attempt, Dataset, Scorer, Task
from depute.journal import AgentState, RunState
from depute.learning.attempts import Agents
from depute.optimization.record import REWRITES, Candidate
from depute.optimization.roles import RoleStarted, roles_in, run_of
from depute.optimization.trials import Trials
from depute.runtime import RunOptions

logger = logging.getLogger("depute")

_SHORTEST_LINE = 200
_UNSCORED = Scorer("none", lambda task, answer: 0)


class ToolDescription(BaseModel):
    name: str
    description: str


@dataclass(frozen=True)
class Rewriter:
    """Asks as an evaluation of one task, so the request is budgeted, journaled and paid for once.

    Attributes:
        options: Of the rewriting model's runs.
        room: About the most characters of records to show it.
    """

    trials: Trials
    options: RunOptions
    room: int

    async def rewrite(self, parent: Candidate, attempts: Sequence[Attempt]) -> Candidate | None:
        """`None` if the model proposes nothing that is valid and different."""
        trials, tuning = self.trials, self.trials.tuning_of(parent)
        evaluation = trials.evaluation(parent, "train")
        each_once = {attempt.id: attempt for attempt in attempts}.values()
        cases = [(each, run) for each in each_once if (run := run_of(evaluation, each))]
        if not (roles := roles_in(run for _, run in cases)):
            return None
        parts = [_role(start, tuning) for start in roles.values()]
        parts += [_case(attempt, run, self.room // len(cases)) for attempt, run in cases]
        if not (answer := await self._ask("\n\n".join(parts), roles, parent)):
            return None
        new = _applied(answer, roles[answer["agent"]], tuning)
        if new.fingerprint == parent.fingerprint:
            return None
        note = " ".join(f"{answer['agent']}: {answer['cause']}".split())
        return trials.add(new, "instructions", parent, note)

    async def _ask(self, text: str, roles: Mapping[str, RoleStarted], parent: Candidate) -> Json:
        trials = self.trials
        agent = Agent(
            "rewriter",
            instructions=prompt(__package__, "rewrite"),
            output=_rewrite_type(roles),
            validators=[partial(_check, roles)],
            delegation=False,
            max_repairs=1,
        )
        attempts = replace(
            trials.attempts,
            agents=Agents(agent),
            options_for=lambda *_: self.options.copy(),
            test_scorer=_UNSCORED,
            keywords={},
        )
        trials.enter(f"reading the failures of {parent.label}")
        out = trials.folder / REWRITES / digest(text, length=12)
        evaluation = await attempts.test(Dataset([Task("rewrite", text)]), "", out, trials.show)
        if (attempt := next(evaluation.attempts())).error:
            logger.warning("no rewrite in this round (try --rewrite-model): %s", attempt.error)
        return attempt.answer


def _rewrite_type(roles: Mapping[str, RoleStarted]) -> type[BaseModel]:
    """The cause comes first, so that the model finds it before it writes."""
    name: Any = Literal[tuple(roles)]
    fields: dict[str, Any] = {"cause": str, "agent": name, "instructions": str}
    if any(start.tools for start in roles.values()):  # or a small model invents some
        fields["tools"] = list[ToolDescription]
    return create_model("Rewrite", **fields)


def _check(roles: Mapping[str, RoleStarted], ctx: Context, rewrite: Any) -> None:
    if not rewrite.instructions.strip():
        raise Invalid("Write the agent's whole instructions.")
    known = roles[rewrite.agent].tools
    # With no tools to describe, a list of them is harmless, and not worth another request.
    if known and (unknown := [each.name for each in rewrite.tools if each.name not in known]):
        raise Invalid(f"{rewrite.agent} has no tool {unknown[0]}. It has: {', '.join(known)}.")


def _applied(rewrite: Mapping[str, Json], start: RoleStarted, tuning: Tuning) -> Tuning:
    role = tuning.roles.get(start.role) or start.unchanged()
    described = {each["name"]: each["description"].strip() for each in rewrite.get("tools", ())}
    tools = {
        name: text
        for name, text in described.items()
        if text and start.tools.get(name, text) != text and can_name_a_file(name)
    }
    text = rewrite["instructions"].strip()
    instructions = None if text == start.instructions.strip() else text
    role = replace(role, instructions=instructions, tools={**role.tools, **tools})
    roles = {**tuning.roles, start.role: role}
    return replace(tuning, roles={k: v for k, v in roles.items() if v != start.unchanged()})


def _role(start: RoleStarted, tuning: Tuning) -> str:
    written = role.instructions if (role := tuning.roles.get(start.role)) else None
    lines = [f"# The agent {as_text([start.role])[1:-1]}"]
    if start.computed:
        lines += [prompt(__package__, "computed"), labelled("From code", start.instructions)]
        lines += [labelled("Addition", written or "(none)")]
    else:
        lines += [labelled("Instructions", written or start.instructions or "(none)")]
    lines += [labelled(f"Tool {name}", text) for name, text in start.tools.items()]
    return "\n".join(lines)


def _case(attempt: Attempt, run: RunState, room: int) -> str:
    """A right attempt shows only what must go on working."""
    if attempt.outcome == "correct":
        task, answer = (abridge(as_text(t), room // 6) for t in (attempt.question, attempt.answer))
        return "\n".join(["# A right attempt", labelled("Task", task), labelled("Answer", answer)])
    said = [line for agent in run.root.subtree() for line in _lines(agent)] if run.root else []
    each = max(_SHORTEST_LINE, 2 * room // max(len(said), 2))
    tree = abridge("\n".join(labelled(label, abridge(text, each)) for label, text in said), room)
    expected = "" if attempt.expected is None else as_text(attempt.expected)
    verdict = {"Right answer": expected, "Why it is wrong": attempt.error or attempt.detail}
    ending = (labelled(label, abridge(text, room // 3)) for label, text in verdict.items() if text)
    return "\n".join(["# A wrong attempt", tree, *ending])


def _lines(agent: AgentState) -> Iterator[tuple[str, str]]:
    name = role_of(agent, agent.started.name)
    for event in agent.events:
        if isinstance(event, ev.HandedOff):
            name = role_of(agent, event.to)
        elif isinstance(event, ev.TaskGiven) and event.message:
            yield f"Task of {name}", event.message.content
        elif isinstance(event, ev.ReplyRejected):
            yield f"A reply of {name} was refused", event.feedback
        elif isinstance(event, ev.AgentFinished) and event.error:
            yield f"{name} ended as {event.status}", event.error
        elif isinstance(event, ev.MessageAdded):
            message = event.message
            if message.role != "assistant":
                yield f"{'Error' if message.is_error else 'Result'} for {name}", message.content
                continue
            if message.content:
                yield f"{name} says", message.content
            yield from ((f"{name} calls", f"{c.name}({c.arguments})") for c in message.calls)
