import asyncio
import json
from contextlib import closing

import docx
import pytest

from depute import Limits, ModelError, UsageError, replay, resume, run
from depute.agents import reporter
from depute.journal.store import RunStore
from depute.models import ScriptedModel
from depute.research import ClaimJudge, SearchFailed, save_report
from tests.research.loopback import Results, Site

FERRY, LIGHT = "The ferry leaves Skarn at 07:40.", "Korrin Lighthouse is 41 metres tall."
OUTLINE = {
    "Ferries": ["When does the ferry leave?", "Does the ferry carry horses?"],
    "Lighthouses": ["How tall is Korrin Lighthouse?"],
}
CLAIMS = {"leave": [FERRY], "tall": [LIGHT]}


@pytest.fixture
def docs(tmp_path):
    (folder := tmp_path / "docs").mkdir()
    (folder / "ferry.md").write_text(f"# Ferries\n\nTickets are blue. {FERRY} Dogs ride free.")
    (folder / "light.md").write_text(f"# Lights\n\n{LIGHT}")
    return folder


def author(claims=CLAIMS, outline=OUTLINE, passage=1, **more):
    """Replies with the outline, or with the claims whose key is in the question."""

    def reply(request):
        text = request.messages[0].content
        if "Topic:" in text:
            parts = [{"heading": h, "questions": q} for h, q in outline.items()]
            return json.dumps({"title": "Skarn", "sections": parts})
        question = text.rpartition("Question:")[2]
        said = [each for key, texts in claims.items() if key in question for each in texts]
        return json.dumps({"claims": [{"passages": [passage], "text": t} for t in said], **more})

    return reply


async def test_a_report_has_sections_numbered_references_and_what_was_not_found(docs):
    result = await run(
        reporter(docs), "The ferry and lights of Skarn", model=ScriptedModel(author())
    )
    body, _, references = result.answer.partition("\n\n## References\n\n")
    assert body.split("\n\n") == [
        "# Skarn",
        "## Ferries",
        "The ferry leaves Skarn at 07:40 [1].",
        "## Lighthouses",
        "Korrin Lighthouse is 41 metres tall [2].",
        "## What could not be found",
        "The sources that were read do not answer:",
        "- Does the ferry carry horses?",
    ]
    assert references == f"[1] Ferries, ferry.md\n> {FERRY}\n\n[2] Lights, light.md\n> {LIGHT}"
    assert [(c.text, c.quotes) for c in result.claims] == [
        (c.quote, (c.id,)) for c in result.citations
    ]
    store = RunStore(result.run_dir)
    assert all(c.quote in store.read_blob(c.kept).decode() for c in result.citations)
    assert (await replay(reporter(docs), result.run_dir)).answer == result.answer


async def test_sections_are_researched_at_the_same_time(docs):
    both, reply = asyncio.Barrier(2), author()

    async def meeting(request):
        if request.messages[0].content.endswith(("leave?", "Lighthouse?")):
            await asyncio.wait_for(both.wait(), 60)
        return reply(request)

    assert (await run(reporter(docs), "Skarn", model=ScriptedModel(meeting))).status == "completed"


@pytest.mark.parametrize(
    "invented",
    [
        "Korrin Lighthouse is 52 metres tall.",
        "Whales often swim past Korrin in spring.",
        "The Maru Lighthouse is 41 metres tall.",
    ],
)
async def test_a_claim_that_its_passage_lacks_is_sent_back_and_then_left_out(docs, invented):
    model = ScriptedModel(author({"tall": [invented, LIGHT]}))
    result = await run(reporter(docs), "Skarn", model=model)
    assert [claim.text for claim in result.claims] == [LIGHT]
    assert "did not support them: 1." in result.answer and invented[:-1] not in result.answer
    assert any(invented in request.messages[-1].content for request in model.requests)


async def test_a_claim_about_a_table_s_row_quotes_that_row_under_its_columns(docs):
    rows = "".join(f"| Light{n} | {n} m |\n" for n in range(10, 30))
    table = f"# Lights\n\n| Lighthouse | Height |\n|---|---|\n{rows}| Korrin | 41 m |\n"
    (docs / "light.md").write_text(table)
    model = ScriptedModel(author({"tall": ["Korrin Lighthouse has a height of 41 m."]}))
    (citation,) = (await run(reporter(docs), "Skarn", model=model)).citations
    assert (citation.title, citation.quote) == ("Lights (Lighthouse, Height)", "| Korrin | 41 m |")


