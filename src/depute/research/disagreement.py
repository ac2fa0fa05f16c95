"""Tell whether two pages' answers contradict each other. In doubt they do not: both are shown."""

import re
from decimal import Decimal

from depute.research.checks.figures import Figure, figures, months
from depute.research.checks.names import names
from depute.research.checks.quotes import folded
from depute.research.forms import news
from depute.research.passages import scores
from depute.research.reading import Finding
from depute.research.words import keywords, stems, words

_LONGEST_NAME = 4  # words
_CURRENCIES = {"$": "dollars", "€": "euros", "£": "pounds", "¥": "yen", "₹": "rupees"}
_CURRENCY = re.compile(rf"([{''.join(_CURRENCIES)}]) ?$")
_PER = r"(?: ?/ ?| (?:per|an?|each) )"
_AFTER = re.compile(rf"(?:(?!{_PER}) ?([^\W\d]+))?(?:{_PER}([^\W\d]+))?")
_ADDS = re.compile(r"\b(?:also|too|as well|in addition)\b", re.I)


def disagree(question: str, one: Finding, other: Finding) -> bool:
    """Whether they give different figures of one unit, yes and no, or different names."""
    if _on_different_parts(question, one, other):
        return False
    if {"yes", "no"} == {*words(one.answer)[:1], *words(other.answer)[:1]}:
        return True
    if _dates_differ(one.answer, other.answer):
        return True
    ours, theirs = _measures(question, one.answer), _measures(question, other.answer)
    if ours and theirs:
        return _figures_differ(ours, theirs)
    return not (ours or theirs) and _names_differ(question, one, other)


def _said(finding: Finding) -> str:
    return " ".join(f"{c.title} {c.quote}" for c in finding.citations)


def _on_different_parts(question: str, *pair: Finding) -> bool:
    if not re.search(r"[,;]|\b(and|or|vs|versus|than)\b", question):
        return False
    said = [f"{each.source} {each.answer} {_said(each)}" for each in pair]
    matches = {tuple(map(bool, scores(word, said))) for word in keywords(question)}
    return {(True, False), (False, True)} <= matches


def _dates_differ(*answers: str) -> bool:
    """Whether each names one month, and those or their years differ. A day is like any figure."""
    named = [months(" ".join(names(f"in {answer}"))) for answer in answers]
    years = [{each.text for each in figures(answer) if _is_year(each)} for answer in answers]
    if any(len(each) != 1 for each in named):
        return False
    return named[0] != named[1] or (all(years) and years[0].isdisjoint(years[1]))


def _measures(question: str, answer: str) -> list[tuple[Figure, str]]:
    """The figures that an answer adds to its question, each with its unit."""
    asked = {figure.values[0] for figure in figures(folded(question))}
    text, found = folded(answer), []
    for figure in sorted(figures(text), key=lambda each: each.start):
        found += [] if figure.values[0] in asked else [(figure, _unit(figure, text))]
    return found


def _unit(figure: Figure, text: str) -> str:
    """Its currency or the word after it, and what it is a rate of, as in `$10 per month`."""
    if figure.percent or figure.month:
        return "%" if figure.percent else "day of"
    after = _AFTER.match(text, figure.start + len(figure.text))
    word, per = after.groups("") if after else ("", "")
    sign = _CURRENCY.search(text[: figure.start])
    name = _CURRENCIES[sign[1]] if sign else word
    return " ".join(min(stems(each)) for each in (name, per) if stems(each))


def _figures_differ(ours: list[tuple[Figure, str]], theirs: list[tuple[Figure, str]]) -> bool:
    """More detail is no disagreement, and nor are a rounding and another unit."""
    for unit in {unit for _, unit in ours} & {unit for _, unit in theirs} - {""}:
        if not any(_same(a, b) for a, u in ours for b, v in theirs if u == v == unit):
            return True
    (first, unit), (second, other_unit) = ours[0], theirs[0]
    if (unit != other_unit and unit and other_unit) or _is_year(first) != _is_year(second):
        return False
    return not (any(_same(first, b) for b, _ in theirs) or any(_same(a, second) for a, _ in ours))


def _is_year(figure: Figure) -> bool:
    return bool(re.fullmatch(r"(1[5-9]|20)\d\d", figure.text))


def _same(a: Figure, b: Figure) -> bool:
    def rounds(rough: Figure, exact: Figure) -> bool:
        return any(isinstance(value, Decimal) and rough.rounds(value) for value in exact.values)

    def hours(figure: Figure) -> set[str]:
        """17:30 is 5:30 in the afternoon."""
        time = re.fullmatch(r"(\d\d?)(?::(\d\d))?", figure.text)
        return {f"{int(time[1]) % 12}:{time[2] or '00'}"} if time else set()

    on_the_clock = ":" in a.text + b.text and hours(a) & hours(b)
    short, long = sorted((a.text, b.text), key=len)
    is_release_of = "." in short and long.startswith(f"{short}.")  # as 3.9.2 is of 3.9
    shared = {*a.values} & {*b.values}
    return bool(shared or on_the_clock or is_release_of or rounds(a, b) or rounds(b, a))


def _names_differ(question: str, one: Finding, other: Finding) -> bool:
    """Two names in the same place of sentences that are otherwise alike."""
    if _ADDS.search(f"{_said(one)} {_said(other)}"):
        return False
    given, frames = [], []
    for finding in (one, other):
        added = news(question, finding.answer)
        capitals = words(" ".join(re.findall(r"\b[A-Z]\S*", finding.answer)))
        if not 0 < len(added) <= _LONGEST_NAME or not set(added) <= set(capitals):
            return False
        given.append(added)
        frames.append(stems(" ".join(c.quote for c in finding.citations)) - stems(finding.answer))
    for name, rival, finding in ((given[0], given[1], other), (given[1], given[0], one)):
        initials = "".join(word[0] for word in rival)
        is_short_for = len(rival) > 1 and "".join(name).startswith(initials)
        if is_short_for or stems(" ".join(name)) & stems(f"{finding.answer} {_said(finding)}"):
            return False
    return 2 * len(frames[0] & frames[1]) >= min(map(len, frames))
