"""Typed answers and tool calls as a person reads them in passing. `depute show` has their JSON."""

import json
from contextlib import suppress

from depute.cli.output import counted
from depute.core.messages import Json, as_text

_MORE_THAN_FIT = 100  # entries of a list, on any line


def readable(value: Json) -> str:
    """A value without JSON's punctuation and empty fields. A list of objects is only counted.

    `{"answers": ["Tarnwick"], "quotes": [{...}], "note": ""}` is `Tarnwick (1 quote)`.
    """
    if not isinstance(value, dict):
        return _entries(value) if isinstance(value, list) else as_text(value)
    filled = {name: each for name, each in value.items() if each not in (None, "", [], {})}
    counts = {
        name: counted(len(each), name[:-1]) if name.endswith("s") else f"{name}: {len(each):,}"
        for name, each in filled.items()
        if isinstance(each, list) and all(isinstance(entry, dict) for entry in each)
    }
    rest = [(name, each) for name, each in filled.items() if name not in counts]
    if len(rest) == 1 and isinstance(rest[0][1], list):  # the list is the answer
        text = _entries(rest[0][1])
    else:
        text = ", ".join(f"{name}: {_inner(each)}" for name, each in rest)
    beside = ", ".join(counts.values())
    return f"{text} ({beside})" if text and beside else text or beside or "nothing"


def readable_call(name: str, arguments: str) -> str:
    """A tool's name, and its arguments if it has any."""
    with suppress(ValueError, RecursionError):
        if isinstance(given := json.loads(arguments), dict):
            shown = ", ".join(f"{key}: {_inner(each)}" for key, each in given.items())
            return f"{name} ({shown})" if shown else name
    return f"{name} {arguments}"


def _entries(values: list[Json]) -> str:
    texts = list(map(_inner, values[:_MORE_THAN_FIT]))
    if len(texts) > 1 and all(isinstance(each, str) for each in values):
        return " ".join(f"({number}) {text}" for number, text in enumerate(texts, 1))
    return ", ".join(texts) if texts else "nothing"


def _inner(value: Json) -> str:
    return f"({readable(value)})" if isinstance(value, dict) else readable(value)
