"""Find the addresses, phone numbers, quotations and figures of an answer that no source holds."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import astuple, dataclass, field
from decimal import Decimal
from functools import cached_property
from urllib.parse import unquote

from depute.research.checks.claims import sentences
from depute.research.checks.figures import Figure, Value, figures, for_reading, implied
from depute.research.checks.mentions import Mentions
from depute.research.checks.quotes import find_quote, folded
from depute.research.checks.working import Working, workings
from depute.research.words import stems

_WEB = re.compile(r"\b(?:https?://|www\.)(?:[^\s<>()\[\]']|\([^\s()]*\))+(?<![.,;:!?*])", re.I)
_EMAIL = re.compile(r"(?<![\w.+-])[\w.+-]+@[\w-]+(?:\.[\w-]+)+")
_NAMED_PAGE = re.compile(
    r"(?<![\w./\\-])[\w./\\-]*\w\.(?:html?|pdf|docx|pptx|xlsx?|csv|md|txt|jsonl?|com|org|gov|edu)\b"
    r"(?:[/#][\w./#-]*\w)?"
)
_PHONE = re.compile(
    r"(?<![\w.,])(?:\+ ?)?(?:\(\+?\d{1,5}\)|\d)(?:[ ./-]{0,3}(?:\(\d{1,5}\)|\d)){5,}"
)
_NO_PHONE = re.compile(
    r"[1-9]\d*(\.\d+)?|0\.\d+"  # a plain figure
    r"|\d{1,3}([ .]\d{3})+"  # thousands
    r"|(\d{4}[./-]\d\d?[./-]\d\d?|\d\d?[./-]\d\d?[./-][12]\d{3})( \d\d?)?"  # a date
    r"|[12]\d{3}( ?[/-] ?[12]\d{3}| \([12]\d{3}\))"  # years
    r"|\(?[\d.]+\)? [/-] [\d.]+|\d+\.\d+-\d+\.\d+|[1-9]\d* \(\d+\)"  # a sum, a range, an aside
)
_KINDS_OF_STREET = (
    "Street|St|Road|Rd|Avenue|Ave|Boulevard|Blvd|Lane|Ln|Drive|Dr|Way|Court|Ct|Place|Pl|Square|Sq|"
    "Terrace|Parkway|Pkwy|Highway|Hwy|Close|Crescent|Row|Quay|Circle|Plaza"
)
_STREET = re.compile(
    rf"\b(?P<place>\d{{1,5}}[A-Za-z]?,?(?: (?:[A-Z][\w'.-]*|\d+[a-z]{{2}})){{1,4}}?) "
    rf"(?:{_KINDS_OF_STREET})\b(?! [A-Z][a-z]+ [a-z])"
    r"|\b[A-Z][\w\u0300-\u036f-]+(?:stra(?:ss|ß)e|gasse|platz|weg|straat|gatan) \d{1,4}\b"
    r"|\b\d{1,4},? (?:[Rr]ue|avenue|boulevard)(?: (?:de|du|des|la))* [A-Z][\w\u0300-\u036f-]+"
)
_QUOTATION = re.compile(r'["“„«]([^"“”„«»\n]{1,1000})["”“»]')
_NUMBERING = re.compile(
    r"^[ \t#>*]*\(?\d{1,3}[.)](?= +\S)|\[\^?\d{1,2}\]"  # a list's item, a footnote
    r"|^ *(?:#+ \**|\*\*)\d\d?(?:\.\d\d?)*\.?(?=\** (?-i:[A-Z]))"  # a heading
    r"|^ *\d\d?(?:\.\d\d?)+\.?(?= (?-i:[A-Z])[^.\n]{0,60}$)"  # one with no marks
    r"|\b(?:section|chapter|step|part|table|figure|§) ?\d\d?(?:\.\d\d?)*\b(?![%,.]\d|%)",
    re.M | re.I,
)
_WORDS_OF_A_SENTENCE = 4  # with fewer key words, a claim leans on its question
_FEWEST_COPIED = 3  # words
_SHORTEST_QUOTATION = 4  # words; fewer are a name or a term


@dataclass(slots=True)
class Doubts:
    """What a claim has that its sources lack.

    Attributes:
        unsourced: What no source holds.
        miscited: Figures that a source holds, but not the quotes that the claim names.
        derived: Figures that follow from the sources, each with how.
    """

    unsourced: list[str] = field(default_factory=list)
    miscited: list[str] = field(default_factory=list)
    derived: list[str] = field(default_factory=list)


class Evidence:
    """What an answer may rest on.

    Args:
        texts: The sources' names and texts.
        quotes: The parts of them that a reader chose as answering the question.

    Attributes:
        computed: Numbers that code worked out.
    """

    def __init__(
        self, texts: Iterable[str], quotes: Iterable[str] = (), question: str = ""
    ) -> None:
        self._texts, self._question = list(texts), question
        self._text = " ¶ ".join(map(folded, [*self._texts, question]))
        self._quoted, self._asked = Mentions(quotes), Mentions([question])
        self._worked: dict[Value, str] = {}
        self._borne_out: dict[tuple[Value, bool], set[str]] = {}  # with the words of their claims
        self.computed: set[Decimal] = set()

    def holds(self, value: Value) -> bool:
        """Whether a number stands anywhere in the sources or the question, or follows from them."""
        known = (self._asked, self._worked, self.computed, self._mentions)
        return any(value in each for each in known)

    def has_line(self, line: str) -> bool:
        """Whether a line is copied from a source. One with few words may be there by chance."""
        return len(re.findall(r"[^\W\d]+", line)) >= _FEWEST_COPIED and folded(line) in self._text

    @cached_property
    def vocabulary(self) -> frozenset[str]:
        """The stems of the sources and the question."""
        return stems(self._text)

    def accept(self, derived: str) -> None:
        """Take over one of `Doubts.derived` that another check made."""
        figure, _, how = derived.partition(" = ")
        self._worked.update((each.values[0], how) for each in figures(figure))

    def follow(self, text: str) -> None:
        """Work through the sums that a text states, and accept each result that is right."""
        for sentence in sentences(text):
            stated = list(figures(line := for_reading(sentence)))
            for working in workings(line):
                if self._rests_on_sources(working):
                    for figure in filter(working.gives, stated):
                        self._worked.setdefault(figure.values[0], working.text)

    def _rests_on_sources(self, working: Working) -> bool:
        if working.operands:
            return all(self._has(each) or self._is_implied(each) for each in working.operands)
        return any(map(self._has, working.constants))

    def _has(self, figure: Figure) -> bool:
        return any(map(self.holds, figure.values))

    def _is_implied(self, figure: Figure) -> bool:
        """Working writes a source's "half" as 0.5, and its 20% as 0.2, 0.8 or 1.2."""
        if (value := figure.values[0]) in self._implied:
            return True
        if not isinstance(value, Decimal) or not 0 < value < 2:
            return False
        return self.holds(100 * value) or self.holds(100 * abs(1 - value))

    def doubts(self, claim: str, cited: Sequence[str] = (), counts: Collection[int] = ()) -> Doubts:
        """Check a claim.

        Args:
            cited: The passages that it names. Its figures must then be in those.
            counts: The sizes of the lists and tables that it gives or quotes.
        """
        doubts = Doubts()
        for quotation in _QUOTATION.findall(claim):
            words = quotation.strip(" .,;!?")
            if len(words.split()) >= _SHORTEST_QUOTATION and not self._has_quote(words):
                doubts.unsourced.append(f'"{quotation}"')
        rest = " ¶ ".join(map(for_reading, _NUMBERING.sub(" ", claim).splitlines()))
        for pattern, held in (
            (_WEB, self._has_address),
            (_EMAIL, self._has_address),
            (_NAMED_PAGE, self._has_address),
            (_STREET, self._has_street),
            (_PHONE, self._has_phone),
        ):
            rest = _sift(pattern, held, rest, doubts.unsourced)
        self.follow(claim)
        self._check_figures(rest, Mentions(cited) if cited else None, counts, doubts)
        return Doubts(*(list(dict.fromkeys(each)) for each in astuple(doubts)))

    def _check_figures(
        self, text: str, cited: Mentions | None, counts: Collection[int], doubts: Doubts
    ) -> None:
        stated, sums = list(figures(text)), list(workings(text))
        right = [working for working in sums if any(map(working.gives, stated))]
        constants = {figure for working in right for figure in working.constants}
        constants |= {f for working in right for f in working.operands if self._is_implied(f)}
        subject = _stems_without_figures(text)
        for figure in stated:
            if (
                figure in constants
                or self._asked.hold(figure)
                or self._is_a_held_phone(figure.text)
            ):
                continue
            is_held = self._is_held(figure, text, bool(right))
            said = (figure.values[0], figure.percent)
            if cited and cited.hold(figure):
                self._borne_out.setdefault(said, set()).update(subject)
                continue
            is_repeated = subject & self._borne_out.get(said, set())  # in a summary or an example
            if not cited and (is_held or is_repeated):
                continue
            if how := self._derivation(figure, text, cited, counts):
                doubts.derived.append(f"{figure.text} = {how}")
            else:
                shown = figure.text + "%" * figure.percent
                (doubts.miscited if is_held else doubts.unsourced).append(shown)

    def _is_held(self, figure: Figure, claim: str, in_working: bool) -> bool:
        """Any long text has most small numbers, so one counts only among the claim's own words."""
        if in_working or _is_rare(figure):
            return self._mentions.hold(figure)
        return self._quoted.hold(figure) or self._mentions.hold(figure, *self._subject(claim))

    def _subject(self, claim: str) -> tuple[frozenset[str], int]:
        """What a claim is about, and how many of those words a source should have by a figure."""
        own = _stems_without_figures(claim)
        if len(own) >= _WORDS_OF_A_SENTENCE:
            return own, min(max(len(own) // 4, 2), 4)
        words = own | stems(self._question)
        return words, min(len(words), 1)

    def _derivation(
        self, figure: Figure, claim: str, cited: Mentions | None, counts: Collection[int]
    ) -> str | None:
        value = figure.values[0]
        if value in self._worked:
            return self._worked[value]
        if any(map(figure.is_about, self.computed)):
            return "computed by code"
        if value in counts and not (figure.percent or figure.month):
            return "a count of the items given"
        words, least = self._subject(claim)
        exact = (cited or self._mentions).rounded(figure, words, 0 if cited else least)
        return None if exact is None else f"{exact:f}, rounded"

    def _has_quote(self, quote: str) -> bool:
        parts = re.split(r"\[?(?:\.\.\.|…)\]?", quote.lower())
        return all(find_quote(part, self._lower) for part in parts if part.strip(" .,"))

    def _has_address(self, found: re.Match[str]) -> bool:
        """A site may be named for one of its pages, but no page for another."""
        bare = re.sub(r"^(https?://)?(www\.)?", "", unquote(found[0]).lower())
        bare = (bare if found.re is _NAMED_PAGE else bare.partition("#")[0]).rstrip("/")
        return bool(re.search(rf"(?<![\w-]){re.escape(bare)}(?![\w-]|\.\w)", self._unescaped))

    def _has_street(self, found: re.Match[str]) -> bool:
        words = re.findall(r"\w+", (found["place"] or found[0]).lower())
        return bool(re.search(r"\b" + r"\W+".join(words) + r"\b", self._lower))

    def _has_phone(self, found: re.Match[str]) -> bool:
        """Its digits must stand together in a source. A country code may be added or left out."""
        digits = re.sub(r"\(0\)|\D", "", found[0])
        cuts = range(4) if "+" in found[0] else [int(digits.startswith("0"))]
        wanted = [digits[cut:] for cut in cuts if not cut or len(digits) - cut >= 7] or [digits]
        between = r"(?:\(0\)|[ ()./+-]|to|and){0,5}"
        return any(re.search(f"{between.join(each)}(?!\\d)", self._text) for each in wanted)

    def _is_a_held_phone(self, figure: str) -> bool:
        """A phone number that is written without its spaces looks like any figure."""
        phones = filter(_is_phone, _PHONE.findall(self._text) if len(figure) >= 7 else ())
        return any(re.sub(r"\D", "", phone).endswith(figure) for phone in phones)

    @cached_property
    def _lower(self) -> str:
        return self._text.lower()

    @cached_property
    def _unescaped(self) -> str:
        return unquote(self._lower)

    @cached_property
    def _implied(self) -> set[Value]:
        return implied(self._text)

    @cached_property
    def _mentions(self) -> Mentions:
        return Mentions(self._texts)


def _stems_without_figures(text: str) -> frozenset[str]:
    return frozenset(word for word in stems(text) if not word[0].isdigit())


def _is_rare(figure: Figure) -> bool:
    """Whether it has too many digits to be in a source by chance. A year has not."""
    digits = re.sub(r"\D", "", figure.text).strip("0")
    return len(digits) >= 4 and not re.fullmatch(r"[12]\d{3}", figure.text)


def _sift(
    pattern: re.Pattern[str], held: Callable[[re.Match[str]], bool], text: str, missing: list[str]
) -> str:
    """Take a pattern's matches out of a text, noting those that are not held."""

    def take(found: re.Match[str]) -> str:
        is_a_sum = text[found.end() :].lstrip().startswith(("=", "≈"))
        if pattern is _PHONE and (is_a_sum or not _is_phone(found[0])):
            return found[0]
        if not held(found):
            missing.append(found[0])
        return " ¶ "

    return pattern.sub(take, text)


def _is_phone(text: str) -> bool:
    return 7 <= sum(map(str.isdigit, text)) <= 15 and not _NO_PHONE.fullmatch(text)
