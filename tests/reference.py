"""Write the reference pages from the code. `make reference` runs this."""

import argparse
import ast
import dataclasses
import inspect
import re
import sys
import textwrap
from enum import Enum
from functools import cache, cached_property
from pathlib import Path

from pydantic import BaseModel

from depute import Tool
from tests import surface
from tests.surface import FACES, MODULES, ROOT, bases, exports, fields, is_ours, members

DOCS = ROOT / "docs"
_SECTION = re.compile(r"^(Args|Attributes|Returns|Yields|Raises):\n((?:(?: +.*)?\n)*)", re.M)
_WIDTH = 96
INDEX = """# Reference

These pages are generated from the code by `make reference`.

Only what they list, and the names for ReDel and Swarm programs, is public and kept from release to
release. Anything else may change: other modules, other attributes, and whatever a docstring calls
"Internal". A class that is shown without a signature is one that Depute gives you, or one to
subclass.

| Page | Holds |
|---|---|
| [Commands](reference/commands.md) | Every command and flag |
"""


@cache
def source_of(module):
    return ast.parse(Path(sys.modules[module].__file__).read_text("utf-8"))


def node_of(thing):
    """The definition of a function or class. Of overloads, it is the one that runs."""
    node = source_of(thing.__module__)
    for name in thing.__qualname__.split("."):
        node = [each for each in node.body if getattr(each, "name", "") == name][-1]
    return node


def assignment_of(name, value):
    """The code of a constant or a type alias, and the text that stands below it."""
    holders = (m for m, loaded in sys.modules.items() if m.startswith("depute.") and loaded)
    for module in sorted(m for m in holders if vars(sys.modules[m]).get(name) is value):
        body = source_of(module).body
        for node, after in zip(body, [*body[1:], None], strict=True):
            target = getattr(node, "target", None) or getattr(node, "targets", [None])[0]
            if getattr(target, "id", "") == name:
                text = getattr(getattr(after, "value", None), "value", "")
                return ast.unparse(node), text if isinstance(after, ast.Expr) else ""
    return "", ""


def docstring(thing):
    if isinstance(thing, Tool):
        return f"A tool. {thing.description}"
    text = inspect.cleandoc(thing.__doc__ or "")
    return "" if re.match(r"\w+\(.*\)$", text) else text  # a dataclass makes that one up


def sections(text):
    """The prose, and the entries of each section by name."""
    found = {}
    for title, block in _SECTION.findall(f"{text}\n"):
        entries = re.split(r"\n(?=\S)", textwrap.dedent(block).strip())
        pairs = (re.fullmatch(r"(?:([\w*., ]+): )?(.*)", " ".join(e.split())) for e in entries)
        found[title] = {pair[1] or "": pair[2] for pair in pairs}
    return _SECTION.sub("", f"{text}\n").strip(), found


def signature(name, function, owner):
    node = node_of(inspect.unwrap(function))
    shown = [
        part
        for part in _split_arguments(node.args)
        if part not in ("self", "cls")
        and not surface.is_internal(re.sub(r"\*|:.*", "", part), owner)
    ]
    returns = "" if isinstance(owner, type) else f" -> {ast.unparse(node.returns)}"
    head = f"{'async ' * isinstance(node, ast.AsyncFunctionDef)}{name}("
    if len(line := f"{head}{', '.join(shown)}){returns}") <= _WIDTH:
        return line
    return "\n".join([head, *(f"    {part}," for part in shown), f"){returns}"])


def _split_arguments(args):
    """The text of each parameter, with the `*` in its place."""
    plain = [*args.posonlyargs, *args.args]
    defaults = [None] * (len(plain) - len(args.defaults)) + args.defaults

    def one(arg, default, stars=""):
        return stars + ast.unparse(arg) + (f" = {ast.unparse(default)}" if default else "")

    yield from map(one, plain, defaults)
    if args.vararg or args.kwonlyargs:
        yield one(args.vararg, None, "*") if args.vararg else "*"
    yield from map(one, args.kwonlyargs, args.kw_defaults)
    if args.kwarg:
        yield one(args.kwarg, None, "**")


def cell(text):
    return " ".join(str(text).split()).replace("|", r"\|")


def code(text):
    return f"`{cell(text)}`" if text else ""


def table(heads, rows):
    """Without the columns that are empty."""
    used = [n for n in range(len(heads)) if any(row[n] for row in rows)]
    lines = [[row[n] for n in used] for row in (heads, *rows)]
    rule = "|" + "---|" * len(used)
    head, *body = (f"| {' | '.join(line)} |" for line in lines)
    return [head, rule, *body, ""] if rows else []


