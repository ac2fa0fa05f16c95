"""Drive a CPython worker: send it cells, serve its tool calls, and hold it to its time."""

import asyncio
import codecs
import json
import os
import signal
import site
import sys
from abc import ABC, abstractmethod
from collections.abc import Coroutine
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Literal, TypeVar

from pydantic import Base64Bytes, BaseModel, Field, TypeAdapter

from depute.core.messages import Json, well_formed
from depute.core.threads import uninterrupted
from depute.sandbox import worker
from depute.sandbox.cell import (
    AFTER_ANSWER,
    MOST_CALLS,
    Allowance,
    Call,
    Cell,
    Killed,
    timed_out,
    too_many_calls,
)
from depute.sandbox.folder import Needs

T = TypeVar("T")

WORKER = Path(worker.__file__)
PYTHON = os.path.realpath(getattr(sys, "_base_executable", sys.executable))
ENVIRONMENT = {
    "LANG": "C.UTF-8",
    "PYTHONHASHSEED": "0",  # so that a loop over a set makes its calls in the same order next time
    "PYTHONDONTWRITEBYTECODE": "1",  # a cache misses an edit of the same size in the same second
    "PYTHONWARNINGS": "ignore:FigureCanvasAgg",
    "MPLBACKEND": "agg",
    "MALLOC_ARENA_MAX": "1",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
}

_LONGEST_MESSAGE = 2 * worker.MOST_FILE_BYTES
_TIME_TO_START = 120.0
_QUIET = 0.3
"""After a call pauses, a worker that is silent for this long has no other call to make."""


class _Calling(BaseModel):
    kind: Literal["call"]
    index: int = Field(ge=0, lt=10**30)
    name: str
    args: list[Json]
    kwargs: dict[str, Json]


class _Answer(BaseModel):
    kind: Literal["answer"]
    value: Json


class _Done(BaseModel):
    kind: Literal["done", "ready"]
    error: str = ""
    files: dict[str, Base64Bytes] = Field({}, max_length=worker.MOST_FILES)
    unkept: int = 0
    sketch: dict[str, int] = {}


_Message = _Calling | _Answer | _Done
_MESSAGE: TypeAdapter[_Message] = TypeAdapter(Annotated[_Message, Field(discriminator="kind")])


def packages() -> list[str]:
    """The folders that installed packages are in."""
    own = [site.getusersitepackages()] if site.ENABLE_USER_SITE else []
    return [folder for folder in own + site.getsitepackages() if Path(folder).is_dir()]


def editable_folders() -> list[Path]:
    """The folders that `.pth` files add to the import path, as an editable install's does."""
    lines: set[bytes] = set()
    for file in (file for folder in packages() for file in Path(folder).glob("*.pth")):
        with suppress(OSError):  # Python skips such a file too
            lines.update(line.rstrip() for line in file.read_bytes().splitlines())
    return [Path(each) for each in sys.path if each and os.fsencode(each) in lines]


def command(
    script: str, allowance: Allowance, limits: dict[str, int], user: int | None = None
) -> list[str]:
    """How to start the worker. It skips `site`, whose hooks lead to folders that it lacks."""
    settings = json.dumps(
        {"user": user, "limits": limits, "path": packages(), "report": not allowance.mount}
    )
    return [PYTHON, "-BSPsu", "-Xutf8", script, settings]


