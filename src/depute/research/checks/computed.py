"""Find the figures that an agent's code computed, as opposed to those that it typed and printed."""

import ast
import builtins
import json
import re
from collections.abc import Iterable, Iterator
from decimal import Decimal

from depute.core.events import ACTION, Event, ToolFinished, ToolStarted
from depute.research.checks.evidence import Evidence
from depute.research.checks.figures import figures
from depute.research.checks.quotes import folded
from depute.research.checks.working import FACTORS

_KNOWN = frozenset(dir(builtins)) - {"open"} | {"final_answer"}


def computed(events: Iterable[Event], evidence: Evidence) -> set[Decimal]:
    """The numbers that one agent's blocks of code printed or returned.

    A number that the code itself spells out is not among them, or one in a line of a source that it
    only printed. Nor is anything from a block that reads nothing, and works only on numbers that no
    source holds.
    """
    code: dict[tuple[int, str], str] = {}
    typed: set[Decimal] = set()
    found: set[Decimal] = set()
    for event in events:
        if isinstance(event, ToolStarted) and event.name == ACTION:
            code[event.step, event.call] = str(json.loads(event.arguments).get("code", ""))
        elif isinstance(event, ToolFinished) and event.name == ACTION and not event.is_error:
            try:
                tree = ast.parse(code.get((event.step, event.call), ""))
            except (SyntaxError, ValueError, RecursionError):
                continue
            typed |= (spelled := set(_spelled_out(tree)))
            data = (spelled | set(_operands(tree))) - FACTORS
            if not data or _reads(tree) or any(n in found or evidence.holds(n) for n in data):
                lines = f"{event.printed}\n{event.value}".splitlines()
                own = "\n".join(line for line in lines if not evidence.has_line(line))
                found |= set(_numbers(own)) - typed
    return found


def _numbers(text: str) -> Iterator[Decimal]:
    """In a program's output, `334 112` is two numbers."""
    stated = (
        each.values[0] for each in figures(folded(re.sub(r"\n|(?<=\d)\s+(?=\d)", " ¶ ", text)))
    )
    return (value for value in stated if isinstance(value, Decimal))


def _spelled_out(node: ast.AST) -> Iterator[Decimal]:
    """Constants that can reach the output unchanged. An index, a test or an operand cannot."""
    if isinstance(node, ast.Constant):
        yield from _numbers(str(node.value))
    elif isinstance(node, ast.FormattedValue):
        yield from _spelled_out(node.value)
    elif isinstance(node, ast.Call) and ast.unparse(node.func) in ("round", "range"):
        yield from _spelled_out(node.args[0]) if node.args else ()
    elif not isinstance(node, ast.BinOp | ast.Compare | ast.Subscript | ast.AugAssign):
        for child in ast.iter_child_nodes(node):
            yield from _spelled_out(child)


def _operands(tree: ast.AST) -> Iterator[Decimal]:
    for node in ast.walk(tree):
        if isinstance(node, ast.BinOp):
            yield from (*_spelled_out(node.left), *_spelled_out(node.right))


def _reads(tree: ast.AST) -> bool:
    """Whether a block uses a tool, a file, a module or an earlier block's variable."""
    names = [node for node in ast.walk(tree) if isinstance(node, ast.Name)]
    own = {name.id for name in names if isinstance(name.ctx, ast.Store)}
    return any(name.id not in own and name.id not in _KNOWN for name in names)
