"""Hold a drafted claim to its passages, and cut each passage down to the quote that it rests on."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, pairwise

from pydantic import BaseModel

from depute.core.messages import Citation
from depute.research.checks.claims import claims_of, sentences
from depute.research.checks.counts import counts_in, listed
from depute.research.checks.evidence import Evidence
from depute.research.words import stems, words

# The share of a claim's key words that its quotes must have: if it names them, and if code does.
_IF_NAMED, _IF_FOUND = 0.6, 0.85
_NAME = re.compile(r"(?<=[^.!?:] )[A-Z]\w+|`[^`]+`|\b[a-z]+[A-Z_]\w+|\b[A-Z]\w*[A-Z]\w*")
_TABLE_HEAD = re.compile(r"\|(?P<columns>.*)\| *\n\|[-:| ]+\n(?=\|)")
_HEADINGS = re.compile(r"\A(?:#{1,6} .*\n+)+")  # the citation's title names the section
_ON_PASSAGES = re.compile(r" ?[(\[](?:see )?passages? [\d, and]+[)\]]", re.I)


class Drafted(BaseModel):
    passages: list[int]
    text: str


class Statement(BaseModel):
    """A claim and its quotes. `problem` says why it cannot stand, if it cannot."""

    text: str
    citations: list[Citation]
    problem: str = ""


def checked(drafted: Sequence[Drafted], found: Sequence[Citation]) -> list[Statement]:
    """Each claim with its quotes. One with a wrong number gets the passage that does hold it."""
    statements, known = [], {each.id: each for each in found}
    for claim in drafted:
        marked = claims_of(_ON_PASSAGES.sub("", " ".join(claim.text.split())), known)
        # A sentence that was copied from before a list or an example ends in a colon.
        if not stems(text := " ".join(each.text for each in marked).rstrip(" :")):
            continue
        named = [found[n - 1] for n in dict.fromkeys(claim.passages) if 1 <= n <= len(found)]
        first = _statement(text, named, _IF_NAMED)
        tries = chain([first], (_statement(text, [each], _IF_FOUND) for each in found))
        statements.append(next((each for each in tries if not each.problem), first))
    return statements


def _statement(text: str, named: Sequence[Citation], share: float) -> Statement:
    wanted = stems(text)
    left, citations = set(wanted), []
    for passage in sorted(named, key=lambda each: -len(wanted & stems(each.quote))):
        if left & stems(passage.quote):  # A passage that adds nothing is not cited.
            citations.append(_quoted(passage, text))
            left -= stems(f"{passage.title} {passage.quote}")
    quotes = [citation.quote for citation in citations]
    texts = [f"{citation.title}\n{citation.quote}" for citation in citations]
    evidence = Evidence([*texts, *(citation.source for citation in citations)])
    doubts = evidence.doubts(text, texts, (counts_in(quotes) | {listed(text)}) - {0})
    names = [name for name in _NAME.findall(text) if stems(name) & left]
    if not citations:
        problem = "it names no passage that has it"
    elif lacking := [*doubts.unsourced, *doubts.miscited, *names]:
        problem = f"its passages do not hold {', '.join(lacking)}"
    elif len(left) > len(wanted) * (1 - share):
        problem = "too many of its words are not in its passages"
    else:
        problem = ""
    return Statement(text=text, citations=citations, problem=problem)


def _quoted(passage: Citation, claim: str) -> Citation:
    """A quote is one stretch, so a table's header goes into the title, not the rows between."""
    quote = _narrowed(passage.quote, claim, stems(claim))
    if not (head := _TABLE_HEAD.match(quote)):
        return replace(passage, quote=quote)
    rows = _narrowed(quote[head.end() :], claim, stems(claim) - stems(head[0]))
    columns = f"({', '.join(name.strip() for name in head['columns'].split('|'))})"
    return replace(passage, quote=rows, title=f"{passage.title} {columns}".strip())


def _narrowed(passage: str, claim: str, wanted: frozenset[str]) -> str:
    """The fewest sentences in a row that have all the wanted stems that the passage has.

    Of several, one that has them in the claim's order comes first.
    """
    parts = _whole_sentences(_HEADINGS.sub("", passage) or passage)
    pairs = set(pairwise(words(claim)))
    held = [stems(part) & wanted for part in parts]
    needed, runs = frozenset[str]().union(*held), []
    for start in range(len(parts)):
        covered: set[str] = set()
        for end in range(start, len(parts)):
            if (covered := covered | held[end]) == needed:
                runs.append(parts[start : end + 1])
                break
    fewest = min(map(len, runs), default=0)
    texts = ("".join(run).strip() for run in runs if len(run) == fewest)
    return min(texts, key=lambda t: (len(pairs - set(pairwise(words(t)))), len(t)), default=passage)


def _whole_sentences(text: str) -> list[str]:
    """A line break in mid-sentence is only wrapping."""
    parts: list[str] = []
    for part in sentences(text):
        is_wrapped = parts and re.search(r"[^.!?|\n]\n *\Z", parts[-1]) and part[0] not in "-*|#"
        if is_wrapped:
            parts[-1] += part
        else:
            parts.append(part)
    return parts