def field_rows(kind, described):
    declared = {}
    for part in filter(is_ours, reversed(kind.__mro__)):
        nodes = (node for node in node_of(part).body if isinstance(node, ast.AnnAssign))
        declared |= {node.target.id: _unquoted(node.annotation) for node in nodes}
        described = sections(docstring(part))[1].get("Attributes", {}) | described
    prose = " ".join(sections(docstring(part))[0] for part in filter(is_ours, kind.__mro__))
    described = {name: text for key, text in described.items() for name in key.split(", ")}
    names = fields(kind) or [each.rstrip("=") for each in _keywords(kind)]
    own = {each.name: each for each in dataclasses.fields(kind)} if _is_record(kind) else {}
    rows = []
    for name in names:
        setting = next(iter(own[name].metadata.values()), None) if name in own else None
        text = described.get(name) or getattr(setting, "help", "")
        text = text or _pointer(name, described, prose)
        rows.append(
            [code(name), code(declared.get(name, "")), code(_default(kind, name)), cell(text)]
        )
    return rows


def _pointer(name, described, prose):
    """Where a field without an entry of its own is explained."""
    shown = {key: text for key, text in described.items() if not text.startswith("Internal:")}
    other = next((key for key, text in shown.items() if f"`{name}`" in text), None)
    return f"See `{other}`." if other else "See above." * (f"`{name}`" in prose)


def _unquoted(annotation):
    return annotation.value if _is_text(annotation) else ast.unparse(annotation)


def _is_text(node):
    return isinstance(node, ast.Constant) and isinstance(node.value, str)


def _is_record(kind):
    """Whether its fields are its parameters."""
    has_init = any(getattr(node, "name", "") == "__init__" for node in node_of(kind).body)
    return dataclasses.is_dataclass(kind) and not has_init


def _keywords(kind):
    return surface.parameters(kind) if surface.is_typeddict(kind) else []


def _default(kind, name):
    if issubclass(kind, Enum):
        return repr(kind[name].value)
    if surface.is_handed(kind):
        return ""
    if issubclass(kind, BaseModel) and name in kind.model_fields:
        field = kind.model_fields[name]
        return "" if field.is_required() else repr(field.get_default(call_default_factory=True))
    field = getattr(kind, "__dataclass_fields__", {}).get(name)
    if field and field.default_factory is not dataclasses.MISSING:
        return surface.shown_default(field.default_factory())
    has_default = field and field.default is not dataclasses.MISSING
    return surface.shown_default(field.default) if has_default else ""


def entry(name, thing, level):
    """One public name. Its description may be empty, which a test refuses."""
    is_class = isinstance(thing, type) and is_ours(thing)
    is_property = isinstance(thing, property | cached_property)
    heading, text = "", ""
    if is_property:
        node = node_of(getattr(thing, "fget", None) or thing.func)
        heading, text = f"{name}: {ast.unparse(node.returns)}", docstring(thing)
    elif inspect.isfunction(thing):
        heading, text = signature(name, thing, thing), docstring(thing)
    elif is_class or isinstance(thing, Tool):
        text = docstring(thing)
        init = thing.__init__ if is_class else None
        if init and surface.signature_of(thing) and not _is_record(thing) and is_ours(init):
            heading = signature(name, init, thing)
    else:
        heading, text = assignment_of(name, thing)
    prose, parts = sections(text)
    if is_class and (parents := bases(thing)):
        prose += f"\n\nExtends `{parents[0].__name__}`."
    lines = [f"{'#' * level} `{name}`", ""]
    lines += ["```py", heading, "```", ""] * bool(heading) + [prose.strip(), ""] * bool(prose)
    for title, head in (("Args", "Argument"), ("Raises", "Raises")):
        public = {k: v for k, v in parts.get(title, {}).items() if not v.startswith("Internal:")}
        lines += table([head, "Description"], [[code(k), cell(v)] for k, v in public.items()])
    for title in ("Returns", "Yields"):
        for key, said in parts.get(title, {}).items():
            lines += [f"{title}: {': '.join(filter(None, (key, said)))}", ""]
    if is_class:
        heads = ["Field", "Type", "Value" if issubclass(thing, Enum) else "Default", "Description"]
        lines += table(heads, field_rows(thing, parts.get("Attributes", {})))
        for each, member in members(thing).items():
            lines += entry(f"{name}.{each}", member, level + 1)
    return lines


