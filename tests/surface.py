"""List the public surface. `make reference` runs this to add to `surface.txt`."""

import ast
import dataclasses
import inspect
import re
from enum import Enum
from functools import cache, cached_property
from importlib import import_module
from pathlib import Path
from typing import Unpack, get_args, get_origin, is_typeddict

from pydantic import BaseModel

from depute import Event, ToolSpec

ROOT = Path(__file__).resolve().parents[1]
PROMISED = ROOT / "tests" / "surface.txt"
MODULES = """
    depute depute.events depute.models depute.models.local depute.journal depute.documents
    depute.research depute.sandbox depute.agents depute.bridges.mcp depute.bridges.mcp_server
    depute.bridges.langchain depute.bridges.otel depute.bridges.kani depute.evals depute.training
    depute.sessions depute.agui depute.mapping depute.workspace depute.optimization depute.viewer
    depute.redel depute.redel.base_kani depute.redel.config depute.redel.events
    depute.redel.delegation depute.redel.delegation.delegate_one
    depute.redel.delegation.delegate_and_wait depute.redel.kanis depute.redel.state
    depute.redel.tools.browsing depute.redel.tools.email depute.redel.server depute.redel.utils
    depute.swarm depute.swarm.types depute.swarm.repl depute.swarm.util
""".split()  # noqa: SIM905
FACES = ("depute.redel", "depute.swarm")
HANDED = """
    AgentState Attempt Denied Estimate ItemFailed MapSummary Quote Row Workflow WorkflowContext
    Comparison Diagnosis Diverged Event Example Exported Failure Job Progress
    ReDelKani Result Run RunFailed RunState RunSummary RunWarning Tool Training Unreadable
    Session Turn Update Candidate Optimization Tuning CallRecord Cause Explanation Miss
    ScenarioResult
""".split()  # noqa: SIM905
"""Classes that only Depute constructs, as it does its own events."""


def exports(module):
    loaded = import_module(module)
    return {name: getattr(loaded, name) for name in sorted(loaded.__all__)}


@cache
def homes():
    """The first public path of each public class."""
    paths = {}
    for module in MODULES:
        for name, thing in exports(module).items():
            if isinstance(thing, type):
                paths.setdefault(thing, f"{module}.{name}")
    return paths


def is_ours(thing):
    return getattr(thing, "__module__", "").startswith("depute")


def is_handed(kind):
    if kind.__module__.startswith("depute.swarm"):
        return False
    return kind.__name__ in HANDED or issubclass(kind, Event)


def is_internal(name, owner):
    """Whether the docstring of a function or class says so of that argument or attribute."""
    return bool(re.search(rf"^ +{name}: Internal:", owner.__doc__ or "", re.MULTILINE))


def parameters(thing):
    """What it can be called with, as `name`, or `name=` if that may be left out."""
    function = thing
    if isinstance(thing, type):
        if is_handed(thing):
            return []
        if issubclass(thing, BaseModel):
            return [n if f.is_required() else f"{n}=" for n, f in thing.model_fields.items()]
        if is_typeddict(thing):
            return [f"{name}=" for name in thing.__annotations__ if not is_internal(name, thing)]
        if issubclass(thing, Enum):  # Pythons differ in whether it has an `__init__` of its own
            return ["*args", "**kwds"]
        function = thing.__init__
    if not inspect.isfunction(function) or function.__module__ == "typing":
        return []
    return [
        each
        for name, parameter in inspect.signature(function).parameters.items()
        if name not in ("self", "cls") and not is_internal(name, thing)
        for each in _spelled(parameter)
    ]


def _spelled(parameter):
    """Keywords that no public type names are listed one by one."""
    if get_origin(parameter.annotation) is Unpack:
        (keywords,) = get_args(parameter.annotation)
        if keywords not in homes():
            return parameters(keywords)
    mark = {parameter.VAR_POSITIONAL: "*", parameter.VAR_KEYWORD: "**"}.get(parameter.kind, "")
    return [mark + parameter.name + ("" if parameter.default is parameter.empty else "=")]


def bases(kind):
    """The public classes whose members it has too."""
    if not (isinstance(kind, type) and is_ours(kind)):
        return []
    protocols = [each for each in homes() if _is_protocol(each) and each is not kind]
    met = [each for each in protocols if set(members(each)) <= {*dir(kind), *_assigned(kind)}]
    return [base for base in kind.__mro__[1:] if base in homes()] + met


def _is_protocol(kind):
    return getattr(kind, "_is_runtime_protocol", False)


def _inherited(kind):
    return {name for base in bases(kind) for name in (*members(base), *fields(base))}


def _with_private_bases(kind):
    """The class, after those of its bases that have no public name and so are part of it."""
    public = {each for base in bases(kind) for each in base.__mro__}
    return [each for each in reversed(kind.__mro__) if is_ours(each) and each not in public]


@cache
def members(kind):
    """The public methods and properties that a class of ours adds to its bases'."""
    if not (isinstance(kind, type) and is_ours(kind)):
        return {}
    found = {
        name: member.__func__ if isinstance(member, classmethod | staticmethod) else member
        for part in _with_private_bases(kind)
        for name, member in vars(part).items()
    }
    listed = {*_inherited(kind), *getattr(kind, "__dataclass_fields__", ())}
    return {
        name: member
        for name, member in found.items()
        if not name.startswith(("_", "model_")) and name not in listed
        if inspect.isfunction(member) or isinstance(member, property | cached_property)
        if not (inspect.getdoc(member) or "").startswith("Internal:")
    }


