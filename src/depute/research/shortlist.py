"""Choose what a reader is shown of a page: its best passages, and a few of its links."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from urllib.parse import unquote, urlsplit

from depute.documents.markdown import links
from depute.research.passages import Passage, excerpt, rank, scores, split
from depute.research.words import keywords, words

LINKS = 6
_MATCHING_LINKS = 4
_LONGEST_LABEL = 60
# Pages that lead to many others, though they share no word with a question.
_HUB = re.compile(
    r"\b(contact|about|documentation|docs|faq|frequently|site ?map|contents|help|support|team"
    r"|imprint|impressum|kontakt)\b",
    re.I,
)
_HUB_FIT = 0.3
_ASKING = frozenset(("many", "much", "name", "named", "called", "tell", "find", "please", "up"))
_NO_TEXT = re.compile(r"\.(gif|jpe?g|png|svg|webp|ico|css|js|mp4|exe|dmg|iso|gz|woff2?)$", re.I)


@dataclass(frozen=True, slots=True)
class Link:
    """A link, and how much of the question its words cover, from 0 to 1."""

    label: str
    url: str
    fit: float


def topic(question: str, besides: str = "") -> str:
    """The words that a question is about. A page's title does not tell its links apart."""
    asked = [word for word in keywords(question) if word not in _ASKING]
    named = set(words(besides))
    return " ".join([word for word in asked if word not in named] or asked) or question


def has_a_name(question: str, text: str) -> bool:
    """Whether a text has all words of one of a question's names, if the question has any."""
    marked = re.sub(
        r"\w+", lambda w: w[0] if w[0][0].isupper() else ",", question.partition(" ")[2]
    )
    names = [found for run in re.split(r"[^\w ]", marked) if len("".join(found := words(run))) > 1]
    return not names or any(coverage(" ".join(name), [text]) == [1] for name in names)


def coverage(question: str, texts: list[str]) -> list[float]:
    """The share of a question's key words that each text has."""
    matches = [scores(word, texts) for word in keywords(question)[:30]] or [[0.0] * len(texts)]
    return [sum(map(bool, column)) / len(column) for column in zip(*matches, strict=True)]


def best_passages(question: str, text: str, size: int) -> list[Passage]:
    """At most `size` characters of a text, in its own order. A text that fits is shown whole."""
    if len(text) <= size:
        return [Passage("", "", text)] if text.strip() else []
    longest = min(900, size // 2)
    passages = split(text)
    ranked = rank(question, passages) or passages
    chosen: dict[Passage, Passage] = {}
    for passage in ranked:
        if size < longest // 2:
            break
        part = excerpt(question, passage.text, min(longest, size))
        chosen[passage] = Passage("", passage.title, part)
        size -= len(part) + len(passage.title)
    return [chosen[passage] for passage in dict.fromkeys(passages) if passage in chosen]


def best_links(question: str, markdown: str, wanted: Callable[[str], bool]) -> list[Link]:
    """The links that match a question best; then hubs, and then the first on the page."""
    labels: dict[str, list[str]] = {}
    beside: dict[str, str] = {}
    for line in markdown.splitlines():
        found = links(line)
        for label, address in found:
            url = address.partition("#")[0]
            if url.startswith(("http://", "https://")) and not _NO_TEXT.search(url):
                labels.setdefault(url, []).append(" ".join(label.split()))
                # In a list of links, the rest of a line tells what its link leads to.
                beside.setdefault(url, line[:300] if len(found) == 1 else "")
    urls = [url for url in labels if wanted(url)]
    named = [f"{' '.join(dict.fromkeys(labels[url]))} {_path_words(url)}" for url in urls]
    described = [f"{name} {beside[url]}" for name, url in zip(named, urls, strict=True)]
    score = [
        sum(pair) for pair in zip(*(scores(question, t) for t in (named, described)), strict=True)
    ]
    places = range(len(urls))
    matching = sorted((at for at in places if score[at]), key=lambda at: -score[at])
    hubs = [at for at in places if _HUB.search(named[at])]
    order = list(dict.fromkeys([*matching[:_MATCHING_LINKS], *hubs, *matching, *places]))[:LINKS]
    chosen = []
    for at, fit in zip(order, coverage(question, [described[at] for at in order]), strict=True):
        label = " / ".join(filter(None, dict.fromkeys(labels[urls[at]]))) or _path_words(urls[at])
        chosen.append(Link(label[:_LONGEST_LABEL], urls[at], max(fit, _HUB_FIT * (at in hubs))))
    return chosen


def _path_words(url: str) -> str:
    path = re.sub(r"\.\w{2,5}$", "", unquote(urlsplit(url).path))
    return " ".join(re.findall(r"[^\W_]+", path))[-_LONGEST_LABEL:]
