import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel

from depute import Agent, Conversation, load_run, replay, run
from depute.agents import voting
from depute.models import ScriptedModel
from depute.models.scripted import call
from depute.research import ClaimJudge, DocumentSearch, grounded
from depute.research.checks.claims import sentences
from depute.sandbox import Code

ROWS = {
    "Korrin": "Korrin Lighthouse is 41 metres tall.",
    "Maru": "Maru Lighthouse is 28 metres tall.",
    "Skarn": "Skarn Lighthouse is painted red. Its keepers were Ada, Ben, Cy and Di.",
}
SEARCH = call("search", query="lighthouse")


@pytest.fixture
def agent(tmp_path):
    corpus = tmp_path / "corpus.jsonl"
    rows = ({"id": f"{n}f3a", "title": t, "text": x} for n, (t, x) in enumerate(ROWS.items()))
    corpus.write_text("\n".join(map(json.dumps, rows)))

    def make(validator=grounded, **more):
        more = {"delegation": False, "max_repairs": 1, "validators": [validator]} | more
        return Agent(tools=[DocumentSearch(corpus)], **more)

    return make


def says(template):
    """A reply in which `{Korrin}` is the marker that the model was shown beside that name."""

    def reply(request):
        shown = "\n".join(message.content for message in request.messages)
        ids = {name: id for id, name in re.findall(r"(\[q\w+\]) (\w+),", shown)}
        ids |= dict(re.findall(r"(\w+): \d+ m (\[q\w+\])", shown))
        return re.sub(r"\{(\w+)\}", lambda found: ids[found[1]], template)

    return reply


async def answer(agent, *replies, **options):
    model = ScriptedModel([SEARCH, *map(says, replies)])
    return await run(agent, "Tell me of the lighthouses.", model=model, **options), model


def titles(result):
    return [citation.title for citation in result.citations]


async def test_markers_are_numbered_and_only_what_they_name_is_listed(agent):
    result, _ = await answer(
        agent(), "Maru is 28 m {Maru}. Korrin is taller. {Korrin}{Maru} Enjoy."
    )
    assert result.answer == "Maru is 28 m [1]. Korrin is taller. [2][1] Enjoy."
    maru, korrin = result.citations
    assert (maru.quote, korrin.quote) == (ROWS["Maru"], ROWS["Korrin"])
    assert [(claim.text, claim.quotes) for claim in result.claims] == [
        ("Maru is 28 m.", (maru.id,)),
        ("Korrin is taller.", (korrin.id, maru.id)),
        ("Enjoy.", ()),
    ]
    assert load_run(result.run_dir).root.cited.citations == (maru, korrin)
    assert (await replay(agent(), result.run_dir)).answer == result.answer


async def test_ids_pass_up_the_tree(agent):
    script = {
        "Tell me": [call("delegate", task="Measure."), says("It is 41 m tall {Korrin}.")],
        "Measure.": [SEARCH, says("Korrin: 41 m {Korrin}. Maru: 28 m {Maru}.")],
    }
    result = await run(agent(delegation=True), "Tell me of Korrin.", model=ScriptedModel(script))
    assert "keep its id" in result.history[-2].content
    assert (result.answer, titles(result)) == ("It is 41 m tall [1].", ["Korrin"])


async def test_with_no_marker_code_finds_the_quote(agent):
    result, _ = await answer(agent(), "Skarn is painted red.")
    assert titles(result) == ["Skarn"] and result.claims[0].matched


@pytest.mark.parametrize("marker", ["[q1234abc]", "[3]", "[1, 2]", "[2-4]"])
async def test_a_marker_to_nothing_is_sent_back_and_then_flagged(agent, marker):
    result, model = await answer(agent(), *[f"Whales swim past {marker}."] * 2)
    assert "names nothing that was read" in model.requests[-1].messages[-1].content
    assert result.answer.startswith("Whales swim past.\n\n[Unverified, cites nothing that was read")
    assert not result.citations and result.claims[0].problem


