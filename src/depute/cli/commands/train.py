"""Train a model on its own good runs."""

import argparse
import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, fields
from functools import partial
from pathlib import Path

from depute.agents.python_files import load_python
from depute.agents.settings import flag_of
from depute.cli.batches import finish
from depute.cli.commands.compare import aligned
from depute.cli.commands.eval import (
    add_dataset_flags,
    dataset_from,
    scorer_from,
    total_from,
)
from depute.cli.flags import add_shared_flags, count, whole
from depute.cli.learning import progress_line, score_line
from depute.cli.main import UNFINISHED
from depute.cli.output import counted, note, reserved_stdout
from depute.cli.setup import Setup
from depute.core.errors import UsageError
from depute.learning.examples import left_out
from depute.training import Command, LoRA, Progress, Trainer, Training, export, train
from depute.training.exporting import holds_runs
from depute.training.record import Round
from depute.training.selection import PER_TASK
from depute.training.trainers import Function

_TOO_FEW_FOR_OPENAI = 10
_FOR_RUNS = ("dataset", "out", "export_only", "test", "column", "per_task", "allow_gaia", "json")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_dataset_flags(parser)
    add = parser.add_argument_group("the training (the limits below are per attempt)").add_argument
    number = partial(add, type=count, metavar="N")
    add("--out", required=True, metavar="DIR", help="for every round; use it again to resume")
    number("--rounds", default=1, help="the most rounds (default: 1)")
    number(
        "--patience", default=1, help="stop after so many rounds without a new best (default: 1)"
    )
    add(
        "--test", metavar="DATASET", help="tasks to measure on (default: a seeded share of DATASET)"
    )
    add("--test-share", type=float, default=0.2, metavar="X", help="that share (default: 0.2)")
    add(
        "--split-seed",
        type=int,
        default=0,
        metavar="SEED",
        help="the seed for that split (default: 0)",
    )
    number("--samples", default=1, help="attempts at a task, for each number of hints (default: 1)")
    add(
        "--sample-temperature",
        type=float,
        metavar="X",
        help="the temperature of those attempts; the test does not use it",
    )
    add(
        "--max-hints",
        type=whole,
        metavar="N",
        help="the most of a task's steps to give as hints (default: all that are safe)",
    )
    number(
        "--per-task", default=PER_TASK, help=f"the most examples of one task (default: {PER_TASK})"
    )
    add("--starter", metavar="FILE", help="examples to train on first, in the chat format")
    add("--allow-gaia", action="store_true", help="train on GAIA's validation set all the same")
    add("--json", action="store_true", help="print the record as one object")

    group = parser.add_argument_group("the trainer (a local LoRA adapter, unless one is named)")
    add = group.add_mutually_exclusive_group().add_argument
    add(
        "--export-only",
        action="store_true",
        help="stop once DIR/round-1/train.jsonl is written; DATASET may then be a run, "
        "an evaluation or a folder of them",
    )
    add("--trainer", metavar="FILE.py:NAME", help="a function from the file to a model's spec")
    add(
        "--trainer-command",
        metavar="COMMAND",
        help="a program that gets {file}, and prints a model's spec",
    )
    add, usual = group.add_argument, LoRA()
    add(
        "--epochs",
        type=count,
        metavar="N",
        help=f"passes over the examples (default: {usual.epochs})",
    )
    add(
        "--learning-rate",
        type=float,
        metavar="X",
        help=f"the peak learning rate (default: {usual.learning_rate})",
    )
    add("--rank", type=count, metavar="N", help=f"the adapter's rank (default: {usual.rank})")
    add("--batch", type=count, metavar="N", help=f"examples in one step (default: {usual.batch})")
    add(
        "--longest",
        type=count,
        metavar="N",
        help=f"the most tokens in an example (default: {usual.longest})",
    )
    add_shared_flags(parser)


def main(args: argparse.Namespace) -> int:
    with reserved_stdout() as out:
        if holds_runs(args.dataset):
            print(_export(args), file=out)
            return 0
        if args.export_only:
            _warn_of(args, [field.name for field in fields(LoRA) if field.name != "seed"])
        if not (training := finish(partial(_train, args), progress_line)):
            return UNFINISHED
        if args.json:
            print(json.dumps(training.to_dict(), indent=2), file=out)
        elif args.export_only:
            print(Path(args.out, training.rounds[0].file or ""), file=out)
        else:
            print(aligned(list(_summary(training))), file=out)
    if args.export_only:
        first = training.rounds[0]
        note(f"solved {_solved(first, training)}")
        _describe_file(first.examples or 0, first.dropped)
    note(f"everything is in {args.out}; `depute serve --runs {args.out}` shows it")
    return 0


