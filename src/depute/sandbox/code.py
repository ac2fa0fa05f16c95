"""`Code`: the settings of an agent that acts by writing Python, and the choice of its sandbox."""

import asyncio
import keyword
import math
import os
import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal

from depute.core.agent import Actor
from depute.core.context import Context
from depute.core.errors import UsageError
from depute.core.events import Notice
from depute.core.prompts import prompt
from depute.core.threads import uninterrupted
from depute.core.values import plain
from depute.sandbox.cell import Allowance, Interpreter, Killed
from depute.sandbox.folder import SharedFolder
from depute.sandbox.machine import Machine

_LEAST = {"timeout": 0.001, "memory": 64, "processes": 1, "disk": 1, "output": 100}
_LIBRARIES = ("pandas", "numpy", "matplotlib", "openpyxl", "scipy", "sympy")


@dataclass(frozen=True)
class Code:
    """Makes an agent act by writing Python: `Agent(acting=Code())`.

    Each agent in the tree gets an interpreter of its own, when it first runs code.

    Attributes:
        timeout: Seconds for one step, not counting the time that its tools take.
        files: Attachments, which code finds in its working folder, read-only.
        unconfined: Runs the code with your own rights, files, environment and network.
            A rebuild of the variables runs earlier steps again, and repeats what they did there.
        variables: Values that its code finds under these names, as JSON carries them. The model
            is shown only the type, size and start of each, so they may be far beyond its window.
        llm: Whether code has `llm(prompt, schema=None)`. By default it has, unless the model is a
            small one with no files or variables to work on.
        memory: Megabytes, for all of an agent's processes together.
        processes: How many processes and threads it may have at once.
        disk: Megabytes that it may write.
        output: How many characters of a step's output the model sees.
        imports: Modules that it is told to keep to. This is advice, and confines nothing.
        show_plots: Sends the images that a step made to the model, which must be able to see.
        engine: `bubblewrap`, `monty`, or `auto` for the first of them that works here.
    """

    timeout: float = 60.0
    files: Sequence[str | os.PathLike[str]] = ()
    unconfined: bool = False
    _: KW_ONLY
    variables: Mapping[str, Any] = field(default_factory=dict, hash=False, repr=False)
    llm: bool | None = None
    memory: int = 2048
    processes: int = 128
    disk: int = 256
    output: int = 8000
    imports: Sequence[str] | None = None
    show_plots: bool = False
    engine: Literal["auto", "bubblewrap", "monty"] = "auto"

    def __post_init__(self) -> None:
        for name, least in _LEAST.items():
            value = getattr(self, name)
            if not (isinstance(value, int | float) and least <= value < math.inf):
                raise UsageError(f"the code's {name} must be {least} or more, not {value!r}")
        if self.engine not in ("auto", "bubblewrap", "monty"):
            raise UsageError(f"there is no engine {self.engine!r}; use auto, bubblewrap or monty")
        if self.unconfined and self.engine != "auto":
            raise UsageError(f"code cannot be both unconfined and under {self.engine}; choose one")
        for name in ("files", "imports"):
            if isinstance(given := getattr(self, name), str | os.PathLike):
                raise UsageError(f"the code's {name} must be a list, as in [{str(given)!r}]")
        object.__setattr__(self, "files", _attachments(self.files))
        object.__setattr__(self, "variables", _variables(self.variables))

    async def open(self, ctx: Context[Any]) -> Actor:
        """Internal: start one agent's interpreter."""
        from depute.sandbox.actor import CodeActor
        from depute.sandbox.llm import llm

        tools: Sequence[object] = ctx.agent.tools
        folder = next((each for each in tools if isinstance(each, SharedFolder)), None)
        allowance = self._allowance()
        engine, about = await self._engine(ctx)
        if folder:
            about += " Your folder is the workspace, which you share with the other agents."
        if self.imports is not None:
            about += f" Import only: {', '.join(self.imports) or 'nothing'}."
        if files := allowance.files:
            about += f" Files in your folder: {', '.join(file.name for file in files)}."
        own = [llm] if await self._has_llm(ctx) else []
        return CodeActor(ctx, lambda: Machine(engine, allowance, folder), about, self, own)

    async def _has_llm(self, ctx: Context[Any]) -> bool:
        async def is_small() -> bool:
            return ctx.model.small

        if self.llm is not None:
            return self.llm
        return bool(self.files or self.variables or not await ctx.record("small model", is_small))

    async def machine(self, ctx: Context[Any], folder: SharedFolder) -> Machine:
        """Internal: a sandbox with these settings for one command, not yet started."""
        return Machine((await self._engine(ctx))[0], self._allowance(), folder)

    async def why_no_commands(self, ctx: Context[Any]) -> str:
        """Internal: why this sandbox cannot run programs here, if it cannot."""
        if self.unconfined:
            return "that needs Linux or macOS" if sys.platform == "win32" else ""
        if self.engine == "monty":
            return "Monty runs no programs"
        return await ctx.shared(_Probe, _Probe).fault()

    def _allowance(self) -> Allowance:
        files = [Path(file) for file in self.files]
        memory, disk = int(self.memory) << 20, int(self.disk) << 20
        return Allowance(self.timeout, memory, int(self.processes), disk, files)

    async def _engine(self, ctx: Context[Any]) -> tuple[type[Interpreter], str]:
        """What runs the code, and what the model is told of that."""
        if self.unconfined:
            from depute.sandbox.unconfined import Unconfined

            return Unconfined, self._libraries().strip()
        if self.engine != "monty":
            if not (fault := await ctx.shared(_Probe, _Probe).fault()):
                from depute.sandbox.bubblewrap import Bubblewrap

                return Bubblewrap, f"There is no network.{self._libraries()}"
            if self.engine == "bubblewrap" or not find_spec("pydantic_monty"):
                raise UsageError(
                    f"code cannot be confined: {fault}; install bubblewrap (Linux), or the "
                    "'sandbox' extra for Monty: in Depute's folder, run pip install '.[sandbox]'"
                )
            notice = Notice(text=prompt(__package__, "fallback", fault=fault))
            ctx.shared(notice.text, lambda: ctx.emit(notice))
        from depute.sandbox.monty import Monty

        return Monty, prompt(__package__, "monty")

    def _libraries(self) -> str:
        found = [name for name in _LIBRARIES if self.imports is None and find_spec(name)]
        return f" You can import {', '.join(found)}." if found else ""


