"""Score an agent on a dataset."""

import argparse
import asyncio
import inspect
import json
import math
import os
from datetime import timedelta
from pathlib import Path
from typing import Any

from depute.agents.python_files import load_python
from depute.cli.batches import progress_bar, until_signal
from depute.cli.commands.compare import aligned
from depute.cli.flags import add_shared_flags, count
from depute.cli.main import UNFINISHED
from depute.cli.output import note, reserved_stdout
from depute.cli.setup import Setup
from depute.core.errors import UsageError
from depute.core.limits import Limits
from depute.documents.reading import load
from depute.documents.text import decode
from depute.evals import (
    Dataset,
    Evaluation,
    Progress,
    Scorer,
    evaluate,
    load_dataset,
    scorers,
)
from depute.evals.datasets import COLUMNS
from depute.evals.evaluating import ServiceFailed
from depute.evals.report import summary_lines
from depute.evals.specs import file_digest


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_dataset_flags(parser)
    add = parser.add_argument_group("the evaluation (the other limits are per task)").add_argument
    add("--out", required=True, metavar="DIR", help="for results and runs; use it again to resume")
    add("--samples", type=count, default=1, metavar="N", help="attempts at each task (default: 1)")
    add(
        "--retry-failed",
        action="store_true",
        help="resume the attempts that failed earlier; with another scorer, score all again",
    )
    add("--json", action="store_true", help="print the summary as one object")
    add_shared_flags(parser)


def add_dataset_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("tasks").add_argument
    add(
        "dataset",
        metavar="DATASET",
        help="a JSON Lines, JSON, CSV, XLSX or Parquet file; a folder of GAIA; "
        "or gaia:validation or gaia:test, to download with your Hugging Face login",
    )
    add(
        "--scorer",
        metavar="NAME",
        help=f"{', '.join(scorers.NAMES)} or FILE.py:FUNCTION "
        "(default: the benchmark's own, else exact)",
    )
    add(
        "--judge-model",
        metavar="SPEC",
        help="the judge's model (default: the one under evaluation)",
    )
    add(
        "--rubric",
        metavar="TEXT",
        help="criteria for the judge, or a .md or .txt file of them; tasks then need no answers",
    )
    add(
        "--answer-format",
        metavar="TEXT",
        help="tells the agent how to answer (default: the scorer's own line)",
    )
    add(
        "--column",
        action="append",
        default=[],
        metavar="FIELD=NAME",
        help=f"the file's name for {', '.join(COLUMNS)}; may be repeated",
    )
    add("--shuffle", type=int, metavar="SEED", help="shuffle the tasks, before --limit")
    add("--limit", type=count, metavar="N", help="only the first N tasks")
    add(
        "--parallel",
        type=count,
        metavar="N",
        help="attempts at once (default: 8; 1 with the embedded model)",
    )
    add("--dask", metavar="ADDRESS", help="a Dask scheduler to run on, or local to start one")
    add(
        "--total-calls",
        type=count,
        metavar="N",
        help="the most model requests, over all tasks and invocations",
    )
    add("--total-tokens", type=count, metavar="N", help="the same for tokens")
    add("--total-cost", type=float, metavar="USD", help="the same for money")
    add("--total-time", type=float, metavar="S", help="stop after so long; run again to resume")


