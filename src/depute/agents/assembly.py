"""Build the agent that a spec describes. Each part is imported only if the spec asks for it."""

from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from depute.agents.checks import throughout_handoffs
from depute.agents.loading import load_agent
from depute.agents.python_files import load_python, tools_in
from depute.agents.settings import READY_MADE, SETTINGS, SpecFields, flag_of
from depute.core.agent import Acting, Agent, Hook
from depute.core.context import Validator
from depute.core.errors import UsageError
from depute.core.limits import Limits, with_defaults
from depute.core.model import Model, is_local
from depute.core.tools import ToolSource
from depute.models import resolve
from depute.models.providers import provider_of
from depute.models.specs import FOR_ONE_MODEL, settings_for
from depute.runtime import DelegateOne, DelegateWait, ask_user

if TYPE_CHECKING:
    from depute.documents.document import Ocr
    from depute.research import ClaimJudge, Index, Reranker

_SCHEMES = {"one": DelegateOne, "wait": DelegateWait}
# These shape an agent's own turns, and the stepwise agent takes none.
_FOR_A_MODEL_THAT_STEERS = (
    *("tools", "mcp", "code", "ask_user", "plan", "critic", "critic_model"),
    *("delegation", "delegate_model", "root_tools", "workspace"),
)


class Buildable(SpecFields):
    """A spec's fields, and what follows from them."""

    @property
    def small_model(self) -> bool:
        """Internal: whether the root or its children run on a small model."""
        models = filter(None, [self._root_model(), self.delegate_model])
        return any((self.resolve(m) if isinstance(m, str) else m).small for m in models)

    @property
    def uses_web(self) -> bool:
        """Internal: whether any setting switches the web on."""
        return bool(self.web or self.search or self.search_url)

    @property
    def is_stepwise(self) -> bool:
        """Internal: whether code leads, as it does by default for a small model with sources."""
        if self.agent:
            return self.agent == "stepwise"
        steered = self.files or any(getattr(self, name) for name in _FOR_A_MODEL_THAT_STEERS)
        has_sources = bool(self.docs) or self.uses_web
        return has_sources and not steered and self.max_depth != 0 and self.small_model

    @property
    def greedy(self) -> bool:
        """Internal: whether the model picks its likeliest token, as a local one does by default."""
        if self.temperature is not None:
            return self.temperature == 0
        return any(map(is_local, [self._root_model(), self.delegate_model or ""]))

    @property
    def writes_code(self) -> bool:
        """Internal: whether the root acts by writing code."""
        own = self._users_agent()
        return self.code or self.agent == "generalist" or bool(own and own.acting)

    @property
    def reads_whole_files(self) -> bool:
        """Internal: whether the agent can get at the rest of an attachment that does not fit."""
        own = self._users_agent()
        return not (self.is_stepwise or (own and own.body))

    def resolve(self, spec: str) -> Model:
        """Internal: a model with this spec's server and sampling."""
        settings = {"base_url": self.base_url, **self._model_settings()}
        model = resolve(spec, **settings_for(spec, settings.pop("named"), settings))
        if self.small and spec == self.model:
            model.small = True
        return model

    def with_model(self, model: str, **given: Any) -> Self:
        """Internal: the spec for another model, less what was meant only for the present one."""
        stale: dict[str, Any] = {}
        if self.model and model != self.model:
            stale = dict.fromkeys((*FOR_ONE_MODEL, "context_window"))
            if provider_of(model) is not provider_of(self.model) and not is_local(self.model):
                stale |= {"base_url": None, "headers": ()}
        return replace(self, **(stale | given), model=model)

    def open_index(self) -> "Index":
        """Internal: the index of `docs`."""
        from depute.research import Index

        return Index(self.docs)

    def _model_settings(self) -> dict[str, Any]:
        plain = ("temperature", "top_p", "seed", "max_output", "context_window", *FOR_ONE_MODEL)
        lines = (line.partition(":") for line in self.headers)
        headers = {name.strip(): value.strip() for name, _, value in lines}
        return {
            "stream": not self.no_stream,
            "headers": headers or None,
            "named": self._named_models(),
            **{name: getattr(self, name) for name in plain},
        }

    def _named_models(self) -> list[str]:
        """The specs of the run, in their order of claim to `base_url` and the like."""
        flags = (getattr(self, name) for name, each in SETTINGS.items() if each.kind == "model")
        named: list[str] = list(filter(None, flags))
        if named and not self.model and isinstance(own := self._root_model(), str):
            named.insert(0, own)
        return named

    def _users_agent(self) -> Agent | None:
        return load_agent(self.agent) if self.agent and self.agent not in READY_MADE else None

    def _resolved_root(self) -> Model:
        model = self._root_model()
        return self.resolve(model) if isinstance(model, str) else model

    def _ocr(self) -> "Ocr":
        """An embedded model is given no pictures, so their text is all that it can have."""
        return self.ocr or ("pictures" if is_local(self._root_model()) else None)

    def _root_model(self) -> Model | str:
        own = self._users_agent()
        return (own and own.model) or self.model or "local"


