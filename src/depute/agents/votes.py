"""Make several attempts at a task, and answer with what most of them say."""

import re
from collections import Counter
from collections.abc import Callable, Hashable
from decimal import Decimal
from typing import Any

from depute.agents.calls import value_of
from depute.core.agent import Agent, Hook
from depute.core.context import Context
from depute.core.errors import ErrorKind, ToolError, UsageError
from depute.core.events import AgentFinished, Event, Notice, TaskGiven
from depute.core.messages import Json, Message, Usage, as_text
from depute.core.tools import tool

_NUMBER = re.compile(r"[-+]?((\d+|\d{1,3}(,\d{3})+)(\.\d+)?|\.\d+)(e[-+]?\d{1,4})?")


class Voted(Event):
    """The end of a vote.

    Attributes:
        votes: How many attempts gave `answer`.
        attempts: For each, its `agent`, `status`, `answer`, `model_calls`, `tokens` and `cost`.
    """

    answer: Json = None
    votes: int = 0
    attempts: tuple[dict[str, Json], ...] = ()


def voting(
    agent: Agent, attempts: int = 3, *, key: Callable[[Any], Hashable] | None = None
) -> Agent:
    """An agent that has `agent` make several attempts at once, and gives the commonest answer.

    The earliest attempt wins a tie. Attempts that were cut short count only if none finished.
    The state and the citations are the winner's, and if it met a limit, the vote is `limited`.

    Args:
        key: Takes an answer as JSON, and returns what must be equal for two to agree. By default
            case, spacing, a closing full stop and the way a number is written do not matter.
    """
    if not isinstance(attempts, int) or attempts < 1:
        raise UsageError(f"a vote needs 1 attempt or more, not {attempts!r}")

    @tool(safe_to_repeat=True)
    async def vote(ctx: Context) -> Json:
        """Make the attempts, and count their answers."""
        task = next(e.message for e in reversed(ctx.events) if isinstance(e, TaskGiven))
        children = [ctx.spawn(agent, stand_in=True) for _ in range(attempts)]
        for child in children:
            child.start(task or ctx.task)
        rows, outcomes = [], []
        for child in children:
            outcomes.append(outcome := await child.wait(adopt=False))
            await child.close()
            said = {"agent": child.name, "status": outcome.status, "answer": outcome.answer}
            rows.append(said | _spending(*child.spent))
        winner, votes = _count(outcomes, key or _normalized)
        outcome = await children[winner].wait()
        if votes:
            ctx.emit(result := Voted(answer=outcome.answer, votes=votes, attempts=tuple(rows)))
            ctx.emit(Notice(text=_summary(result)))
        elif outcome.status != "limited":
            raise ToolError(f"none of the {attempts} attempts gave an answer: {outcome.error}")
        return outcome.model_dump(include={"status", "answer", "error", "error_kind"})

    return Agent(
        "vote" if agent.name != "vote" else "final vote",
        description=agent.description,
        model=agent.model,
        tools=[vote],
        output=agent.output,
        state=agent.state,
        delegation=False,
        delegate=agent,
        hooks=[_Vote()],
    )


class _Vote(Hook):
    async def on_task(self, ctx: Context) -> Any:
        outcome = AgentFinished(**value_of(await ctx.call("vote", {}, 0)))
        if outcome.status != "limited":
            return outcome.answer
        if outcome.answer is not None:
            ctx.say(Message("assistant", as_text(outcome.answer), sender=ctx.agent.name))
        kind = ErrorKind(outcome.error_kind or ErrorKind.BUDGET)
        return ctx.finish(outcome.answer, status="limited", error=outcome.error, kind=kind)


def _spending(model_calls: int, usage: Usage) -> dict[str, Json]:
    return {"model_calls": model_calls, "tokens": usage.tokens, "cost": usage.cost}


def _count(outcomes: list[AgentFinished], key: Callable[[Any], Hashable]) -> tuple[int, int]:
    """Which attempt wins, and its votes. If none answered, that is the first, with none."""
    answered = [n for n, outcome in enumerate(outcomes) if outcome.answer is not None]
    if not (voters := [n for n in answered if outcomes[n].status == "completed"] or answered):
        return 0, 0
    keys = [key(outcomes[n].answer) for n in voters]
    winner, votes = Counter(keys).most_common(1)[0]
    return voters[keys.index(winner)], votes


def _normalized(answer: Json) -> Hashable:
    if isinstance(answer, dict):
        return frozenset((name, _normalized(value)) for name, value in answer.items())
    if isinstance(answer, list):
        return tuple(map(_normalized, answer))
    # Fifteen digits leave out the noise of binary arithmetic.
    text = f"{answer:.15g}" if isinstance(answer, float) else as_text(answer)
    text = " ".join(text.casefold().split()).rstrip(".")
    return Decimal(text.replace(",", "")) if _NUMBER.fullmatch(text) else text


def _summary(result: Voted) -> str:
    rows = result.attempts
    calls, tokens, cost = (sum(r[name] for r in rows) for name in ("model_calls", "tokens", "cost"))
    money = f" (${cost:.4f})" if cost else ""
    return (
        f"{result.votes} of {len(rows)} attempts gave this answer; "
        f"together they took {calls} requests and {tokens:,} tokens{money}"
    )
