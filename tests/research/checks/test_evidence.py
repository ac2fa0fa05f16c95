import pytest
from hypothesis import given
from hypothesis import strategies as st

from depute.research.checks.evidence import Evidence

QUOTE = "The hall has 1,250 seats and the annex 300."
PAGE = f"""{QUOTE} Founded on March 5, 1987 by three sisters.
Turnover was 2,500,000 euros, up 3,5 %.
Visit 14 Harbour Street, Leith, or Hauptstraße 9. Phone (0131) 555 0142, fax 212.555.0177.
Open 09:00 to 17:30, version 3.40.1, lots 100 to 2000. Write to desk@hall.test.
a,4100,5200"""


def doubts_of(answer):
    return Evidence([PAGE, "http://hall.test/about.html", "docs/hall.pdf"], [QUOTE]).doubts(answer)


@pytest.mark.parametrize(
    "answer",
    [
        "1250 seats, or 1 250, or 1.250",
        "Founded 1987-03-05 by 3 sisters",
        "2.5 million euros, up 3.5%",
        "Call 0131-555-0142, +44 131 555 0142 or (212) 555-0177.",
        "At 14 Harbour St., or Hauptstraße 9",
        "From 9 am to 5:30 pm, in 3.40.1, lots 100-2000",
        "See [it](http://hall.test/about.html#top), hall.pdf, http://hall.test or Desk@hall.test.",
        '1. It says "the hall has 1,250 seats." [7]\n8. One more.',
        "4100 and 5200",
        "Fax 2125550177",
    ],
)
def test_what_a_source_holds_passes_however_it_is_written(answer):
    doubts = doubts_of(answer)
    assert not doubts.unsourced and not doubts.derived


@pytest.mark.parametrize(
    "invented",
    [
        "0131 555 0143",
        "(415) 555-0177",
        "555-0199",
        "1250-300-1987",
        "300 Harbour Street",
        "14 Castle Road",
        "Hauptstraße 14",
        "http://hall.test/contact.html",
        "http://hall.test/about",
        "www.hall.example",
        "docs/prices.pdf",
        "sales@hall.test",
        '"the finest hall in Scotland"',
        "125",
        "1989",
        "3.40.2",
        "17:45",
        "2.5 billion",
        "forty-two",
    ],
)
def test_what_no_source_holds_is_named(invented):
    assert doubts_of(f"It is {invented}.").unsourced == [invented]


@pytest.mark.parametrize(
    ("answer", "working"),
    [
        ("1,550 in all (1,250 + 300)", "1,550 = 1,250 + 300"),
        ("1,250 seats in the hall minus 300 seats leaves 950.", "950 = 1,250 − 300"),
        ("The annex has 24% as many (300 of 1,250).", "24 = 300 ÷ 1,250"),
        ("300 / 1250 × 100 = 24%", "24 = 300 ÷ 1250 × 100"),
        ("The sum of 1,250 seats and 300 is 1,550.", "1,550 = 1,250 + 300"),
        ("The difference between 300 and 1,250 is 950.", "950 = 300 − 1,250"),
        ("1250/300=4.17 times", "4.17 = 1250 ÷ 300"),
        ("The mean is (1250 + 300) / 2 = 775.", "775 = (1250 + 300) ÷ 2"),
        ("3.5% of 2,500,000 is 87,500.", "87,500 = 3.5% × 2,500,000"),
        ("2,500,000 * .035 = 87,500", "87,500 = 2,500,000 × .035"),
        ("The hall has about 1,300 seats.", "1,300 = 1250, rounded"),
    ],
)
def test_a_figure_is_derived_if_its_stated_working_checks_out(answer, working):
    doubts = doubts_of(answer)
    assert (doubts.unsourced, doubts.derived) == ([], [working])


@pytest.mark.parametrize(
    ("answer", "flagged"),
    [
        ("1,550 in all", ["1,550"]),
        ("The annex has 24% as many seats.", ["24%"]),
        ("1,560 in all (1,250 + 300)", ["1,560"]),
        ("1,250 + 44 = 1,294", ["44", "1,294"]),
        ("The annex is 300% bigger.", ["300%"]),
        ("The hall has 1,300 seats.", ["1,300"]),
        ("1250 / 0 = 77", ["0", "77"]),
        ("It opened on June 5.", ["5"]),
    ],
)
def test_a_figure_that_only_happens_to_fit_is_flagged(answer, flagged):
    doubts = doubts_of(answer)
    assert (doubts.unsourced, doubts.derived) == (flagged, [])


