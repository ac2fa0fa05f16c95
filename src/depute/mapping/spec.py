"""`MapSpec`: a map and its agent as plain data, which a run stores so that it can be resumed."""

from collections.abc import Container, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

from pydantic import TypeAdapter, ValidationError

from depute.agents.settings import SETTINGS
from depute.agents.spec import AgentSpec
from depute.agents.trust import signed
from depute.core.agent import Agent
from depute.core.batches import BATCH_CONCURRENCY
from depute.core.errors import UsageError
from depute.core.messages import Json
from depute.core.values import plain
from depute.journal.folders import StrPath, find_run
from depute.mapping.item_agents import ItemAgents
from depute.mapping.job import Map
from depute.runtime import RunOptions, Throttle

MAP_FORMAT = 1

_PATHS = ("items", "schema", "out", "reuse")


@dataclass(frozen=True, kw_only=True)
class MapSpec(AgentSpec):
    """An `AgentSpec` and the arguments of `depute map`. Its agent is that of each item.

        spec = MapSpec(items="tickets.csv", prompt="Name the product.", out="products.csv")
        result = spec.map.run(**spec.options()).sync()

    Attributes:
        items, schema, out, columns, id_column, quoted, with_quotes: As in `Map`.
        prompt: The task for each item.
        reuse: An earlier run, whose answers are kept for items that have not changed.
        batch: Whether requests go through the provider's batch API.
        dask: A scheduler's address, or `local` for worker processes on this machine.
    """

    items: str = ""
    prompt: str = ""
    schema: str | None = None
    out: str | None = None
    columns: Sequence[str] = ()
    id_column: str | None = None
    quoted: Sequence[str] = ()
    with_quotes: bool = False
    reuse: str | None = None
    batch: bool = False
    dask: str | None = None

    _WHY_FILES_MUST_FIT = (
        "--file is sent with every item; give it as --docs for each item to search, add --code "
        "for each item's code to read it, or make it the items"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.dask and (self.batch or self.workspace):
            raise UsageError("--dask goes with neither --batch nor --workspace")
        if self.reuse:
            object.__setattr__(self, "reuse", str(find_run(self.reuse)))
        for name in _PATHS:
            if path := getattr(self, name):
                object.__setattr__(self, name, str(Path(path).expanduser().absolute()))

    @cached_property
    def map(self) -> Map:
        """The map that it describes."""
        # A vote must wrap the agent after that has the map's output type.
        agent = AgentSpec.build(replace(self, vote=None, reuse=None, tuned=None))
        if agent.body and self.files:
            raise UsageError(f"{agent.name} is a workflow, which gets only the item, and no --file")
        if not self.agent:
            agent = replace(agent, name="item")
        return Map(
            self.items,
            self.task(self.prompt),
            schema=self.schema,
            out=self.out,
            columns=self.columns,
            id_column=self.id_column,
            quoted=self.quoted,
            with_quotes=self.with_quotes,
            agent=agent,
            vote=self.vote,
            tuned=self.tuned,
        )

    @property
    def reads_whole_files(self) -> bool:
        """Internal: an attachment goes with every item, so it is never scanned."""
        return self.writes_code

    def build(self, files: Sequence[StrPath] = ()) -> Agent:
        """The map's workflow, for `resume`, `fork` and `replay`."""
        return self.map.workflow()

    def options(self) -> RunOptions:
        """Keywords for `Map.run`, or for `resume` and `fork` with `build()`."""
        options = super().options()
        options["limits"] = self.map.limits(options.get("limits"))
        if self.reuse:
            options["reuse"] = self.reuse
        if self.batch:
            options["batch"] = True
            options["throttle"] = Throttle(self.concurrency or BATCH_CONCURRENCY)
        if self.dask:
            from depute.mapping.cluster import on_cluster

            setup = partial(_set_up, replace(self, reuse=None))
            return on_cluster(self.dask, self.map._agents, setup, options)
        return options

    def to_entry(self) -> dict[str, Json]:
        own = {name: getattr(self, name) for name in _OWN}
        return signed(super().to_entry() | {"map": plain({"format": MAP_FORMAT, **own})})

    def _risky_flags(self, besides: Container[str]) -> list[str]:
        own = [f"{name} {path}" for name in _PATHS if (path := getattr(self, name))]
        if self.dask not in (None, "local") and "dask" not in besides:
            own.append(f"--dask {self.dask}")
        return [*own, *super()._risky_flags(besides)]

    @classmethod
    def _from_entry(cls, entry: dict[str, Json]) -> Self:
        stored: Any = entry.get("map")
        if not isinstance(stored, dict):
            raise UsageError("the run is not a map")
        if stored.get("format") != MAP_FORMAT:
            raise UsageError("the map is stored in a newer format; upgrade Depute to resume it")
        shared = AgentSpec._from_entry({k: v for k, v in entry.items() if k != "map"})
        own = {name: stored[name] for name in _OWN if name in stored}
        if isinstance(own.get("reuse"), str) and not Path(own["reuse"]).is_dir():
            del own["reuse"]  # what was taken from it is in this run's journal
        try:
            return TypeAdapter(cls).validate_python(shared._fields() | own)
        except ValidationError as error:
            raise UsageError("the run's record of its map is damaged") from error


def _set_up(spec: MapSpec) -> tuple[ItemAgents, RunOptions]:
    """On a worker, which has no need of the items."""
    return spec.map._agents, AgentSpec.options(spec)


_OWN = [field.name for field in fields(MapSpec) if field.name not in SETTINGS]
