"""Read a ReDel save as a run."""

import argparse
import json

from depute.cli.output import note, one_line, printable
from depute.core.events import Notice
from depute.journal.reader import read_events
from depute.journal.redel.saves import import_save
from depute.journal.result import result_of
from depute.journal.state import RunState


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("save", metavar="DIR", help="a folder with ReDel's events.jsonl")
    parser.add_argument(
        "--run-dir", metavar="DIR", help="where to put the run (default: a new folder)"
    )
    parser.add_argument("--json", action="store_true", help="print the run as one JSON object")


def main(args: argparse.Namespace) -> int:
    folder = import_save(args.save, args.run_dir)
    events = read_events(folder)
    result = result_of(RunState(folder, events))
    for event in events:
        if isinstance(event, Notice):
            note(one_line(event.text, 400))
    note(f"Imported: {result.status}; agents: {result.agents}; model calls: {result.model_calls}")
    print(json.dumps(result.to_dict()) if args.json else printable(str(folder)))
    return 0