def public_names():
    """Every public name of the native modules, with the thing itself."""
    for module in native_modules():
        for name, thing in exports(module).items():
            yield f"{module}.{name}", thing
            inner = members(thing) if isinstance(thing, type) else {}
            yield from ((f"{module}.{name}.{each}", member) for each, member in inner.items())


def description(path, thing):
    has_docstring = isinstance(thing, property | cached_property | Tool) or (
        (isinstance(thing, type) or inspect.isfunction(thing)) and is_ours(thing)
    )
    return docstring(thing) if has_docstring else assignment_of(path.rpartition(".")[2], thing)[1]


def native_modules():
    return [module for module in MODULES if not module.startswith(FACES)]


def module_page(module):
    lines = [f"# `{module}`", "", summary_of(module), ""]
    if len(names := exports(module)) > 6:
        lines += [", ".join(f"[`{name}`](#{_anchor(name, names)})" for name in names), ""]
    for name, thing in exports(module).items():
        if (anchor := _anchor(name, exports(module))) != name.lower():
            lines += [f'<a id="{anchor}"></a>', ""]  # the site numbers it differently from GitHub
        home = surface.homes()[thing].rpartition(".")[0] if isinstance(thing, type) else module
        if home == module:
            lines += entry(name, thing, 2)
        else:
            lines += [f"## `{name}`", "", f"See [`{home}.{name}`]({home}.md#{name.lower()}).", ""]
        if module == "depute.events" and getattr(thing, "type", "") in _journaled():
            lines += [f"Its `type` in the journal is `{thing.type}`.", ""]
    return lines


def _anchor(name, names):
    """`Run` and `run` would share one, so the second of such a pair is numbered."""
    same = [each for each in names if each.lower() == name.lower()]
    return name.lower() + "-1" * same.index(name)


def _journaled():
    from depute.core.events import BUILT_IN

    return BUILT_IN


def summary_of(module):
    exports(module)
    return " ".join(sys.modules[module].__doc__.split("\n\n")[0].split())


def _placeholder(action):
    """What `--help` shows for a flag's value."""
    if not action.option_strings or action.nargs == 0:
        return ""
    return f"{{{','.join(action.choices)}}}" if action.choices else action.dest.upper()


def flag_rows(actions):
    rows = []
    for action in actions:
        if action.dest != "help" and action.help != argparse.SUPPRESS:
            value = action.metavar or _placeholder(action)
            value = " ".join(value) if isinstance(value, tuple) else value
            name = f"{', '.join(action.option_strings)} {value}".strip() or action.dest
            text = cell((action.help or "") % vars(action)).replace("<", "&lt;")
            rows.append([code(name), text])
    return rows


def commands_page():
    from depute.cli.flags import add_shared_flags
    from depute.cli.main import COMMANDS, parser_of

    add_shared_flags(common := argparse.ArgumentParser())
    shared = flag_rows(common._actions)
    lines = ["# Commands", ""]
    for name, (_, summary) in COMMANDS.items():
        rows = flag_rows((parser := parser_of(name))._actions)
        shares = sum(each in shared for each in rows) > len(shared) // 2
        also = ["It also takes the [shared flags](#shared-flags)."] * shares
        said = " ".join([f"{summary}.", *also, *filter(None, [parser.epilog])])
        lines += [f"## depute {name}", "", said, ""]
        own = [each for each in rows if not (shares and each in shared)]
        lines += table(["Argument", "Description"], own)
    lines += ["## Shared flags", ""]
    for group in common._action_groups:
        if rows := flag_rows(group._group_actions):
            title = group.title[0].upper() + group.title[1:]
            lines += [f"### {title}", "", *table(["Flag", "Description"], rows)]
    return lines


def pages():
    """The text of each page, by its path."""
    modules = native_modules()
    rows = "".join(f"| [`{m}`](reference/{m}.md) | {summary_of(m)} |\n" for m in modules)
    made = {"commands": commands_page()} | {module: module_page(module) for module in modules}
    texts = {DOCS / "reference" / f"{name}.md": "\n".join(lines) for name, lines in made.items()}
    return {DOCS / "reference.md": INDEX + rows} | texts


if __name__ == "__main__":
    (DOCS / "reference").mkdir(exist_ok=True)
    for path, text in pages().items():
        path.write_text(text, "utf-8")
