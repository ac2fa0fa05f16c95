"""A training's folder, and `training.json`, which says how far it has come."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal

from depute.core.errors import UsageError
from depute.core.messages import Json
from depute.evals.folders import adapter_in, first_change, replacing
from depute.journal.folders import StrPath
from depute.learning.records import Level, Point, locked, read_record

FORMAT = 1
RECORD = "training.json"


@dataclass
class Fit:
    """One fine-tuning. `examples` is `None` until `file` is written, `model` until it is done."""

    examples: int | None = None
    file: str | None = None
    losses: list[float] = field(default_factory=list)
    model: str | None = None


@dataclass(kw_only=True)
class Round(Fit):
    """Its file holds the earlier rounds' examples too; `dropped` counts the rest, by reason."""

    number: int
    sampled_with: str
    levels: list[Level] = field(default_factory=list)
    solved: int = 0
    dropped: dict[str, int] = field(default_factory=dict)
    test: Point | None = None


@dataclass(kw_only=True)
class Training:
    """What `training.json` holds. Paths are relative to its folder.

    Attributes:
        format: The version of this record's format.
        dataset, test: The names of the training set and of any test set.
        questions: How many training tasks there are.
        model: The base model's spec.
        trainer: The trainer's name, if there is one.
        created: In seconds since the epoch.
        config: The settings that must stay the same for it to be resumed.
        system: The digests of the tasks, and what an evaluation sees of the agent and options.
        error: Why it stopped in its `stage`, if its `status` is `stopped`.
        starter: The fine-tuning on starter examples alone, after which the baseline is taken.
        baseline: The test result before the first round.
        rounds: What each round solved, learned and scored.
        best: The round with the highest score, the earliest of equals; 0 is the baseline.
        best_model: That round's spec, ready for `--model`.
    """

    format: int = FORMAT
    dataset: str
    questions: int
    test: str | None
    model: str
    trainer: str | None = None
    created: float = field(default_factory=time.time)
    config: dict[str, Json]
    system: dict[str, Json] = field(default_factory=dict)
    status: Literal["running", "stopped", "finished"] = "running"
    stage: str = ""
    error: str = ""
    starter: Fit | None = None
    baseline: Point | None = None
    rounds: list[Round] = field(default_factory=list)
    best: int | None = None
    best_model: str | None = None

    def to_dict(self) -> dict[str, Json]:
        """The record as JSON values."""
        return asdict(self)


def load_training(folder: StrPath) -> Training:
    """The record of a training, finished or not."""
    path = Path(folder).expanduser() / RECORD
    training = read_record(path, Training, FORMAT, f"no training at {folder}")
    training.best_model = adapter_in(path.parent, training.best_model)
    for each in training.rounds:
        if each.test:  # a test that is under way has to go on with the spec that it began with
            each.model = adapter_in(path.parent, each.model)
    return training


def save(training: Training, folder: Path) -> None:
    with replacing(folder / RECORD) as file:
        json.dump(training.to_dict(), file, indent=2)


@contextmanager
def writing(folder: Path, new: Training) -> Iterator[Training]:
    """Become the folder's one writer. Gives the record to go on with: its own, or else `new`."""
    with locked(folder, "training"):
        yield _continued(folder, new)


def _continued(folder: Path, new: Training) -> Training:
    if not (folder / RECORD).exists():
        if taken := [*folder.glob("round-*"), *folder.glob("baseline")]:
            raise UsageError(f"{folder} holds a {taken[0].name} of its own; choose another folder")
        return new
    old = load_training(folder)
    fits = [old.starter or Fit(), *old.rounds]
    trained = any(fit.model for fit in fits)
    if not trained and not any(each.levels for each in old.rounds):
        return new  # a mistyped flag is mended with no loss
    if not old.system:  # such a record has digests of another kind, and nothing else to compare
        old.config = {k: v for k, v in old.config.items() if not k.endswith("tasks' digest")}
        old.system = new.system
    before = old.config | old.system | {"the trainer": old.trainer if trained else None}
    now = (
        new.config | new.system | {"the trainer": (new.trainer or old.trainer) if trained else None}
    )
    if change := first_change(before, now):
        raise UsageError(
            f"{folder} holds a training with another configuration: {change}; "
            "change that back, or choose another folder"
        )
    old.trainer = new.trainer or old.trainer
    return old