@pytest.mark.parametrize(
    ("source", "working", "result"),
    [
        ("800 eggs, of which 15% dry up", "800(.15)", 120),
        ("158 birds eat one and a half fish each", "158 * 1 1/2", 237),
        ("It has 63 seats, 3/4 of the old number", "63 / 3/4", 84),
        ("A can covers 400 sq. ft. of 6800", "6800 sq. ft. / 400 sq. ft. per can", 17),
        ("Washing takes 45 minutes, and drying 1 hour", "60 + 45", 105),
        ("Half of the 38 floors are full", "38 * 0.5", 19),
        ("On day 1, 90 guests share 5 boats", "Day 1 90/5", 18),
        ("It rose from 250 to 1,000", r"\frac{1{,}000 - 250}{250} \cdot 100", 300),
        ("It has 1,250 seats in 25 rows", r"1250 \div 25", 50),
        ("They are mixed 14:3", "14 + 3", 17),
        ("One hat has 14 stripes, one 19, and one none", "14 + 0 + 19", 33),
    ],
)
def test_working_is_read_as_people_write_it(source, working, result):
    assert not Evidence([source]).doubts(f"{working} = {result}").unsourced
    assert str(result + 1) in Evidence([source]).doubts(f"{working} = {result + 1}").unsourced


def test_a_unit_s_number_needs_its_word_in_a_source_and_vouches_only_within_a_sum():
    assert Evidence(["It has 45 seats."]).doubts("60 + 45 = 105").unsourced == ["60", "105"]
    assert Evidence(["It opens for an hour."]).doubts("It opens 60 doors.").unsourced == ["60"]


def test_a_number_that_a_source_has_about_something_else_vouches_for_nothing():
    evidence = Evidence(["Ferries\nThe crossing takes 45 minutes.", "Towns\nSkarn has a castle."])
    assert evidence.doubts("The old castle of Skarn has 45 rooms.").unsourced == ["45"]
    assert not evidence.doubts("By ferry you get across in 45 minutes.").unsourced


@pytest.mark.parametrize("line", ["## 1.1 Seats", "**7.4 Seats**", "7.4 Seats", "See section 7.4."])
def test_the_number_of_a_heading_is_no_figure(line):
    doubts = doubts_of(line)
    assert not doubts.unsourced and not doubts.derived


@given(st.integers(13, 9999), st.integers(13, 9999), st.sampled_from("+-*"), st.integers(0, 3))
def test_a_sum_passes_only_if_it_is_right(a, b, sign, error):
    a, b = max(a, b), min(a, b)
    result = {"+": a + b, "-": a - b, "*": a * b}[sign] + error
    doubts = Evidence([f"It has {a} oaks and {b} elms."]).doubts(f"{a} {sign} {b} = {result}")
    assert bool(doubts.unsourced) == bool(error) or result in (a, b)


@given(st.text("0123456789 ,.:-+()/km%'\"@aSt\n", max_size=80) | st.text())
def test_a_text_vouches_for_itself(text):
    assert not Evidence([text], [text]).doubts(text).unsourced


@given(st.from_regex(r"\A[2-9][0-9]{2}-[0-9]{3}-[0-9]{4}\Z"))
def test_a_phone_number_is_never_derived(phone):
    assert doubts_of(phone).unsourced == [phone] or phone == "212-555-0177"


@pytest.mark.parametrize(
    ("source", "answer", "unsourced"),
    [
        ("£3.2m", "£3.2 million", []),
        ("$3.2 billion", "$3.2B", []),
        ("$3.2 million", "$3.2B", ["3.2B"]),
        ("3.2m", "3.2 million", ["3.2 million"]),
    ],
)
def test_a_letter_after_a_sum_of_money_is_its_scale(source, answer, unsourced):
    text = f"The total was {source}."
    assert Evidence([text]).doubts(f"The total was {answer}.", [text]).unsourced == unsourced
