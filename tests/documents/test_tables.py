import csv
import datetime
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from depute.documents import Unreadable, convert
from depute.documents.delimited import Row
from depute.documents.reading import read_table
from tests.documents.samples import need_docs, saved, workbook

CLEAN = "| name | sum |\n| --- | --- |\n| Zoë Müller | 1,5 |\n| José | 2,5 |"


@pytest.mark.parametrize(
    "data",
    [
        'name,sum\nZoë Müller,"1,5"\nJosé, "2,5"'.encode(),
        "name;sum;\r\nZoë Müller;1,5;\r\n;;\r\nJosé;2,5;\r\n".encode("cp1252"),
        "name\tsum\r\nZoë Müller\t1,5\r\n\r\nJosé\t2,5\r\n".encode("utf-16"),
        "sep=:\nname:sum\nZoë Müller:1,5\nJosé:2,5\n".encode("utf-8-sig"),
        "name|sum\rZoë Müller|1,5\rJosé|2,5\r".encode(),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(data):
    assert convert(data, "t.csv").text == CLEAN


def test_a_title_above_the_header_is_not_the_header():
    data = "Sales, spring\n\nname;sum\nZoë Müller;1,5\nJosé;2,5".encode()
    assert convert(data, "t.csv").text == f"Sales, spring\n\n{CLEAN}"


def test_a_cell_cannot_break_the_table():
    assert convert(b'a,b\n"x|y","1\n2"', "t.csv").text.endswith("| x\\|y | 1 2 |")


def test_rows_know_the_line_on_which_they_begin(tmp_path):
    (tmp_path / "t.csv").write_text('sep=,\nq,a\n\n"two\nlines",1\n,\n"Jaws" (1975), 2\n')
    assert read_table(tmp_path / "t.csv") == [
        Row(2, ("q", "a")),
        Row(4, ("two\nlines", "1")),
        Row(7, ("Jaws (1975)", "2")),
    ]


@pytest.mark.parametrize("rest", ["", '3,"z"\n'])
def test_a_quote_that_would_swallow_rows_is_refused_with_its_line(rest):
    with pytest.raises(Unreadable, match="line 2 is never closed"):
        convert(f'a,b\n1,"x\n2,y\n{rest}'.encode(), "t.csv")


cell = st.text('ab1é ,;"\t\n|', max_size=6).map(lambda text: f"x{text}x")


@given(st.lists(st.tuples(cell, cell, cell), max_size=5), st.sampled_from(",;\t"))
def test_what_a_spreadsheet_writes_is_read_back(tmp_path, rows, separator):
    rows = [("id", "question", "answer"), *rows]
    out = io.StringIO()
    csv.writer(out, delimiter=separator).writerows(rows)
    (tmp_path / "t.csv").write_bytes(out.getvalue().encode())
    assert [row.cells for row in read_table(tmp_path / "t.csv")] == rows


def test_every_sheet_is_read_with_values_as_a_spreadsheet_shows_them():
    need_docs()
    values = [3.0, 0.1 + 0.2, datetime.datetime(2024, 3, 1), True]
    book = workbook(First=[list("abcd"), values], Blank=[], Kept=[["x", "y"]])
    book["Kept"].sheet_state = "hidden"
    text = convert(saved(book), "b.xlsx").text
    assert "| 3 | 0.3 | 2024-03-01 | TRUE |" in text
    assert "## Blank\n\n[Empty]" in text and "## Kept (hidden)\n\n| x | y |" in text


def test_a_sheets_rows_keep_their_numbers(tmp_path):
    need_docs()
    workbook(Blank=[], Data=[[], ["q", "a"], [], ["Sum?", 4]]).save(tmp_path / "b.xlsx")
    assert read_table(tmp_path / "b.xlsx") == [Row(2, ("q", "a")), Row(4, ("Sum?", "4"))]


def test_fill_colours_are_given_on_request_even_of_empty_cells():
    need_docs()
    from openpyxl.styles import Color, PatternFill

    book = workbook(Map=[["a", "b"], ["start"]])
    book["Map"]["A2"].fill = PatternFill("solid", fgColor="FF0000")
    book["Map"]["B2"].fill = PatternFill("solid", fgColor=Color(theme=0, tint=-0.5))
    book["Map"]["B3"].fill = PatternFill("solid", fgColor=Color(indexed=5))
    assert "fill" not in convert(saved(book), "b.xlsx").text
    assert convert(saved(book), "b.xlsx", colours=True).text.endswith(
        "| start [fill #FF0000] | [fill #808080] |\n|  | [fill #FFFF00] |"
    )


def test_text_and_html_exported_as_xls_are_tables():
    need_docs()
    assert "| 1 | 2 |" in convert(b"a\tb\n1\t2\n", "export.xls").text
    assert "| 1 | 2 |" in convert(b"<table><tr><th>a<th>b<tr><td>1<td>2", "export.xls").text


def test_formulas_without_a_saved_value_are_pointed_out():
    need_docs()
    assert "no saved value" in convert(saved(workbook(A=[[1, "=A1*2"]])), "b.xlsx").text
    assert "no saved value" not in convert(saved(workbook(A=[[1, 2]])), "b.xlsx").text
