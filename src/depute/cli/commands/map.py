"""Run a task on each row of a dataset or file of a folder, and write a table of the answers."""

import argparse
import asyncio
import json
from dataclasses import replace
from typing import TextIO

from depute.cli.files import allow_file_flags
from depute.cli.flags import add_map_flags, add_shared_flags, count
from depute.cli.main import FAILED
from depute.cli.map_setup import MapSetup
from depute.cli.output import counted, note, printable, reserved_stdout
from depute.cli.progress import totals
from depute.cli.progress_bar import duration
from depute.cli.report import add_json_flag, address_of, explain
from depute.cli.running import Watcher
from depute.core.errors import UsageError
from depute.core.messages import as_text
from depute.mapping import Estimate
from depute.runtime import as_task, title_of


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("items", metavar="ITEMS", help="a folder, or a CSV, XLSX, JSON, JSONL, Parquet or TXT file")
    add("task", metavar="TASK", help="what to do with each item")
    add(
        "--schema",
        metavar="SCHEMA",
        help="FILE.py:NAME or a JSON Schema file (default: plain text answers)",
    )
    add("--out", metavar="FILE", help="the .csv, .jsonl or .xlsx file to write")
    add(
        "--columns",
        action="append",
        metavar="A,B",
        help="the columns that the model sees (default: all but the id)",
    )
    add(
        "--id-column",
        metavar="NAME",
        help="the column that names a row (default: id, or its number)",
    )
    add("--quote", action="append", metavar="A,B", help="fields whose evidence must be in the item")
    add("--with-quotes", action="store_true", help="write that evidence and its line too")
    add("--reuse", metavar="RUN", help="keep that run's answers for items that have not changed")
    add(
        "--dry-run",
        nargs="?",
        const=3,
        type=count,
        metavar="N",
        help="run N items (default: 3), write nothing, and estimate calls, tokens, money and time",
    )
    add("--run-dir", metavar="DIR", help="the run's folder (default: a new one)")
    add("--title", default="", help="the run's title (default: the start of the task)")
    add_map_flags(parser)
    add_json_flag(parser)
    allow_file_flags(parser)
    add_shared_flags(parser)


def main(args: argparse.Namespace) -> int:
    if not (args.out or args.dry_run):
        raise UsageError("say where the answers go, with --out FILE.csv, .jsonl or .xlsx")
    if not args.items:
        raise UsageError("a path is empty; is a shell variable unset?")
    if args.no_wait and not args.batch:
        raise UsageError("--no-wait goes with --batch")
    asked = as_task(args.task)
    setup = replace(
        MapSetup.from_args(args),
        items=args.items,
        prompt=asked.content,
        schema=args.schema,
        out=args.out,
        columns=_names(args.columns),
        id_column=args.id_column,
        quoted=_names(args.quote),
        with_quotes=args.with_quotes,
        reuse=args.reuse,
        batch=bool(args.batch),
        dask=args.dask,
    )
    watcher = Watcher()
    with reserved_stdout() as out:
        if args.dry_run:
            # It takes no --run-dir, so that the same command without --dry-run finds that free.
            estimate = asyncio.run(setup.map.dry_run(args.dry_run, **setup.options()))
            return _report_estimate(estimate, setup, out, as_json=args.json)
        options = watcher.attached_to(setup.options())
        options["wait_for_batches"] = not args.no_wait
        title = args.title or title_of(asked)
        started = setup.map.run(run_dir=args.run_dir, title=title, **options)
        return watcher.see_through(started, setup, out, as_json=args.json)


def _names(given: list[str] | None) -> list[str]:
    return [name.strip() for each in given or () for name in each.split(",") if name.strip()]


def _report_estimate(estimate: Estimate, setup: MapSetup, out: TextIO, *, as_json: bool) -> int:
    trial = estimate.trial
    explain(trial)
    note(f"tried {counted(len(estimate.rows), 'item')}: {totals(trial, trial.seconds)}")
    if not any(row.status == "completed" for row in estimate.rows):
        note("no item got an answer, so there is no estimate")
        return FAILED
    rows = [{"id": r.id, **r.fields, "status": r.status, "error": r.error} for r in estimate.rows]
    tokens = estimate.input_tokens + estimate.output_tokens
    if as_json:
        names = ("items", "calls", "input_tokens", "output_tokens", "cost", "seconds")
        figures = {name: getattr(estimate, name) for name in names}
        print(json.dumps(figures | {"rows": rows, "run": trial.run}), file=out)
    else:
        cost = "no known price" if estimate.cost is None else f"${estimate.cost:,.4f}"
        time = "up to 24 h for each round" if setup.batch else duration(estimate.seconds)
        print(*(printable(as_text(row)) for row in rows), sep="\n", file=out)
        print(
            f"estimate for {counted(estimate.items, 'item')}: {counted(estimate.calls, 'call')}, "
            f"{counted(tokens, 'token')}, {cost}, {time}",
            file=out,
        )
    needs = {
        "--max-calls": (setup.max_calls, estimate.calls),
        "--max-tokens": (setup.max_tokens, tokens),
        "--max-cost": (setup.max_cost, estimate.cost),
        "--timeout": (setup.timeout, estimate.seconds),
    }
    for flag, (limit, needed) in needs.items():
        if limit and needed and limit < needed:
            note(f"warning: {flag} {limit:g} is below that estimate")
    note(f"To keep these answers, add --reuse {address_of(trial)}")
    return 0