def build_agent(spec: Buildable) -> Agent:
    if spec.short_answer and spec.agent != "generalist":
        raise UsageError("--short-answer goes with --agent generalist")
    builder, own = _Builder(spec), spec._users_agent()
    agent = own or builder.ready_made()
    if (spec.code_timeout or spec.code_unconfined) and not (spec.writes_code or spec.workspace):
        raise UsageError("--code-timeout and --code-unconfined go with --code or --workspace")
    if (spec.write or spec.workspace_include) and not spec.workspace:
        raise UsageError("--write and --workspace-include go with --workspace DIR")
    if spec.reranker and not (spec.is_stepwise or spec.agent == "reporter"):
        raise UsageError("--reranker goes with --agent stepwise or reporter")
    if spec.sections and spec.agent != "reporter":
        raise UsageError("--sections goes with --agent reporter")
    if spec.judge_claims and (
        spec.is_stepwise or spec.agent == "generalist" or not (spec.docs or spec.uses_web)
    ):
        raise UsageError(
            "--judge-claims needs --docs or --web, and --agent assistant, researcher, reporter "
            "or one of your own"
        )
    if not spec.is_stepwise and spec.agent not in ("scanner", "reporter"):
        agent = builder.with_additions(agent)
        if spec.files and spec.reads_whole_files:
            agent = builder.covering_files(agent)
    if not own and spec.max_depth is None and spec.small_model:
        shallow = Limits(depth=1)  # a small model would split its task for ever
        agent = replace(agent, limits=with_defaults(agent.limits, shallow))
    if spec.vote:
        from depute.agents.votes import voting

        agent = voting(agent, spec.vote)
    if spec.tuned:
        from depute.agents.tuning import tuned

        agent = tuned(agent, spec.tuned, model=spec.model)
    return agent


