"""Print how a run ended: the result on standard output, the rest on standard error."""

import argparse
import json
import math
import shlex
from dataclasses import replace
from typing import TextIO

from depute.cli.main import FAILED, UNFINISHED
from depute.cli.output import note, one_line, printable
from depute.cli.progress import address, totals, wish_of
from depute.core.errors import OUTAGES, ErrorKind
from depute.core.events import ROOT
from depute.core.messages import Json, as_text
from depute.journal.result import Result
from depute.journal.state import load_run

_MOST_LISTED = 5
_FLAGS: dict[str, str] = {
    ErrorKind.OUTPUT_LIMIT: "--max-output N",
    ErrorKind.STEP_LIMIT: "--max-steps N",
    ErrorKind.TIME_LIMIT: "--timeout S",
}


def add_json_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the result as one JSON object")


def report(result: Result, out: TextIO, *, as_json: bool, resumable: bool = True) -> int:
    """Print it all, and return the exit code."""
    print_result(result, out, as_json=as_json)
    if not as_json:
        _name_sources(result)
    explain(result)
    note(f"{result.status}: {totals(result, result.seconds)}; run {address_of(result)}")
    if resumable:
        advise(result)
    return exit_code(result)


def exit_code(result: Result) -> int:
    return {"completed": 0, "failed": FAILED}.get(result.status, UNFINISHED)


def print_result(result: Result, out: TextIO, *, as_json: bool) -> None:
    if as_json:
        print(json.dumps(as_object(result)), file=out, flush=True)
    elif result.answer is not None:
        answer = as_text(result.answer)
        print(printable(answer) if out.isatty() else answer, file=out, flush=True)


def _item_ids(result: Result) -> dict[str, str | int]:
    """For a map, the item of each agent that failed or has a warning."""
    paths = [each.agent for each in result.failures] + [each.agent for each in result.warnings]
    if not (result.speaker == "map" and paths):
        return {}
    from depute.mapping.records import item_ids

    return item_ids(load_run(result.run_dir), paths)


def as_object(result: Result) -> dict[str, Json]:
    """What `--json` prints. A map's failures and warnings also have the id of their `item`."""
    shown, ids = result.to_dict(), _item_ids(result)
    for each in (*shown["failures"], *shown["warnings"]):
        if each["agent"] in ids:
            each["item"] = ids[each["agent"]]
    return shown


def with_item_names(result: Result, *, paths: bool = False) -> Result:
    """The result for a person to read, who knows a map's items by their ids.

    Args:
        paths: Whether an item's own agent keeps its path too, as its sub-agents always do.
    """
    if not (ids := _item_ids(result)):
        return result

    def name(path: str) -> str:
        if path not in ids:
            return path
        item = f"item {one_line(str(ids[path]), 200)}"
        return f"{item} ({path})" if paths or path.count("/") > 1 else item

    first, space, rest = result.error.partition(" ")
    failures = (replace(each, agent=name(each.agent)) for each in result.failures)
    return replace(
        result,
        error=name(first) + space + rest,
        failures=list(dict.fromkeys(failures)),  # the parts of one item may all fail alike
        warnings=[replace(each, agent=name(each.agent)) for each in result.warnings],
    )


def address_of(result: Result) -> str:
    return address(result.run, result.run_dir)


def explain(result: Result) -> None:
    """Say what went wrong, each cause once, and what a paused run waits for."""
    result = with_item_names(result)
    if result.status in ("failed", "limited", "interrupted") and result.error:
        note(f"{'error' if result.status == 'failed' else 'stopped'}: {result.error}")
    lost = [f for f in result.failures if f.agent != ROOT and f.error != result.error]
    for failure in lost[:_MOST_LISTED]:
        note(f"{failure.agent} did not finish: {one_line(failure.error, 300)}")
    if len(lost) > _MOST_LISTED:
        note(f"and {len(lost) - _MOST_LISTED:,} more, which `depute show` lists")
    for warning in result.warnings[:_MOST_LISTED]:
        note(f"warning: {warning.agent}: {one_line(warning.text, 500)}")
    if len(result.warnings) > _MOST_LISTED:
        note(f"and {len(result.warnings) - _MOST_LISTED:,} more warnings; see `depute show`")
    for request in result.approvals:
        note(f"pending {request.id} {wish_of(request)}")


def advise(result: Result) -> None:
    resume = f"depute resume {address_of(result)}"
    if not result.agents:  # it never began, so there is nothing to resume
        return
    if result.status == "paused":
        request = result.approvals[0]
        name = shlex.quote(request.id)
        reply = f"--answer {name} TEXT" if request.question else f"--approve {name} (or --deny)"
        note(f"To resume: {resume} {reply}")
    elif result.status == "limited":
        note(f"To resume, raise the limit: {resume} {_flag_for(result)}")
    elif result.status in ("cancelled", "interrupted") or (
        result.status == "failed" and result.error_kind in OUTAGES
    ):
        note(f"To resume: {resume}")
    elif result.status == "partial" and result.failures:
        note(f"To run what failed again: {resume} --retry-failed")


def _flag_for(result: Result) -> str:
    """The flag that raises the limit at which a run stopped."""
    if flag := _FLAGS.get(result.error_kind):
        return flag
    limits = load_run(result.run_dir).limits
    budgets = [
        (result.usage.cost, limits.cost, "--max-cost USD"),
        (result.usage.tokens, limits.tokens, "--max-tokens N"),
        (result.model_calls, limits.calls or math.inf, "--max-calls N"),
    ]
    shares = {flag: spent / most for spent, most, flag in budgets if most}
    return max(shares, key=shares.__getitem__)


def _name_sources(result: Result) -> None:
    """Each marker of the answer with its quote; for an answer with none, the sources alone."""
    answer = as_text(result.answer)
    names = [f"{c.source} ({one_line(c.title, 80)})".removesuffix(" ()") for c in result.citations]
    if result.claims and "[1]" in answer:
        for number, (name, citation) in enumerate(zip(names, result.citations, strict=True), 1):
            if f"\n[{number}] " not in answer:  # a report has its own list
                note(f'[{number}] {name}: "{one_line(citation.quote, 200)}"')
        return
    sources = list(
        {c.source: name for c, name in zip(result.citations, names, strict=True)}.values()
    )
    for source in sources[:_MOST_LISTED]:
        note(f"source: {source}")
    if len(sources) > _MOST_LISTED:
        note(f"and {len(sources) - _MOST_LISTED:,} more sources, which --json lists")
