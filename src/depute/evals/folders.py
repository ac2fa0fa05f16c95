"""An evaluation's folder: read by anyone at any time, and written by one process."""

import hashlib
import json
import re
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import IO, Any

from pydantic import TypeAdapter, ValidationError
from pydantic_core import PydanticSerializationError, to_json

from depute.core import clock
from depute.core.errors import ErrorKind, UsageError
from depute.core.events import AgentFinished
from depute.core.files import atomic_write, lock_folder
from depute.core.messages import Json, as_text, well_formed
from depute.evals.attempts import Attempt
from depute.evals.runner import JUDGE
from depute.evals.spending import spent_in
from depute.evals.summary import summarise, task_scores
from depute.evals.tasks import Dataset, Task
from depute.journal.folders import ATTEMPTS, EVALUATION, StrPath
from depute.journal.legacy import add_error_kind

FORMAT = 1
MANIFEST, RESULTS, RUNS = EVALUATION, "results.jsonl", ATTEMPTS
SUMMARY, TABLE, SUBMISSION = "summary.json", "results.csv", "submission.jsonl"

_ATTEMPT = TypeAdapter(Attempt)
_SCORING = ("scorer", "judge")
_DIGESTED = [name for name in Task.__slots__ if name not in ("file", "benchmark")]


def is_evaluation(folder: StrPath) -> bool:
    return (Path(folder) / MANIFEST).is_file()


class Evaluation:
    """The results in a `folder`, finished or not. `manifest` says what was evaluated."""

    def __init__(self, folder: StrPath) -> None:
        self.folder = Path(folder).expanduser()
        path = self.folder / MANIFEST
        try:
            self.manifest: dict[str, Json] = json.loads(path.read_bytes())
            if self.manifest["format"] > FORMAT:
                raise UsageError(f"{path} is in a newer format; upgrade Depute to open it")
        except OSError:
            raise UsageError(f"no evaluation at {folder}; give a folder that --out named") from None
        except (ValueError, LookupError, TypeError):
            raise UsageError(f"{path} is damaged; restore it from a copy") from None

    def attempts(self) -> Iterator[Attempt]:
        """The finished attempts, in the order in which they finished."""
        if not (path := self.folder / RESULTS).exists():
            return
        with path.open("rb") as file:
            for number, line in enumerate(file, 1):
                try:
                    if line.endswith(b"\n") and line.strip():  # a crash can tear the last
                        yield _with_error_kind(_ATTEMPT.validate_json(line))
                except ValidationError:
                    raise UsageError(
                        f"{path} is damaged at line {number}; delete that line and evaluate "
                        "again, which restores it from its run"
                    ) from None

    @cached_property
    def summary(self) -> dict[str, Json]:
        """The report, as `summary.json` has it."""
        return summarise(self.manifest, self.attempts())

    @property
    def score(self) -> float | None:
        """From 0 to 1, over the finished tasks; `None` if none is scored."""
        score: float | None = self.summary["score"]
        return score

    def scores(self) -> dict[str, float]:
        """Each finished task's mean over its samples, by id."""
        return task_scores(self.attempts())


def _with_error_kind(attempt: Attempt) -> Attempt:
    """An attempt that was stored before errors had kinds gets one, by that release's wording."""
    if attempt.error_kind or not attempt.error:
        return attempt
    add_error_kind(end := AgentFinished(status="failed", error=attempt.error))
    unstarted = attempt.error.startswith("it cannot start")
    return replace(attempt, error_kind=ErrorKind.USAGE if unstarted else end.error_kind)


def run_name(task: Task, sample: int) -> str:
    """A folder of its own for any id, also where file names ignore case or reserve `con`."""
    name = task.id
    if not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,63}", name):
        digest = hashlib.sha256(name.encode(errors="replace")).hexdigest()[:12]
        name = f"{re.sub('[^A-Za-z0-9_-]+', '_', name)[:40].strip('_-')}+{digest}"
    return f"{RUNS}/{name}-{sample}"


def manifest_of(dataset: Dataset, samples: int, config: dict[str, Json]) -> dict[str, Json]:
    return {
        "format": FORMAT,
        "dataset": well_formed(dataset.name),
        "kind": dataset.kind,
        "scorer": config["scorer"],
        "tasks": len(dataset),
        "samples": samples,
        "created": clock.now(),
        "config": json.loads(as_text(config)),
        "digest": digest_of(dataset),
    }


def digest_of(tasks: Sequence[Task]) -> str:
    """Of the tasks, wherever their files lie."""
    digest = hashlib.sha256()
    for task in tasks:
        # Empty fields are left out, so that a release may add one.
        fields = {name: getattr(task, name) for name in _DIGESTED}
        given = {name: value for name, value in fields.items() if value not in (None, "", (), [])}
        digest.update(json.dumps(given, default=repr).encode())
        if task.file:
            with Path(task.file).open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


