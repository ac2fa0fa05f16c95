"""Get one item's row: read it, ask its agent, and split it first if it is too long."""

import asyncio
import hashlib
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from depute.core.errors import ChildFailed, DeadEnd, ErrorKind, Invalid, UsageError
from depute.core.fingerprints import digest, identity
from depute.core.inputs import read_input
from depute.core.messages import Image, Json, Message, as_text
from depute.core.model import is_local
from depute.core.prompts import prompt
from depute.core.validators import validate
from depute.core.values import plain
from depute.documents.document import Document, Ocr
from depute.documents.reading import convert_async, load
from depute.mapping.item_agents import ItemAgents, item_text
from depute.mapping.items import Item
from depute.mapping.output import Row
from depute.mapping.quotes import check_quotes
from depute.workflows import WorkflowContext
from depute.workflows.execution import called
from depute.workflows.parts import size_of, split_text

_SMALLEST_PART = 200
_PARTS_AT_ONCE = 16


class Answered(NamedTuple):
    """An item's row, its `text` as the model read it, the paths of its `agents`, and its `key`."""

    row: Row
    text: str
    agents: list[str]
    key: str


class Answerer:
    """Makes the row of each item. Await `prepare` first."""

    def __init__(self, ctx: WorkflowContext, agents: ItemAgents, task: Message) -> None:
        self._ctx, self._agents, self._task = ctx, agents, task
        self._form, self._agent = agents.form, agents["item"]
        self._readers = asyncio.Semaphore(os.cpu_count() or 1)

    async def prepare(self) -> None:
        context = self._ctx.context
        model = await context.model_of(self._agent)

        async def blind() -> bool:
            return is_local(model)

        asked = (self._task.content, *(image.data for image in self._task.images))
        self._job = digest(identity(self._agent), model.name, sorted(model.settings.items()), asked)
        self._ocr: Ocr = "pictures" if await context.record("blind", blind) else None
        self._room = await self._ctx.room(self._agent) - size_of(self._message("part", "").content)
        if self._room < _SMALLEST_PART and not self._agents.is_workflow:
            raise DeadEnd(
                f"the task leaves no room for an item in the context window of {model.name}; "
                "shorten it and its attachments, or give the real window with --context-window",
                ErrorKind.TOO_LONG,
            )

    def key(self, item: Item, version: str | None = None) -> str:
        """A hash of what is asked about an item, and of whom. `version` saves reading its file."""
        if version is None:
            version = _version_of(item)
        return digest(self._job, item.text, item.file, version, item.problem)

    async def answer(self, item: Item) -> Answered:
        agents, version = list[str](), ""
        called.set(agents)
        item_text.set(item.text)
        if item.file:
            async with self._readers:
                version = await asyncio.to_thread(_version_of, item)
        try:
            row = await self._row(item, version)
        except ChildFailed as failure:
            agents.sort(key=failure.agent.__eq__)  # of several parts, the one at fault goes last
            cause = failure.__cause__
            row = Row(item.id, failure.status, error=getattr(cause, "reason", failure.error))
        return Answered(row, item_text.get(), agents, self.key(item, version))

    def typed(self, row: Row) -> Row:
        """A stored row, with its answer in the user's type again."""
        if row.status != "completed":
            return row
        with suppress(Invalid):  # a type's validator may refuse what it once made
            row = replace(row, answer=self._form.typed(row.fields))
        return row

    async def _row(self, item: Item, version: str) -> Row:
        form, text, images = self._form, item.text, tuple[Image, ...]()
        if item.problem:
            await self._ctx.step(reject, item.problem)
        if item.file:
            async with self._readers:
                document = await self._ctx.step(read_file, item.file, version, self._ocr)
            text, images = document.text, document.images
        item_text.set(text)
        parts = split_text(text, self._room) if size_of(text) > self._room else [text]
        if self._agents.is_workflow:  # a workflow takes the item as its input, and splits it itself
            await self._check_input(text)
            parts, fields = [text], form.fields_of(await self._ctx.run(self._agent, text))
        elif len(parts) == 1:
            answer = await self._ctx.run(self._agent, self._message("item", text, images))
            if not form.quoted:
                return Row(item.id, "completed", answer, fields=form.fields_of(answer))
            fields = answer
        else:
            fields = await self._merged(parts, images)
        try:
            fields, quotes = check_quotes(fields, form.quoted, text)
            answer = form.typed(fields)
            if len(parts) > 1 and self._agents.validators:  # no agent has seen the whole answer
                answer = await validate(self._ctx.context, answer, self._agents.validators)
                fields |= plain(answer) if form.is_object else {"answer": plain(answer)}
            return Row(item.id, "completed", answer, "", fields, quotes, len(parts))
        except Invalid as problem:
            await self._ctx.step(reject, f"the answer for {item.id} is not valid. {problem}")
            raise

    async def _check_input(self, text: str) -> None:
        """A row that does not fit the workflow's input fails alone."""
        try:
            read_input(self._agent, text)
        except UsageError as problem:
            await self._ctx.step(reject, str(problem))

    async def _merged(self, parts: list[str], images: Sequence[Image]) -> dict[str, Json]:
        """Code joins the parts' lists, so that no entry is lost. A model combines the rest."""
        ctx, form = self._ctx, self._form
        tasks = [self._message("part", p, () if at else images) for at, p in enumerate(parts)]
        answers = await ctx.map(self._agents["part"], tasks, concurrency=_PARTS_AT_ONCE)
        joined = {name: [x for each in answers for x in each[name] or ()] for name in form.lists}
        if len(joined) == len(form.fields):
            return joined
        rest = [as_text({k: v for k, v in each.items() if k not in joined}) for each in answers]
        task = prompt(__package__, "merge", task=self._task.content)
        if size_of("\n\n".join(rest)) > self._room - _SMALLEST_PART:
            rest = [as_text(await ctx.reduce(self._agents["gather"], rest, task))]
        merged: dict[str, Json] = await ctx.run(self._agents["merge"], "\n\n".join([task, *rest]))
        return merged | joined

    def _message(self, form: str, text: str, images: Sequence[Image] = ()) -> Message:
        content = prompt(__package__, form, task=self._task.content, text=text)
        return Message("user", content, images=(*self._task.images, *images))


def _version_of(item: Item) -> str:
    if item.problem or not item.file:  # opening a pipe would wait for ever
        return ""
    try:
        with Path(item.file).open("rb") as opened:
            return hashlib.file_digest(opened, "sha256").hexdigest()[:16]
    except OSError:
        return ""  # reading it will say why


async def read_file(file: str, version: str, ocr: Ocr) -> Document:
    """A step, so that a resume converts only the files whose `version` has changed."""
    document = await convert_async(await asyncio.to_thread(load, file), file, ocr=ocr)
    if not (document.text.strip() or document.images):
        raise Invalid("the file is empty")
    return document


async def reject(problem: str) -> None:
    """A step that fails, so that an item which cannot be sent counts among the run's failures."""
    raise Invalid(problem)
