"""Write the examples of runs and evaluations that exist already."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from depute.core.errors import UsageError
from depute.evals import Evaluation, Task
from depute.evals.datasets import as_dataset
from depute.evals.folders import RUNS, is_evaluation
from depute.journal.folders import StrPath, find_run
from depute.journal.state import RunState, load_run
from depute.journal.store import RunStore
from depute.learning import splits
from depute.learning.examples import examples_of, left_out, right_runs
from depute.learning.records import make_folder
from depute.learning.splits import KeptApart
from depute.learning.words import words
from depute.training.chat_format import EXAMPLES, SOURCES, write_examples
from depute.training.record import RECORD, load_training
from depute.training.selection import PER_TASK, select


@dataclass(frozen=True, slots=True)
class Exported:
    """A training file. `dropped` counts what was left out of it, by the reason.

    Attributes:
        file: Its path.
        examples: How many it has.
    """

    file: Path
    examples: int
    dropped: dict[str, int]


def export(
    *sources: StrPath,
    out: StrPath,
    test: Sequence[Task] | StrPath = (),
    per_task: int = PER_TASK,
    allow_gaia: bool = False,
) -> Exported:
    """Write `train.jsonl` and `sources.jsonl` in the folder `out`.

    Args:
        sources: Runs, by folder or id; evaluations; trainings; or folders that hold any of these.
            Of an evaluation the right attempts count. A run on its own counts if it has an
            answer, which nothing judges. A training's tests never count.
        test: Tasks whose questions no example may hold.

    Raises:
        UsageError: If there is no example, and then nothing is written.
    """
    found = list(dict.fromkeys(each for source in sources for each in _folders(source)))
    if not allow_gaia and any(map(_is_of_gaia, found)):
        raise UsageError(splits.GAIA)
    if ((folder := Path(out).expanduser().absolute()).parent / RECORD).exists():
        raise UsageError(f"{folder} belongs to a training; choose another folder")
    if (folder / EXAMPLES).exists() and not (folder / SOURCES).exists():
        raise UsageError(f"{folder} holds a {EXAMPLES} of its own; choose another folder")
    apart = KeptApart(words(task.question) for task in as_dataset(test))
    examples, questions, dropped = [], {}, Counter[str]()
    for run, task in (pair for each in found for pair in _runs(each, dropped)):
        examples += examples_of(run, task, dropped)
        questions[str(run.folder)] = run.root.task if run.root else task  # datasets share ids
    chosen = select(examples, per_task, apart, dropped, lambda source: questions[source.run])
    if not chosen:
        why = "no reply of a model led to an answer" if questions else "no attempt is right"
        raise UsageError(f"there is no example to export{left_out(dropped) or f'; {why}'}")
    write_examples(chosen, make_folder(folder) / EXAMPLES, folder / SOURCES)
    return Exported(folder / EXAMPLES, len(chosen), dict(dropped))


def holds_runs(source: StrPath) -> bool:
    try:
        return bool(_folders(source))
    except (UsageError, OSError):
        return False


def _folders(source: StrPath) -> list[Path]:
    folder = Path(source).expanduser()
    return (list(_search(folder.resolve())) if folder.is_dir() else []) or [
        find_run(source).resolve()
    ]


def _search(folder: Path) -> Iterator[Path]:
    if (folder / RECORD).is_file():  # its tests stay apart
        rounds = load_training(folder).rounds
        yield from (folder / level.folder for each in rounds for level in each.levels)
    elif is_evaluation(folder) or RunStore(folder).exists():
        yield folder
    elif folder.name == RUNS and is_evaluation(folder.parent):
        yield folder.parent
    else:
        for child in sorted(folder.iterdir()):
            if child.is_dir() and not child.is_symlink():
                yield from _search(child)


def _evaluation_of(folder: Path) -> Evaluation | None:
    """The evaluation that it is, or is a run of."""
    home = folder.parent.parent if folder.parent.name == RUNS else folder
    return next((Evaluation(each) for each in (folder, home) if is_evaluation(each)), None)


def _is_of_gaia(folder: Path) -> bool:
    """Whether it is of GAIA's rows with answers."""
    found = _evaluation_of(folder)
    return bool(found and found.manifest["kind"] == "gaia" and found.score is not None)


def _is_a_test(evaluation: Path) -> bool:
    training = {"baseline": evaluation.parent, "test": evaluation.parent.parent}.get(
        evaluation.name
    )
    return bool(training and (training / RECORD).is_file())


def _runs(folder: Path, dropped: Counter[str]) -> Iterator[tuple[RunState, str]]:
    """Those to learn from, each with its task's id."""
    if evaluation := _evaluation_of(folder):
        if _is_a_test(evaluation.folder):
            dropped["a training's test"] += 1
        else:
            yield from right_runs(
                evaluation, "" if is_evaluation(folder) else f"{RUNS}/{folder.name}"
            )
    elif (run := load_run(folder)).status in ("completed", "partial"):
        yield run, run.id
    else:
        dropped["unfinished run"] += 1
