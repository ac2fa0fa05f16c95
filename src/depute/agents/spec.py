"""`AgentSpec`: an agent and its run's options as plain data, which a run stores."""

import atexit
import sys
from collections.abc import Callable, Container, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from pydantic import TypeAdapter, ValidationError

from depute.agents.assembly import Buildable, build_agent
from depute.agents.settings import SETTINGS, flag_of
from depute.agents.trust import is_signed, risky_flags, signed, without_keys
from depute.core.agent import Agent
from depute.core.errors import UsageError
from depute.core.events import ModelRequested
from depute.core.limits import Limits
from depute.core.messages import Json, Message, well_formed
from depute.core.model import DEFAULT_LOCAL
from depute.journal.folders import StrPath
from depute.journal.state import RunState, load_run
from depute.runtime import RunOptions, Throttle

ENTRY_FORMAT = 1

# Characters of attached files that a task holds, and of each file that does not fit.
_USUAL_ATTACHMENTS, _SMALL_ATTACHMENTS, _PREVIEW = 60_000, 12_000, 2000
_STORED_AS = {"agent": "agent_spec"}
_FIRST_LOCAL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"  # what `local` is in an entry that names none


class AgentSpec(Buildable):
    """An agent and the options of its run, as plain data: the command line's flags, in Python.

    Each shared flag is a keyword, such as `max_calls=200` for `--max-calls 200`. `--file` is
    `files` and `--allow-host` is `allow_hosts`. A spec can be pickled, and stored as JSON with
    `dataclasses.asdict`. Its paths are made absolute when it is created.

        spec = AgentSpec(model="openai:gpt-6.2-sol", docs="manuals/", critic=True)
        result = run_sync(spec.build(), spec.task("How do I reset it?"), **spec.options())
    """

    _WHY_FILES_MUST_FIT = (
        "the stepwise agent reads --file in one request; leave out --agent stepwise to cover "
        "all of it, or give it as --docs to search it"
    )

    def build(self, files: Sequence[StrPath] = ()) -> Agent:
        """The root agent. Its code can open `files` as well as the spec's own."""
        return build_agent(replace(self, files=[*self.files, *files]))

    def task(self, text: str, files: Sequence[StrPath] = ()) -> Message:
        """The message that gives a task, with `files` and the spec's own attached.

        Raises:
            UsageError: If the spec's files do not fit, and its agent has no way to read the rest.
        """
        if not (paths := [*self.files, *files]):
            return Message("user", well_formed(text))
        from depute.documents import attach
        from depute.workflows.parts import room_for

        limit = _SMALL_ATTACHMENTS if self.small_model else _USUAL_ATTACHMENTS
        if (model := self._resolved_root()).context_window:
            limit = min(limit, room_for(Agent(), model))
        if (own := self._users_agent()) and own.body:  # its code has no window
            if own.input not in (None, str, Any):
                raise UsageError(f"the input of {own.name} is not text, so it can take no --file")
            limit = sys.maxsize
        preview = _PREVIEW if self.reads_whole_files else None
        strict, ocr = not self.writes_code, self._ocr()
        task = attach(
            well_formed(text), paths, limit=limit, strict=strict, ocr=ocr, preview=preview
        )
        if task.omitted and self.files:
            names = ", ".join(Path(path).name for path in paths)
            raise UsageError(
                f"the model would see only the first {limit:,} characters of {names}, "
                f"since {self._WHY_FILES_MUST_FIT}"
            )
        return task

    def options(self) -> RunOptions:
        """Keywords for `run`, `resume` and `fork`, with new models and a new throttle.

        A run that gets them stores the spec, for `from_run` and `depute resume`.
        """
        rates = ("concurrency", "requests_per_minute", "tokens_per_minute")
        options = RunOptions(
            model=self.resolve(self.model) if self.model else None,
            fallback=self.resolve(self.fallback_model) if self.fallback_model else None,
            base_url=self.base_url,
            model_settings=self._model_settings(),
            limits=Limits(
                calls=self.max_calls,
                tokens=self.max_tokens,
                cost=self.max_cost,
                seconds=self.timeout,
                steps=self.max_steps,
                depth=self.max_depth,
            ),
            throttle=Throttle(**{name: rate for name in rates if (rate := getattr(self, name))}),
            entry=self.to_entry(),
        )
        if self.retries is not None:
            options["retries"] = self.retries
        if self.outage_timeout is not None:
            options["outage_timeout"] = self.outage_timeout
        if self.otel or self.otel_content:
            from depute.bridges.otel import Tracing

            options["listeners"] = [tracing := Tracing(content=self.otel_content)]
            atexit.register(tracing.close)
        return options

    @classmethod
    def from_run(
        cls,
        run: StrPath | RunState,
        *,
        trust: bool | Callable[[list[str]], bool] = False,
        **changes: Any,
    ) -> Self:
        """The spec that a run stored. Nothing that it names is imported or opened yet.

        Args:
            run: A run's id or folder, or its state.
            trust: Whether a run that another user began may name code, files and servers.
                A function is given the flags that do, and decides.
            changes: Fields to replace. Headers, and a key in `base_url` or `search_url`, are never
                stored, so give them again if the server needs them.

        Raises:
            UsageError: If the run stored no spec, or is not trusted.
        """
        if not isinstance(run, RunState):
            run = load_run(run)
        if not run.entry:
            raise UsageError(f"the run {run.id} did not begin with a spec; pass its agent yourself")
        spec = cls._from_entry(run.entry)
        if spec.files:
            spec = replace(spec, files=[run.store.own_attachment(Path(f)) for f in spec.files])
        if not spec.agent and (spec.docs or spec.uses_web) and run.root:
            # The default depends on the model and the release, but a run keeps the agent it had.
            names = {agent.name for agent in (run.root, *run.root.children.values())}
            spec = replace(spec, agent="stepwise" if "stepwise" in names else "assistant")
        spec = spec.with_model(**changes) if changes.get("model") else replace(spec, **changes)
        risky = spec._risky_flags(changes)
        if risky and not (is_signed(run.entry) or (trust(risky) if callable(trust) else trust)):
            raise UsageError(
                f"the run came from elsewhere, and would use {', '.join(risky)}; "
                "if you trust all that, pass trust=True"
            )
        return spec if "local" in run.entry else spec._with_first_local(run, besides=changes)

    def _with_first_local(self, run: RunState, besides: Container[str]) -> Self:
        """A run keeps the embedded model that it began with."""
        models = {name: getattr(self, name) for name, s in SETTINGS.items() if s.kind == "model"}
        if not self.model and run.root:  # a user's agent that names none had the default
            models["model"] = next((e.model for e in run.root.of_type(ModelRequested)), None)
        named: dict[str, Any] = {
            name: f"local:{_FIRST_LOCAL}"
            for name, model in models.items()
            if model == "local" and name not in besides
        }
        return replace(self, **named)

    def _fields(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in SETTINGS}

    def _risky_flags(self, besides: Container[str]) -> list[str]:
        return risky_flags({k: v for k, v in self._fields().items() if k not in besides})

    def given(self) -> dict[str, Any]:
        """Internal: the fields that are set, less headers and any keys in addresses."""
        return {
            name: without_keys(value) if SETTINGS[name].kind == "url" else value
            for name, value in self._fields().items()
            if not (value is None or value is False or value == () or SETTINGS[name].secret)
        }

    def to_entry(self) -> dict[str, Json]:
        """Internal: what a run stores of the spec, signed by this user."""
        given = self.given()
        withheld = [name for name, value in given.items() if value != getattr(self, name)]
        withheld += [name for name, each in SETTINGS.items() if each.secret and getattr(self, name)]
        return signed(
            {
                "format": ENTRY_FORMAT,
                "flags": {_STORED_AS.get(name, name): value for name, value in given.items()},
                "withheld": [flag_of(name) for name in withheld],
                "cwd": str(Path.cwd()),
                **({"local": DEFAULT_LOCAL} if "local" in given.values() or not self.model else {}),
            }
        )

    @classmethod
    def _from_entry(cls, entry: dict[str, Json]) -> Self:
        if entry.get("format") != ENTRY_FORMAT:
            raise UsageError("the run's flags are in a newer format; upgrade Depute to resume it")
        if "map" in entry:
            raise UsageError("the run is a map; resume it with `depute resume`, or use MapSpec")
        try:
            stored = TypeAdapter(dict[str, Any]).validate_python(entry.get("flags"))
            flags = {n: stored[key] for n in SETTINGS if (key := _STORED_AS.get(n, n)) in stored}
            # A run that stored no model must not take today's $DEPUTE_MODEL.
            return TypeAdapter(cls).validate_python({"model": None} | flags)
        except ValidationError as error:
            raise UsageError("the run's record of its flags is damaged") from error
