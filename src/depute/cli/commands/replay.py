"""Check the current code against a run's journal, or try it with a live model."""

import argparse
import asyncio
from dataclasses import replace
from pathlib import Path

from depute.cli.flags import add_shared_flags
from depute.cli.output import note, one_line, reserved_stdout
from depute.cli.reopening import add_run_argument, add_trust_flag, reopened
from depute.cli.report import add_json_flag, exit_code, print_result, report
from depute.core.errors import UsageError
from depute.core.messages import as_text
from depute.journal.result import Failure, result_of
from depute.journal.state import RunState, load_run
from depute.runtime import Diverged, replay


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run_argument(parser)
    add = parser.add_argument
    add(
        "--run-tools",
        action="store_true",
        help="really run the tools, and compare their results; with --live, only the safe ones",
    )
    add(
        "--live",
        action="store_true",
        help="ask the model again, in a new run whose tools give their recorded results",
    )
    add("--run-dir", metavar="DIR", help="with --live: the new run's folder (default: a new one)")
    add_json_flag(parser)
    add_trust_flag(parser)
    add_shared_flags(parser)


def main(args: argparse.Namespace) -> int:
    state = load_run(args.run)
    if args.live:
        return _replay_live(state, args)
    if args.run_dir:
        raise UsageError("--run-dir goes with --live; a plain replay makes no run")
    with reopened(state, args, replay="offline") as setup, reserved_stdout() as out:
        agent = setup.build()
        try:
            result = asyncio.run(replay(agent, state.folder, run_tools=args.run_tools))
            note(f"the replay matches the journal of a run that ended as {result.status}")
        except Diverged as diverged:
            note(error := str(diverged))
            failures = [Failure(diverged.agent, error)]
            was = result_of(state)
            result = replace(was, status="failed", answer=None, error=error, failures=failures)
        print_result(result, out, as_json=args.json)
    return exit_code(result)


def _replay_live(state: RunState, args: argparse.Namespace) -> int:
    folder = Path(args.run_dir).expanduser().absolute() if args.run_dir else None
    with reopened(state, args, replay="live") as setup, reserved_stdout() as out:
        setup = replace(setup, write=False, save_files=None, save_report=None)
        work = replay(
            setup.build(),
            state.folder,
            live=True,
            run_tools=args.run_tools,
            run_dir=folder,
            **setup.options(),
        )
        result = asyncio.run(work)
        code = report(result, out, as_json=args.json, resumable=False)
    was, now = as_text(result_of(state).answer), as_text(result.answer)
    note("the answer is the same as before" if was == now else f"before: {one_line(was, 300)}")
    return code
