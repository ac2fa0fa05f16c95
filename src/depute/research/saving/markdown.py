"""Write a report's Markdown so that text stays text, and parse it for the other formats."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from markdown_it import MarkdownIt
from markdown_it.renderer import RendererHTML

from depute.core.messages import Citation
from depute.core.printable import printable

REFERENCES = "References"

_SPECIAL = re.compile(
    r"(?P<code>(?<!`)`[^`]+`(?!`))|[\\`*\[\]<|~]|&(?=#?\w+;)|(?<![^\W_])_|_(?![^\W_])"
    r"|^[#>+=-]|(?<=^\d)[.)](?= )|(?<=^\d\d)[.)](?= )"
)
_NUMBER = re.compile(r"(?<!\w)\[(\d{1,4})\]", re.ASCII)


def one_line(text: str) -> str:
    return printable(" ".join(text.split()))


def escaped(text: str) -> str:
    """A line of a model's or a page's text, in which only code spans still mean anything."""
    return _SPECIAL.sub(lambda found: found["code"] or f"\\{found[0]}", one_line(text))


def address_of(citation: Citation) -> str:
    """Its source, if that is a web address and so safe to link to."""
    return citation.source if re.fullmatch(r"https?://[^\s<>]+", citation.source) else ""


def title_of(citation: Citation) -> str:
    """Its title, unless that only repeats a part of its source, such as the file's name."""
    return "" if citation.title in citation.source else one_line(citation.title).strip("¶ ")


def with_short_paths(citations: Sequence[Citation]) -> list[Citation]:
    """A report is for other people, so files are named from the folder that holds them all."""
    paths = {
        each.source: Path(each.source) for each in citations if Path(each.source).is_absolute()
    }
    try:
        root = os.path.commonpath([path.parent for path in paths.values()])
    except ValueError:  # there are none, or they are on several drives
        return list(citations)
    names = {source: path.relative_to(root).as_posix() for source, path in paths.items()}
    return [replace(each, source=names.get(each.source, each.source)) for each in citations]


def references(citations: Sequence[Citation]) -> str:
    """The section that ends a report; empty if nothing is cited."""
    lines = []
    for number, each in enumerate(with_short_paths(citations), 1):
        source = f"<{each.source}>" if address_of(each) else escaped(each.source)
        name = ", ".join(filter(None, [escaped(title_of(each)), source]))
        lines.append(f"[{number}] {name}\n> {escaped(each.quote)}")
    return "\n\n".join(["", f"## {REFERENCES}", *lines]) if lines else ""


def parser() -> MarkdownIt:
    """One for untrusted text: no raw HTML, and no picture that would load from elsewhere.

    An escaped character stays a `text_special` token, so that an escaped `[1]` is no marker.
    """
    markdown = MarkdownIt("commonmark", {"html": False}).enable("table")
    markdown.add_render_rule("text_special", RendererHTML.text)
    return markdown.disable(["image", "reference", "text_join"])


def with_markers(text: str, count: int) -> Iterator[str | int]:
    """Stretches of text, and between them the number of each marker of `count` references."""
    at = 0
    for found in _NUMBER.finditer(text):
        if 1 <= int(found[1]) <= count:
            yield from (text[at : found.start()], int(found[1]))
            at = found.end()
    yield text[at:]
