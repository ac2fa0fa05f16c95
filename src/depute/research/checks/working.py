"""Read the arithmetic that a sentence states, and work it out. Nothing here searches for any."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal

from depute.research.checks.figures import PERCENT, Figure, figures

# Numbers that working may use without a source: those of units, and the divisors of a mean.
FACTORS = frozenset(map(Decimal, [*range(13), 24, 30, 52, 60, 100, 365, 1000, 1024, 3600, 10**6]))
_TERMS = frozenset(map(Decimal, [0, 1, 100]))  # as in an inclusive count, or the rest of 100%

_SIGNS = {
    "+": r"\+|\bplus\b",
    "-": r"-(?![a-z])|(?<= )-|\bminus\b",
    "*": r"[×*·]|(?<![a-z])x(?![a-z])|\btimes\b(?= \W{0,2}\d)|\bmultiplied by\b",
    "/": r"÷|/(?! ?[a-z])|\bdivided by\b|\b(?:out )?of(?= (?:the )?\W?\d)",
    "(": r"[(\[]",
    ")": r"[)\]]",
    "stop": r"[=≈,;:¶]|\.(?!\d| ?(?-i:[a-z+*×/÷-]))",  # not the dots of "400 sq. ft. / 2"
}
_SIGN = re.compile("|".join(f"({pattern})" for pattern in _SIGNS.values()), re.I)
# A fraction that is one number: that of "1 1/2", or of "60 / 3/4".
_FRACTION = re.compile(r"(?:(?<![\d.,/])\d+ |(?<=[/÷] ))(\d\d?)/(\d\d?)(?![\d/]|[.,]\d)")
# These words give the sign that "and" stands for, as in "the sum of 1,250 seats and 300".
_NAMED_SIGNS = {"sum": "+", "difference": "-", "product": "*"}
_NAMED = re.compile(
    rf"\b({'|'.join(_NAMED_SIGNS)}) (?:of|between) \W?[\d.,]+%?(?: [a-z]+){{0,2}} and \W?(?=\d)"
)
_OPERATORS = ("+", "-", "*", "/")
_MOST_WORDS = 6  # between a number and a sign, as in "1,250 seats in the hall + 300"
_MOST_TOKENS = 200

_Token = Figure | str


@dataclass(frozen=True, slots=True)
class Working:
    """A sum as it is written, and what it comes to.

    Attributes:
        operands: The figures that it needs a source for.
        constants: Those that it does not, such as the 100 of a percentage.
    """

    text: str
    value: Decimal
    operands: tuple[Figure, ...]
    constants: tuple[Figure, ...]

    def gives(self, figure: Figure) -> bool:
        """Whether another figure of the sentence is this one's result."""
        is_own = figure in self.operands or figure in self.constants
        return not is_own and figure.is_about(abs(self.value))


def workings(sentence: str) -> Iterator[Working]:
    """Each sum in a `folded` sentence, such as `1,250 seats + 300` or `300 of 1,250`."""
    for run in _runs(_tokens(sentence)):
        at = 0
        while at < len(run) <= _MOST_TOKENS:
            value, end = _sum(run, at)
            used = run[at:end]
            if value is not None and any(token in _OPERATORS for token in used):
                yield _working(used, value)
            at = max(end, at + 1) if value is not None else at + 1