async def test_code_repairs_a_marker_where_it_can(agent):
    def garbled(request):
        marker = says("{Maru}")(request)
        return f"It is the lower {marker[:-2]}z]. Skarn is painted red [q1234abc]."

    result = await run(agent(), "Go.", model=ScriptedModel([SEARCH, garbled]))
    assert result.answer == "It is the lower [1]. Skarn is painted red [2]."
    assert titles(result) == ["Maru", "Skarn"]


async def test_a_figure_must_be_in_the_quote_that_its_claim_cites(agent):
    result, model = await answer(agent(), "Korrin is 28 m {Korrin}.", "Korrin is 41 m {Korrin}.")
    assert "you cite do not hold: 28" in model.requests[-1].messages[-1].content
    assert result.answer == "Korrin is 41 m [1]."


@pytest.mark.parametrize(
    ("form", "shown"),
    [
        *((f" {form}", " [1]") for form in ("[source: @]", "(see @)", "[ @ ]", "[[@]]", "`[@]`")),
        *((form, " [1]") for form in ("[@]", " [@ and @]", " [@](maru.txt)", " `@`")),
        (", as @ says", ", as [1] says"),
    ],
)
async def test_an_id_is_a_marker_however_a_model_writes_it(agent, form, shown):
    def reply(request):
        return f"Maru is 28 metres tall{form}.".replace("@", says("{Maru}")(request)[1:-1])

    result = await run(agent(), "Go.", model=ScriptedModel([SEARCH, reply]))
    assert (result.answer, titles(result)) == (f"Maru is 28 metres tall{shown}.", ["Maru"])


@pytest.mark.parametrize(
    "text",
    [
        "Use `heights [1]` or heights[2].\n\n```\nx = [3]\ny = [4]\n```",
        "For Maru, it returns [28] and x = [28].",
        "The heights of Maru and Korrin are [28, 41].",
    ],
)
async def test_code_indexes_and_lists_are_no_markers(agent, text):
    assert (await answer(agent(), text))[0].answer == text


@pytest.mark.parametrize(
    ("text", "passes"),
    [
        ("Skarn had 4 keepers {Skarn}.", True),
        ("Skarn had 5 keepers {Skarn}.", False),
        ("There are 3 lighthouses {Korrin}{Maru}{Skarn}.", True),
        ("There are 3 lighthouses:\n- Korrin\n- Maru\n- Skarn", True),
        ("There are 4 lighthouses: Korrin, Maru and Skarn.", False),
    ],
)
async def test_a_count_of_what_is_listed_or_quoted_must_be_right(agent, text, passes):
    result, _ = await answer(agent(max_repairs=0), text)
    assert ("Unverified" not in result.answer) == passes


@pytest.mark.parametrize(
    ("code", "figure", "passes"),
    [
        ("print(len(found.split('metres')) * 111)", "333", True),
        ("print(len(found.split('metres')) * 111, 28 * 5)", "333", True),
        ("[len(found.split('metres')) * 111, 28 * 5]", "333", True),
        ("print(28 / 41)", "68.3%", True),
        ("print(found)", "41%", False),
        ("print(333)", "333", False),
        ("n = 333\nprint(f'{n} steps', len(found))", "333", False),
        ("print(999 / 3)", "333", False),
    ],
)
async def test_a_figure_that_code_computed_passes_and_one_that_it_typed_does_not(
    agent, code, figure, passes
):
    blocks = [f"```python\n{each}\n```" for each in ("found = search('lighthouse')", code)]
    model = ScriptedModel([*blocks, f"It comes to {figure}."])
    result = await run(agent(acting=Code(unconfined=True), max_repairs=0), "Go.", model=model)
    assert ("Unverified" not in result.answer) == passes


async def test_a_typed_answer_and_a_scored_one_lose_their_markers_and_keep_their_quotes(agent):
    class Tallest(BaseModel):
        name: str

    result, _ = await answer(agent(output=Tallest), '{"name": "Korrin {Korrin}"}')
    assert (result.answer, titles(result)) == (Tallest(name="Korrin"), ["Korrin"])
    result, _ = await answer(agent(), "Korrin {Korrin}", background="Answer in a word.")
    assert (result.answer, titles(result)) == ("Korrin", ["Korrin"])


