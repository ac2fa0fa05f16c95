"""Get an earlier run's spec, so that it can be continued with no flag given again."""

import argparse
import sys
from collections.abc import Iterator
from contextlib import ExitStack, chdir, contextmanager, suppress
from pathlib import Path
from typing import Literal

from depute.agents.settings import SETTINGS, flag_of
from depute.agents.trust import is_signed
from depute.cli.flags import given_flags
from depute.cli.output import note
from depute.cli.setup import Setup
from depute.core.errors import UsageError
from depute.journal.state import RunState


def add_run_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a run's id or folder")


def add_trust_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--trust",
        action="store_true",
        help="use the code, files and servers that a run from elsewhere names, without asking",
    )


@contextmanager
def reopened(
    run: RunState, args: argparse.Namespace, *, replay: Literal["offline", "live"] | None = None
) -> Iterator[Setup]:
    """The run's own spec, with the flags given now in place of its own.

    Inside the block, the command works in the directory that the run began in, where its tools
    expect their files. Only a command may do that, since it has its process to itself.

    Args:
        replay: The kind of replay that it is for, if any. Neither writes a map's output, and an
            offline one needs no keys.
    """
    for_maps = {n: v for n in ("batch", "dask") if (v := getattr(args, n, None)) is not None}
    if for_maps and "map" not in (run.entry or {}):
        raise UsageError("--batch and --dask are for runs that `depute map` began")
    if not (entry := run.entry):
        if not args.agent:
            raise UsageError(
                f"the run {run.id} did not begin on the command line, so it does not say how to "
                "build its agent; pass --agent FILE.py:NAME, and --model if that names none"
            )
        yield Setup.from_args(args)
        return
    trusted = args.trust or is_signed(entry)

    def ask(risky: list[str]) -> bool:
        nonlocal trusted
        return (trusted := _ask_for_trust(risky))

    given = given_flags(args)
    kind = Setup
    if "map" in entry:
        from depute.cli.map_setup import MapSetup

        kind = MapSetup
        given |= {"out": None, "batch": False, "dask": None} if replay else for_maps
    setup = kind.from_run(run, trust=trusted or ask, **given)
    del run  # a large journal need not stay in memory twice
    for flag in (flag_of(name) for name in SETTINGS if name not in given):
        if replay != "offline" and repr(flag) in str(entry.get("withheld")):
            note(f"note: the key in {flag} was not kept; if the server needs it, give {flag} again")
    with ExitStack() as stack:
        with suppress(OSError, TypeError):  # the folder is gone; the flags' paths are absolute
            if trusted:
                stack.enter_context(chdir(Path(entry.get("cwd", "."))))
        yield setup


def _ask_for_trust(risky: list[str]) -> bool:
    warning = f"the run came from elsewhere, and would use {', '.join(risky)}"
    if not (sys.stdin.isatty() and sys.stderr.isatty()):
        raise UsageError(f"{warning}; if you trust all that, add --trust")
    note(warning)
    note("Do you trust all that? yes, no: ", end="")
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise UsageError("the run is not trusted, so nothing of it was loaded")
    return True
