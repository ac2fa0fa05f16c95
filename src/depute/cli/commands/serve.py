"""Open the viewer in a browser."""

import argparse
import asyncio
import sys

from depute.cli.flags import add_shared_flags
from depute.cli.output import note, reserved_stdout
from depute.cli.running import on_signals
from depute.cli.setup import Setup
from depute.viewer import Viewer


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--runs", metavar="DIR", help="the folder of runs to show (default: under $DEPUTE_HOME)"
    )
    parser.add_argument(
        "--port",
        type=int,
        default=0,
        metavar="N",
        help="the port, on loopback (default: any free one)",
    )
    parser.add_argument("--no-open", action="store_true", help="only print the address")
    add_shared_flags(parser)


def main(args: argparse.Namespace) -> int:
    show = not args.no_open and sys.stdout.isatty()
    with reserved_stdout() as out:
        viewer = Viewer(Setup.from_args(args), runs=args.runs, port=args.port)

        async def until_stopped() -> None:
            stopped = asyncio.Event()
            with on_signals(lambda _: stopped.set()):
                async with viewer:
                    print(viewer.url, file=out, flush=True)
                    note("The viewer is running. Press Ctrl-C to stop it.")
                    if show:
                        viewer.open_browser()
                    await stopped.wait()

        asyncio.run(until_stopped())
    return 0
