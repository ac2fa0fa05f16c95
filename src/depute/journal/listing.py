"""List the runs under a folder, quickly, whatever state they are in."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from pydantic import TypeAdapter

from depute.core import events as ev
from depute.core.errors import JournalError, UsageError
from depute.core.files import atomic_write
from depute.core.messages import Usage
from depute.journal.folders import StrPath, home, runs_folder
from depute.journal.redel.saves import EVENTS, cached_run, is_save
from depute.journal.state import RunState
from depute.journal.store import RunStore, Stamp, walk

_DEEPEST = 9  # an optimisation's attempts lie seven folders under its own


@dataclass(frozen=True, slots=True)
class RunSummary:
    """A run in one line.

    Attributes:
        id, title: What `depute list` shows.
        status: `damaged` if its journal cannot be read to the end; `error` then says why.
        started_at, updated_at: The times of its first and last event, in seconds since the epoch.
        seconds: Its running time.
        events: How many its journal has.
        agents: How many its tree has. They made `model_calls` requests, which cost `usage`.
        origin: The id of the run that it was forked from.
        approvals: How many calls and questions wait for a person.
        save: The ReDel save that it was read from; `folder` is then a copy in the cache.
    """

    folder: Path
    id: str
    title: str
    status: ev.RunStatus | Literal["damaged"]
    error: str
    started_at: float
    updated_at: float
    seconds: float
    events: int
    agents: int
    model_calls: int
    usage: Usage
    origin: str
    save: Path | None = None
    approvals: int = 0


_Known = dict[str, tuple[Stamp, RunSummary]]


def list_runs(folder: StrPath | None = None, *, quick: bool = True) -> list[RunSummary]:
    """The runs and ReDel saves in a folder and its subfolders, newest first.

    Summaries are cached in the user's data folder, so a journal is read once for each change.

    Args:
        folder: By default the one that runs go to.
        quick: Has no effect, since large runs have an index.
    """
    top = (Path(folder).expanduser() if folder else runs_folder()).resolve()
    if folder and not top.is_dir():
        raise UsageError(f"cannot list the runs in {folder}: it is not a folder")
    cache = _Cache(top)
    found = list(_summaries(top, cache))
    cache.save()
    return sorted(map(_as_of_now, found), key=lambda run: -run.started_at)


def _summaries(top: Path, cache: "_Cache") -> Iterator[RunSummary]:
    for store in walk(top, _DEEPEST, _may_hold_runs):
        try:
            yield cache.summary(store)
        except OSError:
            if is_save(store.folder):
                yield _of_save(store.folder, cache)


def _may_hold_runs(store: RunStore) -> bool:
    """A run's own folder holds no others, except that `depute.redel` keeps later sessions there."""
    with suppress(OSError):
        return not store.exists() or (store.folder / EVENTS).exists()
    return False


def _of_save(save: Path, cache: "_Cache") -> RunSummary:
    try:
        return replace(cache.summary(RunStore(cached_run(save))), save=save)
    except (UsageError, OSError) as error:
        return replace(_summary(RunState(save)), status="damaged", error=str(error), save=save)


def _as_of_now(run: RunSummary) -> RunSummary:
    live = run.status == "interrupted" and RunStore(run.folder).is_live()
    return replace(run, status="running") if live else run


def _read(folder: Path) -> RunSummary:
    state = RunState.from_index(folder)
    try:
        state.catch_up()
        return _summary(state)
    except JournalError as error:
        state.flagged.clear()  # no agent of a damaged run is loaded to count its approvals
        return replace(_summary(state), status="damaged", error=str(error))


def _summary(state: RunState) -> RunSummary:
    return RunSummary(
        folder=state.folder,
        id=state.id or state.folder.name,
        title=state.title,
        status=state.finished.status if state.finished else "interrupted",
        error=state.finished.error if state.finished else "",
        started_at=state.started_at,
        updated_at=state.updated_at,
        seconds=state.seconds,
        events=state.seq,
        agents=len(state.agents),
        model_calls=state.model_calls,
        usage=state.usage,
        origin=state.fork.origin if state.fork else "",
        approvals=len(state.approvals),
    )


class _Cache:
    """The summaries of one folder's runs. Losing it, or failing to write it, only costs time."""

    def __init__(self, top: Path) -> None:
        name = hashlib.sha256(os.fsencode(top)).hexdigest()[:16]
        self._path = home() / "cache" / f"listing-2-{name}.json"
        self._format = TypeAdapter(_Known)
        self._before: _Known = {}
        self._now: _Known = {}
        with suppress(OSError, ValueError):
            self._before = self._format.validate_json(self._path.read_bytes())

    def summary(self, store: RunStore) -> RunSummary:
        """Raises `OSError` if the folder has no journal."""
        stamp, known = store.stamp(), self._before.get(key := str(store.folder))
        if not known or known[0] != stamp or known[1].status == "damaged":
            known = (stamp, _read(store.folder))
        self._now[key] = known
        return known[1]

    def save(self) -> None:
        if self._now != self._before:
            with suppress(OSError, ValueError):
                data = self._format.dump_json(self._now)
                self._path.parent.mkdir(parents=True, exist_ok=True)
                with atomic_write(self._path) as file:
                    file.write(data)