def _export(args: argparse.Namespace) -> str:
    if not args.export_only:
        raise UsageError(f"{args.dataset} holds runs, not tasks; add --export-only to export them")
    _warn_of(args, [name for name in vars(args) if name not in _FOR_RUNS])
    done = export(
        args.dataset,
        out=Path(args.out, "round-1"),
        test=dataset_from(args, args.test) if args.test else (),
        per_task=args.per_task,
        allow_gaia=args.allow_gaia,
    )
    _describe_file(done.examples, done.dropped)
    return json.dumps(asdict(done), default=str) if args.json else str(done.file)


def _warn_of(args: argparse.Namespace, unused: list[str]) -> None:
    add_arguments(parser := argparse.ArgumentParser())
    usual = vars(parser.parse_args(["DATASET", "--out", "DIR"]))
    if given := [flag_of(n) for n in usual if n in unused and getattr(args, n) != usual[n]]:
        note(f"warning: this export makes no use of {', '.join(given)}")


async def _train(args: argparse.Namespace, show: Callable[[Progress], None]) -> Training:
    return await train(
        Setup.from_args(args),
        dataset_from(args),
        out=args.out,
        scorer=scorer_from(args),
        answer_format=args.answer_format,
        trainer=_trainer(args),
        export_only=args.export_only,
        test=dataset_from(args, args.test) if args.test else None,
        test_share=args.test_share,
        split_seed=args.split_seed,
        rounds=args.rounds,
        patience=args.patience,
        samples=args.samples,
        sample_temperature=args.sample_temperature,
        max_hints=args.max_hints,
        per_task=args.per_task,
        starter=args.starter,
        allow_gaia=args.allow_gaia,
        parallel=args.parallel,
        total=total_from(args),
        dask=args.dask,
        on_progress=show,
    )


def _trainer(args: argparse.Namespace) -> Trainer | Function:
    given = {f.name: v for f in fields(LoRA) if (v := getattr(args, f.name)) is not None}
    if args.trainer is None and args.trainer_command is None:
        return LoRA(**given)
    if unused := [name for name in given if name != "seed"]:
        raise UsageError(f"--{unused[0].replace('_', '-')} is for the local trainer alone")
    if args.trainer is None:
        return Command(args.trainer_command)
    file, _, name = args.trainer.rpartition(":")
    if not file.endswith(".py"):
        raise UsageError("--trainer takes FILE.py:NAME; for a program, use --trainer-command")
    found = getattr(load_python(Path(file).expanduser().absolute()), name, None)
    if not (isinstance(found, Trainer) or callable(found)):
        raise UsageError(f"{file} has no function {name}; write `def {name}(file) -> str`")
    return found


def _summary(training: Training) -> Iterator[tuple[str, str]]:
    if training.baseline:
        before = "after the starter examples" if training.starter else "before training"
        yield before, score_line(training.baseline)
    for each in training.rounds:
        if each.test:
            yield f"round {each.number}", score_line(each.test)
            yield "  solved", _solved(each, training)
            loss = f", loss {each.losses[0]:.3f} to {each.losses[-1]:.3f}" if each.losses else ""
            yield "  trained on", f"{counted(each.examples or 0, 'example')}{loss}"
            yield "  model", each.model or ""
    which = f"round {training.best}" if training.best else "no round beat it"
    yield "best model", f"{training.best_model} ({which})"


def _solved(each: Round, training: Training) -> str:
    parts = [f"{level.solved:,} with {counted(level.hints, 'hint')}" for level in each.levels]
    return f"{each.solved:,} of {counted(training.questions, 'task')}: {', '.join(parts)}"


def _describe_file(examples: int, dropped: Mapping[str, int]) -> None:
    note(f"wrote {counted(examples, 'example')}{left_out(dropped)}")
    if examples < _TOO_FEW_FOR_OPENAI:
        note(f"warning: OpenAI takes no file of fewer than {_TOO_FEW_FOR_OPENAI} examples")
