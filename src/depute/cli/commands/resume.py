"""Resume a run, and answer what it waits for."""

import argparse

from depute.cli.approvals import arguments_from
from depute.cli.files import allow_file_flags
from depute.cli.flags import add_map_flags, add_shared_flags
from depute.cli.output import reserved_stdout
from depute.cli.reopening import add_run_argument, add_trust_flag, reopened
from depute.cli.report import add_json_flag
from depute.cli.running import Watcher
from depute.core.context import Decision
from depute.core.errors import UsageError
from depute.journal.folders import find_run
from depute.journal.state import RunState, load_run
from depute.runtime import pending_requests, resume


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run_argument(parser)
    add_json_flag(parser)
    allow_file_flags(parser)
    add_trust_flag(parser)
    parser.add_argument(
        "--retry-failed",
        action="store_true",
        help="run failed sub-agents again, and their ancestors from there",
    )
    add = parser.add_argument_group("what the run waits for (each may be repeated)").add_argument
    add("--approve", action="append", default=[], metavar="ID", help="allow that call")
    add("--deny", action="append", default=[], metavar="ID", help="refuse that call")
    add("--reason", default="", metavar="TEXT", help="with --deny: what the agent is told")
    add(
        "--edit",
        action="append",
        default=[],
        nargs=2,
        metavar=("ID", "JSON"),
        help="allow that call with these arguments",
    )
    add(
        "--answer",
        action="append",
        default=[],
        nargs=2,
        metavar=("ID", "TEXT"),
        help="answer that question",
    )
    add_map_flags(parser)
    add_shared_flags(parser)


def main(args: argparse.Namespace) -> int:
    folder = find_run(args.run)
    state = load_run(folder)
    if not (state.root and state.root.tasks):
        raise UsageError(f"the run in {folder} never got its task; start it again")
    decisions = _decisions(args, state)
    watcher = Watcher()
    with reopened(state, args) as setup, reserved_stdout() as out:
        del state
        options = watcher.attached_to(setup.options())
        options["wait_for_batches"] = not args.no_wait
        resumed = resume(
            setup.build(), folder, decisions=decisions, retry_failed=args.retry_failed, **options
        )
        return watcher.see_through(resumed, setup, out, as_json=args.json)


def _decisions(args: argparse.Namespace, state: RunState) -> dict[str, Decision]:
    if args.reason and not args.deny:
        raise UsageError("--reason goes with --deny ID")
    given = [
        *((name, Decision()) for name in args.approve),
        *((name, Decision(approved=False, text=args.reason)) for name in args.deny),
        *((name, Decision(arguments=arguments_from(text))) for name, text in args.edit),
        *((name, Decision(text=text)) for name, text in args.answer),
    ]
    decisions: dict[str, Decision] = {}
    answered = {name for name, _ in args.answer}
    pending = pending_requests(state, dict(given))
    for name, decision in given:
        if decisions.setdefault(name, decision) != decision:
            raise UsageError(f"{name} is decided in two ways; give one of them")
        if pending[name].question and decision.approved and name not in answered:
            raise UsageError(f"{name} is a question; reply with --answer {name} TEXT")
        if not pending[name].question and name in answered:
            raise UsageError(f"{name} is a call, not a question; use --approve or --deny")
    return decisions
