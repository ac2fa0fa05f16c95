"""Tell whether two pages' answers contradict each other. In doubt they do not: both are shown."""

import re
from decimal import Decimal

from depute.research.checks.figures import Figure, figures
from depute.research.checks.quotes import folded
from depute.research.forms import news
from depute.research.passages import scores
from depute.research.reading import Finding
from depute.research.words import keywords, stems, words

_LONGEST_NAME = 4  # words
_CURRENCIES = (r"\$|\bdollar|\bUSD", r"€|\beuro|\bEUR", r"£|\bGBP", r"¥|\byen\b", r"₹|\brupee")
# The start of the last thing that a figure is a rate of, so that `/mo` meets `a month`.
_RATE = re.compile(r"\d(?: ?[^\W\d]+)??(?:(?: ?/ ?| (?:per|an?|each) )([^\W\d]{2})[^\W\d]*)+")
_ALSO = re.compile(r"\balso\b(?! known| called)", re.I)


def disagree(question: str, one: Finding, other: Finding) -> bool:
    """Whether they give different figures of one unit, dates or names, or yes and no."""
    if _on_different_parts(question, one, other):
        return False
    if {"yes", "no"} == {*words(one.answer)[:1], *words(other.answer)[:1]}:
        return True
    ours, theirs = _measures(question, one.answer), _measures(question, other.answer)
    if ours and theirs:
        if _on_other_terms(one.answer, other.answer):
            return False
        return _dates_differ(ours, theirs) or _figures_differ(ours, theirs)
    return not (ours or theirs) and _names_differ(question, one, other)


def _said(finding: Finding) -> str:
    return " ".join(f"{c.title} {c.quote}" for c in finding.citations)


def _on_different_parts(question: str, *pair: Finding) -> bool:
    if not re.search(r"[,;]|\b(and|or|vs|versus|than)\b", question):
        return False
    said = [f"{each.source} {each.answer} {_said(each)}" for each in pair]
    matches = {tuple(map(bool, scores(word, said))) for word in keywords(question)}
    return {(True, False), (False, True)} <= matches


def _measures(question: str, answer: str) -> list[tuple[Figure, str]]:
    """The figures that an answer adds to its question, each with the word after it."""
    asked = {figure.values[0] for figure in figures(folded(question))}
    text, found = folded(answer), []
    for figure in sorted(figures(text), key=lambda each: each.start):
        after = re.match(r" ?([^\W\d]+)", text[figure.start + len(figure.text) :])
        unit = "%" if figure.percent else min(stems(after[1]), default="") if after else ""
        found += [] if figure.values[0] in asked else [(figure, unit)]
    return found


def _on_other_terms(*answers: str) -> bool:
    """Whether their figures are in different currencies, or for a month and for a year."""
    currencies = [{sign for sign in _CURRENCIES if re.search(sign, each)} for each in answers]
    rates = [set(_RATE.findall(each.lower())) for each in answers]
    return _are_apart(currencies) or _are_apart(rates)


def _dates_differ(*measures: list[tuple[Figure, str]]) -> bool:
    """Two dates with the same day still differ by their month or their year."""
    months = [{figure.month for figure, _ in each if figure.month} for each in measures]
    years = [{figure.text for figure, _ in each if _is_year(figure)} for each in measures]
    return all(months) and (_are_apart(months) or _are_apart(years))


def _are_apart(pair: list[set[str]]) -> bool:
    return all(pair) and pair[0].isdisjoint(pair[1])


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
    if _ALSO.search(f"{_said(one)} {_said(other)}"):
        return False
    names, frames = [], []
    for finding in (one, other):
        added = news(question, finding.answer)
        capitals = words(" ".join(re.findall(r"\b[A-Z]\S*", finding.answer)))
        if not 0 < len(added) <= _LONGEST_NAME or not set(added) <= set(capitals):
            return False
        names.append(added)
        frames.append(stems(" ".join(c.quote for c in finding.citations)) - stems(finding.answer))
    for name, rival, finding in ((names[0], names[1], other), (names[1], names[0], one)):
        initials = "".join(word[0] for word in rival)
        is_short_for = len(rival) > 1 and "".join(name).startswith(initials)
        if is_short_for or stems(" ".join(name)) & stems(f"{finding.answer} {_said(finding)}"):
            return False
    return 2 * len(frames[0] & frames[1]) >= min(map(len, frames))
