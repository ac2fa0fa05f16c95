"""Run a task."""

import argparse
import sys

from depute.cli.files import allow_file_flags
from depute.cli.flags import add_shared_flags
from depute.cli.output import reserved_stdout
from depute.cli.report import add_json_flag
from depute.cli.running import Watcher
from depute.cli.setup import Setup
from depute.runtime import as_task, run, title_of


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("task", metavar="TASK", help="what to do; - reads it from standard input")
    parser.add_argument("--run-dir", metavar="DIR", help="the run's folder (default: a new one)")
    parser.add_argument(
        "--title", default="", help="the run's title (default: the start of the task)"
    )
    add_json_flag(parser)
    allow_file_flags(parser)
    add_shared_flags(parser)


def main(args: argparse.Namespace) -> int:
    asked = as_task(_piped_text() if args.task == "-" else args.task)
    setup, watcher = Setup.from_args(args), Watcher()
    with reserved_stdout() as out:
        options = watcher.attached_to(setup.options())
        task, title = setup.task(asked.content), args.title or title_of(asked)
        started = run(setup.build(), task, run_dir=args.run_dir, title=title, **options)
        return watcher.see_through(started, setup, out, as_json=args.json)


def _piped_text() -> str:
    from depute.documents.text import decode

    return decode(sys.stdin.buffer.read(), "standard input").strip()
