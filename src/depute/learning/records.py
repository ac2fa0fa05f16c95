"""The parts of a training's or an optimisation's record, and how its file is read and locked."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from pydantic import TypeAdapter

from depute.core.errors import UsageError
from depute.core.files import lock_folder
from depute.evals import Evaluation, compare
from depute.evals.folders import writing_to

T = TypeVar("T")


@dataclass
class Point:
    """A score on held-out tasks. `gain` is over the baseline, with its paired 95% interval.

    `failed` counts the attempts that gave no answer, and so scored 0. `p_value` is of a sign
    test on the tasks that changed.
    """

    folder: str
    tasks: int
    score: float
    interval: tuple[float, float] | None = None
    gain: float | None = None
    gain_interval: tuple[float, float] | None = None
    failed: int = 0
    p_value: float | None = None


@dataclass
class Level:
    """A round's attempts with one number of hints, and how many questions they solved."""

    hints: int
    folder: str
    questions: int
    attempts: int
    solved: int
    examples: int = 0


@dataclass(frozen=True, slots=True)
class Progress:
    """How far a stage has come, in attempts or in steps of the optimiser.

    Attributes:
        stage: What is being done, for a person.
        done, total: How many are finished, and planned.
        score: While attempting tasks, the mean so far.
        loss: While fine-tuning, the latest.
    """

    stage: str
    done: int = 0
    total: int = 0
    score: float | None = None
    loss: float | None = None


def point_of(folder: Path, name: str, baseline: Point | None) -> Point:
    """The score of the finished evaluation `name` in `folder`."""
    tested = Evaluation(folder / name)
    summary = tested.summary
    point = Point(name, summary["tasks"], tested.score or 0.0, tuple(summary["interval"]))
    point.failed = summary["failed"]
    if baseline:
        change = compare(folder / baseline.folder, tested)
        point.gain, point.gain_interval = change.difference, (change.low, change.high)
        point.p_value = change.p_value
    return point


def read_record(path: Path, kind: type[T], newest: int, missing: str) -> T:
    """The record in a JSON file of format `newest` or older."""
    try:
        fields = json.loads(path.read_bytes())
        if fields["format"] > newest:
            raise UsageError(f"{path} is in a newer format; upgrade Depute to open it")
        return TypeAdapter(kind).validate_python(fields)
    except OSError:
        raise UsageError(f"{missing}; give a folder that --out named") from None
    except (ValueError, LookupError, TypeError):
        raise UsageError(f"{path} is damaged; restore it from a copy") from None


@contextmanager
def locked(folder: Path, work: str) -> Iterator[None]:
    """Make the folder of that `work`, such as `training`, and be its one writer."""
    running = UsageError(f"the {work} in {folder} is running; wait for it to end")
    with writing_to(folder):
        lock = lock_folder(make_folder(folder), running)
    try:
        yield
    finally:
        lock.release()


def make_folder(folder: Path) -> Path:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(f"cannot make the folder {folder}: {error.strerror}") from error
    return folder