def main(args: argparse.Namespace) -> int:
    outage = ""
    setup = Setup.from_args(args)
    with reserved_stdout() as out:
        scorer = scorer_from(args)
        needs_answers = not scorer or scorer.needs_answer
        dataset = dataset_from(args, require_answers=needs_answers)
        if args.samples > 1 and (setup.greedy or setup.seed is not None):
            note("warning: samples will be alike; give a --temperature above 0, and no --seed")
        if needs_answers and all(task.answer is None for task in dataset):
            note("warning: the dataset has no answers, so the tasks are run and not scored")
        with progress_bar(_line) as show:
            work = evaluate(
                setup,
                dataset,
                out=args.out,
                scorer=scorer,
                answer_format=args.answer_format,
                samples=args.samples,
                parallel=args.parallel,
                total=total_from(args),
                dask=args.dask,
                retry_failed=args.retry_failed,
                on_progress=show,
            )
            try:
                evaluation = asyncio.run(until_signal(work))
            except ServiceFailed as error:
                evaluation, outage = None, str(error)
        summary = (evaluation or Evaluation(args.out)).summary
        text = json.dumps(summary, indent=2) if args.json else aligned(summary_lines(summary))
        print(text, file=out)
    if outage:
        note(outage)
    if summary["unfinished"]:
        how = "with a higher --total limit" if evaluation and not args.total_time else "again"
        note(f"{summary['unfinished']:,} attempts are left; run the same command {how} to resume")
    elif summary["failed"]:
        note("add --retry-failed to retry the failed attempts")
    note(f"results are in {args.out}; `depute serve --runs {args.out}` shows them")
    return UNFINISHED if summary["unfinished"] else 0


def total_from(args: argparse.Namespace) -> Limits:
    return Limits(args.total_calls, args.total_tokens, args.total_cost, args.total_time)


def dataset_from(
    args: argparse.Namespace, source: str | None = None, *, require_answers: bool = True
) -> Dataset:
    """The command's dataset. Another `source` is read whole, with the same column names."""
    if bad := [pair for pair in args.column if not all(pair.partition("="))]:
        raise UsageError(f"--column takes FIELD=NAME, as in question=Prompt, not {bad[0]!r}")
    columns = {field.strip(): name for field, _, name in (p.partition("=") for p in args.column)}
    dataset = load_dataset(source or args.dataset, columns=columns, require_answers=require_answers)
    if source:
        return dataset
    return (dataset if args.shuffle is None else dataset.shuffled(args.shuffle))[: args.limit]


def scorer_from(args: argparse.Namespace) -> Scorer | None:
    """`None` leaves the choice to the dataset."""
    judged = args.judge_model or args.rubric is not None
    if not (name := args.scorer or (judged and "judge")):
        return None
    if name == "judge":
        return scorers.judge(args.judge_model, rubric=args.rubric and _rubric(args.rubric))
    if judged:
        flag = "--judge-model" if args.judge_model else "--rubric"
        raise UsageError(f"{flag} goes with --scorer judge")
    if ".py" not in name:
        return scorers.scorer(name)
    file, _, function = name.rpartition(":")
    if not file.endswith(".py"):
        raise UsageError(f"name the scorer's function too, as in --scorer {name}:score")
    users = _UsersScorer(path := Path(file).expanduser().absolute(), function)
    if not callable(users.function):
        raise UsageError(f"{file} has no function {function}; write `def {function}(task, answer)`")
    return Scorer(f"{function} {file_digest(path)}", users)


def _rubric(given: str) -> str:
    looks_like_file = given.lower().endswith((".md", ".txt")) and "\n" not in given
    if looks_like_file or os.path.isfile(os.path.expanduser(given)):  # noqa: PTH111, PTH113
        return decode(load(Path(given).expanduser()), given)
    return given


class _UsersScorer:
    """A function in a file, which each process loads for itself."""

    def __init__(self, path: Path, name: str) -> None:
        self.function: Any = getattr(load_python(path), name, None)
        self._found_by = (path, name)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self._found_by

    @property
    def __signature__(self) -> inspect.Signature:
        return inspect.signature(self.function)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)


def _line(at: Progress) -> str:
    parts = [
        f"{at.done:,} of {at.total:,}",
        at.score is not None and f"score {at.score:.1%}",
        at.failed and f"{at.failed:,} failed",
        f"${at.cost:,.2f}" if at.cost else f"{at.tokens:,} tokens",
        at.seconds_left and f"{timedelta(seconds=math.ceil(at.seconds_left))} left",
    ]
    return ", ".join(part for part in parts if isinstance(part, str))
