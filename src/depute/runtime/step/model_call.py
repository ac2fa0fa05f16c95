"""Get one reply: from the journal if it is there, or else from a model, within the budget."""

import asyncio
import hashlib
from dataclasses import dataclass, replace
from typing import Any

from depute.core import clock
from depute.core import events as ev
from depute.core.batches import BatchModel
from depute.core.errors import ContextOverflow, ErrorKind, ModelError, Unreachable
from depute.core.history import BYTES_PER_TOKEN, measure
from depute.core.messages import Json, Message, Usage
from depute.core.model import Model, OnDelta, Reply, Request
from depute.net.pacing import Pacer
from depute.net.retry import waits_out_outages
from depute.runtime.limits.account import Reservation
from depute.runtime.limits.budget import NOTHING, ONE_CALL, Amount, Level
from depute.runtime.scope.call import CallScope
from depute.runtime.scope.toolset import NO_TOOLS, ToolSpecs
from depute.runtime.step.batches import Batches
from depute.runtime.step.retries import (
    OUTAGE_TIMEOUT,
    RETRIES,
    RETRIES_BEFORE_FALLBACK,
    Retries,
    is_free,
    is_outage,
)

RESULT_TOKENS = 100

# Only these are journaled, since a model's other settings may hold a key.
_SAMPLING = ("temperature", "top_p", "seed", "reasoning_effort")


@dataclass(slots=True)
class Prompt:
    """What to ask a model: the agent's history, if `with_history`, and then `extra`."""

    purpose: str
    model: Model
    instructions: str
    extra: tuple[Message, ...] = ()
    with_history: bool = False
    tools: ToolSpecs = NO_TOOLS
    tool_choice: str = "auto"
    output: dict[str, Json] | None = None

    def measure(self, scope: CallScope) -> tuple[str, int]:
        """Its hash, and an estimate of its tokens."""
        start = scope.agent.measure(scope.journaled.history) if self.with_history else (b"", 0)
        digest, tokens = measure(self.extra, *start)
        rest = f"{self.instructions}\0{self.tools.id}\0{self.tool_choice}\0{self.output or ''}"
        data = rest.encode(errors="replace")
        tokens += self.tools.tokens + len(data) // BYTES_PER_TOKEN
        return hashlib.sha256(digest + data).hexdigest()[:20], tokens


async def call_model(scope: CallScope, prompt: Prompt) -> ev.ModelReplied:
    call = ModelCall(scope, prompt)
    reply = await scope.run.effects.reply(scope, call)
    if prompt.purpose == ev.Purpose.TURN:  # a final answer's prompt would hold this turn too
        turn = measure([reply.message])[1] + RESULT_TOKENS * len(reply.message.calls)
        scope.agent.account.hold_for_answer(prompt.model, call.tokens + turn)
    scope.count(prompt.purpose)
    return reply


def _sampling(model: Model) -> dict[str, Json] | None:
    return {k: v for k, v in model.settings.items() if k in _SAMPLING} or None


