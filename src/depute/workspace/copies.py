"""Folders on disk for programs to work in, and what a program has changed in one.

Each running program has its own. With an overlay, all share one copy of the snapshot, and a
program's folder holds only what differs from it. Without one, each is a whole copy.
"""

import asyncio
import hashlib
import os
import shutil
import stat
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, TypeVar

from depute.core.messages import well_formed
from depute.core.threads import uninterrupted
from depute.core.versions import FileVersion, is_safe_link, is_safe_path
from depute.journal.files.tree import Contents
from depute.sandbox.folder import Mount, Needs
from depute.workspace.disk import Disk
from depute.workspace.snapshot import Content

T = TypeVar("T")

_NEVER_KEPT = {".git", "__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis"}
_CLOCK_TICK = 30_000_000  # nanoseconds within which two writes may get the same time
_MOST_IDLE = 4


async def in_thread(function: Callable[..., T], *arguments: Any) -> T:
    """A cancel waits for the thread, so that no folder is removed under it."""
    return await uninterrupted(asyncio.to_thread(function, *arguments))


class Copy:
    """One program's folder.

    Attributes:
        changed: The versions in it that may differ from the snapshot's.
        reusable: Whether it holds nothing but those and the snapshot.
    """

    def __init__(self, contents: Contents, mount: Mount, needs: Needs) -> None:
        self.mount, self.needs = mount, needs
        self.changed: dict[str, FileVersion | None] = {}
        self.reusable = True
        self._contents = contents
        self._stamps = dict(self._scan())
        self._scanned = time.time_ns()

    def get(self, path: str) -> FileVersion | None:
        return self.changed[path] if path in self.changed else self._contents.original.get(path)

    def update(self, disk: Disk, wanted: Mapping[str, FileVersion | None]) -> None:
        """Make it the snapshot with those changes."""
        reverted = {p: self._contents.original.get(p) for p in self.changed if p not in wanted}
        todo = {
            path: version
            for path, version in {**reverted, **wanted}.items()
            if version != self.get(path) and path not in self.needs.hidden
        }
        for path in [path for path, version in todo.items() if not version]:
            disk.delete(path)
            self.changed[path] = None
            for folder in (path[: at + 1] for at, mark in enumerate(path[:-1]) if mark == "/"):
                if self.get(folder):  # it may have gone with its last file
                    todo.setdefault(folder, self.get(folder))
        for path, version in todo.items():
            if version:
                disk.write(path, (version.kind, self._contents.read(version)))
                self.changed[path] = version
                self._stamps[path] = ()  # so that the next look notices if it is gone

    def collect(self, disk: Disk) -> tuple[dict[str, Content | None], list[str]]:
        """What the program has changed, and why any other change cannot be kept."""
        found: dict[str, Content | None] = {}
        lost, room = [], self.needs.disk
        for path in sorted(self._touched() - self.needs.hidden):
            known = self.get(path)
            try:
                content = self._read(disk, path, max(room, known.size if known else 0))
            except (OSError, ValueError) as error:
                lost.append(f"{well_formed(path)} ({getattr(error, 'strerror', None) or error})")
                self.reusable = False
                continue
            if (content and FileVersion.of(content[1], content[0])) != known:
                found[path] = content
                room -= len(content[1]) if content else 0
        return found, lost

    def _read(self, disk: Disk, path: str, most: int) -> Content | None:
        if path.endswith("/"):
            empty = disk.is_empty(path)
            is_kept = empty or (empty is False and self.get(path))
            content: Content | None = ("folder", b"") if is_kept else None
        else:
            content = disk.read(path, most)
        if content and not is_safe_path(path.rstrip("/")):
            raise ValueError("its name is not allowed")
        if content and content[0] == "link" and not is_safe_link(path, os.fsdecode(content[1])):
            raise ValueError("a link must be relative, and stay inside the workspace")
        return content

    def _touched(self) -> set[str]:
        """The paths whose files may have changed since the last look."""
        before, recent = self._stamps, self._scanned - _CLOCK_TICK
        self._scanned = time.time_ns()
        self._stamps = now = dict(self._scan())
        touched = {p for p, stamp in now.items() if before.get(p) != stamp or stamp[0] >= recent}
        touched |= before.keys() - now.keys()
        if not self.mount.under:
            return touched
        # In an overlay, one entry can hide a whole folder of the snapshot.
        covering = tuple(f"{path.rstrip('/')}/" for path in touched if self._may_hide(path))
        known = (*self._contents.original, *self.changed) if covering else ()
        files = {path[:-1] for path in touched if path.endswith("/") and self.get(path[:-1])}
        return touched | files | {path for path in known if path.startswith(covering)}

    def _may_hide(self, path: str) -> bool:
        assert self.mount.under
        with suppress(OSError):
            if stat.S_ISDIR(os.lstat(self.mount.under / path).st_mode):
                return not path.endswith("/") or _is_opaque(self.mount.path / path)
        return False

    def _scan(self) -> Iterator[tuple[str, tuple[int, ...]]]:
        waiting = [""]
        while waiting:
            prefix = waiting.pop()
            with suppress(OSError), os.scandir(self.mount.path / prefix) as entries:
                for entry in entries:
                    with suppress(OSError):  # it has just gone
                        status, path = entry.stat(follow_symlinks=False), prefix + entry.name
                        if entry.name in _NEVER_KEPT:
                            continue
                        if stat.S_ISDIR(status.st_mode):
                            waiting.append(path := f"{path}/")
                        yield path, (status.st_ctime_ns, status.st_size, status.st_ino)


