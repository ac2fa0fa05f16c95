"""Start and end child processes so that none outlives a cancel, or this process."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from depute.core.threads import uninterrupted


@asynccontextmanager
async def killed_with_us(target: int | None) -> AsyncIterator[None]:
    """Kill a process, or with a negative number a group, if this one dies inside the block.

    A shell waits on a pipe from this process, and acts if that closes unused.
    """
    watch = await asyncio.create_subprocess_shell(
        f"read ended || kill -s KILL -- {target}",
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.DEVNULL,
        stderr=asyncio.subprocess.DEVNULL,
        start_new_session=True,
    )
    try:
        yield
    finally:
        await uninterrupted(watch.communicate(b"\n"))
