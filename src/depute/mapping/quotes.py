"""Check that a quoted field's evidence stands in the item's own text, repair it, and locate it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from difflib import SequenceMatcher

from depute.core.errors import Invalid
from depute.core.messages import Json, as_text
from depute.research.checks.figures import values
from depute.research.checks.quotes import folded, quote_span

_CLOSE_ENOUGH, _WORTH_SHOWING = 0.9, 0.7
_SLIP, _ABBREVIATION = 2, 6  # letters by which a quote may be longer or shorter
_MOST_SHOWN = 5
_LONGEST_SEARCHED = 200_000


@dataclass(frozen=True, slots=True)
class Quote:
    """A field's evidence, as the item has it: `text` is `item[start:end]`, from `line` on.

    Attributes:
        start, end: Its place in the item's text.
    """

    text: str
    line: int
    start: int
    end: int


def check_quotes(
    fields: Mapping[str, Json], quoted: Mapping[str, str], text: str
) -> tuple[dict[str, Json], dict[str, Quote]]:
    """The fields with each quote as the text has it, and where those stand.

    Args:
        quoted: For each quoted field, the field that holds its evidence.

    Raises:
        Invalid: With feedback for the model, if code cannot repair a quote.
    """
    repaired, found, problems = dict(fields), {}, []
    for name, key in quoted.items():
        if (value := fields.get(name)) in (None, "", []):
            continue
        said = fields.get(key)
        span = _find(said, text) if isinstance(said, str) else None
        number, shown = _number(value), text[span[0] : span[1]] if span else ""
        if key != name and number is not None and number not in values(folded(shown)):
            if not (span := _line_with(number, text, name, as_text(said or ""))):
                problems.append(_wrong_number(name, key, shown, text))
                continue
        elif not span:
            problems.append(_wrong_words(key, as_text(said), text))
            continue
        exact = text[span[0] : span[1]]
        start, exact = span[0] + len(exact) - len(exact.lstrip()), exact.strip()
        found[name] = Quote(exact, text.count("\n", 0, start) + 1, start, start + len(exact))
        repaired[key] = " ".join(exact.split())
    if problems:
        raise Invalid("\n".join(problems))
    return repaired, found


def _number(value: Json) -> Decimal | None:
    """Without its sign, which a text may show as brackets or a word. A `Decimal` comes as text."""
    if isinstance(value, bool) or not re.fullmatch(r"-?\d+(\.\d+)?", as_text(value)):
        return None
    return abs(Decimal(as_text(value)))


# A small model copies from feedback. So it shows what the item has, and not the mistake.


def _wrong_number(name: str, key: str, quote: str, text: str) -> str:
    if figures := re.findall(r"\d+(?:[.,]\d+)*", quote)[:_MOST_SHOWN]:
        shown, choice = " and ".join(figures), " or ".join(figures)
        return f'"{key}" shows {shown}. Give "{name}": {choice}, or quote another line.'
    lines = (line[:200] for line in re.findall(r".*\d.*", text[:_LONGEST_SEARCHED]))
    named = [line for line in lines if any(word in line.casefold() for word in _words(name))]
    if not 0 < len(named) <= _MOST_SHOWN:
        return f'"{key}" must be a line of the item that shows "{name}"; check both.'
    advice = f'The item does not show that "{name}". Copy it from a line, such as:'
    return "\n".join([advice, *named])


def _wrong_words(key: str, quote: str, text: str) -> str:
    if span := _similar(quote, text, _WORTH_SHOWING, _ABBREVIATION):
        return f'"{key}" must be copied exactly. The item has: "{text[span[0] : span[1]][:500]}".'
    return f'"{key}" is not in the item: {quote[:200]!r}. Copy it exactly.'


def _line_with(number: Decimal, text: str, name: str, quote: str) -> tuple[int, int] | None:
    """The number's only line; or else the one that has words of the field's name or the quote."""
    lines = [m for m in re.finditer(r".*\d.*", text) if number in values(folded(m[0]))]
    hints = _words(name), _words(quote)

    def likeness(line: re.Match[str]) -> list[int]:
        return [len(hint & _words(line[0])) for hint in hints]

    best = max(lines, key=likeness, default=None)
    return best.span() if best and (len(lines) == 1 or any(likeness(best))) else None


def _words(text: str) -> set[str]:
    return set(re.findall(r"[^\W\d_]{2,}", text.casefold()))


def _find(quote: str, text: str) -> tuple[int, int] | None:
    """Where the quote stands; or else words that differ only in case, marks or a small slip."""
    return quote_span(quote, text) or _similar(quote, text, _CLOSE_ENOUGH, _SLIP)


def _similar(quote: str, text: str, least: float, slack: int) -> tuple[int, int] | None:
    """The words most like the quote that have its figures, and its length but for `slack`."""
    wanted = _letters(quote)
    words = list(re.finditer(r"[^\W_]+(?:[.,]\d+)*", text[:_LONGEST_SEARCHED]))
    if not wanted:
        return None
    letters, figures = [_letters(word[0]) for word in words], _figures(quote)
    matcher = SequenceMatcher(b=wanted, autojunk=False)
    best: tuple[float, tuple[int, int] | None] = (least, None)
    for first in (at for at, word in enumerate(letters) if word[:2] == wanted[: len(word[:2])]):
        run = ""
        for last in range(first, len(words)):
            if len(run := run + letters[last]) > len(wanted) + slack:
                break
            span = words[first].start(), words[last].end()
            if len(run) >= len(wanted) - slack and _figures(text[span[0] : span[1]]) == figures:
                matcher.set_seq1(run)
                if matcher.quick_ratio() > best[0] and (ratio := matcher.ratio()) > best[0]:
                    best = (ratio, span)
    return best[1]


def _letters(text: str) -> str:
    return re.sub(r"[\W_]+", "", text.casefold())


def _figures(text: str) -> list[str]:
    """A slip in a figure is never small."""
    return re.findall(r"\d+", text)
