"""Group an evaluation's wrong answers by cause."""

import argparse
import asyncio
import json
from collections.abc import Iterator
from pathlib import Path

from depute.cli.flags import add_shared_flags, count
from depute.cli.output import note, one_line, reserved_stdout
from depute.cli.setup import Setup
from depute.core.messages import as_text
from depute.evals import Cause, Evaluation, explain
from depute.runtime import RunOptions

_MOST_PATTERNS = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("evaluation", metavar="EVALUATION", help="the folder that `depute eval --out` named")
    add(
        "--examples",
        type=count,
        default=3,
        metavar="N",
        help="runs shown for each cause (default: 3)",
    )
    add("--json", action="store_true", help="print one object, with every wrong attempt")
    add_shared_flags(parser)
    parser.epilog = (
        "No model is asked without --model, which labels the cases that no rule explains."
    )


def main(args: argparse.Namespace) -> int:
    evaluation = Evaluation(args.evaluation)
    options = (Setup.from_args(args).options() | {"entry": None}) if args.model else RunOptions()
    with reserved_stdout() as out:
        found = asyncio.run(explain(evaluation, **options))
        if args.json:
            print(json.dumps(found.to_dict(), indent=2), file=out)
            return 0
        print(f"{found.misses:,} of {found.scored:,} scored attempts are not right.", file=out)
        for cause in found.causes:
            print("", *_lines(cause, evaluation.folder, args.examples), sep="\n", file=out)
    if not args.model and any(cause.name in ("misread", "other") for cause in found.causes):
        note("add --model SPEC to have a model label those for which code found no fault")
    return 0


def _lines(cause: Cause, folder: Path, examples: int) -> Iterator[str]:
    marked = " (model-labelled)" if cause.model_labelled else ""
    yield f"{len(cause.misses):>4,}  {cause.title}{marked}"
    if cause.share_of_right:
        yield f"      This is also true of {cause.share_of_right:.0%} of the right attempts."
    if cause.advice:
        yield f"      {cause.advice}"
    for text, times in cause.patterns[:_MOST_PATTERNS]:
        yield f"      {times:,} × {one_line(text, 160)}"
    for miss in cause.misses[:examples]:
        attempt = miss.attempt
        given = "no answer" if attempt.answer is None else _quoted(attempt.answer)
        expected = "" if attempt.expected is None else f", expected {_quoted(attempt.expected)}"
        yield f"      - {one_line(str(folder / attempt.run), 300)}: {given}{expected}"
        if miss.evidence and miss.evidence not in dict(cause.patterns):
            yield f"        {one_line(miss.evidence, 200)}"


def _quoted(value: object) -> str:
    return f'"{one_line(as_text(value), 60)}"'
