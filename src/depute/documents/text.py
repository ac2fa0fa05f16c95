"""Read the formats that are text already: plain text, Markdown, JSON, XML and notebooks."""

import json
import re
from collections.abc import Iterator
from email.message import Message
from typing import Any

from depute.documents.document import Document, File, Unreadable
from depute.documents.markdown import fenced, first_heading

_PROSE = {"", ".md", ".markdown", ".mdx", ".txt"}
_JSON_STRING = re.compile(r'"(?:[^"\\]|\\.)*+"')


def decode(data: bytes, name: str = "the text", encoding: str | None = None) -> str:
    """Text from bytes in any common encoding, with no byte order mark and `\\n` for line ends."""
    import chardet

    encoding = encoding or chardet.detect(
        data,
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        prefer_superset=True,
        max_bytes=len(data) + 1,
    ).get("encoding")
    # chardet takes a few texts for binary, such as a log in colour or one that begins "BMW".
    text = data.decode(encoding or "utf-8", "replace")
    if encoding is None and ("\ufffd" in text or "\0\0" in text):
        why = "it is neither text nor a format that Depute reads; save it as UTF-8 text or as PDF"
        raise Unreadable(name, why)
    if "\r" in text:  # much quicker than a search for the pair
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return text.removeprefix("\ufeff")


def text_of(file: File) -> str:
    """A file's text, by the charset of its media type if that is one to be believed."""
    header = Message()
    header["content-type"] = file.media_type
    charset = header.get_content_charset("")
    # Servers send these whatever a file holds, and the bytes themselves tell them apart.
    if re.fullmatch(r"|utf-?(8|16)|(us-)?ascii|iso-?8859-1|latin-?1", charset):
        return decode(file.data, file.name)
    try:
        return decode(file.data, file.name, charset)
    except (LookupError, ValueError):
        return decode(file.data, file.name)


def read_plain(file: File) -> Document:
    text = text_of(file)
    return Document(first_heading(text) if file.path.suffix.lower() in _PROSE else "", text)


def read_xml(file: File) -> Document:
    """The markup stays, since tags and attributes say what each value is."""
    return Document("", fenced(text_of(file), "xml"))


def read_json(file: File) -> Document:
    """Only escapes are rewritten, so that numbers and repeated keys stay as they were typed."""
    text = text_of(file)
    try:
        json.loads(text)
    except (ValueError, RecursionError) as error:
        return Document("", f"[This is not valid JSON: {error}]\n\n{fenced(text)}")
    return Document("", fenced(_JSON_STRING.sub(_unescaped, text), "json"))


def _unescaped(string: re.Match[str]) -> str:
    return json.dumps(json.loads(string[0]), ensure_ascii=False) if "\\" in string[0] else string[0]


def read_notebook(file: File) -> Document:
    notebook = json.loads(text_of(file))
    language = notebook.get("metadata", {}).get("language_info", {}).get("name", "python")
    blocks = (block for cell in notebook["cells"] for block in _cell(cell, language))
    text = "\n\n".join(blocks)
    return Document(first_heading(text), text)


def _cell(cell: dict[str, Any], language: str) -> Iterator[str]:
    """A notebook stores any text either as a string or as a list of lines."""
    if source := "".join(cell.get("source", "")).strip("\n"):
        yield fenced(source, language) if cell["cell_type"] == "code" else source
    for output in cell.get("outputs", []):
        data = output.get("data", {})
        shown = "".join(output.get("text") or data.get("text/plain", ""))
        # For rich output the plain text may be only the name of its class.
        if not shown or shown.startswith("<IPython."):
            rich = (data.get(f"text/{kind}") for kind in ("markdown", "latex", "html"))
            shown = "".join(next(filter(None, rich), shown))
        if "ename" in output:
            shown = f"{output['ename']}: {output.get('evalue', '')}"
        if shown.strip():
            yield f"Output:\n{fenced(shown)}"
        if any(kind.startswith("image/") for kind in data):
            yield "[Picture, not shown]"
