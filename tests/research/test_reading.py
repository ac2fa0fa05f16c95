"""What research does for a capable model: it hides nothing, and refuses nothing that is right."""

import json
import re
from pathlib import Path

import pytest

from depute.models import ScriptedModel
from depute.models.scripted import call
from depute.research import Passage, Research, grounded
from depute.research.inquiry import ADDRESS
from tests.research.loopback import Results, reader, reading, research, use


def corpus(tmp_path, **texts):
    rows = ({"id": f"9f{n}c", "title": t, "text": x} for n, (t, x) in enumerate(texts.items()))
    (path := tmp_path / "corpus.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return path


async def test_short_passages_share_a_request_and_an_answer_may_span_them(tmp_path):
    texts = {
        "Korrin": "Korrin was built by Ada.",
        "Ada": "Ada was born in Wick.",
        "Oban": "Korrin?",
    }
    with ScriptedModel([reading("Wick", texts["Korrin"], texts["Ada"])]) as model:
        toolbox = Research(corpus(tmp_path, **texts), reader=model)
        result, [text] = await use(toolbox, research("Where was the builder of Korrin born?"))
    assert text.startswith("Wick\n") and '"Ada was born in Wick." (Ada, ' in text
    assert {c.title for c in result.citations} == {"Korrin", "Ada"}
    assert "Page: Ada\n" in model.requests[0].messages[0].content


@pytest.mark.parametrize(("count", "found"), [("14", True), ("15", False)])
async def test_any_number_of_quotes_carry_their_count_to_the_answer(
    tmp_path, monkeypatch, count, found
):
    monkeypatch.chdir(tmp_path)  # a source's name counts as read, and this path may have a 14
    lines = [f"The ferry calls at Port {letter}ay." for letter in "ABCDEFGHIJKLMN"]
    model = ScriptedModel(lambda _: reading(count, *lines))
    toolbox = Research(corpus(Path(), Ferry=" ".join(lines)), reader=model)
    asked = research("How many ports does the ferry call at?")
    result, [text] = await use(toolbox, asked, answer="It makes 14 calls.", validators=[grounded])
    assert text.startswith("14\n") == found
    assert not found or (result.answer, len(result.citations)) == ("It makes 14 calls.", 14)


async def test_rows_that_are_left_out_are_marked_and_the_reader_can_ask_for_them(site):
    rows = "".join(f"<tr><td>Film {n}</td><td>a time loop story</td></tr>" for n in range(1, 335))
    site.pages["/"] = f"<table><tr><th>Film</th><th>Plot</th></tr>{rows}</table>"

    def read(request):
        page = request.messages[0].content
        seen, hidden = page.count("| Film ") - 1, re.findall(r"\[… (\d+) rows or items", page)
        assert seen + sum(map(int, hidden)) == 334
        wish = {"quotes": [], "answer": "", "link": 0, "more": True}
        return json.dumps(wish) if hidden else reading(str(seen), "Film 7 | a time loop story")

    toolbox = Research(
        search=Results(site.url), allow_hosts=[site.host], reader=ScriptedModel(read)
    )
    result, [text] = await use(
        toolbox, research("How many films?"), answer="334 films.", validators=[grounded]
    )
    assert text.startswith("334\n") and (result.answer, result.model_calls) == ("334 films.", 4)


async def test_the_agent_hears_what_was_not_read_and_can_open_it(site, other):
    site.pages["/"] = "<p>A ticket costs 12 euros.</p>" + "<p>More words on it.</p>" * 40
    site.pages["/b"] = "<title>Dogs</title><p>Dogs ride for 2 euros.</p>"

    class Search(Results):
        async def search(self, query, k, site_=None):
            return [Passage(site.url, "Fares", ""), Passage(f"{site.url}/b", "Dogs", "Pets ride…")]

    model = reader(r"costs (12 euros)")
    toolbox = Research(search=Search(), allow_hosts=[site.host], reader=model, results=1, size=200)
    opens = [call("read_source", source=url) for url in (f"{site.url}/b", other.url)]
    result, texts = await use(
        toolbox, research("Ticket cost?"), *opens, answer="Dogs ride for 2.", validators=[grounded]
    )
    assert f"Only part of {site.url}/ was read" in texts[0]
    assert f"- Dogs, {site.url}/b: Pets ride…" in texts[0]
    assert "Dogs ride for 2 euros." in texts[1] and result.citations[-1].title == "Dogs"
    assert "--allow-host" in texts[2] and other.connections == 0


@pytest.mark.parametrize(
    "path", ["/令和\uff16年度", "/«Аврора»_(ship)", "/Hawai‘i", "/x?a=[[1,2]]", "/x?q=foo*"]
)
def test_marks_inside_an_address_are_part_of_it(path):
    assert ADDRESS.findall(f"What is on http://a.test{path}?") == [f"http://a.test{path}"]


async def test_the_reader_gets_the_question_as_it_was_asked(site):
    site.pages["/"] = "<p>It opened in 1987.</p>"
    model, search = reader(r"opened in (\d+)"), Results()
    question = f"According to the site at {site.url}, in which year did it open?"
    await use(Research(search=search, allow_hosts=[site.host], reader=model), research(question))
    assert model.requests[0].messages[0].content.endswith(f"Question: {question}")
    assert search.queries[0][0] == "According to the site, in which year did it open?"


@pytest.mark.parametrize(
    ("one", "other", "disagree"),
    [
        ("12 euros since 2019", "12 euros, with 3 stops", False),
        ("90 minutes", "1.5 hours", False),
        ("about 2.5 million", "2,512,000", False),
        ("17:30", "5:30 pm", False),
        ("free", "no charge", False),
        ("USA", "United States", False),
        ("12 euros in 2020", "15 euros in 2020", True),
        ("$10 per month", "$120 per year", False),
        ("10 euros a month", "120 euros/year", False),
        ("$10", "€9", False),
        ("€12", "12 euros", False),
        ("Python 3.9", "Python 3.9.0", False),
        ("Linux", "also Windows", False),
        ("4 May 1921", "May 1921", False),
        ("4 May 1921", "May 4, 1921", False),
        ("$10 monthly", "$120 yearly", False),
        ("$10 per user per month", "$120 per user per year", False),
        ("$10 USD", "$14 CAD", False),
        ("4-6 May 2024", "May 4-6, 2024", False),
        ("$10 per month", "$12 a month", True),
        ("$10/mo", "$12/month", True),
        ("25 days", "30 days per year", True),
        ("€12", "15 euros", True),
        ("Python 3.9", "Python 3.10", True),
        ("4 May 1921", "4 May 1935", True),
        ("4 May 1921", "4 June 1921", True),
        ("4 May 1921", "May 5, 1921", True),
        ("1887", "1890", True),
        ("Ada Marsh", "Ben Holt", True),
        ("yes", "no", True),
    ],
)
async def test_answers_disagree_only_if_they_contradict(tmp_path, one, other, disagree):
    docs = corpus(tmp_path, A=f"The ferry entry reads: {one}", B=f"The ferry entry reads: {other}")
    toolbox = Research(docs, reader=reader(r"The ferry entry reads: (.+)"))
    _, [text] = await use(toolbox, research("What is the ferry entry?"))
    assert one in text and other in text
    assert text.startswith("The sources disagree.") == disagree
