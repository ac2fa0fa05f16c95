"""CPython under bubblewrap: no network, no environment, a folder in memory, and limits."""

import asyncio
import json
import os
import re
import shutil
import stat
import sys
import tempfile
from contextlib import AsyncExitStack, closing, suppress
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO

from depute.core.threads import uninterrupted
from depute.sandbox import seccomp
from depute.sandbox.cell import Allowance, Cell, Killed, Output
from depute.sandbox.cpython import (
    ENVIRONMENT,
    PYTHON,
    WORKER,
    CPython,
    command,
    editable_folders,
    packages,
)
from depute.sandbox.folder import FOLDER, Mount, Needs
from depute.sandbox.processes import killed_with_us

_SCRIPT = "/run/worker.py"
_NOBODY = 65534
_MOST_FILES = 20_000
_WATCH_EVERY = 0.2
_WHEN_TOLD = ["/bin/sh", "-c", 'read -r go && unset PWD OLDPWD && exec "$@"', "sh"]
_SYSTEM = (
    "/usr/bin /usr/lib /usr/lib64 /usr/libexec /usr/share/fonts /usr/share/zoneinfo /bin /lib "
    "/lib64 /etc/alternatives /etc/ld.so.cache /nix/store"
)


class Bubblewrap(CPython):
    """The kernel exempts root from the limit on processes, so root's worker becomes `nobody`."""

    _has_overlay: bool | None = None

    def __init__(self, allowance: Allowance) -> None:
        super().__init__(allowance)
        self._as_root = _runs_as_nobody()
        self._inside = Path()
        self._running = False
        self._starting = AsyncExitStack()
        self._watching: asyncio.Task[None] | None = None

    @classmethod
    async def needs(cls) -> Needs:
        owner = _NOBODY if _runs_as_nobody() else None
        if cls._has_overlay is None:
            cls._has_overlay = await _overlay_works(owner)
        return Needs(cls._has_overlay, owner)

    @property
    def folder(self) -> Path:
        return self._inside / FOLDER[1:]

    async def launch(self) -> None:
        if not (program := shutil.which("bwrap")):
            raise Killed("it is not installed")
        shared: list[int] = []
        async with AsyncExitStack() as ours:
            try:
                report, writer = os.pipe()
                shared.append(writer)
                reporting = ours.enter_context(os.fdopen(report, "rb"))
                options = ["--info-fd", str(writer), *self._folders(shared), *_isolation(shared)]
                if self._as_root:
                    gate, opener = os.pipe()  # bubblewrap waits until this is closed
                    shared.append(gate)
                    ours.callback(os.close, opener)
                    options += ["--userns-block-fd", str(gate)]
                    options += ["--cap-add", "CAP_SETUID", "--cap-add", "CAP_SETGID"]
                user = _NOBODY if self._as_root else None
                worker = command(_SCRIPT, self.allowance, self._limits(), user)
                # Not --clearenv: bubblewrap's own process can be seen from inside.
                path = f"{sys.prefix}/bin:{Path(PYTHON).parent}:/usr/bin:/bin"
                environment = {**ENVIRONMENT, "HOME": "/tmp", "PATH": path}
                arguments = [*_WHEN_TOLD, program, *options, *worker]
                await self.spawn(arguments, env=environment, pass_fds=shared)
            finally:
                for descriptor in shared:
                    os.close(descriptor)
            # If we die while bubblewrap sets up, its first process waits for ever.
            assert self.process
            await self._starting.enter_async_context(killed_with_us(-self.process.pid))
            self._requests.write(b"\n")
            if process := await asyncio.wait_for(_first_process(reporting), 60):
                self._adopt(process)

    def _adopt(self, first_process: Path) -> None:
        self._inside = first_process / "root"
        if self._as_root:
            for name in ("uid_map", "gid_map"):
                (first_process / name).write_text(f"0 0 1\n{_NOBODY} {_NOBODY} 1\n")

    def _folders(self, shared: list[int]) -> list[str]:
        options = [
            *("--proc", "/proc", "--remount-ro", "/proc", "--dev", "/dev"),
            *("--perms", "1777", "--size", str(8 << 20), "--tmpfs", "/dev/shm"),
            *("--remount-ro", "/dev"),
            *("--perms", "1777", "--size", str(self.allowance.disk), "--tmpfs", "/tmp"),
            *("--perms", "0777", "--dir", FOLDER, "--chdir", FOLDER),
            *_mounting(self.allowance.mount),
            *_software(),
        ]
        for file in self.allowance.files:
            if self._as_root and not file.stat().st_mode & stat.S_IROTH:
                shared.append(os.open(file, os.O_RDONLY))  # `nobody` needs a copy
                options += ["--perms", "0444", "--ro-bind-data", str(shared[-1])]
            else:
                options += ["--ro-bind", str(file)]
            options.append(f"{FOLDER}/{file.name}")
        return [*options, "--remount-ro", "/"]

    def _limits(self) -> dict[str, int]:
        # Two more for the worker's own threads.
        processes = self.allowance.processes + 2
        limits = {"AS": self.allowance.memory, "NPROC": processes, "NOFILE": 256, "CORE": 0}
        return limits | ({"FSIZE": self.allowance.disk} if self.allowance.mount else {})

    async def start(self) -> None:
        if mount := self.allowance.mount:
            self._used_at_start = await asyncio.to_thread(_usage, mount.path)
        await super().start()
        await self._starting.aclose()
        self._watching = asyncio.create_task(self._watch())

    async def _watch(self) -> None:
        """Hold all its processes together to the limits that the kernel applies to each."""
        with suppress(OSError):  # it has ended
            while self.process and self.process.returncode is None:
                processes = list((self._inside / "proc").glob("[0-9]*"))
                if len(processes) > self.allowance.processes + 2:
                    self.kill(f"it started more than {self.allowance.processes} processes")
                elif _over_memory(processes, most := self.allowance.memory):
                    self.kill(f"its processes used more than {most >> 20} MB of memory")
                for folder in ("tmp", "dev/shm"):
                    space = os.statvfs(self._inside / folder)
                    if space.f_files - space.f_ffree > _MOST_FILES:
                        self.kill(f"it made more than {_MOST_FILES} files")
                await asyncio.sleep(_WATCH_EVERY)
                if self._running and (mount := self.allowance.mount):
                    await self._watch_mount(mount)

    async def run(self, cell: Cell) -> None:
        self._running = True
        try:
            await super().run(cell)
        finally:
            self._running = False

    async def _watch_mount(self, mount: Mount) -> None:
        """It is on the host's disk, where the kernel limits only the size of each file."""
        files, size = await asyncio.to_thread(_usage, mount.path)
        if files - self._used_at_start[0] > _MOST_FILES:
            self.kill(f"it made more than {_MOST_FILES} files")
        elif size - self._used_at_start[1] > self.allowance.disk:
            self.kill(f"it wrote more than {self.allowance.disk >> 20} MB")

    async def close(self) -> None:
        if self._watching:
            self._watching.cancel()
        await super().close()
        await self._starting.aclose()


