"""A running interpreter with what it holds: its slot, and its copy of a shared folder."""

from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from dataclasses import replace

from depute.core.context import Context
from depute.core.threads import uninterrupted
from depute.sandbox.cell import Allowance, Interpreter
from depute.sandbox.folder import Checkout, SharedFolder
from depute.sandbox.slots import Slot


class Machine:
    """Start it once, and close it whether or not it started."""

    def __init__(
        self, engine: type[Interpreter], allowance: Allowance, folder: SharedFolder | None
    ) -> None:
        self._engine, self._allowance, self._folder = engine, allowance, folder
        self._held = AsyncExitStack()
        self.checkout: Checkout | None = None

    async def start(
        self, ctx: Context, depth: int, give_up: Callable[[], Awaitable[None]] | None = None
    ) -> None:
        """`depth` and `give_up` are those of `Slot`. Raises `Killed` if it does not start."""
        slot, allowance = Slot(depth, give_up), self._allowance
        self._held.callback(slot.release)
        await slot.take()
        if self._folder:
            hidden = frozenset(file.name for file in allowance.files)
            needs = replace(await self._engine.needs(), hidden=hidden, disk=allowance.disk)
            self.checkout = await self._folder._check_out(ctx, needs)
            self._held.push_async_callback(self.checkout.release)
            allowance = replace(allowance, mount=self.checkout.mount)
        self.interpreter = self._engine(allowance)
        self._held.push_async_callback(self.interpreter.close)
        await self.interpreter.start()
        if self.checkout:
            self.checkout.enter(self.interpreter.folder)
        slot.started()

    async def close(self) -> None:
        await uninterrupted(self._held.aclose())