class ModelCall:
    """One prompt on its way to a model, through all its retries."""

    def __init__(self, scope: CallScope, prompt: Prompt) -> None:
        self._scope, self._run, self._prompt = scope, scope.run, prompt
        self.model = prompt.model
        self.hash, self.tokens = prompt.measure(scope)
        self.slot = scope.slot(prompt.purpose, self.hash)
        self._at: dict[str, Any] = {**scope.at, "slot": self.slot, "hash": self.hash}
        self._in_batch: ev.ModelRequested | None = None

    async def send(self) -> ev.ModelReplied:
        """Ask the model, and then any fallback. If an outage outlasts the wait, stop the run."""
        options = self._run.options
        limit = options.get("retries", RETRIES)
        self._in_batch = self._earlier_request()
        if fallback := options.get("fallback"):
            try:
                gave_up = self._in_batch and self._in_batch.model != self.model.name
                if not (gave_up or self._pacer.pause_left):
                    return await self._with_retries(
                        Retries(min(limit, RETRIES_BEFORE_FALLBACK), None)
                    )
            except ContextOverflow:
                raise
            except ModelError:
                pass
            self.model = self._run.models.get(fallback)
        # A title is not worth waiting for, and batches wait out an outage for all their requests.
        counted = self._prompt.purpose == ev.Purpose.TITLE or isinstance(self.model, BatchModel)
        waits = waits_out_outages(options) and not counted
        retries = Retries(limit, options.get("outage_timeout", OUTAGE_TIMEOUT) if waits else None)
        try:
            return await self._with_retries(retries)
        except ModelError as error:
            if retries.waits_out(error):
                if error.kind == ErrorKind.MODEL:  # a user's model said only that it can be retried
                    error.kind = ErrorKind.OVERLOADED
                self._run.tasks.abort(error)
            raise

    def _earlier_request(self) -> ev.ModelRequested | None:
        """This request, if it was waiting for a batch when the run stopped."""
        run, batching = self._run, isinstance(self.model, BatchModel)
        if not (batching or run.state.agents[ev.ROOT].of_type(ev.BatchPlanned)):
            return None
        asked = run.effects.unanswered(self._scope, self)
        models = [self.model, *map(run.models.get, filter(None, [run.options.get("fallback")]))]
        if asked and any((asked.model, asked.sampling) == (m.name, _sampling(m)) for m in models):
            return asked if batching or Batches.of(run).has(asked) else None
        return None

    @property
    def _pacer(self) -> Pacer:
        return self._run.throttle.pacers[self.model.service]

    async def _with_retries(self, retries: Retries) -> ev.ModelReplied:
        await self._run.models.open(self.model)
        while True:
            try:
                if asked := self._in_batch:
                    self._in_batch = None
                    return await self._collect(asked)
                if isinstance(self.model, BatchModel):
                    return await self._attempt_in_batch(self.model)
                return await self._attempt()
            except ModelError as error:
                wait = retries.next_wait(error, self._pacer)
                waiting = wait is not None and retries.waits_out(error)
                failed = ev.ModelFailed(
                    **self._at,
                    error=str(error),
                    error_kind=error.kind,
                    retry_in=wait,
                    gives_up_in=retries.time_left(self._pacer) if waiting else None,
                    free=is_free(error),
                )
                self._run.emit(failed)
                if wait is None:
                    raise
            await asyncio.sleep(wait)

    async def _attempt(self) -> ev.ModelReplied:
        """Take a slot, reserve the budget, send the request once, and journal the reply."""
        throttle, agent, model = self._run.throttle, self._scope.agent, self.model
        tokens, last = self._most_tokens, self._prompt.purpose == ev.Purpose.WRAP_UP
        # The slot comes first, so that the budget too is spent depth first.
        await throttle.slots.acquire(agent.priority)
        has_slot, room, usage, billed = True, None, None, False
        try:
            room = agent.account.reserve(model, tokens, last=last)
            if isinstance(room, Level):
                throttle.slots.release()
                has_slot = False
                room = await agent.account.wait_to_reserve(
                    room, agent.priority, model, tokens, last=last
                )
                await throttle.slots.acquire(agent.priority)
                has_slot = True
            await throttle.pace(tokens)
            number = await self._pacer.wait(agent.priority)
            self.record_request(reused=False, max_output=room.max_output)
            billed = True
            reply = await self._complete(number, room.max_output)
            usage = self._usage(reply, model)
        except ModelError as error:
            billed = not is_free(error)
            raise
        finally:
            if isinstance(room, Reservation) and billed:
                agent.account.settle(room, usage)
            elif isinstance(room, Reservation):
                agent.account.release(room)
            if has_slot:
                throttle.slots.release()
        throttle.count_output(usage.output)
        return self._record_reply(reply, usage)

    async def _attempt_in_batch(self, model: BatchModel) -> ev.ModelReplied:
        """As `_attempt`, but the throttle does not hold for a request in a batch."""
        agent, tokens = self._scope.agent, self._most_tokens
        last = self._prompt.purpose == ev.Purpose.WRAP_UP
        room = agent.account.reserve(model, tokens, last=last)
        if isinstance(room, Level):
            room = await agent.account.wait_to_reserve(
                room, agent.priority, model, tokens, last=last
            )
        try:
            asked = self.record_request(reused=False, max_output=room.max_output)
            request = self.request(room.max_output)
            reply = await Batches.of(self._run).send(agent, model, asked, request)
        except BaseException as error:
            free = isinstance(error, ModelError) and is_free(error)
            agent.account.release(room, NOTHING if free else ONE_CALL)
            raise
        agent.account.settle(room, usage := self._usage(reply, model))
        return self._record_reply(reply, usage)

    async def _collect(self, asked: ev.ModelRequested) -> ev.ModelReplied:
        """Wait for a request of an earlier batch. It counted as a call then, and not again now."""
        agent, model, limit = self._scope.agent, self.model.for_batches(), asked.max_output
        room, spent = agent.account.reserve_again(model, self._most_tokens, limit), NOTHING
        self.record_request(reused=True, max_output=limit)
        try:
            reply = await Batches.of(self._run).collect(agent, model, asked, self.request(limit))
            usage = self._usage(reply, model)
            spent = Amount(0, usage.tokens, usage.cost)
        except ModelError as error:
            spent = Amount(calls=-is_free(error))
            raise
        finally:
            agent.account.release(room, spent)
        return self._record_reply(reply, usage)

    @property
    def _most_tokens(self) -> int:
        return int(self.tokens * max(1, self._run.models.token_ratio.get(self.model.name, 1)))

    def _record_reply(self, reply: Reply, usage: Usage) -> ev.ModelReplied:
        event = ev.ModelReplied(**self._at, message=reply.message, usage=usage, finish=reply.finish)
        self._run.emit(event)
        return event

    async def _complete(self, number: int, max_output: int | None) -> Reply:
        """Send the request, and tell the service's pacer how it went."""
        try:
            reply = await self.model.complete(self.request(max_output), self._stream(ev.TextDelta))
        except ModelError as error:
            if isinstance(error, Unreachable) and self._run.options.get("outage_timeout"):
                error.kind, error.retryable = ErrorKind.CONNECTION, True
            if is_outage(error):
                asked = error.retry_after
                limited = error.kind == ErrorKind.RATE_LIMIT or (
                    error.kind == ErrorKind.MODEL and bool(asked)
                )
                self._pacer.failed(number, rate_limited=limited, retry_after=asked)
            raise
        self._pacer.succeeded()
        return reply

    @property
    def sampling(self) -> dict[str, Json] | None:
        return _sampling(self.model)

    def request(self, max_output: int | None = None) -> Request:
        p = self._prompt
        messages = [*self._scope.journaled.history, *p.extra] if p.with_history else p.extra
        tools, reasoning = p.tools.specs, self._stream(ev.ReasoningDelta)
        return Request(
            p.instructions, messages, tools, p.tool_choice, p.output, max_output, reasoning
        )

    def record_request(self, *, reused: bool, max_output: int | None = None) -> ev.ModelRequested:
        p, agent = self._prompt, self._scope.journaled
        event = ev.ModelRequested(
            **self._at,
            model=self.model.name,
            service="" if self.model.service == self.model.name else self.model.service,
            instructions=None if p.instructions == agent.instructions else p.instructions,
            tools=p.tools.id,
            keep=len(agent.history) if p.with_history else 0,
            extra=p.extra,
            tool_choice=p.tool_choice,
            output=p.output,
            max_output=max_output,
            reused=reused,
            sampling=self.sampling,
        )
        self._run.emit(event)
        return event

    def _stream(self, kind: type[ev.TextDelta | ev.ReasoningDelta]) -> OnDelta | None:
        """A callback that passes pieces of the reply to the listeners, if there are any."""
        if not (recorder := self._run.recorder).listeners:
            return None
        at, slot = self._scope.at, self.slot
        return lambda text: recorder.notify(kind(**at, slot=slot, text=text, time=clock.now()))

    def _usage(self, reply: Reply, model: Model) -> Usage:
        """What the reply cost: as the server says, or else as we estimate."""
        usage = reply.usage
        if usage and usage.input:
            self._calibrate(usage.input)
        else:
            usage = Usage(self.tokens, measure([reply.message])[1])
        cost = usage.cost or model.price(usage)
        return replace(usage, cost=cost) if cost else usage

    def _calibrate(self, reported: int) -> None:
        """Correct later estimates by the server's count, and warn if it seems to cut prompts."""
        ratio, name = reported / self.tokens, self.model.name
        if self.tokens > 200:  # in a short prompt, the template's own tokens swamp the ratio
            self._run.models.token_ratio[name] = min(max(ratio, 0.6), 3)
        if self.tokens > 1500 and ratio < 0.35:
            warned = self._run.shared("cut prompts", set[str])
            if name not in warned:
                warned.add(name)
                text = (
                    f"{name} counted {reported:,} tokens in a prompt of about "
                    f"{self.tokens:,}: its server may be cutting prompts short; "
                    "raise the server's context size"
                )
                self._run.emit(ev.Notice(**self._scope.at, kind=ev.Loss.CUT_PROMPT, text=text))
