"""Read the figures in a text, however they are written."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal

from depute.research.checks.quotes import folded

_SCALES = {"hundred": 2, "thousand": 3, "k": 3, "million": 6, "m": 6, "billion": 9, "bn": 9}
_SCALES |= {"mn": 6, "b": 9, "trillion": 12, "tn": 12}
_UNITS = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen "
    "fifteen sixteen seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_ORDINALS = "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth"
_MONTHS = "january february march april may june july august september october november december"
_NAMED = {word: value for value, word in enumerate(_UNITS.split())}
_NAMED |= {word: 10 * value for value, word in enumerate(_TENS.split(), 2)}
_PLACES = {word: at for row in (_ORDINALS, _MONTHS) for at, word in enumerate(row.split(), 1)}

_SCALE = r"(?: ?(?P<scale>hundred|thousand|[mb]illion|trillion|[mbt]n|(?<! )(?:k|(?-i:M)))\b)?"
# After a currency's sign, m and B are not metres and bytes.
_MONEY = re.compile(r"(?<=[$£€¥])(?P<digits>\d+(?:[.,]\d+)*)(?P<scale>[mb])\b", re.I)
_DIGITS = re.compile(
    rf"(?P<digits>\d{{1,3}}(?:[ ']\d{{3}})+(?:[.,]\d+)?(?![\d.,:]?\d)|\d+(?:[.,:]\d+)*"
    rf"|(?<![\w.)\]'])\.\d+(?![.\d]?\d)){_SCALE}",
    re.I,
)
_WORDS = re.compile(
    rf"\b(?P<first>{'|'.join(_NAMED)})(?:(?<=ty)[- ](?P<unit>{'|'.join(_UNITS.split()[1:10])}))?\b"
    + _SCALE,
    re.I,
)
_ORDINAL = re.compile(rf"\b(?:{'|'.join(_ORDINALS.split())})\b", re.I)
_MONTH = re.compile(rf"\b(?:{'|'.join(_MONTHS.split())})\b", re.I)
_MONTH_NAME = "|".join(_MONTHS.title().split())
_DAY_BEFORE = re.compile(rf"\d\d?(?:st|nd|rd|th)? ({_MONTH_NAME})\b")
_DAY_AFTER = re.compile(rf"\b({_MONTH_NAME}) \d\d?\D?$")
_MULTIPLES = {"twice": 2, "double": 2, "half": 2, "pair": 2, "triple": 3, "dozen": 12}
_MULTIPLE = re.compile(rf"\b({'|'.join(_MULTIPLES)})[ds]?\b")
# What working may write for a source's word: a share as a number, or a unit in smaller ones.
_IMPLIED = {
    "half": "0.5 50",
    "quarter": "0.25 25",
    "minute": "60",
    "hour": "60",
    "day": "24",
    "week": "7",
    "year": "12 52 365",
    "foot|feet": "12",
    "yard": "3",
    "mile": "1760 5280",
    "ounce|pound": "16",
    "ton": "2000",
}
DATE = re.compile(r"\d{4}[/-]\d\d?(?:[/-]\d\d?)?|(?:\d\d?[/-]){1,2}\d{4}|\d+ ?[月월]")
_HEDGE = re.compile(
    r"(?:\b(?:about|around|roughly|nearly|almost|approx\w*\.?|some|over|under|than) |[~≈] ?)\W?$",
    re.I,
)
PERCENT = re.compile(r" ?(?:[%％]|per ?cent|pct\b|pro[cz]ent|pour ?cent|por ciento)", re.I)
_LATEX = {"{,}": ",", r"\%": "%", r"\div": "÷", r"\cdot": "×", r"\times": "×", r"\approx": "≈"}
_LATEX_FRACTION = re.compile(r"\\[dt]?frac\{([^{}]*)\}\{([^{}]*)\}")
_LONGEST = 40  # digits; more is a code, and is compared as text

Value = Decimal | str
"""A number; or the text of a version, a time or the like."""


@dataclass(frozen=True, slots=True)
class Figure:
    """A figure as written, and what it may mean: `1.500` is one and a half, or 1,500.

    Attributes:
        start: Where it stands in its text.
        hedged: Whether a word such as "about" comes before it.
        in_date: Whether it is part of a date in digits.
        month: The start of the month's name, if it is a day of one.
    """

    text: str
    values: tuple[Value, ...]
    start: int = 0
    percent: bool = False
    hedged: bool = False
    in_date: bool = False
    month: str = ""

    def is_about(self, exact: Decimal) -> bool:
        """Whether it gives a result to the digits that it has. A share may be a percentage."""
        results = [exact, exact * 100] if self.percent else [exact]
        return any(self._is_near(result, self.hedged) for result in results)

    def rounds(self, exact: Decimal) -> bool:
        """Whether it is a rounding of a source's number, and is written as one."""
        value = self.values[0]
        is_rough = self.hedged or self.text[-1].isalpha() or "." in self.text or self.percent
        if not (is_rough and isinstance(value, Decimal)):
            return False
        return self._is_near(exact, self.hedged) and abs(value - exact) <= exact / 10

    def _is_near(self, exact: Decimal, zeros_are_rough: bool) -> bool:
        for value in self.values:
            if isinstance(value, Decimal):
                last = (value.normalize() if zeros_are_rough else value).as_tuple().exponent
                if abs(value - exact) <= Decimal("0.5").scaleb(int(last)):
                    return True
        return False


