"""Monty, a confined subset of Python, for machines where bubblewrap does not run."""

import asyncio
import base64
import os
import shutil
import signal
import tempfile
import traceback
import zlib
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import Any

from depute.core.errors import needs_extra
from depute.core.messages import Json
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
from depute.sandbox.processes import killed_with_us

with needs_extra("sandbox", "running code in Monty"):
    import pydantic_monty as monty

_PRELUDE = Path(__file__).with_name("monty_prelude.txt")


class Monty:
    """An `Interpreter`. Each has a pool of its own, so a child never waits for its parent's."""

    def __init__(self, allowance: Allowance) -> None:
        self._allowance = allowance
        self._open = AsyncExitStack()
        self._cells: dict[str, str] = {}  # from Monty's name for a feed to the cell's
        self._feeds = 0
        self._busy: int | None = None  # the worker's process, while it may not stop by itself
        self._left = 0.0
        self._calls = 0

    @classmethod
    async def needs(cls) -> Needs:
        return Needs()

    @property
    def folder(self) -> Path:
        return self._path

    async def start(self) -> None:
        await uninterrupted(self._start())

    async def _start(self) -> None:
        allowance, enter = self._allowance, self._open.enter_async_context
        if allowance.mount:
            self._path = allowance.mount.path
        else:
            temporary = tempfile.TemporaryDirectory(prefix="depute-", ignore_cleanup_errors=True)
            self._path = Path(self._open.enter_context(temporary))
        for file in allowance.files:
            Path(shutil.copyfile(file, self._path / file.name)).chmod(0o444)
        self._folder = worker.Folder(str(self._path), report=not allowance.mount)
        self._room = allowance.disk + self._used()
        # On Windows, only Monty's own time limit ends a busy worker whose host was killed.
        limits = monty.ResourceLimits(
            max_memory=allowance.memory,
            max_feed_duration_secs=allowance.seconds + 1,
            max_suspensions=2**31 - 1,
        )
        policy = monty.OSPolicy(sleep_system_max=allowance.seconds + 1)
        try:
            pool = await enter(monty.AsyncMonty(min_processes=0, max_processes=1))
            self._session = await enter(pool.checkout(limits=limits, os_policy=policy))
            self._pid = self._session.worker_pid
            if os.name == "posix":
                await enter(killed_with_us(self._pid))
            prelude = _PRELUDE.read_text("utf-8")
            await self._evaluate(f"_SOME_FAILED = {worker.SOME_FAILED!r}\n{prelude}")
        except (monty.MontyError, OSError) as error:
            raise Killed(str(error)) from None

    def _used(self) -> int:
        return sum(max(path.lstat().st_size, 4096) for path in self._path.rglob("*"))

    async def _evaluate(self, code: str, variables: dict[str, Json] | None = None) -> Any:
        self._feeds += 1
        return await self._session.feed_run(code, inputs=variables or None)

    async def run(self, cell: Cell) -> None:
        self._busy, self._left, self._calls = self._pid, self._allowance.seconds, 0
        names = [f"{name} = _function({name!r})" for name in cell.tools]
        room = max(1, self._room - self._used())
        try:
            await self._evaluate(
                "\n".join([*names, "final_answer = _final_answer"]), cell.variables
            )
            with monty.MountDir(
                host_path=self._path,
                virtual_path="/work",
                mode="read-write",
                write_bytes_limit=room,
            ) as mount:
                await self._run_code(cell, mount)
            sketches = await self._evaluate("_sketches(_locals())")
        except TimeoutError:
            raise timed_out(self._allowance.seconds) from None
        except monty.MontyError as error:
            raise Killed(f"Python crashed ({error})") from None
        self._busy = None
        for name, sketch in sketches.items():
            with suppress(ValueError):  # an integer with too many digits to print
                cell.sketch[name] = zlib.crc32(ascii(sketch).encode())
        files, cell.unkept = self._folder.changes()
        cell.files = {name: base64.b64decode(data) for name, data in files.items()}

    async def _run_code(self, cell: Cell, mount: monty.MountDir) -> None:
        self._cells[f"<python-input-{self._feeds}>"] = cell.name
        self._feeds += 1
        try:
            state = await self._timed(
                self._session.feed_start(
                    cell.code,
                    mount=mount,
                    cwd=mount.virtual_path,
                    print_callback=lambda _, text: cell.output.add(text),
                )
            )
            while not isinstance(state, monty.MontyComplete):
                reply = await self._reply(cell, state)
                state = await self._timed(state.resume(reply) if reply else state.resume_auto())
            if state.output is not None:
                with suppress(ValueError):
                    cell.output.add(repr(state.output))
        except (monty.MontyRuntimeError, monty.MontySyntaxError) as error:
            # After one of its limits, Monty promises nothing about its heap.
            if isinstance(error.exception(), MemoryError):
                raise Killed(f"it ran out of memory ({error})") from None
            end = error.exception()
            if not (isinstance(end, SystemExit) and str(end) in ("", "None", "0")):
                cell.error = self._traceback(error)

    async def _timed(self, step: Any) -> Any:
        clock = asyncio.get_running_loop().time
        began = clock()
        try:
            async with asyncio.timeout(self._left):
                return await step
        finally:
            self._left -= clock() - began
            if self._left <= 0:
                raise TimeoutError

    async def _reply(self, cell: Cell, state: Any) -> dict[str, Any] | None:
        """What one of the prelude's calls gets; `None` leaves any other stop to Monty."""
        match getattr(state, "function_name", ""), getattr(state, "args", ()):
            case "_answer" | "_call_tools", _ if cell.answers:
                return {"exception": SystemExit()}
            case "system.sleep", (seconds,):
                await self._timed(asyncio.sleep(seconds))
                return {"return_value": None}
            case "_answer", (value,):
                cell.answers.append(worker.plain(value))
                self._left = min(self._left, AFTER_ANSWER)
                return {"return_value": None}
            case "_call_tools", (str(name), list(batch)):
                return await self._call_tools(cell, name, worker.plain(batch))
        return None

    async def _call_tools(self, cell: Cell, name: str, batch: Json) -> dict[str, Any]:
        calls = [Call(index, name, *given) for index, given in enumerate(batch, self._calls)]
        self._calls += len(calls)
        if self._calls > MOST_CALLS:
            raise too_many_calls()
        results = []
        for outcome in await asyncio.gather(*map(cell.call, calls), return_exceptions=True):
            if isinstance(outcome, BaseException):
                raise outcome
            results.append((outcome.failed, outcome.value))
        return {"return_value": results}

    def _traceback(self, error: monty.MontyRuntimeError | monty.MontySyntaxError) -> str:
        frames = [
            (self._cells[f.filename], f.line, f.function_name or "<module>", f.source_line or "")
            for f in error.traceback()
            if f.filename in self._cells
        ]
        lines = "".join(traceback.format_list(frames))
        return f"Traceback (most recent call last):\n{lines}{error.display('type-msg')}"

    async def close(self) -> None:
        if self._busy and self._session.worker_pid == self._busy:
            with suppress(OSError):
                os.kill(self._busy, signal.SIGTERM)
        with suppress(monty.MontyError):
            await self._open.aclose()
