import pytest

from depute.documents import convert
from depute.documents.markdown import links, plain
from tests.documents.samples import need_docs

need_docs()

PAGE = b"""<!DOCTYPE html><title> Ferry
times </title><style>p {color: red}</style><nav><a href=/home>Home</a></nav>
<div class="has-sidebar"><h1>Ferries</h1><p>The ferry to the island leaves
twice a day and carries 10<sup>3</sup> kg. See <a href="../fares (new).html" title=x>fares</a>
or <a href="javascript:go()">book</a>.<script>track()</script>
<table><tr><th>Day<th>Time<tr><td>Monday<td>9:15</table><pre>a
  b</pre><div class=sidebar>Buy now</div></div><footer>Call 555-0100</footer>"""


def test_a_page_keeps_its_tables_links_and_footer():
    page = convert(PAGE, "page", base_url="https://x.test/a/b/")
    assert page.title == "Ferry times"
    for kept in ("leaves twice a day", "| Monday | 9:15 |", "555-0100", "10^3 kg", "a\n  b"):
        assert kept in page.text
    assert "track()" not in page.text and "color" not in page.text
    assert links(page.text) == [
        ("Home", "https://x.test/home"),
        ("fares", "https://x.test/a/fares%20%28new%29.html"),
    ]


def test_main_content_leaves_out_what_surrounds_it():
    text = convert(PAGE, "p.html", main=True).text
    assert "The ferry" in text and "| Monday | 9:15 |" in text
    assert not any(clutter in text for clutter in ("Home", "Buy now", "555-0100"))


def test_links_follow_the_pages_own_base_and_survive_a_bad_address():
    html = b'<base href="/v2/"><a href="a">A</a> <a href="http://[bad">B</a>'
    text = convert(html, "p.html", base_url="https://x.test/").text
    assert text == "[A](https://x.test/v2/a) B"


def test_the_media_type_outranks_the_address():
    assert convert(b"<p>a,b</p>", "https://x.test/view/t.csv", "text/html").text == "a,b"


def test_a_page_is_read_in_the_encoding_that_it_declares():
    html = '<meta charset="koi8-r"><p>да</p>'.encode("koi8-r")
    assert convert(html, "p.html").text == "да"


def test_a_page_with_nothing_but_scripts_is_empty():
    assert convert(b"<div id=app></div><script>draw()</script>", "p.html").text == ""
    assert convert(b"", "p.html").text == ""


def test_frames_are_links():
    html = b'<frameset><frame src="menu.html"><frame src="body.html"></frameset>'
    found = links(convert(html, "p.html", base_url="https://x.test/").text)
    assert [url for _, url in found] == ["https://x.test/menu.html", "https://x.test/body.html"]


def test_text_under_thousands_of_unclosed_tags_is_kept():
    assert convert(b"<div><font>" * 1500 + b"Deep down", "p.html").text == "Deep down"


@pytest.mark.parametrize(
    ("html", "shown"),
    [
        ('<b>Fare</b> <span style="text-decoration: line-through">90</span> 60', "Fare ~~90~~ 60"),
        ("<style>a:x(,{}.was{text-decoration:red line-through}</style><p class=was>9", "~~9~~"),
        ('<div style="text-decoration:line-through"><p>a<p>b</div>', "~~a~~ ~~b~~"),
        ("<input type=checkbox checked>Pets <input type=radio>Car", "[x] Pets [ ] Car"),
        (
            '<input value="<b>Ada"><input type=password value=a><input type=hidden value=b>',
            "<b>Ada",
        ),
        ("<select><option>Red<option selected>Blue</select>", "Blue (not chosen: Red)"),
        ("<ol type=a start=2><li><p>Moor<li>Unload</ol>", "- b. Moor - c. Unload"),
        ("<ol reversed><li>Two<li>One</ol>", "- 2. Two - 1. One"),
        ("<table><tr><td rowspan=2>Lyon<td>1<tr><td>2</table>", "| Lyon | 2 |"),
        ("<svg><text>42 ships</text></svg>", "[Drawing: 42 ships]"),
    ],
)
def test_what_a_browser_draws_is_in_the_text(html, shown):
    assert " ".join(plain(convert(html.encode(), "p.html").text).split()).endswith(shown)


def test_a_headings_permalink_mark_is_left_out():
    html = (
        '<h2>Levels<a href="#levels">¶</a></h2><h2><a href="#c">C#</a></h2>'
        '<dl><dt>log()<a href="#log"> # </a></dt></dl><p>Fares rose<a href="#note">*</a></p>'
    )
    text = convert(html.encode(), "page.html").text
    assert text.split() == ["##", "Levels", "##", "C#", "log()", "Fares", "rose*"]