class CPython(ABC):
    """An `Interpreter` in another process. A subclass says how that is started."""

    def __init__(self, allowance: Allowance) -> None:
        self.allowance = allowance
        self.process: asyncio.subprocess.Process | None = None
        self._verdict = ""
        self._killed = False
        self._readers: set[asyncio.Task[Any]] = set()

    @classmethod
    async def needs(cls) -> Needs:
        return Needs()

    @property
    def folder(self) -> Path:
        assert self.allowance.mount
        return self.allowance.mount.path

    @abstractmethod
    async def launch(self) -> None:
        """Start the worker by `spawn`."""

    async def spawn(self, arguments: list[str], **options: Any) -> None:
        pipe = asyncio.subprocess.PIPE
        self.process = process = await asyncio.create_subprocess_exec(
            *arguments, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True, **options
        )
        assert process.stdin and process.stdout and process.stderr
        self._requests, self._replies, self._printed = process.stdin, process.stdout, process.stderr

    async def start(self) -> None:
        try:
            async with asyncio.timeout(_TIME_TO_START):
                # Cancelled half-way, asyncio would end the first process and not its children.
                await uninterrupted(self.launch())
                try:
                    await self._receive()
                except Killed as killed:
                    said = (await self._printed.read(4000)).decode(errors="replace").strip()
                    raise Killed(said.rpartition("\n")[2] or str(killed)) from None
        except OSError as error:
            raise Killed(str(error) or "Python took too long to start") from None

    async def run(self, cell: Cell) -> None:
        self._send(code=cell.code, name=cell.name, tools=cell.tools, variables=cell.variables)
        printing = self._read(self._copy_output(cell))
        calls: set[asyncio.Task[None]] = set()
        try:
            done = await self._serve(cell, calls)
        except BaseException as error:
            self.kill()
            if isinstance(error, asyncio.CancelledError):
                for call in calls:
                    call.cancel()
            raise
        finally:
            # Calls are paid for, so they finish even if the code that made them is gone.
            await asyncio.gather(*calls, return_exceptions=True)
            await asyncio.wait([printing], timeout=1)
            printing.cancel()
        for call in calls:
            call.result()
        cell.error, cell.unkept, cell.sketch = done.error, done.unkept, done.sketch
        cell.files = {name: data for name, data in done.files.items() if _stays_inside(name)}

    def _read(self, reading: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """A pipe allows one reader at a time, so `close` has to know of them."""
        task = asyncio.create_task(reading)
        self._readers.add(task)
        task.add_done_callback(self._readers.discard)
        task.add_done_callback(lambda done: done.cancelled() or done.exception())
        return task

    async def _serve(self, cell: Cell, calls: set[asyncio.Task[None]]) -> _Done:
        """Answer the worker until it is done. Its clock stands still while a tool is running."""
        clock, left = asyncio.get_running_loop().time, self.allowance.seconds
        made: set[int] = set()
        halt: BaseException | None = None
        receiving = self._read(self._receive())
        try:
            while True:
                began, wait = clock(), None if calls else _QUIET if halt else left
                ended, _ = await asyncio.wait(
                    {receiving, *calls}, timeout=wait, return_when=asyncio.FIRST_COMPLETED
                )
                left -= 0 if calls else clock() - began
                if not ended or left <= 0:
                    raise timed_out(self.allowance.seconds)
                for call in ended & calls:
                    calls.remove(call)  # type: ignore[arg-type]
                    halt = halt or (
                        asyncio.CancelledError() if call.cancelled() else call.exception()
                    )
                if not receiving.done():
                    continue
                if isinstance(message := receiving.result(), _Done):
                    if halt:
                        raise halt
                    return message
                if isinstance(message, _Answer):
                    cell.answers[:] = cell.answers or [message.value]
                    left = min(left, AFTER_ANSWER)
                else:
                    _count(message, made)
                    calls.add(asyncio.create_task(self._answer(cell, message)))
                receiving = self._read(self._receive())
        except Killed as killed:
            raise halt or killed from None
        finally:
            receiving.cancel()

    async def _answer(self, cell: Cell, asked: _Calling) -> None:
        returned = await cell.call(Call(asked.index, asked.name, asked.args, asked.kwargs))
        self._send(index=asked.index, value=returned.value, failed=returned.failed)

    def _send(self, **message: Json) -> None:
        data = json.dumps(message).encode()
        if not self._requests.is_closing():
            self._requests.write(len(data).to_bytes(4) + data)

    async def _receive(self) -> _Message:
        try:
            size = int.from_bytes(await self._replies.readexactly(4))
            if size > _LONGEST_MESSAGE:
                raise Killed(f"it sent more than {_LONGEST_MESSAGE >> 20} MB out at once")
            data = json.loads(await self._replies.readexactly(size))
            return _MESSAGE.validate_json(well_formed(json.dumps(data, ensure_ascii=False)))
        except asyncio.IncompleteReadError:
            raise Killed(self._verdict or await self._cause_of_death()) from None
        except (ValueError, RecursionError):
            raise Killed("it sent out something that cannot be read") from None

    async def _cause_of_death(self) -> str:
        assert self.process
        with suppress(TimeoutError):
            await asyncio.wait_for(self.process.wait(), 1)
        status = self.process.returncode or 0
        with suppress(ValueError):  # bubblewrap reports a signal as a shell does
            return (
                f"Python crashed ({signal.Signals(-status if status < 0 else status - 128).name})"
            )
        return f"Python exited with status {status}"

    async def _copy_output(self, cell: Cell) -> None:
        decode = codecs.getincrementaldecoder("utf-8")("replace").decode
        mark, held = worker.END_OF_OUTPUT, b""
        while mark not in held and (chunk := await self._printed.read(1 << 18)):
            cell.output.add(decode(held[: -len(mark)]))
            held = held[-len(mark) :] + chunk
        cell.output.add(decode(held.partition(mark)[0], True))

    def kill(self, verdict: str = "") -> None:
        """End the worker and all that it started. `verdict` is what the model is told."""
        self._verdict = self._verdict or verdict
        if not self.process or self._killed:
            return
        self._killed = True
        with suppress(ProcessLookupError, PermissionError):
            if sys.platform == "win32":
                self.process.kill()
            # A dead worker's group may live on, unless its number has gone to a new process.
            elif self.process.returncode is None or not _exists(self.process.pid):
                os.killpg(self.process.pid, signal.SIGKILL)

    async def close(self) -> None:
        self.kill()
        if process := self.process:
            self._requests.close()
            for reader in self._readers:
                reader.cancel()
            await asyncio.gather(*self._readers, return_exceptions=True)
            # A pipe that is not read to its end keeps the process from being reaped.
            with suppress(TimeoutError):
                async with asyncio.timeout(10):
                    for pipe in (self._printed, self._replies):
                        while await pipe.read(1 << 18):
                            pass
                    await process.wait()


def _exists(process: int) -> bool:
    try:
        os.kill(process, 0)
    except ProcessLookupError:
        return False
    return True


def _count(call: _Calling, made: set[int]) -> None:
    if call.index in made:  # it would pass for the earlier call, which its guards have cleared
        raise Killed("it gave two tool calls the same number")
    made.add(call.index)
    if len(made) > MOST_CALLS:
        raise too_many_calls()


def _stays_inside(name: str) -> bool:
    """Whether a file's name is safe for whoever later saves the file under it."""
    path = PurePosixPath(name)
    odd = not name.isprintable() or "\\" in name or name[1:2] == ":" or len(name) > 1000
    return bool(path.parts) and not (odd or path.is_absolute() or ".." in path.parts)