def _is_opaque(folder: Path) -> bool:
    """Whether a folder of an overlay was removed and made again."""
    return sys.platform == "linux" and "user.overlay.opaque" in os.listxattr(folder)


class Copies:
    """A run's copies, in a temporary folder. One that is released serves the next program."""

    def __init__(self, contents: Contents, run_dir: Path) -> None:
        self._contents = contents
        self._idle: list[Copy] = []
        self._snapshots: dict[int | None, Path] = {}
        self._lock = asyncio.Lock()
        self._prefix = f"depute-{hashlib.sha256(os.fsencode(run_dir)).hexdigest()[:16]}-"
        self._folder: tempfile.TemporaryDirectory[str] | None = None

    async def take(self, needs: Needs) -> Copy:
        if copy := next((copy for copy in reversed(self._idle) if copy.needs == needs), None):
            self._idle.remove(copy)
            return copy
        async with self._lock:
            return await in_thread(self._make, needs)

    async def release(self, copy: Copy) -> None:
        if copy.reusable and not copy.needs.hidden and len(self._idle) < _MOST_IDLE:
            self._idle.append(copy)
        else:
            await in_thread(shutil.rmtree, copy.mount.path.parent, True)

    async def close(self) -> None:
        if self._folder:
            await in_thread(self._folder.cleanup)

    def _make(self, needs: Needs) -> Copy:
        if not needs.overlay:
            return Copy(self._contents, Mount(self._write_snapshot(needs.owner)), needs)
        if needs.owner not in self._snapshots:
            self._snapshots[needs.owner] = self._write_snapshot(needs.owner)
        upper = self._new_folder(needs.owner)
        (scratch := upper.with_name("scratch")).mkdir()
        return Copy(self._contents, Mount(upper, self._snapshots[needs.owner], scratch), needs)

    def _write_snapshot(self, owner: int | None) -> Path:
        with closing(Disk(folder := self._new_folder(owner), owner)) as disk:
            for path, version in self._contents.original.items():
                disk.write(path, (version.kind, self._contents.read(version)))
        return folder

    def _new_folder(self, owner: int | None) -> Path:
        if not self._folder:
            for left in Path(tempfile.gettempdir()).glob(f"{self._prefix}*"):
                shutil.rmtree(left, ignore_errors=True)  # by this run, when it was killed
            self._folder = tempfile.TemporaryDirectory(None, self._prefix, None, True)
        (folder := Path(tempfile.mkdtemp(dir=self._folder.name)) / "work").mkdir()
        if owner is not None:
            os.chown(folder, owner, owner)
        return folder