class _Builder:
    def __init__(self, spec: Buildable) -> None:
        self.spec = spec
        self._resolve = cache(spec.resolve)

    def ready_made(self) -> Agent:
        spec = self.spec
        if spec.agent == "researcher":
            from depute.agents.researcher import researcher

            return researcher(judge=self._judge(), **self._sources())
        if spec.agent == "reporter":
            from depute.agents.reporter import reporter

            self._refuse(*_FOR_A_MODEL_THAT_STEERS, "files")
            judge, reranker = self._judge(), self._reranker()
            return reporter(
                sections=spec.sections, judge=judge, reranker=reranker, **self._sources()
            )
        if spec.agent == "generalist":
            from depute.agents.generalist import generalist

            return generalist(files=spec.files, short_answer=spec.short_answer, **self._sources())
        if spec.is_stepwise:
            from depute.agents.stepwise import stepwise

            self._refuse(*_FOR_A_MODEL_THAT_STEERS)
            return stepwise(reranker=self._reranker(), **self._sources())
        if spec.agent == "scanner":
            from depute.agents.large_files import scanner

            self._refuse(*_FOR_A_MODEL_THAT_STEERS, "docs", "web", "search", "search_url")
            return scanner(spec.files, reader=self._model(spec.reader_model), ocr=spec._ocr())
        return Agent()

    def _refuse(self, *unused: str) -> None:
        """Settings that the ready-made agent would ignore."""
        if given := [name for name in unused if getattr(self.spec, name)]:
            raise UsageError(f"{flag_of(given[0])} does not go with --agent {self.spec.agent}")

    def covering_files(self, first: Agent) -> Agent:
        """Should an attachment not fit, a small model gets it scanned, and any other gets tools."""
        from depute.agents.large_files.covering import PreviewedFiles, RequireCoverage, ScanFirst
        from depute.agents.large_files.scanning import Scan
        from depute.agents.large_files.texts import Files

        spec = self.spec
        if spec.writes_code:  # the files are in its sandbox
            check = RequireCoverage(by_code=True)
            return throughout_handoffs(
                first, lambda each: replace(each, hooks=[*each.hooks, check])
            )
        reader = self._model(spec.reader_model or spec.delegate_model)
        if spec._resolved_root().small:
            scan = Scan(Files.of(spec.files, spec._ocr()), reader)
            return replace(first, hooks=[*first.hooks, ScanFirst(scan)])
        tools, hook = PreviewedFiles(spec.files, reader=reader, ocr=spec._ocr()), RequireCoverage()
        return throughout_handoffs(
            first, lambda each: replace(each, tools=[*each.tools, tools], hooks=[*each.hooks, hook])
        )

    def _judge(self) -> "ClaimJudge | None":
        from depute.research import ClaimJudge

        return ClaimJudge(self._model(self.spec.reader_model)) if self.spec.judge_claims else None

    def _reranker(self) -> "Reranker | None":
        """By default only beside an embedded model, whose extra has what a reranker needs."""
        from depute.research import Reranker

        if name := self.spec.reranker:
            return None if name == "none" else Reranker(name)
        return Reranker() if is_local(self.spec._root_model()) else None

    def with_additions(self, first: Agent) -> Agent:
        """Add the spec's tools and hooks to an agent, and to all that it can hand off to."""
        spec = self.spec
        tools = self._users_tools()
        validators: list[Validator] = []
        if spec.agent not in ("researcher", "generalist") and (spec.docs or self.spec.uses_web):
            from depute.research import grounded

            tools += self._research_tools()
            validators.append(self._judge() or grounded)
        hooks = self._hooks()
        replaced = set(map(type, hooks))

        def add(agent: Agent) -> Agent:
            agent = replace(
                agent,
                tools=[*agent.tools, *tools],
                validators=[*agent.validators, *validators],
                hooks=[*(hook for hook in agent.hooks if type(hook) not in replaced), *hooks],
                acting=self._acting(agent.acting),
                delegation=_SCHEMES.get(spec.delegation or "", agent.delegation),
                root_tools=agent.root_tools or spec.root_tools,
            )
            model = self._model(spec.delegate_model)
            return _with_delegate_model(agent, model) if model else agent

        return throughout_handoffs(first, add)

    def _research_tools(self) -> list[ToolSource]:
        """Documents alone also get a plain search; a small model gets just one tool."""
        from depute.research import DocumentSearch, Research

        sources = self._sources()
        research = Research(**sources)
        if self.spec.uses_web:
            return [research]
        if self.spec.small_model:
            return [DocumentSearch(sources["docs"])]
        return [DocumentSearch(sources["docs"], results=5, size=900), research]

    def _users_tools(self) -> list[ToolSource]:
        tools: list[ToolSource] = []
        for path in self.spec.tools:
            if not (found := tools_in(load_python(Path(path)))):
                raise UsageError(f"{path} defines no public function; each one would be a tool")
            tools += found
        for path in self.spec.mcp:
            from depute.bridges.mcp import McpTools

            tools.append(McpTools(path))
        tools += self._workspace()
        return [*tools, ask_user] if self.spec.ask_user else tools

    def _workspace(self) -> list[ToolSource]:
        spec = self.spec
        if not spec.workspace:
            return []
        from depute.sandbox import Code
        from depute.workspace import Workspace

        limits = Code(timeout=spec.code_timeout or Code.timeout, unconfined=spec.code_unconfined)
        return [Workspace(spec.workspace, include=spec.workspace_include, commands=limits)]

    def _sources(self) -> dict[str, Any]:
        spec = self.spec
        return {
            "docs": spec.open_index() if spec.docs else (),
            "web": spec.web,
            "search": spec.search,
            "search_url": spec.search_url,
            "allow_hosts": spec.allow_hosts,
            "reader": self._model(spec.reader_model),
        }

    def _hooks(self) -> list[Hook]:
        hooks: list[Hook] = []
        if self.spec.plan:
            from depute.agents.planner import Planner

            hooks.append(Planner())
        if self.spec.critic or self.spec.critic_model:
            from depute.agents.critic import Critic

            hooks.append(Critic(model=self._model(self.spec.critic_model)))
        return hooks

    def _acting(self, own: Acting | None) -> Acting | None:
        """The spec adds to an agent's own settings for code, and keeps the rest of them."""
        spec = self.spec
        if not (own or spec.code):
            return None
        from depute.sandbox import Code

        if not (isinstance(own, Code) or spec.code):
            return own
        code = own if isinstance(own, Code) else Code()
        return replace(
            code,
            files=[*code.files, *spec.files],
            timeout=spec.code_timeout or code.timeout,
            unconfined=spec.code_unconfined or code.unconfined,
        )

    def _model(self, name: str | None) -> Model | None:
        return self._resolve(name) if name else None


def _with_delegate_model(root: Agent, model: Model) -> Agent:
    """Give the root's children a definition of their own, which differs only in its model."""
    specialists = [replace(each, model=each.model or model) for each in root.specialists]
    root = replace(root, specialists=specialists)
    if root.delegate:
        return replace(root, delegate=replace(root.delegate, model=model))
    return replace(root, delegate_model=model)
