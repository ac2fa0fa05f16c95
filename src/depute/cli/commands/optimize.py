"""Improve an agent's prompts: examples, instructions and tool descriptions."""

import argparse
import inspect
import json
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from depute.cli.batches import finish
from depute.cli.commands.compare import aligned
from depute.cli.commands.eval import add_dataset_flags, dataset_from, scorer_from, total_from
from depute.cli.flags import add_shared_flags, count, given_flags, whole
from depute.cli.learning import progress_line, score_line
from depute.cli.main import UNFINISHED
from depute.cli.output import counted, note, printable, reserved_stdout
from depute.cli.setup import Setup
from depute.core.errors import UsageError
from depute.evals import Dataset
from depute.learning.examples import left_out
from depute.learning.records import Progress
from depute.mapping import MapSpec
from depute.optimization import Candidate, Optimization, optimize
from depute.optimization.record import WORK

_USUAL = {name: each.default for name, each in inspect.signature(optimize).parameters.items()}
_PASSED_ON = (
    *("out", "tune", "validation_share", "test_share", "split_seed", "examples", "choose"),
    *("examples_from", "example_tasks", "max_hints", "embedding_model", "rounds", "batch"),
    *("rewrite_model", "answer_format", "parallel", "dask", "allow_gaia"),
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_dataset_flags(parser)
    add = parser.add_argument_group("the search (the limits below are per attempt)").add_argument
    add("--out", required=True, metavar="DIR", help="for the result; use it again to resume")
    add("--tune", metavar="A,B", help="examples (the default), instructions, or both")
    add("--map", metavar="RUN", help="improve that map; DATASET is its table, corrected")
    add("--trust", action="store_true", help="use the code and files of a map from elsewhere")
    add(
        "--validation",
        metavar="DATASET",
        help="tasks for choosing the best candidate (default: a seeded share of DATASET)",
    )
    add(
        "--validation-share",
        type=float,
        metavar="X",
        help="that share (default: 0.2, at most 100 tasks)",
    )
    add(
        "--test",
        metavar="DATASET",
        help="tasks for the final score (default: a seeded share of DATASET)",
    )
    add(
        "--test-share", type=float, metavar="X", help="that share (default: 0.2, at most 200 tasks)"
    )
    add(
        "--split-seed",
        type=int,
        metavar="SEED",
        help="the seed for splitting and sampling (default: 0)",
    )
    add("--allow-gaia", action="store_true", help="learn from GAIA's validation set all the same")
    add("--json", action="store_true", help="print the record as one object")

    add = parser.add_argument_group("examples").add_argument
    number = partial(add, type=count, metavar="N")
    number("--examples", help="the most examples in one prompt (default: %(default)s)")
    add(
        "--choose",
        choices=("similar", "fixed"),
        help="examples like each task, or one set for all (default: try both)",
    )
    add(
        "--examples-from",
        choices=("labels", "runs"),
        help="the dataset's answers, or right runs (default: runs; labels for a one-step agent)",
    )
    number("--example-tasks", help="training tasks to run for examples (default: %(default)s)")
    add(
        "--max-hints",
        type=whole,
        metavar="N",
        help="the most of a task's steps to give as hints (default: all that are safe)",
    )
    add(
        "--embedding-model",
        metavar="NAME",
        help="a model that judges similarity (default: compare letters)",
    )

    add = parser.add_argument_group("instructions").add_argument
    number = partial(add, type=count, metavar="N")
    number("--rounds", help="the most rewrites (default: %(default)s)")
    number(
        "--batch",
        help="training tasks that each rewrite is made from and tried on (default: %(default)s)",
    )
    add("--rewrite-model", metavar="SPEC", help="the model that rewrites (default: the agent's)")
    parser.set_defaults(**{name: _USUAL[name] for name in _PASSED_ON[1:] if name in _USUAL})
    add_shared_flags(parser)


def main(args: argparse.Namespace) -> int:
    with reserved_stdout() as out:
        if not (record := finish(partial(_optimize, args), progress_line)):
            return UNFINISHED
        lines = [(name, printable(text)) for name, text in _summary(record)]
        print(json.dumps(record.to_dict(), indent=2) if args.json else aligned(lines), file=out)
    if record.kept:
        note(f"use it with --tuned {args.out}")
    note(f"`depute serve --runs {Path(args.out, WORK)}` shows every attempt")
    return 0


async def _optimize(args: argparse.Namespace, show: Callable[[Progress], None]) -> Optimization:
    spec: Any = _map_spec(args) if args.map else Setup.from_args(args)
    scorer = scorer_from(args)

    def read(source: str | None = None) -> Dataset:
        if not args.map:
            return dataset_from(args, source, require_answers=not scorer or scorer.needs_answer)
        tasks: Dataset = spec.map.labelled(source or args.dataset)
        if source:
            return tasks
        return (tasks if args.shuffle is None else tasks.shuffled(args.shuffle))[: args.limit]

    return await optimize(
        spec,
        read(),
        scorer=scorer,
        validation=read(args.validation) if args.validation else None,
        test=read(args.test) if args.test else None,
        total=total_from(args),
        on_progress=show,
        **{name: getattr(args, name) for name in _PASSED_ON},
    )


def _map_spec(args: argparse.Namespace) -> MapSpec:
    if args.column:
        raise UsageError("--column does not go with --map, whose table has the schema's fields")
    return MapSpec.from_run(args.map, trust=args.trust, **given_flags(args), reuse=None)


def _summary(record: Optimization) -> Iterator[tuple[str, str]]:
    for each in record.candidates:
        origin = f" (from {each.parent})" if each.parent else ""
        if each.number:
            yield f"candidate {each.number}", f"{each.note[:200]}{origin}"
        yield "" if each.number else "original", _validated(each)
    if record.levels:
        solved = sum(level.solved for level in record.levels)
        yield "solved for examples", f"{solved:,} of {counted(record.levels[0].questions, 'task')}"
    if record.dropped:
        yield "left out", left_out(record.dropped).partition(": ")[2]
    for each in record.candidates:
        if each.test:
            yield f"test of {each.label}", score_line(each.test, "task")
    if record.kept:
        yield "kept", f"candidate {record.kept}"
    elif record.best:
        yield "kept", f"the original, since candidate {record.best} did worse on the test"
    else:
        yield "kept", "the original, since nothing beat it on the validation tasks"
    spent = record.spent
    cost = f", ${spent['cost']:,.2f}" if spent["cost"] else ""
    yield "spent", f"{counted(int(spent['calls']), 'call')}, {int(spent['tokens']):,} tokens{cost}"


def _validated(candidate: Candidate) -> str:
    if candidate.validation:
        return score_line(candidate.validation, "validation task")
    before, after = candidate.batch or (0, 0)
    return f"no better on its training tasks: {after:.0%}, after {before:.0%}"
