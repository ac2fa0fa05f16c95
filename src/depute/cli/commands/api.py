"""`depute api`: serve an agent over AG-UI."""

import argparse
import asyncio
import os
from dataclasses import replace

from depute.cli.flags import add_shared_flags, number
from depute.cli.output import note, reserved_stdout
from depute.cli.running import on_signals
from depute.cli.setup import Setup
from depute.core.errors import UsageError
from depute.core.limits import COUNT, WHOLE

_SHOWN = ("instructions", "state", "transcripts", "errors")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--port",
        type=int,
        default=0,
        metavar="N",
        help="the port, on loopback (default: any free one)",
    )
    add("--runs", metavar="DIR", help="where sessions are kept; workers may share it")
    add(
        "--show",
        action="append",
        default=[],
        choices=_SHOWN,
        help="send this to clients too; may be repeated",
    )
    add(
        "--max-running",
        type=number(COUNT),
        default=1000,
        metavar="N",
        help="the most turns that run at once (default: 1000)",
    )
    add(
        "--user-running", type=number(COUNT), metavar="N", help="the most for one user (default: 4)"
    )
    add(
        "--user-rate",
        type=number(COUNT),
        metavar="N",
        help="a user's requests a minute (default: 120)",
    )
    add(
        "--max-body",
        type=number(COUNT),
        metavar="BYTES",
        help="the largest request (default: 4 MiB)",
    )
    add(
        "--drain",
        type=number(WHOLE),
        default=25,
        metavar="S",
        help="seconds that running turns get at shutdown (default: 25)",
    )
    add_shared_flags(parser)


def main(args: argparse.Namespace) -> int:
    if not (token := os.environ.get("DEPUTE_API_TOKEN", "").strip()):
        raise UsageError("set DEPUTE_API_TOKEN to a long random secret, which clients must send")
    from depute.agui import AGUI, Show
    from depute.agui.server import Server, token_holders
    from depute.runtime import Definitions, ModelPool, NestedBudget
    from depute.sessions import Sessions

    with reserved_stdout() as out:
        setup = Setup.from_args(args)
        if setup.files:
            raise UsageError("--file goes with one task, and a server has many; use --docs")
        options = replace(setup, concurrency=setup.concurrency or args.max_running).options()
        agent, limits = setup.build(), options.pop("limits")  # for each turn
        if limits and limits.cost:  # or every turn would fail, and say why only in the log
            for model in ModelPool(agent, options).used_by(Definitions(agent, ())):
                NestedBudget(limits, "a turn").check_price(model)
        sessions = Sessions(
            agent,
            runs=args.runs,
            max_running=args.max_running,
            drain_seconds=args.drain,
            **options,
        )
        quota = {
            "running": args.user_running,
            "requests_per_minute": args.user_rate,
            "body_bytes": args.max_body,
        }
        identify = token_holders(token, limits, {k: v for k, v in quota.items() if v})
        show = Show(drafts=not setup.no_stream, **dict.fromkeys(args.show, True))

        async def serve() -> None:
            stopped = asyncio.Event()
            with on_signals(lambda _: stopped.set()):
                async with (
                    Server(AGUI(sessions, identify, show=show), args.port) as server,
                    sessions,
                ):
                    await server.start()
                    print(server.url, file=out, flush=True)
                    note("Serving AG-UI. Press Ctrl-C to stop.")
                    await stopped.wait()
                    if running := sessions.running():
                        note(f"Waiting up to {args.drain} s for {running} running turn(s).")

        asyncio.run(serve())
    return 0
