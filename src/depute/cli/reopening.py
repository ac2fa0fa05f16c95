"""Find out how an earlier run was set up, so that it can go on with no flag given again."""

import argparse
import os
import sys
from contextlib import suppress
from pathlib import Path

from depute.cli import provenance
from depute.cli.output import note
from depute.cli.setup import Setup
from depute.core.errors import UsageError
from depute.core.messages import Json
from depute.journal.state import RunState


def add_run_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a run's id or folder")


def add_trust_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--trust",
        action="store_true",
        help="use the code, files and servers that a run from elsewhere names, without asking",
    )


def reopen(run: RunState, args: argparse.Namespace, *, offline: bool = False) -> Setup:
    """The run's own setup, with the flags given now in place of its own.

    The working directory becomes the one that the run began in, where its tools expect to be.
    """
    if not (entry := run.entry):
        if not args.agent_spec:
            raise UsageError(
                f"the run {run.id} did not begin on the command line, so it does not say how to "
                "build its agent; pass --agent FILE.py:NAME, and --model if that names none"
            )
        return Setup.from_args(args)
    recorded = Setup.from_entry(entry)
    setup = recorded.with_args(args)
    trusted = args.trust or provenance.is_ours(entry)
    if not trusted:
        typed = Setup().with_args(args).reach()
        if reach := [flag for flag in setup.reach() if flag not in typed]:
            _ask_for_trust(reach)
            trusted = True
    if not offline:
        _warn_of_withheld_keys(entry, args)
    if trusted:
        with suppress(OSError, TypeError):  # the folder is gone; the flags' paths are absolute
            os.chdir(Path(entry.get("cwd", ".")))
    return setup


def _ask_for_trust(reach: list[str]) -> None:
    warning = f"the run came from elsewhere, and would use {', '.join(reach)}"
    if not (sys.stdin.isatty() and sys.stderr.isatty()):
        raise UsageError(f"{warning}; if you trust all that, add --trust")
    note(warning)
    note("Do you trust all that? yes, no: ", end="")
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise UsageError("the run is not trusted, so nothing of it was loaded")


def _warn_of_withheld_keys(entry: dict[str, Json], args: argparse.Namespace) -> None:
    for flag, given in (("--base-url", args.base_url), ("--search-url", args.search_url)):
        if not given and flag in str(entry.get("withheld")):
            note(f"note: the key in {flag} was not kept; if the server needs it, give {flag} again")
