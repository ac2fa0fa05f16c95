"""An optimisation's `work` folder, and `optimization.json`, which says how far it has come."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from shutil import rmtree
from typing import Literal

from depute.agents.tuning.folder import MANIFEST, ROLES
from depute.core.errors import UsageError
from depute.core.messages import Json, well_formed
from depute.evals.folders import first_change, replacing
from depute.evals.spending import spent_in
from depute.journal.folders import StrPath
from depute.learning.records import Level, Point, locked, read_record

FORMAT = 1
WORK, RECORD, CANDIDATES, REWRITES = "work", "optimization.json", "candidates", "rewrites"
REWRITING_MODEL = "the rewriting model"

Kind = Literal["original", "examples", "instructions"]


@dataclass(kw_only=True)
class Candidate:
    """One version of the agent's prompts. Number 0 is the original.

    Attributes:
        number: Its place in the order of trying.
        parent: The number of the candidate that it changes.
        kind: What it changes in its parent.
        note: What the change is, or the fault that the rewriting model found.
        folder: Its tuning, and its evaluations `train`, `validation` and `test`.
        fingerprint: A hash of its prompts, so that an equal candidate is not run twice.
        tried: The ids of the training tasks that it was run on.
        batch: For a rewrite, its parent's score and its own on a few training tasks.
        validation: `None` for a rewrite that did no better on those.
        test: Only the original and the best candidate have one.
    """

    number: int
    parent: int | None = None
    kind: Kind = "original"
    note: str = ""
    folder: str
    fingerprint: str = ""
    tried: list[str] = field(default_factory=list)
    batch: tuple[float, float] | None = None
    validation: Point | None = None
    test: Point | None = None

    @property
    def label(self) -> str:
        """Internal: what messages call it."""
        return f"candidate {self.number}" if self.number else "the original"


@dataclass(kw_only=True)
class Optimization:
    """What `work/optimization.json` holds. Paths are relative to `work`.

    Attributes:
        format: The version of this record's format.
        dataset, model, scorer: Their names.
        tune: What may be changed: `examples`, `instructions` or both.
        tasks: How many are for `train`, `validation` and `test`.
        created: In seconds since the epoch.
        config: All that must stay the same for it to be resumed.
        error: Why it stopped in its `stage`, if its `status` is `stopped`.
        candidates: Every version that was tried, by number.
        levels: The attempts that examples were collected from, by the number of hints.
        dropped: How many examples were left out, by the reason.
        best: The candidate with the highest validation score, the earliest of equals.
        kept: The one that was written: `best`, or 0 if that lost to the original on the test.
        spent: The `calls`, `tokens` and `cost` of all its finished attempts.
    """

    format: int = FORMAT
    dataset: str
    model: str
    scorer: str
    tune: list[str]
    tasks: dict[str, int]
    created: float = field(default_factory=time.time)
    config: dict[str, Json]
    status: Literal["running", "stopped", "finished"] = "running"
    stage: str = ""
    error: str = ""
    candidates: list[Candidate] = field(default_factory=list)
    levels: list[Level] = field(default_factory=list)
    dropped: dict[str, int] = field(default_factory=dict)
    best: int | None = None
    kept: int | None = None
    spent: dict[str, float] = field(default_factory=dict)

    def to_dict(self) -> dict[str, Json]:
        """The record as JSON."""
        return asdict(self)


def load_optimization(folder: StrPath) -> Optimization:
    """The record of an optimisation, finished or not, from its folder or the `work` in that."""
    given = Path(folder).expanduser()
    path = given / RECORD if (given / RECORD).exists() else given / WORK / RECORD
    return read_record(path, Optimization, FORMAT, f"no optimisation at {folder}")


def save(record: Optimization, work: Path) -> None:
    with replacing(work / RECORD) as file:
        file.write(well_formed(json.dumps(record.to_dict(), indent=2, ensure_ascii=False)))


@contextmanager
def writing(out: Path, new: Optimization) -> Iterator[Optimization]:
    """Become the folder's one writer. Gives the record to go on with: its own, or else `new`."""
    work = out / WORK
    if not (work / RECORD).exists():
        own = [out / MANIFEST, out / ROLES, *work.glob("*")]
        if taken := [p for p in own if p.exists() and p.suffix not in (".lock", ".draft")]:
            name = taken[0].relative_to(out).parts[0]
            raise UsageError(f"{out} already holds a {name}; remove that, or choose another folder")
    with locked(work, "optimisation"):
        save(record := _continued(work, new), work)
        with replacing(work / ".gitignore") as file:
            file.write("*\n")
        yield record


def _continued(work: Path, new: Optimization) -> Optimization:
    if not (work / RECORD).exists():
        return new
    old = load_optimization(work)
    # It is first asked late, so a mistyped name must not cost the stages before.
    if old.best is None and not _is_paid_for(work, f"{REWRITES}/*"):
        old.config[REWRITING_MODEL] = new.config[REWRITING_MODEL]
        rmtree(work / REWRITES, ignore_errors=True)
    if not (change := first_change(old.config, new.config)):
        return old
    if _is_paid_for(work, f"{CANDIDATES}/0/validation"):
        raise UsageError(
            f"{work.parent} holds an optimisation with another configuration: {change}; "
            "change that back, or choose another folder"
        )
    rmtree(work / CANDIDATES, ignore_errors=True)  # a mistyped flag is fixed with no loss
    return new


def _is_paid_for(work: Path, evaluations: str) -> bool:
    return any(spent_in(run).tokens for run in work.glob(f"{evaluations}/*/*"))