@cache
def fields(kind):
    """What a class declares, and the attributes that its docstring names; for a face, all."""
    if not (isinstance(kind, type) and is_ours(kind)) or is_typeddict(kind):
        return []
    if issubclass(kind, BaseModel):
        declared = list(kind.model_fields)
    elif issubclass(kind, Enum):
        declared = list(kind.__members__)
    elif dataclasses.is_dataclass(kind):
        declared = [field.name for field in dataclasses.fields(kind)]
    else:
        names = _assigned(kind) if kind.__module__.startswith(FACES) else _documented(kind)
        declared = [*inspect.get_annotations(kind), *names]
    return [
        name
        for name in dict.fromkeys(declared)
        if not (name.startswith("_") or name in _inherited(kind) or is_internal(name, kind))
    ]


def _documented(kind):
    text = re.sub(r"Args:.*?(\n\n|$)", "", kind.__doc__ or "", flags=re.DOTALL)
    return [name for name in _assigned(kind) if re.search(rf"`{name}`|\n +{name}:", text)]


@cache
def _assigned(kind):
    parts = [kind, *(b for b in kind.__bases__ if is_ours(b) and b not in homes())]
    nodes = (node for part in parts for node in ast.walk(ast.parse(inspect.getsource(part))))
    stored = (n for n in nodes if isinstance(n, ast.Attribute) and isinstance(n.ctx, ast.Store))
    return sorted({node.attr for node in stored if ast.unparse(node.value) == "self"})


def readable(kind):
    """Its fields, and after a dot those of any record in one that has no public name itself."""
    types = getattr(kind, "__dataclass_fields__", {})
    return [
        path
        for name in fields(kind)
        for inner in [list(_records_in(types[name].type)) if name in types else []]
        for path in [name, *(f"{name}.{each}" for record in inner for each in readable(record))]
    ]


def _records_in(annotation):
    # The list has held the fields of `ToolSpec` in this form since before it had a public name.
    if annotation is ToolSpec or (
        dataclasses.is_dataclass(annotation) and annotation not in homes()
    ):
        yield annotation
    for each in get_args(annotation):
        yield from _records_in(each)


def commands():
    from depute.cli.main import COMMANDS, parser_of

    return {name: parser_of(name)._actions for name in COMMANDS}


def routes():
    from depute.viewer.api import Api

    return [f"{route.method} {route.path}" for route in Api.routes(Api.__new__(Api))]


def surface():
    """One line for each public name, argument, flag and route."""
    lines = {f"route {route}" for route in routes()}
    for command, actions in commands().items():
        lines |= {f"depute {command} {flag}" for a in actions for flag in a.option_strings}
        lines |= {f"depute {command} {line}" for line in _flag_details(actions)}
    for module in MODULES:
        for name, thing in exports(module).items():
            lines |= _lines(f"{module}.{name}", thing)
    return lines


def _flag_details(actions):
    positional = [action for action in actions if not action.option_strings]
    yield from (f"argument {n} is {action.dest}" for n, action in enumerate(positional, 1))
    for action in actions:
        if action.option_strings and not action.required and action.dest != "help":
            yield f"{action.option_strings[-1]} defaults to {shown_default(action.default)}"


def signature_of(thing):
    """The parameters that `parameters` names, without `self`. Empty for a model or a TypedDict."""
    names = {each.strip("*=") for each in parameters(thing)}
    if (
        not names
        or is_typeddict(thing)
        or (isinstance(thing, type) and issubclass(thing, BaseModel))
    ):
        return []
    function = thing.__init__ if isinstance(thing, type) else thing
    found = inspect.signature(function).parameters.items()
    return [parameter for name, parameter in found if name not in ("self", "cls")]


def shown_default(value):
    """The same text in every process and on every machine."""
    if inspect.isfunction(value) or isinstance(value, type):
        return value.__name__
    text = repr(sorted(value)) if isinstance(value, set | frozenset) else repr(value)
    return f"a {type(value).__name__}" if " at 0x" in text or isinstance(value, Path) else text


def _call_lines(path, thing):
    """Each parameter, with its place if it can be given by position, and its default."""
    yield from (f"{path}({each.strip('*=')})" for each in parameters(thing))
    for place, each in enumerate(signature_of(thing), 1):
        if is_internal(each.name, thing):
            continue
        if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD):
            yield f"{path}({each.name}) is argument {place}"
        if each.default is not each.empty:
            yield f"{path}({each.name}) defaults to {shown_default(each.default)}"


def _lines(path, thing):
    if not isinstance(thing, type):
        return {path, *_call_lines(path, thing)}
    if homes()[thing] != path:
        return {f"{path} is {homes()[thing]}"}
    return {
        path,
        *_call_lines(path, thing),
        *(f"{path} is a {homes()[base]}" for base in bases(thing)),
        *(f"{path}.{name}" for name in readable(thing)),
        *(line for name, each in members(thing).items() for line in _lines(f"{path}.{name}", each)),
    }


if __name__ == "__main__":
    before = set(PROMISED.read_text().splitlines()) if PROMISED.exists() else set()
    PROMISED.write_text("".join(f"{line}\n" for line in sorted(before | surface())))
