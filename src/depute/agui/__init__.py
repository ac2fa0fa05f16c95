"""Serve sessions over the AG-UI protocol, as an ASGI app. It needs the `api` extra."""

from depute.core.errors import needs_extra

with needs_extra("api", "serving over AG-UI"):
    from depute.agui.app import AGUI
from depute.agui.translate import Show
from depute.agui.users import Quota, User

__all__ = ["AGUI", "Quota", "Show", "User"]
