"""Checks that hold whatever a model does: on a conversation's input and output, and on calls."""

import json
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cache, partial
from typing import Any

from depute.core import events as ev
from depute.core.agent import Agent, Handoff, Hook
from depute.core.context import Context, Validator
from depute.core.errors import Invalid, Stop
from depute.core.messages import Message, as_text
from depute.core.model import Model
from depute.core.prompts import prompt
from depute.core.validators import validate
from depute.core.values import plain
from depute.runtime import handoffs_of

WITHHELD = "[A check refused this message.]"


def checked(
    agent: Agent, *, inputs: Sequence[Validator] = (), outputs: Sequence[Validator] = ()
) -> Agent:
    """The agent with checks that hold for it, and for everyone in reach of its `handoffs`.

    A check takes the context and the user's text or the answer, and may be async. It raises
    `Invalid` to reject, or `Stop` to fail the turn. Sub-agents are not checked.

    Args:
        inputs: A rejection's text is the reply, and no agent ever sees the message.
        outputs: A rejection's text goes to the model, which answers again.
    """
    hooks = [_InputChecks(inputs)] if inputs else []
    validators = [partial(_at_the_root, outputs)] if outputs else []
    return throughout_handoffs(
        agent,
        lambda each: replace(
            each, hooks=[*hooks, *each.hooks], validators=[*each.validators, *validators]
        ),
    )


def throughout_handoffs(first: Agent, change: Callable[[Agent], Agent]) -> Agent:
    """Change everyone who may come to hold the conversation, and keep their links to each other."""

    @cache
    def changed(agent: Agent) -> Agent:
        links = [Handoff(partial(changed, link.agent), link.keep) for link in handoffs_of(agent)]
        return change(replace(agent, handoffs=links))

    return changed(first)


async def _at_the_root(checks: Sequence[Validator], ctx: Context, value: Any) -> Any:
    return value if ctx.depth else await validate(ctx, value, checks)


class _InputChecks(Hook):
    def __init__(self, checks: Sequence[Validator]) -> None:
        self._checks = checks

    async def on_task(self, ctx: Context) -> str | None:
        try:
            await _at_the_root(self._checks, ctx, ctx.task)
        except (Invalid, Stop) as refusal:
            # Left in the history, the message would reach the model with the next turn.
            rest = [*ctx.history[:-1], Message("user", WITHHELD, origin="check")]
            ctx.emit(ev.HistoryReplaced(messages=tuple(rest), reason="check"))
            if isinstance(refusal, Stop):
                raise
            return str(refusal)
        return None


@dataclass
class _Verdict:
    keeps_to_the_rule: bool


@dataclass(frozen=True)
class Rule:
    """A check in plain language, which a model judges. It costs one request each time.

    Attributes:
        rule: What must be true of the text, such as "It promises no delivery date."
        reply: What a rejection says; by default it quotes the rule.
        stop: Whether breaking it fails the turn.
        model: The judge; by default the agent's own model.
    """

    rule: str
    _: KW_ONLY
    reply: str = ""
    stop: bool = False
    model: Model | str | None = None

    async def __call__(self, ctx: Context, value: Any) -> None:
        try:
            verdict = await ctx.ask(
                as_text(value),
                purpose="check",
                instructions=prompt(__package__, "rule", rule=self.rule),
                output=_Verdict,
                model=self.model,
            )
        except Invalid as error:
            raise Stop(f"the model could not judge the rule: {self.rule}") from error
        if not verdict.keeps_to_the_rule:
            text = self.reply or f"That goes against a rule: {self.rule}"
            raise Stop(text) if self.stop else Invalid(text)


def after(tool: str) -> Callable[..., str | None]:
    """A precondition: this agent has called `tool` with success, and about the same thing.

    The two calls must agree in every argument that both have, such as an order's number.
    """

    def called_first(ctx: Context, /, **arguments: Any) -> str | None:
        now = plain(arguments)
        differing: dict[str, Any] = {}
        for earlier in _successful_calls(ctx, tool):
            # As text, since a model may write a number as a string.
            differing = {k: v for k, v in now.items() if as_text(earlier.get(k, v)) != as_text(v)}
            if not differing:
                return None
        return f"call {tool} first{f', with {as_text(differing)}' if differing else ''}."

    return called_first


def _successful_calls(ctx: Context, tool: str) -> list[dict[str, Any]]:
    """A result that a fork reuses has no start, and a call made from code has no message."""
    arguments: dict[tuple[int, str], str] = {}
    finished = []
    for event in ctx.events:
        if isinstance(event, ev.MessageAdded):
            for index, call in enumerate(event.message.calls):
                arguments.setdefault((event.step, str(index)), call.arguments)
        elif isinstance(event, ev.ToolStarted):
            arguments[event.step, event.call] = event.arguments
        elif isinstance(event, ev.ToolFinished) and event.name == tool and not event.is_error:
            finished.append((event.step, event.call))
    return [json.loads(arguments[address]) for address in finished if address in arguments]
