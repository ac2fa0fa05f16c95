"""Write a file atomically, lock a folder for one writer, and allow many open files."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from filelock import BaseFileLock, FileLock, Timeout

from depute.core.errors import UsageError

LOCK = "writer.lock"

_WAIT = 0.5  # seconds; `is_locked` holds the lock for an instant


@contextmanager
def atomic_write(path: Path, encoding: str | None = None) -> Iterator[IO[Any]]:
    """Open a file that replaces `path` when it is complete. It takes text if given an encoding."""
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}.draft")
    try:
        with draft.open("w", encoding=encoding, newline="") if encoding else draft.open("wb") as f:
            yield f
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def lock_folder(folder: Path, if_locked: UsageError) -> BaseFileLock:
    """Become a folder's one writer, until `release()`. The system frees a dead process's lock."""
    lock = FileLock(folder / LOCK, thread_local=False)
    try:
        try:
            lock.acquire(timeout=_WAIT)
        except FileExistsError:  # from filelock's mkdir, if the folder is deleted at that moment
            lock.acquire(timeout=_WAIT)
    except Timeout:
        raise if_locked from None
    return lock


def is_locked(folder: Path) -> bool:
    """Whether some process holds the folder's lock."""
    if not (folder / LOCK).exists():
        return False
    try:
        with FileLock(folder / LOCK, timeout=0):
            return False
    except OSError as error:  # any other is of a folder that we cannot write to
        return isinstance(error, Timeout)


def allow_open_files(most: int) -> int:
    """Raise the process's soft limit on open files, often 1,024, toward `most`. Returns it."""
    if sys.platform == "win32":
        return most
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = most if hard < 0 else min(hard, most)
    if 0 <= soft < wanted:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
            soft = wanted
    return wanted if soft < 0 else soft
