"""The fields of `AgentSpec`. Each is also a flag of the command line.

To add a flag, add a field here and use it in `assembly.py` (the agent) or `spec.py` (the run).
Its `Setting` decides how it is parsed, checked, stored and trusted.
"""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields
from functools import partial
from pathlib import Path
from typing import Any, Literal

from depute.core.errors import UsageError
from depute.core.limits import AMOUNT, COUNT, RANGES, WHOLE, Range
from depute.journal.folders import StrPath
from depute.models.prices import given_listing
from depute.models.reasoning import EFFORTS

READY_MADE = ("assistant", "researcher", "reporter", "generalist", "stepwise", "scanner")


@dataclass(frozen=True)
class Setting:
    """What is known of one field.

    Attributes:
        metavar: What the flag takes, as in `--help`. Without one, the flag is a switch.
        kind: A `path` is made absolute, and so is a `model` or `agent` that names one.
            A `url` is stored without its keys.
        repeated: Whether the value is a tuple, and the flag can be given several times.
        number: The range of a numeric value.
        risky: Whether a run from elsewhere needs trust to use it. Paths and URLs always do.
        pacing: Whether it leaves answers as they are, as a rate does, so evaluations ignore it.
        secret: Whether the value may hold a key, and so is never stored.
        parse: Checks a value, and returns it in its usual form.
        flag: The flag, if it is not the field's name with dashes.
    """

    group: str
    help: str
    metavar: str = ""
    kind: Literal["", "path", "url", "model", "agent"] = ""
    repeated: bool = False
    number: Range | None = None
    choices: tuple[str, ...] = ()
    risky: bool = False
    pacing: bool = False
    secret: bool = False
    parse: Callable[[Any], Any] | None = None
    flag: str = ""

    def clean(self, name: str, value: Any) -> Any:
        """The value, checked, in the form that means the same from any working directory."""
        if not self.repeated:
            return value if value is None else self._clean_one(name, value)
        values = [value] if isinstance(value, str | os.PathLike) else value or ()
        return tuple(dict.fromkeys(self._clean_one(name, each) for each in values))

    def _clean_one(self, name: str, value: Any) -> Any:
        if self.parse:
            return self.parse(value)
        if self.number and not self.number.accepts(value):
            raise UsageError(f"{name} must be {self.number.words}, not {value!r}")
        if self.choices and value not in self.choices:
            raise UsageError(f"{name} must be {' or '.join(self.choices)}, not {value!r}")
        if self.kind and not isinstance(value, str if self.kind == "model" else str | os.PathLike):
            raise UsageError(f"{name} must be text, so that it can be stored, not {value!r:.80}")
        if self.kind == "model":
            provider, _, path = value.partition(":")
            on_disk = provider == "local" and path and Path(path).expanduser().exists()
            return f"local:{_absolute(path)}" if on_disk else value
        return _absolute(value) if self._is_path(value) else value

    def _is_path(self, value: Any) -> bool:
        return self.kind == "path" or (self.kind == "agent" and value not in READY_MADE)

    def is_risky(self, value: Any) -> bool:
        """Whether that value runs code, reads files or names a server."""
        if self.kind == "model":
            return bool(value.startswith("local:"))
        return self.risky or self.kind == "url" or self._is_path(value)


def _absolute(path: StrPath) -> str:
    if not path:
        raise UsageError("a path is empty; is a shell variable unset?")
    return str(Path(path).expanduser().absolute())


def _price(value: Any) -> tuple[float, ...]:
    if isinstance(value, str):
        with suppress(ValueError):
            value = [float(part.strip().removeprefix("$")) for part in value.split(",")]
    given_listing(value)
    return tuple(value)


def _header(line: Any) -> str:
    name, colon, _ = line.partition(":") if isinstance(line, str) else ("", "", "")
    if not (name.strip() and colon):  # the line may hold a key, so it is not quoted
        raise UsageError("a header is a name, a colon and a value, as in 'X-Team: search'")
    return str(line)


