"""Tell whether the sources give a figure where they speak of what a claim speaks of."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal

from depute.research.checks.claims import sentences
from depute.research.checks.figures import DATE, PERCENT, Figure, Value, for_reading, months, values
from depute.research.words import stems

_ADDRESS = re.compile(r"\bhttps?://\S+")
_BEFORE, _AFTER = 2, 1  # sentences around a figure that say what it is about


@dataclass(frozen=True, slots=True)
class _Mention:
    sentence: str
    context: str
    may_be_percent: bool
    is_month: bool = False

    def may_be_day_of(self, month: str) -> bool:
        """Unless its sentence names only other months."""
        return (
            month in self.sentence.lower()
            or not months(self.sentence)
            or bool(DATE.search(self.sentence))
        )


class Mentions:
    """Where each figure stands in some texts. A text's first line is taken as its title."""

    def __init__(self, texts: Iterable[str]) -> None:
        self._by_value: dict[Value, list[_Mention]] = defaultdict(list)
        for text in texts:
            self._add(sentences(_ADDRESS.sub(" ", text)), bool(PERCENT.search(text)))

    def __contains__(self, value: Value) -> bool:
        return any(not mention.is_month for mention in self._by_value.get(value, ()))

    def hold(self, figure: Figure, words: frozenset[str] = frozenset(), least: int = 0) -> bool:
        """Whether the figure stands somewhere with at least `least` of these stems around it."""
        return any(self._fits(value, figure, words, least) for value in figure.values)

    def rounded(self, figure: Figure, words: frozenset[str], least: int) -> Decimal | None:
        """The number in such a place that the figure is a rounding of."""
        near = (v for v in self._by_value if isinstance(v, Decimal) and figure.rounds(v))
        return next((value for value in near if self._fits(value, figure, words, least)), None)

    def _fits(self, value: Value, figure: Figure, words: frozenset[str], least: int) -> bool:
        return any(
            (mention.may_be_percent or not figure.percent)
            and (figure.in_date or not mention.is_month)
            and (not figure.month or mention.may_be_day_of(figure.month))
            and (not least or len(words & stems(mention.context)) >= least)
            for mention in self._by_value.get(value, ())
        )

    def _add(self, parts: list[str], has_percent: bool) -> None:
        heading = columns = ""
        for at, part in enumerate(parts):
            is_row = part.lstrip().startswith("|")
            heading = part if part.startswith("#") else heading
            columns = (columns or part) if is_row else ""
            held, named = values(plain := for_reading(part)), months(plain)
            if not (held or named):
                continue
            around = parts[max(at - _BEFORE, 0) : at + _AFTER + 1]
            context = " ".join([parts[0], heading, columns, *around])
            # In a table, or a line with no sentence, the sign may be in a header far above.
            bare = is_row or not re.search(r"[^\W\d]+ [^\W\d]+ [^\W\d]+", part)
            percent = bool(PERCENT.search(part)) or (has_percent and bare)
            for value in held | named:
                self._by_value[value].append(_Mention(plain, context, percent, value not in held))
