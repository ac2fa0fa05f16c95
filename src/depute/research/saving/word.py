"""A report as a Word document, in Word's own styles."""

import io
from collections.abc import Iterator, Sequence
from typing import Any

import docx
from docx.opc.constants import RELATIONSHIP_TYPE
from docx.oxml import OxmlElement
from docx.oxml.ns import qn
from markdown_it.tree import SyntaxTreeNode

from depute.core.messages import Citation
from depute.documents.markdown import first_heading
from depute.research.saving.markdown import (
    REFERENCES,
    address_of,
    one_line,
    parser,
    title_of,
    with_markers,
)

_CODE_FONT = "Consolas"
_NOT_IN_XML = dict.fromkeys([0xFFFE, 0xFFFF], "\ufffd")


def to_docx(body: str, citations: Sequence[Citation]) -> bytes:
    """Each marker is a link to its reference."""
    writer = _Writer(len(citations))
    properties = writer.document.core_properties
    properties.title, properties.author, properties.comments = (
        _xml(first_heading(body))[:255],
        "",
        "",
    )
    for block in SyntaxTreeNode(parser().parse(_xml(body))).children:
        writer.add(block)
    if citations:
        writer.document.add_heading(REFERENCES, 1)
    for number, citation in enumerate(citations, 1):
        writer.add_reference(number, citation)
    writer.document.save(file := io.BytesIO())
    return file.getvalue()


class _Writer:
    def __init__(self, references: int) -> None:
        self.document: Any = docx.Document()
        self._references = references

    def add(self, block: SyntaxTreeNode, style: str | None = None, lead: str = "") -> None:
        """Add a block. `lead` is the number of an ordered list's item, which Word would run on."""
        if block.type == "heading":
            self._fill(self.document.add_heading("", int(block.tag[1]) - 1), block)
        elif block.type == "paragraph":
            self._fill(self.document.add_paragraph(lead, style), block)
        elif block.type in ("fence", "code_block"):
            self.document.add_paragraph().add_run(block.content.rstrip()).font.name = _CODE_FONT
        elif block.type == "table":
            self._add_table([row.children for part in block.children for row in part.children])
        elif block.type == "ordered_list":
            for number, item in enumerate(block.children, int(block.attrs.get("start", 1))):
                for at, inner in enumerate(item.children):
                    self.add(inner, _list_style("List", block), "" if at else f"{number}.\t")
        else:
            styles = {"bullet_list": _list_style("List Bullet", block), "blockquote": "Quote"}
            style = styles.get(block.type, style)
            for inner in block.children:
                self.add(inner, style)

    def add_reference(self, number: int, citation: Citation) -> None:
        title = f"{title_of(citation)}, " if title_of(citation) else ""
        paragraph = self.document.add_paragraph(_xml(f"[{number}] {title}"))
        paragraph.paragraph_format.keep_with_next = True
        place = {qn("w:id"): str(number)}
        paragraph._p.append(OxmlElement("w:bookmarkStart", place | {qn("w:name"): f"ref{number}"}))
        paragraph._p.append(OxmlElement("w:bookmarkEnd", place))
        source = paragraph.add_run(_xml(one_line(citation.source)))
        if address := address_of(citation):
            self._link_out(source, address)
        self.document.add_paragraph(_xml(one_line(citation.quote)), "Quote")

    def _add_table(self, rows: list[list[SyntaxTreeNode]]) -> None:
        table = self.document.add_table(len(rows), len(rows[0]), "Table Grid")
        for row, cells in zip(table.rows, rows, strict=True):
            for cell, node in zip(row.cells, cells, strict=False):
                self._fill(cell.paragraphs[0], node, frozenset([node.type]))

    def _fill(
        self, paragraph: Any, node: SyntaxTreeNode, within: frozenset[str] = frozenset()
    ) -> None:
        if node.type == "code_inline":
            paragraph.add_run(node.content).font.name = _CODE_FONT
        elif node.type in ("softbreak", "hardbreak"):
            paragraph.add_run("\n")
        elif node.type in ("text", "text_special"):
            for part in filter(None, with_markers(node.content, self._references)):
                run = paragraph.add_run(part if isinstance(part, str) else f"[{part}]")
                run.bold, run.italic = (
                    bool(within & {"strong", "th"}) or None,
                    "em" in within or None,
                )
                if isinstance(part, int):
                    run.font.superscript = True
                    _link(run, {qn("w:anchor"): f"ref{part}"})
                elif address := _address_around(node):
                    self._link_out(run, address)
        for inner in node.children:
            self._fill(paragraph, inner, within | {node.type})

    def _link_out(self, run: Any, address: str) -> None:
        target = self.document.part.relate_to(address, RELATIONSHIP_TYPE.HYPERLINK, True)
        run.underline = True
        _link(run, {qn("r:id"): target})


def _parents(node: SyntaxTreeNode) -> Iterator[SyntaxTreeNode]:
    while node.parent:
        yield (node := node.parent)


def _list_style(name: str, block: SyntaxTreeNode) -> str:
    """Word has styles for three levels."""
    depth = sum(each.type == "list_item" for each in _parents(block))
    return f"{name} {min(depth + 1, 3)}" if depth else name


def _address_around(node: SyntaxTreeNode) -> str:
    address = next((str(each.attrs["href"]) for each in _parents(node) if each.type == "link"), "")
    return address if address.startswith("http") else ""


def _link(run: Any, target: dict[str, str]) -> None:
    """python-docx has no call for a link, so the run is wrapped in the element itself."""
    run._r.addprevious(link := OxmlElement("w:hyperlink", target))
    link.append(run._r)


def _xml(text: str) -> str:
    return text.translate(_NOT_IN_XML)