@contextmanager
def writing(
    folder: Path, dataset: Dataset, manifest: dict[str, Json], *, retry_failed: bool
) -> Iterator[Callable[[Attempt], None]]:
    """Begin an evaluation or resume it. Gives the function that records an attempt.

    Results need no syncing: one that is lost comes back from its journal, at no cost.
    """
    with ExitStack() as stack:
        with writing_to(folder):
            folder.mkdir(parents=True, exist_ok=True)
            running = UsageError(f"the evaluation in {folder} is running; wait for it to end")
            stack.callback(lock_folder(folder, running).release)
            manifest = _continued(folder, dataset, manifest, retry_failed)
            with replacing(folder / MANIFEST) as file:
                json.dump(manifest, file, indent=2)
            drop_attempts(folder, lambda attempt: retry_failed and attempt.outcome == "failed")
            results = stack.enter_context((folder / RESULTS).open("ab", buffering=0))

        def record(attempt: Attempt) -> None:
            line = _line(attempt)
            with writing_to(folder):
                while line:
                    line = line[results.write(line) :]

        yield record


def _line(attempt: Attempt) -> bytes:
    try:
        return to_json(attempt, fallback=str, inf_nan_mode="strings") + b"\n"
    except PydanticSerializationError:  # text with half of a surrogate pair
        fields = {name: getattr(attempt, name) for name in Attempt.__slots__}
        return well_formed(json.dumps(fields, ensure_ascii=False, default=str)).encode() + b"\n"


def drop_attempts(folder: Path, unwanted: Callable[[Attempt], bool]) -> None:
    """Leave those attempts to be resumed, and any whose line is torn."""
    with replacing(folder / RESULTS) as file:
        for attempt in Evaluation(folder).attempts():
            if not unwanted(attempt):
                file.write(_line(attempt).decode())


def _continued(
    folder: Path, dataset: Dataset, new: dict[str, Json], retry_failed: bool
) -> dict[str, Json]:
    """The manifest to resume under. Tasks and samples may be added, and nothing else changed.

    With `retry_failed` the scorer may change too, and then every answer is scored again.
    """
    if not is_evaluation(folder):
        names = (RESULTS, RUNS, SUMMARY, TABLE, SUBMISSION)
        if taken := [name for name in names if (folder / name).exists()]:
            raise UsageError(f"{folder} holds a {taken[0]} of its own; choose another folder")
        return new
    old = Evaluation(folder).manifest
    change = _change(old, new, dataset)
    rescored = first_change(old["config"], new["config"])
    if not (change or rescored):
        return new | {"created": old["created"]}
    if not _holds_work(folder):
        stale = [folder / RUNS]
    elif retry_failed and not change:
        stale = list((folder / RUNS).glob(f"*/{JUDGE}"))
    else:
        again = "" if change else "add --retry-failed to score its answers again, "
        raise UsageError(
            f"{folder} holds an evaluation with another configuration: {change or rescored}; "
            f"change that back, {again}or choose another folder"
        )
    (folder / RESULTS).unlink(missing_ok=True)
    for each in stale:
        shutil.rmtree(each, ignore_errors=True)
    return new


def _holds_work(folder: Path) -> bool:
    answered = any(attempt.outcome != "failed" for attempt in Evaluation(folder).attempts())
    return answered or any(spent_in(run).tokens for run in (folder / RUNS).glob("*"))


def answer_format_in(folder: Path, otherwise: str) -> str:
    """The one that a folder's answers were asked for in, which outlasts a change of scorer."""
    if not (is_evaluation(folder) and _holds_work(folder)):
        return otherwise
    return str(Evaluation(folder).manifest["config"].get("answer_format", otherwise))


def _change(old: dict[str, Json], new: dict[str, Json], dataset: Dataset) -> str:
    """One that could alter a run."""
    unscored = dict.fromkeys(_SCORING)
    if change := first_change(old["config"] | unscored, new["config"] | unscored):
        return change
    for key in ("tasks", "samples"):
        if new[key] < old[key]:
            return f"it has {old[key]:,} {key}, not {new[key]:,}"
    same_size = new["tasks"] == old["tasks"]
    digest = new["digest"] if same_size else digest_of(dataset[: old["tasks"]])
    return "" if digest == old["digest"] else "the dataset's tasks have changed"


def first_change(before: Mapping[str, Json], now: Mapping[str, Json]) -> str:
    for key in {**now, **before}:
        if before.get(key) != now.get(key):
            return f"{key} was {_shown(before.get(key))}, and is {_shown(now.get(key))}"
    return ""


def _shown(value: Json) -> str:
    text = "not set" if value is None else json.dumps(value)
    return text if len(text) <= 120 else f"{text[:100]}…{text[-19:]}"


def adapter_in(training: Path, spec: str | None) -> str | None:
    """A model's spec, pointed at a training's own adapter if the folder was moved or copied."""
    found = re.fullmatch(r"local:.*[/\\](round-\d+[/\\]adapter)", spec or "")
    own = found and training.resolve() / found[1]
    return f"local:{own}" if own and any(own.glob("*")) else spec


@contextmanager
def replacing(path: Path, encoding: str = "utf-8") -> Iterator[IO[Any]]:
    """Write a file that readers see whole or not at all."""
    with writing_to(path.parent), atomic_write(path, encoding) as file:
        yield file


@contextmanager
def writing_to(folder: Path) -> Iterator[None]:
    """Turn an `OSError` into a `UsageError` that names the file, or else the folder."""
    try:
        yield
    except OSError as error:
        where = error.filename2 or error.filename or folder
        raise UsageError(f"cannot write {where}: {error.strerror}") from error