async def test_with_no_check_the_ids_stay_and_still_choose_what_is_listed(agent):
    result, _ = await answer(agent(validators=[]), "Korrin {Korrin}.")
    assert result.answer == f"Korrin [{result.citations[0].id}]." and titles(result) == ["Korrin"]


async def test_a_vote_has_its_winner_s_citations(agent):
    reply = says("Maru is 28 m {Maru}.")
    model = ScriptedModel(lambda r: reply(r) if r.messages[-1].role == "tool" else SEARCH)
    result = await run(voting(agent(), 2), "Go.", model=model)
    assert (result.answer, titles(result)) == ("Maru is 28 m [1].", ["Maru"])


async def test_each_turn_of_a_conversation_numbers_its_own(agent):
    model = ScriptedModel([SEARCH, says("28 m {Maru}."), says("41 m {Korrin}.")])
    async with Conversation(agent(model=model)) as talk:
        await talk.send("Maru?")
        result = await talk.send("And Korrin?")
    assert (result.answer, titles(result)) == ("41 m [1].", ["Korrin"])


async def test_the_judge_sees_each_claim_once_with_its_own_quote_alone(agent):
    judge = ScriptedModel(lambda r: json.dumps({"supported": "blue" not in r.messages[0].content}))
    text = "Maru is a tower 28 metres tall {Maru}. Skarn Lighthouse is blue {Skarn}."
    result, model = await answer(agent(ClaimJudge(judge)), text, text)
    assert sorted(request.messages[0].content for request in judge.requests) == [
        f"Quote (Maru): {ROWS['Maru']}\nClaim: Maru is a tower 28 metres tall.",
        f"Quote (Skarn): {ROWS['Skarn']}\nClaim: Skarn Lighthouse is blue.",
    ]
    assert "do not support" in model.requests[-1].messages[-1].content
    assert result.answer.endswith('not supported by its quote: "Skarn Lighthouse is blue."]')
    assert [bool(claim.problem) for claim in result.claims] == [False, True]


async def test_a_marker_puts_the_sentences_before_it_on_its_line_before_the_judge(agent):
    judge = ScriptedModel(lambda r: json.dumps({"supported": "blue" not in r.messages[0].content}))
    text = "Here it is.\n\nMaru Lighthouse is blue. It is 28 metres tall {Maru}. Enjoy."
    result, _ = await answer(agent(ClaimJudge(judge)), text, text)
    assert [ROWS["Maru"] in request.messages[0].content for request in judge.requests] == [True] * 2
    assert [bool(claim.problem) for claim in result.claims] == [False, True, False, False]


@pytest.mark.parametrize(
    ("text", "stands"),
    [
        ("Maru is 28 metres {Maru}. Try:\n\n```python\ndraw(canvas, shape, maru=28)\n```", True),
        ("Drawing Maru takes a canvas, shape and size 28.\n\nMaru is 28 metres {Maru}.", True),
        ("Maru is 28 metres {Maru}. The firm employs 28 lawyers in Peru.", False),
        ("Maru is 28 metres {Maru}. Some 28% of sailors steer home by night.", False),
        ("Maru has 68% of Korrin's height (28/41) {Maru}{Korrin}.", True),
        ("Maru has 75% of Korrin's height (28/41) {Maru}{Korrin}.", False),
        ("Skarn had 4 keepers {Skarn}.", True),
        ("Skarn opened on 4 May {Skarn}.", False),
    ],
)
async def test_a_figure_may_be_repeated_or_worked_out_but_a_day_is_no_count(agent, text, stands):
    result, _ = await answer(agent(), text, text)
    assert ("Unverified" not in result.answer) == stands


@given(st.text('aB .!?\n[]q1"', max_size=60) | st.text())
def test_sentences_add_up_to_their_text(text):
    assert "".join(sentences(text)) == text
