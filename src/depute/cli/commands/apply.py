"""Write a run's changes to the folder that was its workspace."""

import argparse

from depute.agents.trust import is_signed
from depute.cli.files import write_changes
from depute.cli.reopening import add_run_argument
from depute.core.errors import UsageError
from depute.journal.state import load_run


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run_argument(parser)
    parser.add_argument(
        "folder",
        nargs="?",
        metavar="DIR",
        help="the folder to write to (default: the run's --workspace)",
    )


def main(args: argparse.Namespace) -> int:
    run = load_run(args.run)
    if not run.workspace:
        raise UsageError(f"the run {run.id} had no workspace, so it has no changes to apply")
    # A run from elsewhere could name any folder.
    own = run.entry["flags"].get("workspace") if run.entry and is_signed(run.entry) else None
    if not (folder := args.folder or own):
        raise UsageError(
            f"name the folder to write to, as in `depute apply RUN DIR`; the run says that its "
            f"workspace was {run.workspace.folder}"
        )
    write_changes(run.folder, folder)
    return 0