async def test_claims_with_the_same_words_in_another_order_are_both_kept(docs):
    out, back = "Ferries leave Skarn for Maru.", "Ferries leave Maru for Skarn."
    (docs / "ferry.md").write_text(f"{out} {back}")
    model = ScriptedModel(author({"leave": [out, back, out]}))
    result = await run(reporter(docs), "Skarn", model=model)
    quotes = {citation.id: citation.quote for citation in result.citations}
    assert [(c.text, quotes[c.quotes[0]]) for c in result.claims] == [(out, out), (back, back)]


async def test_a_source_s_own_numbers_in_brackets_stay_text_in_every_format(docs, tmp_path):
    (docs / "ferry.md").write_text(said := "Ferries leave with decks [1] and [2] open.")
    model = ScriptedModel(author({"leave": [f"{said[:-1]} [1]."]}))
    result = await run(reporter(docs), "Skarn", model=model)
    assert [claim.text for claim in result.claims] == [said]
    page = save_report(result, tmp_path / "r.html").read_text()
    assert f"<p>{said[:-1]}&nbsp;<a " in page
    paragraph = docx.Document(save_report(result, tmp_path / "r.docx")).paragraphs[2]
    assert (paragraph.text, len(paragraph.hyperlinks)) == (f"{said[:-1]} [1].", 1)


async def test_a_quote_from_a_block_quote_has_none_of_its_marks(docs):
    (docs / "light.md").write_text(
        "# Lights\n\n> Korrin Lighthouse is\n> 41 metres tall.\n>\n> Go."
    )
    result = await run(reporter(docs), "Skarn", model=ScriptedModel(author()))
    assert result.answer.endswith(f"light.md\n> {LIGHT}")


@pytest.mark.parametrize("gap", ["\n", "\n\n"])
async def test_a_greater_than_sign_at_the_start_of_a_line_stays(docs, gap):
    (docs / "light.md").write_text(f"# Lights\n\nKorrin Lighthouse is{gap}> 41 metres tall.")
    await run(reporter(docs), "Skarn", model=(model := ScriptedModel(author())))
    assert any("> 41 metres" in request.messages[0].content for request in model.requests[1:])


async def test_a_wrong_passage_number_is_repaired_by_code(docs):
    result = await run(reporter(docs), "Skarn", model=ScriptedModel(author(passage=9)))
    assert [citation.quote for citation in result.citations] == [FERRY, LIGHT]


async def test_the_judge_drops_what_code_cannot_see(docs):
    judge = ScriptedModel(lambda r: json.dumps({"supported": " not " not in r.messages[0].content}))
    model = ScriptedModel(author({"leave": [FERRY], "tall": [LIGHT.replace("is", "is not")]}))
    result = await run(reporter(docs, judge=ClaimJudge(judge)), "Skarn", model=model)
    assert [claim.text for claim in result.claims] == [FERRY]
    assert "- How tall is Korrin Lighthouse?" in result.answer


async def test_the_model_may_search_again_in_its_own_words(docs):
    asked = {"Ferries": ["Can a ferry passenger see a beacon?"]}
    first, second = author({}, asked, search="lighthouse"), author({"beacon": [LIGHT]}, asked)
    model = ScriptedModel([first, first, second])
    assert [c.quote for c in (await run(reporter(docs), "Skarn", model=model)).citations] == [LIGHT]


async def test_a_section_that_fails_is_named_and_can_be_retried(docs):
    reply = author()
    broken = ScriptedModel(
        lambda r: ModelError("no") if "How tall" in r.messages[0].content else reply(r)
    )
    result = await run(reporter(docs), "Skarn", model=broken)
    assert result.status == "partial" and "because of an error:\n\n- How tall" in result.answer
    model = ScriptedModel(reply)
    result = await resume(reporter(docs), result.run_dir, model=model, retry_failed=True)
    assert (result.status, len(result.citations), len(model.requests)) == ("completed", 2, 1)


async def test_a_report_that_met_its_budget_resumes_and_pays_for_nothing_twice(docs):
    model, whole = ScriptedModel(author()), ScriptedModel(author())
    expected = await run(reporter(docs), "Skarn", model=whole)
    first = await run(reporter(docs), "Skarn", model=model, limits=Limits(calls=2))
    assert first.status == "limited"
    result = await resume(reporter(docs), first.run_dir, model=model, limits=Limits(calls=50))
    assert (result.answer, len(model.requests)) == (expected.answer, len(whole.requests))


