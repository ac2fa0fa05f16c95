"""Load a user's Python file, and find the tools that it defines. Errors name file and line."""

import hashlib
import inspect
import sys
import traceback
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import module_from_spec
from pathlib import Path
from types import ModuleType
from typing import Any

from depute.core.errors import UsageError
from depute.core.tools import Tool, Toolbox, ToolSource, tool

_loaded: dict[tuple[Path, bytes], ModuleType] = {}


def load_python(path: Path) -> ModuleType:
    """Run a file as a module, once for each version of it. It can import its neighbours."""
    path = path.resolve()
    try:
        source = path.read_bytes()
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}; give a Python file") from error
    if (path, source) not in _loaded:
        _loaded[path, source] = _execute(path, source)
    return _loaded[path, source]


def _execute(path: Path, source: bytes) -> ModuleType:
    if b"\0" in source:
        raise UsageError(f"{path}:1: Python cannot read it; save it as text in UTF-8")
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))  # last, so that a neighbour hides no library
    name = _module_name(path)
    if (imported := sys.modules.get(name)) and imported not in _loaded.values():
        return imported  # another of the user's files has imported it
    spec = ModuleSpec(name, SourceFileLoader(name, str(path)), origin=str(path))
    module = sys.modules[name] = module_from_spec(spec)
    module.__file__ = str(path)
    try:
        exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        del sys.modules[name]
        raise UsageError(_located(error, path)) from error
    return module


def _module_name(path: Path) -> str:
    """The name that an import would give it, unless that name is another module's."""
    name = path.stem
    spec = PathFinder.find_spec(name) if name.isidentifier() else None
    origin = getattr(sys.modules[name], "__file__", "") if name in sys.modules else None
    free = origin in (None, str(path)) and name not in sys.stdlib_module_names
    if free and spec and spec.origin == str(path):
        return name
    return f"depute_file_{hashlib.sha256(bytes(path)).hexdigest()[:8]}"


def _located(error: BaseException, path: Path) -> str:
    if isinstance(error, SyntaxError):
        return f"{error.filename}:{error.lineno or 1}: {type(error).__name__}: {error.msg}"
    frames = traceback.extract_tb(error.__traceback__)
    line = next((frame.lineno for frame in reversed(frames) if frame.filename == str(path)), 1)
    if isinstance(error, SystemExit):
        return f"{path}:{line}: it exits when loaded; put that under `if __name__ == '__main__':`"
    kind = "" if isinstance(error, UsageError) else f"{type(error).__name__}: "
    return f"{path}:{line}: {kind}{error}"


def tools_in(module: ModuleType) -> list[ToolSource]:
    """Its public functions, tools and toolboxes, without those that it only imports."""
    public = {name: value for name, value in vars(module).items() if not name.startswith("_")}
    boxes = [value for value in public.values() if isinstance(value, Toolbox)]
    wrapped = [value.function for value in public.values() if isinstance(value, Tool)]
    classes = [
        value
        for value in public.values()
        if _is_box_class(value) and value.__module__ == module.__name__
    ]
    # A class is left out in favour of its instance, or of a class that extends it.
    in_use = {*map(type, boxes), *(base for kind in classes for base in kind.__bases__)}
    found: list[ToolSource] = [*boxes, *(kind for kind in classes if kind not in in_use)]
    for name, value in public.items():
        if _is_own_function(value, module) and value not in wrapped:
            found.append(as_tool(name, value, module))
    first_names: dict[int, ToolSource] = {}
    for each in found:
        first_names.setdefault(id(each.function if isinstance(each, Tool) else each), each)
    return list(first_names.values())


def as_tool(name: str, value: Any, module: ModuleType) -> ToolSource:
    """What the module calls `name` as a tool. One that cannot be is an error at its line."""
    if isinstance(value, Tool | Toolbox) or _is_box_class(value):
        source: ToolSource = value
        return source
    try:
        return tool(value, name=name)
    except UsageError as error:
        line = getattr(getattr(inspect.unwrap(value), "__code__", None), "co_firstlineno", 1)
        mend = "or begin its name with _ if it is no tool"
        raise UsageError(f"{module.__file__}:{line}: {error}, {mend}") from error


def _is_box_class(value: object) -> bool:
    return inspect.isclass(value) and issubclass(value, Toolbox)


def _is_own_function(value: Any, module: ModuleType) -> bool:
    if isinstance(value, Tool):
        origin = inspect.getmodule(value.function)
        return origin in (module, None) or not any(v is value for v in vars(origin).values())
    if inspect.isclass(value) or not callable(value):
        return False
    inner = inspect.unwrap(value)
    if not inspect.isfunction(inner):
        return False
    # A decorator from elsewhere may return a function that only its closure ties to this file.
    held = inspect.getclosurevars(inner).nonlocals.values() if inner.__closure__ else ()
    return any(inspect.isfunction(f) and f.__module__ == module.__name__ for f in (inner, *held))
