"""Group an evaluation's wrong answers by cause."""

import argparse
import asyncio
import json
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path

from depute.cli.flags import add_shared_flags, count
from depute.cli.output import note, one_line, reserved_stdout
from depute.cli.setup import Setup
from depute.core.messages import Json, as_text
from depute.evals import Cause, Evaluation, Miss, explain
from depute.evals.explaining import confusion
from depute.evals.fields import wrong_values
from depute.runtime import RunOptions

_MOST_PATTERNS = 5
_WIDTH = 60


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
        run = f"      - {one_line(str(folder / attempt.run), 300)}:"
        if wrong := wrong_values(attempt.answer, attempt.expected):
            yield run
            yield from (f"        {one_line(k, 60)}: {_contrast(*v)}" for k, v in wrong.items())
        else:
            yield f"{run} {_contrast(attempt.answer, attempt.expected)}"
        if not _repeats(cause, miss):
            yield f"        {one_line(miss.evidence, 200)}"


def _repeats(cause: Cause, miss: Miss) -> bool:
    """Whether its evidence says only what has been printed."""
    printed = ("", confusion(miss.attempt), *dict(cause.patterns))
    return cause.name == "wrong_fields" or miss.evidence in printed


def _contrast(given: Json, expected: Json) -> str:
    """Both values, from a little before where they differ if they are too long to show whole."""
    texts = [" ".join(as_text(each).split()) for each in (given, expected)]
    same = len(list(takewhile(bool, map(str.__eq__, *texts))))
    if same > _WIDTH // 2 and max(map(len, texts)) > _WIDTH:
        texts = [f"…{text[same - _WIDTH // 4 :]}" for text in texts]
    said, wanted = (f'"{one_line(text, _WIDTH)}"' for text in texts)
    said = "no answer" if given is None else said
    return said if expected is None else f"{said}, expected {wanted}"
