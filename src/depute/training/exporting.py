"""Write the examples of runs and evaluations that exist already."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from depute.core.errors import UsageError
from depute.evals import Evaluation, Task
from depute.evals.datasets import as_dataset
from depute.evals.folders import is_evaluation
from depute.journal.folders import JOURNAL, StrPath, find_run
from depute.journal.state import load_run
from depute.training import splits
from depute.training.chat_format import EXAMPLES, SOURCES, write_examples
from depute.training.examples import Example, examples_of
from depute.training.record import RECORD, load_training, make_folder
from depute.training.selection import PER_TASK, KeptApart, right_examples, select
from depute.training.words import words


@dataclass(frozen=True, slots=True)
class Exported:
    """A training file. `dropped` counts what was left out of it, by the reason."""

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
            answer, which nothing judges.
        test: Tasks whose questions no example may hold.
    """
    found = list(dict.fromkeys(each for source in sources for each in _folders(source)))
    if not allow_gaia and any(map(_is_of_gaia, found)):
        raise UsageError(splits.GAIA)
    if ((folder := Path(out).expanduser().absolute()).parent / RECORD).exists():
        raise UsageError(f"{folder} belongs to a training; choose another folder")
    apart = KeptApart(words(task.question) for task in as_dataset(test))
    dropped = Counter[str]()
    examples = [example for each in found for example in _examples(each, dropped)]
    chosen = select(examples, per_task, apart, dropped)
    write_examples(chosen, make_folder(folder) / EXAMPLES, folder / SOURCES)
    return Exported(folder / EXAMPLES, len(chosen), dict(dropped))


def holds_runs(source: StrPath) -> bool:
    try:
        return bool(_folders(source))
    except (UsageError, OSError):
        return False


def _folders(source: StrPath) -> list[Path]:
    folder = Path(source).expanduser()
    return (list(_search(folder.resolve())) if folder.is_dir() else []) or [find_run(source)]


def _search(folder: Path) -> Iterator[Path]:
    if (folder / RECORD).is_file():  # its tests stay apart
        rounds = load_training(folder).rounds
        yield from (folder / level.folder for each in rounds for level in each.levels)
    elif is_evaluation(folder) or (folder / JOURNAL).is_file():
        yield folder
    else:
        for child in sorted(folder.iterdir()):
            if child.is_dir() and not child.is_symlink():
                yield from _search(child)


def _is_of_gaia(folder: Path) -> bool:
    """Whether it is an evaluation on GAIA's rows with answers, or one of its runs."""
    evaluations = map(Evaluation, filter(is_evaluation, (folder, folder.parent.parent)))
    return any(each.manifest["kind"] == "gaia" and each.score is not None for each in evaluations)


def _examples(folder: Path, dropped: Counter[str]) -> Iterator[Example]:
    if is_evaluation(folder):
        yield from right_examples(Evaluation(folder), dropped)
    elif (run := load_run(folder)).status in ("completed", "partial"):
        yield from examples_of(run, run.id, dropped)
    else:
        dropped["unfinished run"] += 1
