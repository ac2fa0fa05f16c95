"""Read HTML, whole or only its main content."""

import re
from contextlib import suppress
from urllib.parse import urljoin

import html_to_markdown
from selectolax.lexbor import LexborHTMLParser, LexborNode

from depute.documents.document import Document, File
from depute.documents.rendering import spell_out
from depute.documents.text import text_of

# XHTML may close these in one tag, and as HTML they would then swallow the rest of the page.
_SELF_CLOSED = re.compile(r"<(title|script|style|textarea|iframe)\b([^<>]*)/>")
_UNSEEN = "script, style, template, svg, noscript"
_FURNITURE = (
    "nav, aside, footer, dialog, select, button, [role=navigation], [role=banner], "
    "[role=contentinfo], [role=complementary], [role=search], [role=dialog]"
)
_FURNITURE_NAME = re.compile(
    r"(?<![a-z])(nav(bar|box|igation)?|menu|sidebar|footer|masthead|breadcrumbs?|widget|cookies?"
    r"|consent|share|social|newsletter|related|comments|pager|pagination|toc)(?![a-z])",
    re.I,
)
# A mark such as ¶ or # that links to the heading or term beside it.
_PERMALINKS = ':is(h1, h2, h3, h4, h5, h6, dt, caption, figcaption) a[href^="#"]:not(:has(img))'
_OPTIONS = html_to_markdown.ConversionOptions(
    extract_metadata=False,
    compact_tables=True,
    autolinks=False,
    expand_abbreviations=False,
    include_blockquote_citations=False,
    hidden_content="reachable",
    inline_data_media="alt_text_only",
    highlight_style="none",
    preprocessing=html_to_markdown.PreprocessingOptions(enabled=False),
)
_ESCAPED = str.maketrans({" ": "%20", "|": "%7C", "<": "%3C", ">": "%3E", "(": "%28", ")": "%29"})


def read_html(file: File) -> Document:
    return from_html(text_of(file), file.base_url, file.main)


def from_html(html: str, base_url: str = "", main: bool = False) -> Document:
    """The page is first parsed as a browser would, so that unclosed tags end where they should."""
    page = LexborHTMLParser(_SELF_CLOSED.sub(r"<\1\2></\1>", html))
    spell_out(page)
    _remove(page.css(_UNSEEN))
    heading = page.css_first("title") or page.css_first("h1")
    title = " ".join(heading.text().split()) if heading else ""
    _tidy_links(page, base_url)
    body = page.body
    if body is None or page.css_first("frameset"):
        frames = (f"[frame]({frame.attributes['src']})" for frame in page.css("frame"))
        return Document(title, "\n\n".join(frames))
    if main:
        body = _main_content(body)
    return Document(title, _markdown(body))


def _markdown(body: LexborNode) -> str:
    # A line break in the source is a space on the page, except in preformatted text.
    html = re.sub(r"(?s)(<pre\b.*?(?:</pre>|$))|\n", lambda found: found[1] or " ", body.html or "")
    converted = html_to_markdown.convert(html, _OPTIONS)
    # The converter drops what is nested very deep, as happens when old pages never close a tag.
    if any("depth" in warning.message for warning in converted.warnings):
        return body.text(separator="\n", strip=True).strip()
    return (converted.content or "").strip()


def _tidy_links(page: LexborHTMLParser, base_url: str) -> None:
    """Make addresses absolute, and drop those that lead nowhere."""
    if base := page.css_first("base[href]"):
        base_url = _absolute(base_url, base.attributes["href"])
    _remove([image for image in page.css("img") if not image.attributes.get("alt")])
    _remove([link for link in page.css(_PERMALINKS) if not re.search(r"\w", link.text())])
    for node in page.css("a, img, iframe, frame, audio, video, source"):
        key = "href" if node.tag == "a" else "src"
        given = node.attributes.get(key)
        address = _absolute(base_url, given) if given and not given.startswith("#") else ""
        if "title" in node.attrs:
            del node.attrs["title"]
        if node.tag == "a" and re.match(r"$|javascript:|data:", address, re.I):
            node.unwrap(delete_empty=True)
        else:
            node.attrs[key] = address


def _absolute(base_url: str, address: str | None) -> str:
    with suppress(ValueError):
        joined = urljoin(base_url, re.sub(r"[\t\n]", "", address or "").strip())
        return joined.translate(_ESCAPED)
    return ""


def _main_content(body: LexborNode) -> LexborNode:
    """The part that the page marks as main, without menus, side bars and footers."""
    for selector in ("main, [role=main]", "article"):
        largest = max(body.css(selector), key=_prose, default=body)
        if _prose(largest) > _prose(body) / 2:
            body = largest
    # Wrappers have names such as "has-sidebar" too, so what holds most of the prose stays.
    most = _prose(body) / 2
    named = [node for node in body.css("div, ul, section, table") if _is_furniture(node)]
    _remove([node for node in [*body.css(_FURNITURE), *named] if _prose(node) < most])
    return body


def _is_furniture(node: LexborNode) -> bool:
    return bool(_FURNITURE_NAME.search(f"{node.id} {node.attributes.get('class')}"))


def _prose(node: LexborNode) -> int:
    """How much text stands outside links."""
    return len(node.text(strip=True)) - sum(len(link.text(strip=True)) for link in node.css("a"))


def _remove(nodes: list[LexborNode]) -> None:
    for node in nodes:
        node.decompose(recursive=False)