def _field(group: str, help: str, metavar: str = "", *, variable: str = "", **more: Any) -> Any:
    metadata = {"setting": (setting := Setting(group, help, metavar, **more))}
    if variable:
        return field(default_factory=lambda: os.environ.get(variable) or None, metadata=metadata)
    return field(default=() if setting.repeated else None if metavar else False, metadata=metadata)


_models = partial(_field, "models")
_agents = partial(_field, "agents")
_tools = partial(_field, "tools (flags with a path or host may be repeated)")
_path = partial(_tools, kind="path")
_paths = partial(_tools, kind="path", repeated=True)
_limits = partial(_field, "limits")
_pacing = partial(_limits, metavar="N", pacing=True)
_tracing = partial(_field, "tracing")

_LEVEL = Range(float, "a number, 0 or more", lambda value: value >= 0)
_SHARE = Range(float, "a number from 0 to 1", lambda value: 0 <= value <= 1)
_INTEGER = Range(int, "a whole number", lambda _: True)


@dataclass(frozen=True, kw_only=True)
class SpecFields:
    model: str | None = _models(
        "for agents that name none: local (the default, unless $DEPUTE_MODEL is set), "
        "local:REPO_FILE_OR_DIR, or PROVIDER:NAME with openai, openai-responses, anthropic, "
        "gemini, azure, bedrock, ollama, openrouter, groq, mistral, deepseek or xai",
        "SPEC",
        kind="model",
        variable="DEPUTE_MODEL",
    )
    base_url: str | None = _models(
        "another server for the provider of --model; with it, no key is required", "URL", kind="url"
    )
    headers: Sequence[str] = _models(
        "a header for that provider's requests; may be repeated",
        "'NAME: VALUE'",
        repeated=True,
        secret=True,
        parse=_header,
        flag="--header",
    )
    reasoning_effort: str | None = _models(
        f"how much --model reasons: {', '.join(EFFORTS)}", "LEVEL", choices=EFFORTS
    )
    price: str | Sequence[float] | None = _models(
        "dollars for a million tokens of --model: input, output, and optionally a cache read and "
        "a cache write",
        "IN,OUT",
        parse=_price,
        pacing=True,
    )
    context_window: int | None = _models("the window of --model, in tokens", "N", number=COUNT)
    small: bool = _models("treat --model as a small one, whatever its context window")
    delegate_model: str | None = _models(
        "the model of every agent but the root", "SPEC", kind="model"
    )
    fallback_model: str | None = _models(
        "a model to ask when a request keeps failing", "SPEC", kind="model"
    )
    critic_model: str | None = _models("the critic's model; implies --critic", "SPEC", kind="model")
    reader_model: str | None = _models(
        "the model that reads pages in research, and the parts of a large file",
        "SPEC",
        kind="model",
    )
    reranker: str | None = _models(
        "the cross-encoder that picks passages for stepwise and reporter, or none",
        "NAME",
        risky=True,
    )
    no_stream: bool = _models("ask for whole replies", pacing=True)
    temperature: float | None = _models("sampling temperature", "T", number=_LEVEL)
    top_p: float | None = _models("nucleus sampling", "P", number=_SHARE)
    seed: int | None = _models("sampling seed", "N", number=_INTEGER)
    max_output: int | None = _models("the most tokens in one reply", "N", number=COUNT)

    agent: str | None = _agents(
        "assistant (the default), stepwise (the default for a small model with --docs or --web), "
        "researcher, reporter, generalist, scanner, FILE.py:NAME, or a FOLDER of Markdown agents",
        "AGENT",
        kind="agent",
    )
    tuned: StrPath | None = _agents(  # noqa: RUF009
        "use the instructions and examples that `depute optimize` wrote there", "DIR", kind="path"
    )
    delegation: str | None = _agents(
        "one: delegate blocks (the default); wait: it returns at once, and wait collects",
        "{one,wait}",
        choices=("one", "wait"),
    )
    root_tools: bool = _agents("give the root the tools too, though it can delegate")
    plan: bool = _agents("plan before acting")
    critic: bool = _agents("have a critic review the answer")
    judge_claims: bool = _agents(
        "have each claim judged against its quote, by --reader-model or else the agent's"
    )
    sections: int | None = _agents("the most sections of the reporter's report", "N", number=COUNT)
    vote: int | None = _agents("answer with the majority of N attempts", "N", number=COUNT)
    short_answer: bool = _agents("have the generalist answer in a few words")
    code: bool = _agents("act by writing Python, in a sandbox")
    code_timeout: float | None = _agents("seconds for one block of code", "S", number=AMOUNT)
    code_unconfined: bool = _agents(
        "run the model's code with no sandbox, as you; after a time-out, resume or fork, "
        "earlier steps run again and repeat their effects",
        risky=True,
    )

    tools: Sequence[StrPath] = _paths("each public function is a tool", "FILE.py")
    mcp: Sequence[StrPath] = _paths("the tools of these MCP servers", "FILE.json")
    docs: Sequence[StrPath] = _paths("research a folder, file or .jsonl corpus", "PATH")
    files: Sequence[StrPath] = _paths("attach a file to the task", "PATH", flag="--file")
    ocr: bool = _tools("read the text in attached pictures, for a model that cannot see")
    workspace: StrPath | None = _path("agents work on a copy of it", "DIR")  # noqa: RUF009
    workspace_include: Sequence[str] = _tools(
        "copy these files too, though Git ignores them", "PATTERN", repeated=True
    )
    write: bool = _tools("when the run completes, write its changes to --workspace", risky=True)
    save_files: StrPath | None = _path("write the files that the run made", "DIR")  # noqa: RUF009
    save_report: StrPath | None = _path(  # noqa: RUF009
        "write the answer and its references as .md, .html or .docx", "FILE"
    )
    web: bool = _tools("research the web")
    search: str | None = _tools("the web search back end", "NAME")
    search_url: str | None = _tools("that back end's address", "URL", kind="url")
    allow_hosts: Sequence[str] = _tools(
        "a private host that may be read", "HOST", repeated=True, risky=True, flag="--allow-host"
    )
    ask_user: bool = _tools("let agents ask you questions")

    max_depth: int | None = _limits(
        "levels of sub-agents under the root (default: 8; 1 for a small model)",
        "N",
        number=RANGES["depth"],
    )
    max_steps: int | None = _limits(
        "steps of each agent (default: 50)", "N", number=RANGES["steps"]
    )
    max_calls: int | None = _limits(
        "model requests of the whole tree (default: 1000)", "N", number=RANGES["calls"]
    )
    max_tokens: int | None = _limits("tokens of the whole tree", "N", number=RANGES["tokens"])
    max_cost: float | None = _limits("cost of the whole tree", "USD", number=RANGES["cost"])
    timeout: float | None = _limits("running time of the whole tree", "S", number=RANGES["seconds"])
    concurrency: int | None = _pacing("the most requests in flight (default: 100)", number=COUNT)
    requests_per_minute: float | None = _pacing("a rate for the whole tree", number=AMOUNT)
    tokens_per_minute: float | None = _pacing("a rate for the whole tree", number=AMOUNT)
    retries: int | None = _pacing(
        "fail an agent after N more tries of a request, in place of waiting out an outage",
        number=WHOLE,
    )
    outage_timeout: float | None = _pacing(
        "seconds to wait for a service that is down, before the run stops (default: 600)",
        number=AMOUNT,
    )

    otel: bool = _tracing("export OpenTelemetry spans, as the OTEL_* variables say")
    otel_content: bool = _tracing("export them with the text of messages")

    def __post_init__(self) -> None:
        for name, setting in SETTINGS.items():
            object.__setattr__(self, name, setting.clean(name, getattr(self, name)))
        # A user's agent may name a model, which is then the run's.
        if not self.model and self.agent in (None, *READY_MADE):
            object.__setattr__(self, "model", "local")


SETTINGS: Mapping[str, Setting] = {f.name: f.metadata["setting"] for f in fields(SpecFields)}


def flag_of(name: str) -> str:
    """The flag of a field, or of any other argument of a command."""
    return (name in SETTINGS and SETTINGS[name].flag) or "--" + name.replace("_", "-")
