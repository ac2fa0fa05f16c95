"""Cut an answer into claims, resolve their markers, and find the quotes of those that have none."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches

from depute.core.markers import ID, MARKER
from depute.core.messages import Citation
from depute.research.checks.counts import items
from depute.research.words import stems

_CODE = r"(?s:```.*?```)|`[^`\n]*`"
_BEFORE_A_VALUE = "is are was be returns returned gives prints yields list array shape range"
_NO_VALUE = "(?<![=+<>→])" + "".join(rf"(?<!\b{word})" for word in _BEFORE_A_VALUE.split())
_SEVERAL = r"(?<! to )(?<! in )(?<! of )\[[1-9]\d?(?:(?:, ?|[-–])[1-9]\d?)+\](?=[.,;]|\s*$)"
# Numbers in brackets, unless they are a value, an index, a link or part of a quotation.
_NUMBERED = rf"(?:{_NO_VALUE} |(?<=[.,;!?\]]))(?:\[\^?\d{{1,3}}\](?![(:])|{_SEVERAL})"
_QUOTED_NOTE = r'(?<!\S)"[^"\[\n]*+(?:\[\d+\][^"\[\n]*+)+"'
_MARKS = re.compile(rf"(?P<marker>{MARKER.pattern})|{_CODE}|{_QUOTED_NOTE}|(?P<number>{_NUMBERED})")
_BARE_ID = re.compile(rf"{MARKER.pattern}|`(?P<code>{ID.pattern})`|{_CODE}|(?P<id>{ID.pattern})")
_NO_END = r"(?<!\b[A-Z])(?<!\b(?:Mr|Dr|St|No|vs|Jr|Co|ca))(?<!\b(?:Mrs|Inc|Ltd|e\.g|i\.e))(?<!^\d)"
_END = re.compile(
    r"(?P<code>```(?s:.*?)```)|"
    rf"(?=[.!?]){_NO_END}[.!?][\"”’)*]*+(?:{MARKER.pattern}|{_NUMBERED})*+"
    r"(?= +[^a-z\s])(?! +[+×*/÷=] )\s*"  # a sum goes on after the dot of "400 ft."
    rf"|[。！？](?:{MARKER.pattern})*\s*|\n\s*",
    re.M,
)
_MOST_MATCHED = 3


@dataclass(frozen=True, slots=True)
class Marked:
    """A sentence without its markers.

    Attributes:
        written: The sentence as it stands in the answer.
        dangling: Its markers that name nothing.
        listed: How many list items follow it.
    """

    text: str
    written: str
    citations: tuple[Citation, ...]
    dangling: tuple[str, ...]
    listed: int


def sentences(text: str) -> list[str]:
    """Slices that add up to the text. A marker stays with the sentence before it."""
    ends = [found.end() for found in _END.finditer(text) if not found["code"]]
    return [text[a:b] for a, b in zip([0, *ends], [*ends, len(text)], strict=True) if b > a]


def claims_of(answer: str, known: Mapping[str, Citation]) -> list[Marked]:
    answer, found, at = _with_brackets(answer, known), [], 0
    for sentence in sentences(answer):
        at += len(sentence)
        marks = [mark for mark in _MARKS.finditer(sentence) if _is_marker(mark, known)]
        named = {name: resolve(name, known) for mark in marks for name in ID.findall(mark[0])}
        dangling = [f"[{name}]" for name, citation in named.items() if not citation]
        dangling += [mark[0].strip() for mark in marks if mark["number"] and known]
        below = answer[at:].partition("\n\n")[0] if sentence.rstrip().endswith(":") else ""
        text = _MARKS.sub(lambda mark: "" if _is_marker(mark, known) else mark[0], sentence).strip()
        cited = tuple(dict.fromkeys(filter(None, named.values())))
        found.append(Marked(text, sentence, cited, tuple(dangling), items(below.splitlines())))
    return found


def _is_marker(mark: re.Match[str], known: Mapping[str, Citation]) -> bool:
    """A number in brackets is a source's own text if a quote has it after the same word."""
    if not mark["number"]:
        return bool(mark["marker"])
    phrase = mark.string[: mark.start()].rpartition(" ")[2] + mark[0]
    return not (mark[0].startswith(" ") and any(phrase in each.quote for each in known.values()))


def _with_brackets(answer: str, known: Mapping[str, Citation]) -> str:
    """A known id is a marker wherever it stands, as in "q1a2b3c4 says so"."""

    def marked(found: re.Match[str]) -> str:
        name = found["id"] or found["code"]
        return f"[{name}]" if name in known else found[0]

    return _BARE_ID.sub(marked, answer)


def resolve(name: str, known: Mapping[str, Citation]) -> Citation | None:
    """The citation with that id, or the only one whose id is a letter away from it."""
    near = [name] if name in known else get_close_matches(name, known, 2, 0.85)
    return known[near[0]] if len(near) == 1 else None


def relabelled(
    claim: Marked,
    known: Mapping[str, Citation],
    labels: Mapping[str, str],
    instead: Sequence[Citation],
) -> str:
    """A claim as it was written, with each marker as its label, by id.

    The first marker that names nothing is replaced with those of `instead`; any other goes.
    """
    spare = [] if claim.citations else list(instead)

    def label(mark: re.Match[str]) -> str:
        if not _is_marker(mark, known) or (mark["number"] and not known):
            return mark[0]
        cited = [*filter(None, (resolve(name, known) for name in ID.findall(mark[0]))), *spare]
        spare.clear()
        shown = "".join(f"[{labels[c.id]}]" for c in dict.fromkeys(cited) if c.id in labels)
        # Straight after a word, it would read as an index.
        is_apart = mark[0].startswith(" ") or re.search(r"\w\Z", mark.string[: mark.start()], re.A)
        return " " * bool(is_apart) + shown if shown else ""

    return _MARKS.sub(label, claim.written)


def matching(claim: str, question: str, citations: Sequence[Citation]) -> list[Citation]:
    """The few quotes that together hold most of what a claim adds to its question, if any do."""
    asked = stems(question)
    wanted = stems(claim) - asked - {"yes", "no"} or stems(claim) | asked
    held = {citation: stems(f"{citation.title} {citation.quote}") for citation in citations}
    left = set(wanted)
    chosen: list[Citation] = []
    context = stems(claim) | asked
    while held and len(chosen) < _MOST_MATCHED:
        best = max(held, key=lambda c: (len(held[c] & left), len(held[c] & context)))
        gain = held.pop(best) & left
        # One more word is no reason for one more source, unless it is a figure.
        if not gain or (chosen and len(gain) == 1 and not min(gain)[0].isdigit()):
            break
        left -= stems(f"{best.title} {best.quote}")
        chosen.append(best)
    return chosen if 2 * len(left) <= len(wanted) else []