def _tokens(sentence: str) -> Iterator[_Token]:
    at, last, is_equation = 0, None, bool(re.search("[=≈]", sentence))
    proper = (found for found in _FRACTION.finditer(sentence) if int(found[1]) < int(found[2]))
    fractions = dict(found.span() for found in proper if is_equation)
    named = {found.end(): _NAMED_SIGNS[found[1]] for found in _NAMED.finditer(sentence)}
    has_percent = bool(PERCENT.search(sentence))
    closes = 0  # where the present fraction ends
    for figure in sorted(figures(sentence), key=lambda each: each.start):
        if figure.start >= at:
            between = f"{sentence[at : figure.start]}0"
            # With no spaces, no equals sign and no percentage, 3/4 is a date and 10-12 a range.
            is_share = between[:-1] == "/" and has_percent and not figure.in_date
            if between[:-1] in ("-", "/") and not (is_equation or is_share):
                yield "stop"
            elif figure.start in named:
                yield named[figure.start]
            elif at < closes:
                yield "/" if "/" in between else "+"
            else:
                if last and is_equation and between[:-1] in ("(", ")("):  # as in 800(0.1)
                    between = between.replace("(", "*(")
                yield from _signs(between, last)
            if figure.start in fractions:
                closes = fractions[figure.start]
                yield "("
            yield figure if isinstance(figure.values[0], Decimal) else "stop"
            at, last = figure.start + len(figure.text), figure
            if at == closes:
                yield ")"
    yield from _signs(f"{sentence[at:]} ", last)


def _signs(between: str, after: Figure | None) -> Iterator[str]:
    """The signs in the text between two figures, which ends with a digit for the second."""
    at = 0
    for found in _SIGN.finditer(between):
        most = 1 if found[0].lower().endswith("of") else _MOST_WORDS  # not "a total of 4 + 5"
        if len(re.findall(r"[^\W\d]+", between[at : found.start()])) > most:
            yield "stop"
        share_of = after and after.percent and found[0].lower() == "of"
        yield "*" if share_of else list(_SIGNS)[(found.lastindex or 1) - 1]
        at = found.end()
    if len(re.findall(r"[^\W\d]+", between[at:])) > _MOST_WORDS:
        yield "stop"


def _runs(tokens: Iterator[_Token]) -> list[list[_Token]]:
    runs: list[list[_Token]] = [[]]
    for token in tokens:
        if token == "stop":
            runs.append([])
        else:
            runs[-1].append(token)
    return runs


def _sum(run: list[_Token], at: int, signs: str = "+-") -> tuple[Decimal | None, int]:
    """The longest sum (or, with other signs, product) that starts at `at`, and where it ends."""

    def part(start: int) -> tuple[Decimal | None, int]:
        return _sum(run, start, "*/") if signs == "+-" else _operand(run, start)

    value, at = part(at)
    while value is not None and at < len(run) and (sign := run[at]) in tuple(signs):
        other, end = part(at + 1)
        if other is None or (sign == "/" and not other):
            break
        if signs == "+-":
            value += other if sign == "+" else -other
        else:
            value *= other if sign == "*" else 1 / other
        at = end
    return value, at


def _operand(run: list[_Token], at: int) -> tuple[Decimal | None, int]:
    token = run[at] if at < len(run) else ""
    if isinstance(token, Figure):
        is_share = token.percent and {"*", "/"} & {*run[max(at - 1, 0) : at + 2]}
        return Decimal(token.values[0]) / (100 if is_share else 1), at + 1
    if token == "(":
        value, end = _sum(run, at + 1)
        if value is not None and run[end : end + 1] == [")"]:
            return value, end + 1
    return None, at


def _working(used: list[_Token], value: Decimal) -> Working:
    if used[0] == "(" and _operand(used, 0)[1] == len(used):
        used = used[1:-1]
    operands: list[Figure] = []
    constants: list[Figure] = []
    for at, token in enumerate(used):
        if isinstance(token, Figure):
            scales = {"*", "/"} & {*used[max(at - 1, 0) : at + 2]} and not token.percent
            is_constant = token.values[0] in (FACTORS if scales else _TERMS)
            (constants if is_constant else operands).append(token)
    shown = {"-": "−", "*": "×", "/": "÷"}
    parts = (shown.get(t, t) if isinstance(t, str) else t.text + "%" * t.percent for t in used)
    text = " ".join(parts).replace("( ", "(").replace(" )", ")")
    return Working(text, value, tuple(operands), tuple(constants))