async def test_a_named_site_is_read_by_its_links_with_no_request_for_a_page():
    with closing(Site()) as site:
        site.pages = {"/": "<a href=/k>Korrin Lighthouse</a>", "/k": f"<p>{LIGHT}</p>"}
        model = ScriptedModel(author(outline={"Lights": OUTLINE["Lighthouses"]}))
        agent = reporter(search=Results(), allow_hosts=[site.host])
        result = await run(agent, f"Lights {site.url}", model=model)
    assert "[2]" not in model.requests[1].messages[0].content  # the page of links is not shown
    assert result.answer.endswith(f"[1] <{site.url}/k>\n> {LIGHT}") and len(model.requests) == 2


async def test_a_search_that_is_down_is_an_error_and_not_an_absence():
    class Down(Results):
        async def search(self, query, k, site=None):
            raise SearchFailed("the search is down")

    result = await run(reporter(search=Down()), "Skarn", model=ScriptedModel([]))
    assert result.status == "failed" and "the search is down" in result.error
    agent, model = reporter(search=Results()), ScriptedModel(author())
    result = await resume(agent, result.run_dir, model=model, retry_failed=True)
    assert result.status == "completed"


async def test_a_retry_fetches_again_the_pages_that_could_not_be_read():
    with closing(Site()) as site:
        site.pages = {"/": (500, {}, "")}
        agent = reporter(search=Results(), allow_hosts=[site.host])
        model = ScriptedModel(author(outline={"Lights": OUTLINE["Lighthouses"]}))
        result = await run(agent, f"Lights {site.url}", model=model)
        assert result.status == "failed" and "HTTP 500" in result.error
        site.pages = {"/": f"<p>{LIGHT}</p>"}
        result = await resume(agent, result.run_dir, model=model, retry_failed=True)
    assert [citation.quote for citation in result.citations] == [LIGHT]


async def test_a_report_with_a_broken_link_replays_without_the_site():
    with closing(Site()) as site:
        site.pages = {"/": f"<p>{LIGHT}</p><a href=/gone>Korrin Lighthouse</a>"}
        agent = reporter(search=Results(), allow_hosts=[site.host])
        model = ScriptedModel(author(outline={"Lights": OUTLINE["Lighthouses"]}))
        result = await run(agent, f"Lights {site.url}", model=model)
        assert site.hits("/gone") and result.citations
    assert (await replay(agent, result.run_dir)).answer == result.answer


def test_bad_options_get_a_clear_error(docs):
    with pytest.raises(UsageError, match="somewhere to look"):
        reporter()
    with pytest.raises(UsageError, match="sections must be"):
        reporter(docs, sections=0)


async def test_a_quote_leaves_out_its_heading_and_a_claim_its_closing_colon(tmp_path):
    (file := tmp_path / "a.md").write_text("## Ferry fares\n\nAdults pay at the pier:\n\n- Cash")
    model = author({"pay": ["Ferry adults pay at the pier:"]}, {"Fares": ["Where do adults pay?"]})
    result = await run(reporter(file), "Ferry fares", model=ScriptedModel(model))
    assert "Ferry adults pay at the pier [1]." in result.answer
    assert [each.quote for each in result.citations] == ["Adults pay at the pier:"]


async def test_a_section_headed_by_the_subject_comes_before_those_that_mention_it():
    rows = "".join(f"<tr><td>Zone {n}</td><td>{n} crowns</td></tr>" for n in range(1, 20))
    asides = "".join(f"<h2>Note {n}</h2><p>Ferry fares fund dock {n}.</p>" for n in range(12))
    with closing(Site()) as site:
        site.pages = {"/": f"{asides}<h2>Ferry fares</h2><table>{rows}</table>"}
        model = ScriptedModel(author({}, {"Fares": ["What are the ferry fares?"]}))
        agent = reporter(search=Results(), allow_hosts=[site.host])
        await run(agent, f"Fares {site.url}", model=model)
    assert "7 crowns" in model.requests[1].messages[0].content.partition("[2]")[0]


async def test_a_question_that_refers_back_is_searched_with_the_reports_title():
    contents = (
        "<h2>Contents</h2><ul><li><a href=#a>Skarn fares</a><li><a href=#b>Zoo fares</a></ul>"
    )
    parts = "<h2>Zoo fares</h2><p>Fares are 9.</p><h2>Skarn fares</h2><p>They cost 4 crowns.</p>"
    with closing(Site()) as site:
        site.pages = {"/": contents + parts}
        model = ScriptedModel(author({}, {"Fares": ["What are its fares?"]}))
        await run(reporter(search=Results(), allow_hosts=[site.host]), site.url, model=model)
    shown = model.requests[1].messages[0].content
    assert shown.index("4 crowns") < shown.index("Fares are 9") and "Contents" not in shown
