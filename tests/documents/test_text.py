import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from depute.documents import Unreadable, convert
from depute.documents.markdown import links, plain
from depute.documents.text import decode

WESTERN = "Le café de Zoë ouvre à 9 h et coûte 5 €.\nIl est fermé en été."


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        *((WESTERN, name) for name in ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252")),
        ("Привет, как дела? Это отчёт.", "cp1251"),
        ("名前,年齢\n髙橋淳,35\n", "cp932"),
        ("这是一个测试文件，北京。", "gbk"),
        ("안녕하세요 서울입니다", "euc-kr"),
    ],
)
def test_text_reads_the_same_in_any_common_encoding(text, encoding):
    assert decode(text.replace("\n", "\r\n").encode(encoding)) == text


@given(st.text(st.characters(categories=["L", "M", "N", "P", "S", "Zs"])))
def test_utf8_is_never_misread(text):
    assert decode(text.encode()) == text


@pytest.mark.parametrize("text", ["BMW sales", "MZ motorcycles", "ID3 tags", "RIFF raff", "OggS"])
def test_text_that_begins_like_a_binary_format_is_text(text):
    assert convert(text.encode(), "note.txt").text == text


def test_a_declared_charset_is_used_and_an_unknown_one_is_not():
    assert convert("да".encode("koi8-r"), "a", "text/plain; charset=KOI8-R").text == "да"
    assert convert("да".encode(), "a", "text/plain; charset=nonsense").text == "да"


def test_binary_data_is_refused():
    with pytest.raises(Unreadable, match=r"cannot read a\.out: it is neither text nor"):
        convert(b"\x7fELF\2\1\1" + bytes(range(256)), "a.out")


def test_a_document_is_titled_by_its_opening_heading_or_its_name():
    assert convert(b"---\na: b\n---\n\n# The *Plan*\n", "p.md").title == "The Plan"
    assert convert(b"# a comment\n", "tool.py").title == "tool"
    assert convert(b"words", "https://x.test/My%20Notes.txt?v=2").title == "My Notes"


def test_terminal_codes_are_taken_out():
    assert convert(b"\x1b[32mpassed\x1b[0m", "run.log").text == "passed"


def test_json_keeps_its_numbers_as_typed_and_loses_its_escapes():
    text = convert(rb'{"name": "Zo\u00eb \"Z\"", "price": 1.10}', "a.json").text
    assert r'{"name": "Zoë \"Z\"", "price": 1.10}' in text


def test_invalid_json_is_shown_with_a_note():
    text = convert(b'{"a": 1,}', "a.json").text
    assert text.startswith("[This is not valid JSON") and '{"a": 1,}' in text


def test_xml_keeps_attributes_and_expands_no_entity():
    xml = '<!DOCTYPE a [<!ENTITY e "secret">]><a id="7">&e;</a>'
    assert convert(xml.encode(), "feed", "application/rss+xml").text == f"```xml\n{xml}\n```"


def test_a_notebook_gives_its_cells_and_their_outputs():
    outputs = [{"data": {"text/plain": ["4", "2"], "image/png": "AAAA"}}, {"ename": "KeyError"}]
    cells = [
        {"cell_type": "markdown", "source": ["# Sums"]},
        {"cell_type": "code", "source": "6 * 7", "outputs": outputs},
    ]
    document = convert(json.dumps({"cells": cells}).encode(), "n.ipynb")
    assert document.title == "Sums"
    assert "```python\n6 * 7\n```\n\nOutput:\n```\n42\n```" in document.text
    assert "KeyError" in document.text and "AAAA" not in document.text


def test_links_are_listed_and_marks_dropped():
    text = "**See** [the *map* [1]](/a_(b)), ![a cat](c.png), [![logo](l.png)](/home), 2 * 3 * 4"
    assert links(text) == [("the map [1]", "/a_(b)"), ("logo", "/home")]
    assert plain(text) == "See the map [1], a cat, logo, 2 * 3 * 4"