def _mounting(mount: Mount | None) -> list[str]:
    if mount and mount.under:
        layers = [str(mount.under), "--overlay", str(mount.path), str(mount.scratch)]
        return ["--overlay-src", *layers, FOLDER]
    return ["--bind", str(mount.path), FOLDER] if mount else []


async def _overlay_works(owner: int | None) -> bool:
    """It takes bubblewrap 0.11, Linux 5.11, and a temporary folder with extended attributes."""
    with tempfile.TemporaryDirectory(prefix="depute-", ignore_cleanup_errors=True) as name:
        mount = Mount(Path(name, "upper"), Path(name, "lower"), Path(name, "scratch"))
        for part in ("upper", "lower", "lower/old", "scratch"):
            Path(name, part).mkdir()
            if owner is not None and part != "scratch":
                os.chown(Path(name, part), owner, owner)
        trial = Bubblewrap(Allowance(30, 1 << 30, 8, 1 << 20, (), mount))
        no_tools: Any = None
        cell = Cell("import os; os.rmdir('old'); os.mkdir('old')", "", (), no_tools, Output(100))
        try:
            await trial.start()
            await trial.run(cell)
            return not cell.error and "user.overlay.opaque" in os.listxattr(mount.path / "old")
        except (Killed, OSError):
            return False
        finally:
            await uninterrupted(trial.close())