def _attachments(files: Sequence[str | os.PathLike[str]]) -> tuple[Path, ...]:
    paths = tuple(dict.fromkeys(Path(file).expanduser().absolute() for file in files))
    for path in paths:
        if not path.is_file():
            cause = "it is not a file" if path.exists() else "there is no such file"
            raise UsageError(f"cannot attach {path}: {cause}")
    if twice := [name for name, count in Counter(p.name for p in paths).items() if count > 1]:
        raise UsageError(f"two attachments are named {twice[0]}; rename one")
    return paths


def _variables(variables: Mapping[str, Any]) -> dict[str, Any]:
    if not isinstance(variables, Mapping):
        raise UsageError("the code's variables must be a dict from names to values")
    for name in variables:
        if not (isinstance(name, str) and name.isidentifier()) or keyword.iskeyword(name):
            raise UsageError(f"{name!r} cannot be the name of a variable in Python")
    return {name: plain(value) for name, value in variables.items()}


class _Probe:
    """Finds out whether bubblewrap works here. A success holds for the whole process."""

    passed = False

    def __init__(self) -> None:
        self._lock = asyncio.Lock()
        self._fault = "" if sys.platform == "linux" else "bubblewrap runs only on Linux"

    async def fault(self) -> str:
        async with self._lock:
            if not (_Probe.passed or self._fault):
                from depute.sandbox.bubblewrap import Bubblewrap

                trial = Bubblewrap(Allowance(1, 1 << 30, 8, 1 << 20, ()))
                try:
                    await trial.start()
                    _Probe.passed = True
                except Killed as killed:
                    self._fault = f"bubblewrap does not start here ({killed})"
                finally:
                    await uninterrupted(trial.close())
        return self._fault