def for_reading(text: str) -> str:
    """A text as figures and sums are read from it: `folded`, and with plain signs for LaTeX's."""
    for command, sign in _LATEX.items():
        text = text.replace(command, sign)
    return folded(_LATEX_FRACTION.sub(r"((\1) ÷ (\2))", text))


def figures(text: str) -> Iterator[Figure]:
    """Those that a `folded` text states: in digits, or in words if over twelve."""
    dated = {at for date in DATE.finditer(text) for at in range(*date.span())}

    def figure(found: re.Match[str], meanings: tuple[Value, ...]) -> Figure:
        start, percent = found.start(), bool(PERCENT.match(text, found.end()))
        hedged = bool(_HEDGE.search(text[max(start - 20, 0) : start]))
        day = _DAY_BEFORE.match(text, start) or _DAY_AFTER.search(
            text[max(start - 10, 0) : found.end() + 1]
        )
        month = day[1][:3].lower() if day and len(found[0]) <= 2 else ""
        return Figure(found[0], meanings, start, percent, hedged, start in dated, month)

    for found in _in_digits(text):
        yield figure(found, _scaled(_meanings(found["digits"]), found["scale"]))
    for found in _WORDS.finditer(text):
        if (value := _spelled(found)) > 12:
            yield figure(found, (value,))


def values(text: str) -> set[Value]:
    """Every value that a `folded` text can vouch for."""
    held: set[Value] = _places(_ORDINAL, text)
    held.update(Decimal(_MULTIPLES[word]) for word in _MULTIPLE.findall(text))
    held.update(_spelled(found) for found in _WORDS.finditer(text))
    for found in _in_digits(text):
        digits = found["digits"]
        held.update(_meanings(digits), _scaled(_meanings(digits), found["scale"]))
        # These may be lists, such as the cells of a table or a line of CSV.
        if " " in digits or not re.fullmatch(r"\d{1,3}(,\d{3})*(\.\d+)?", digits):
            held.update(value for part in re.split("[ ,]", digits) for value in _meanings(part))
        if time := re.fullmatch(r"(\d\d?):(\d\d)", digits):
            held.update(_meanings(f"{int(time[1]) % 12 or 12}:{time[2]}"))
        elif re.fullmatch(r"\d+(:\d)+", digits):  # a ratio
            held.update(map(Decimal, digits.split(":")))
    return held


def implied(text: str) -> set[Value]:
    """The numbers that a text's words stand for in a sum, as "an hour" does in `60 + 45`."""
    named = (row for word, row in _IMPLIED.items() if re.search(rf"\b(?:{word})s?\b", text, re.I))
    return {Decimal(number) for row in named for number in row.split()}


def months(text: str) -> set[Value]:
    """The numbers of the months that a text names, which a date in digits may use."""
    return _places(_MONTH, text)


def _in_digits(text: str) -> Iterator[re.Match[str]]:
    return (_MONEY.match(text, found.start()) or found for found in _DIGITS.finditer(text))


def _places(pattern: re.Pattern[str], text: str) -> set[Value]:
    return {Decimal(_PLACES.get(word.lower(), 0)) for word in pattern.findall(text)}


def _meanings(digits: str) -> tuple[Value, ...]:
    if time := re.fullmatch(r"(\d\d?):(\d\d)", digits):
        return (Decimal(time[1]) if int(time[2]) == 0 else f"{int(time[1])}:{time[2]}",)
    if digits.startswith("."):
        return (Decimal(digits),)
    found: list[Value] = []
    for group, point in ((",", "."), (".", ",")):
        whole = rf"[1-9]\d{{0,2}}(?:[{group} ']\d{{2,3}})*[{group} ']\d{{3}}|\d+"
        if len(digits) <= _LONGEST and re.fullmatch(rf"(?:{whole})(?:[{point}]\d+)?", digits):
            found.append(Decimal(re.sub(f"[{group} ']", "", digits).replace(point, ".")))
    # 1,500 nearly always has a thousands mark, and must not pass for 1.5.
    return tuple(found[:1] if "," in digits else dict.fromkeys(found)) or (digits,)


def _scaled(meanings: tuple[Value, ...], scale: str | None) -> tuple[Value, ...]:
    power = _SCALES.get((scale or "").lower(), 0)
    return tuple(v.scaleb(power) if power and isinstance(v, Decimal) else v for v in meanings)


def _spelled(found: re.Match[str]) -> Decimal:
    first, unit, scale = ((found[name] or "").lower() for name in ("first", "unit", "scale"))
    return Decimal(_NAMED.get(first, 0) + _NAMED.get(unit, 0)).scaleb(_SCALES.get(scale, 0))
