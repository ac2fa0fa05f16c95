"""Compare a typed answer with the expected one, field by field."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from pydantic_core import to_jsonable_python

from depute.core.messages import Json, as_text
from depute.evals import matching
from depute.evals.rows import column_key, unpacked

_FENCED = re.compile(r"```(?:json)?(.*?)```", re.S)
_AMOUNT = re.compile(r"(?:(?:RM|USD|EUR|GBP|[¥₹]) ?)?(.*?)(?: ?(?:USD|EUR|GBP|€))?", re.S)
_CODE = re.compile(r"0\d+")  # as a postcode: its zeros count
_SEPARATORS = re.compile(r"[\s.,;:'\"()/_\u2018\u2019“”]+|(?<=[\w\s])-(?=[\w\s])")
_TRUTHS = {"true": "yes", "false": "no"}


def as_object(value: Any) -> Json:
    """A typed answer as JSON, or the object that a text or a cell spells."""
    if not isinstance(value, str):
        return to_jsonable_python(value, fallback=str)
    if isinstance(whole := unpacked(value), str) and (fenced := _FENCED.search(value)):
        return unpacked(fenced[1])
    return whole


def compare_fields(answer: Json, expected: dict[str, Json]) -> Iterator[tuple[str, Json, bool]]:
    """Each expected field's name, the answer's value, and whether it is right.

    The fields of a nested object are named with dots.
    """
    for name, value, wanted in _paired(answer, expected):
        yield name, value, field_form(value) == field_form(wanted)


def wrong_values(answer: Json, expected: Json) -> dict[str, tuple[Json, Json]]:
    """The given and the expected value of each wrong field. Empty unless both are objects."""
    answer, expected = as_object(answer), as_object(expected)
    if not (isinstance(answer, dict) and isinstance(expected, dict)):
        return {}
    paired = _paired(answer, expected)
    return {name: (a, b) for name, a, b in paired if field_form(a) != field_form(b)}


def _paired(answer: Json, expected: dict[str, Json]) -> Iterator[tuple[str, Json, Json]]:
    given = {column_key(k): v for k, v in answer.items()} if isinstance(answer, dict) else {}
    for name, wanted in expected.items():
        value = given.get(column_key(name))
        if isinstance(value, dict | list):
            wanted = unpacked(wanted)
        if isinstance(wanted, dict) and wanted:
            yield from ((f"{name}.{n}", a, b) for n, a, b in _paired(value, wanted))
        else:
            yield name, value, wanted


def field_form(value: Json) -> str:
    """Text that is the same for values that differ only in how they are written."""
    if isinstance(value, list):
        return as_text(sorted(Counter(map(field_form, value)).items())) if value else ""
    if isinstance(value, dict):
        forms = sorted((column_key(name), field_form(each)) for name, each in value.items())
        return as_text([pair for pair in forms if pair[1]]) if value else ""
    text = "" if value is None else unicodedata.normalize("NFKC", as_text(value)).strip()
    if (number := _number(text)) is not None:
        return matching.number_form(number)
    form = _SEPARATORS.sub(_between_digits, text.casefold())
    return _TRUTHS.get(form, form)


def _number(text: str) -> Decimal | None:
    amount = _AMOUNT.fullmatch(text)
    return matching.only_number(amount[1]) if amount and not _CODE.fullmatch(text) else None


def _between_digits(gap: re.Match[str]) -> str:
    """A separator stays between digits, or 1-11-2020 would equal 11-1-2020."""
    before, after = gap.string[gap.start() - 1 : gap.start()], gap.string[gap.end() : gap.end() + 1]
    return " " if before.isdigit() and after.isdigit() else ""