def _usage(folder: Path) -> tuple[int, int]:
    """How many entries are under a folder, and their size in bytes."""
    count, size, waiting = 0, 0, [str(folder)]
    while waiting:
        with suppress(OSError), os.scandir(waiting.pop()) as entries:
            for entry in entries:
                count, size = count + 1, size + entry.stat(follow_symlinks=False).st_size
                if entry.is_dir(follow_symlinks=False):
                    waiting.append(entry.path)
    return count, size


def _runs_as_nobody() -> bool:
    return os.getuid() == 0 and _has_nobody()


def _has_nobody() -> bool:
    """Not so where root is an ordinary user's name in a namespace that holds no one else."""
    with suppress(OSError):
        ranges = (
            map(int, row.split()) for row in Path("/proc/self/uid_map").read_text().splitlines()
        )
        return any(first <= _NOBODY < first + count for first, _, count in ranges)
    return False


def _isolation(shared: list[int]) -> list[str]:
    options = ["--unshare-all", "--unshare-user", "--hostname", "sandbox", "--cap-drop", "ALL"]
    if rules := seccomp.program():
        reader, writer = os.pipe()
        shared.append(reader)
        os.write(writer, rules)
        os.close(writer)
        options += ["--seccomp", str(reader)]
    # The sandbox ends with its first process, which ends with bubblewrap, which ends with us.
    return [*options, "--die-with-parent"]


@cache
def _software() -> list[str]:
    """Read-only views of the system's programs, of Python and of its packages."""
    python = [PYTHON, f"{os.path.realpath(sys.base_prefix)}/lib"]
    python += [f"{sys.base_prefix}/{sys.platlibdir}", *packages()]
    if sys.prefix != sys.base_prefix:  # so that commands such as `pytest` are found
        python += [f"{sys.prefix}/bin", f"{sys.prefix}/pyvenv.cfg", f"{sys.base_prefix}/bin"]
    options = ["--dir", "/run", "--ro-bind", str(WORKER), _SCRIPT]
    shown: list[Path] = []
    for path in map(Path, _SYSTEM.split() + python):
        if path.exists() and not any(path.is_relative_to(other) for other in shown):
            shown.append(path)
            # Parents that bubblewrap makes by itself are closed to other users.
            options += ["--dir", str(path.parent), "--ro-bind", str(path), str(path)]
    # Empty, since they are the user's own code. Python 3.15 warns at each start if one is missing.
    for path in editable_folders():
        if not any(path.is_relative_to(other) for other in (*shown, Path(FOLDER))):
            options += ["--dir", str(path)]
    return options


async def _first_process(report: BinaryIO) -> Path | None:
    """Where the sandbox's first process is in /proc, unless bubblewrap failed before it."""
    reader = asyncio.StreamReader()
    connect = asyncio.get_running_loop().connect_read_pipe
    transport, _ = await connect(lambda: asyncio.StreamReaderProtocol(reader), report)
    with closing(transport), suppress(asyncio.IncompleteReadError):
        return Path(f"/proc/{json.loads(await reader.readuntil(b'}'))['child-pid']}")
    return None


def _over_memory(processes: list[Path], most: int) -> bool:
    """Resident sizes are cheap to read but count shared pages twice, so an excess is checked."""
    if len(processes) <= 2:  # bubblewrap and the worker
        return False
    resident = {each: _size(each / "status", "VmRSS") for each in processes}
    return sum(resident.values()) > most and most < sum(
        _size(each / "smaps_rollup", "Pss") or size for each, size in resident.items()
    )


def _size(file: Path, field: str) -> int:
    with suppress(OSError):
        if found := re.search(rf"^{field}:\s+(\d+) kB".encode(), file.read_bytes(), re.MULTILINE):
            return int(found[1]) << 10
    return 0
