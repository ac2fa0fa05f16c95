"""List runs."""

import argparse
import json
import time

from depute.cli.flags import count
from depute.cli.output import note, one_line
from depute.core.messages import Json
from depute.journal.folders import runs_folder
from depute.journal.listing import RunSummary, list_runs

_HEADINGS = ["RUN", "STARTED", "STATUS", "AGENTS", "CALLS", "TOKENS", "TITLE"]
_NUMBERS = range(3, 6)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--runs", metavar="DIR", help="where to look (default: under $DEPUTE_HOME)")
    parser.add_argument("-n", type=count, metavar="N", help="only the newest N")
    parser.add_argument("--json", action="store_true", help="print a JSON list")


def main(args: argparse.Namespace) -> int:
    runs = list_runs(args.runs)[: args.n]
    if args.json:
        print(json.dumps([_as_json(run) for run in runs]))
    elif not runs:
        elsewhere = "" if args.runs else " For those begun with --run-dir, try `--runs .`"
        note(f"There are no runs in {args.runs or runs_folder()}.{elsewhere}")
    else:
        home = runs_folder().resolve()
        rows = [_HEADINGS, *(_row(run, run.folder == home / run.id) for run in runs)]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        for row in rows:
            cells = (
                cell.rjust(width) if at in _NUMBERS else cell.ljust(width)
                for at, (cell, width) in enumerate(zip(row, widths, strict=True))
            )
            print("  ".join(cells).rstrip())
    return 0


def _row(run: RunSummary, found_by_id: bool) -> list[str]:
    numbers = (run.agents, run.model_calls, run.usage.tokens)
    return [
        one_line(run.id if found_by_id else str(run.folder), 4096),
        time.strftime("%Y-%m-%d %H:%M", time.localtime(run.started_at)),
        run.status,
        *(f"{number:,}" for number in numbers),
        one_line(f"{'(fork) ' if run.origin else ''}{run.title or run.error}", 60),
    ]


def _as_json(run: RunSummary) -> dict[str, Json]:
    usage = run.usage
    return {
        "run": run.id,
        "run_dir": str(run.folder),
        "title": run.title,
        "status": run.status,
        "error": run.error,
        "started_at": run.started_at,
        "seconds": round(run.seconds, 3),
        "agents": run.agents,
        "model_calls": run.model_calls,
        "tokens": {"input": usage.input, "output": usage.output},
        "cost": usage.cost,
    }
