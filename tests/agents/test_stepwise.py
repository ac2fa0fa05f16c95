"""Code leads: a scripted planner and reader show the mechanics, on real documents."""

import json
import re
from collections import Counter
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel

from depute import (
    Agent,
    Conversation,
    Invalid,
    Limits,
    Message,
    Model,
    Reply,
    UsageError,
    fork,
    replay,
    resume,
    run,
)
from depute.agents import AgentSpec, stepwise, voting
from depute.agents.stepwise.plans import Steps
from depute.core.events import Notice
from depute.journal.state import load_run
from depute.learning.examples import examples_of
from depute.research import SearchFailed
from depute.research.web import hosts
from tests.research.loopback import Results, Site, reader

DOCS = Path(__file__).parents[2] / "examples" / "demo" / "docs"
QUESTION = "What is the main export of the capital?"
CHAIN = ["Which town is the capital?", "What is the main export of #1?"]
KNOWN = {
    "Which town is the capital?": "Tarnwick",
    "What is the main export of Tarnwick?": "smoked eel",
    "What is the main export of Ostrel?": "blue slate",
    "Between which towns does the Grey Petrel carry passengers?": ["Tarnwick", "Ostrel"],
    QUESTION: "smoked eel",
}


class Small(Model):
    """Gives its plans in turn, and answers each question from a table."""

    name = "small"

    def __init__(self, *plans, known=KNOWN):
        self.plans, self.known, self.read, self.planned = list(plans), known, [], []

    async def complete(self, request, on_delta=None):
        text, fields = request.messages[-1].content, (request.output or {}).get("properties", {})
        if "steps" in fields:
            self.planned.append(text)
            return Reply(Message("assistant", json.dumps({"steps": self.plans.pop(0)})))
        self.read.append(text)
        answer = self.known.get(text.rpartition("Question: ")[2], "unknown")
        return Reply(
            Message("assistant", json.dumps({next(iter(fields)): answer}) if fields else answer)
        )


def tasks(result):
    return [
        child.tasks[0].message.content for child in load_run(result.run_dir).root.children.values()
    ][1:]


async def test_each_step_is_a_child_that_gets_the_earlier_answers():
    model = Small(CHAIN)
    result = await run(stepwise(DOCS), QUESTION, model=model)
    assert (result.status, result.answer) == ("completed", "smoked eel")
    assert tasks(result) == ["Which town is the capital?", "What is the main export of Tarnwick?"]
    assert "Which town is the capital? Tarnwick" in model.read[-1]
    names = [path.rpartition("-")[2] for path in load_run(result.run_dir).root.children]
    assert names == ["plan", "step1", "step2"]
    assert len(result.citations) == 1  # of all that the searches found
    assert "smoked eel" in result.citations[0].quote


async def test_a_simple_question_takes_one_search_and_no_lookup():
    model = Small([QUESTION])
    result = await run(stepwise(DOCS), QUESTION, model=model)
    assert (result.answer, tasks(result), len(model.read)) == ("smoked eel", [], 1)
    assert "Tarnwick is the capital" in model.read[0]


async def test_a_list_fans_out_and_its_lookups_start_together():
    first = "Between which towns does the Grey Petrel carry passengers?"
    model = Small([first, "What is the main export of each of #1?"])
    result = await run(stepwise(DOCS), QUESTION, model=model)
    assert tasks(result)[1:] == [f"What is the main export of {t}?" for t in KNOWN[first]]
    *_, one, other = load_run(result.run_dir).root.children.values()
    assert other.tasks[0].seq < one.outcome.seq
    assert "Ostrel? blue slate" in model.read[-1]


async def test_a_wide_fan_out_fits_the_window_and_says_what_it_left_out(tmp_path):
    ships = [f"Gull{letter}" for letter in "abcdefghijklmn"]
    rows = [("Fleet", f"The fleet owns {', '.join(ships)}.")]
    known = {"What does the fleet own?": ships, "Who made the fleet?": "Dorn"}
    for verb in ("built", "painted", "sailed"):
        rows += [(ship, f"{ship} was {verb} by Dorn, {'long ago, ' * 60}too.") for ship in ships]
        known |= {f"Who {verb} {ship}?": "Dorn" for ship in ships}
    corpus = tmp_path / "corpus.jsonl"
    corpus.write_text("\n".join(json.dumps({"title": t, "text": text}) for t, text in rows))
    steps = [f"Who {verb} each of #1?" for verb in ("built", "painted", "sailed")]
    model = Small(["What does the fleet own?", *steps], known=known)
    result = await run(stepwise(corpus), "Who made the fleet?", model=model)
    assert len(model.read[-1]) < 18_000 and "Who sailed Gulll? Dorn" in model.read[-1]
    assert "Not asked: Who built Gullm? Who built Gulln?" in result.warnings[0].text
    unread = re.search(r"\((\d+) more quotes are not shown", model.read[-1])[1]
    assert result.warnings[-1].text.startswith(f"{unread} of ")
    assert {citation.title for citation in result.citations} == {"Fleet", *ships[:12]}


async def test_an_answer_from_memory_is_dropped_and_the_rest_is_planned_again():
    lost = "Which town is the seat of government?"
    model = Small([lost, CHAIN[1]], CHAIN, known={**KNOWN, lost: "Paris"})
    result = await run(stepwise(DOCS), QUESTION, model=model)
    assert f"Nothing was found for: {lost}" in model.planned[1]
    assert result.answer == "smoked eel"
    assert not any("Paris" in text for text in model.read)


async def test_with_no_passage_the_model_is_not_asked_for_an_answer():
    steps = ["Who owns Zzyzx?", "Who married #1?"]
    model = Small(steps, steps)
    result = await run(stepwise(DOCS), "Who married Zzyzx's owner?", model=model)
    assert result.answer == "Not found. Nothing answers: Who owns Zzyzx?"
    assert (model.read, tasks(result)) == ([], ["Who owns Zzyzx?"])


async def test_an_attached_file_is_read_though_the_search_finds_nothing(tmp_path):
    (letter := tmp_path / "letter.txt").write_text("Signed, Karl Umber.")
    task = AgentSpec(model="local", agent="stepwise", docs=[DOCS]).task("Who signed?", [letter])
    model = Small(["Who signed?"], known={task.content.strip(): "Karl Umber"})
    assert (await run(stepwise(DOCS), task, model=model)).answer == "Karl Umber"


async def test_a_planner_that_fails_leaves_one_search_and_a_partial_run():
    model = Small(["Who is #2?"], ["Who is #2?"])
    result = await run(stepwise(DOCS), QUESTION, model=model)
    assert (result.status, result.answer) == ("partial", "smoked eel")


async def test_the_answer_takes_the_form_that_was_asked_for():
    class Export(BaseModel):
        product: str

    typed = await run(replace(stepwise(DOCS), output=Export), QUESTION, model=Small(CHAIN))
    assert typed.answer == Export(product="smoked eel")
    short = await run(stepwise(DOCS), QUESTION, model=Small(CHAIN), background="A few words.")
    assert short.answer == "smoked eel"


@pytest.mark.parametrize("said", ["The main export is coffee.", "Zanzibar.", "It is Zanzibar tea."])
@pytest.mark.parametrize("form", ["", "A few words."])
async def test_a_final_answer_from_memory_is_withheld(said, form):
    model = Small([QUESTION], known={QUESTION: said})
    result = await run(stepwise(DOCS), QUESTION, model=model, background=form)
    assert (result.answer, list(result.citations)) == ("Not found.", [])
    notices = load_run(result.run_dir).root.of_type(Notice)
    assert any(notice.text.endswith(said) for notice in notices)


@pytest.mark.parametrize(
    ("question", "said", "form"),
    [
        ("Does Ostrel export eel?", "Ostrel never exports eel.", ""),
        ("Does Tarnwick export eel?", "True", "Answer True or False."),
        ("Which is larger, Tarnwick or Ostrel?", "Tarnwick is larger than Ostrel.", ""),
        ("Which of the two towns has an export?", "Both of them do.", ""),
        ("What sort of export has Tarnwick?", "FOOD", "Answer FOOD or MINERAL."),
        ("What number of exports has Tarnwick?", "One.", ""),
        ("Exportiert Tarnwick Aal?", "Ja, die Hauptstadt verkauft Aal.", ""),
        (
            QUESTION,
            "## Short Answer\n\n**Main Product:** eel, and NOT slate.\n1) Moreover, eel.",
            "",
        ),
        (QUESTION, "According to Acme Support, the product that sells best is eel.", ""),
    ],
)
async def test_an_answer_in_the_model_s_own_words_stands_and_has_a_source(question, said, form):
    agent = replace(stepwise(DOCS), instructions="You are Acme Support.")
    model = Small([question], known={question: said})
    result = await run(agent, question, model=model, background=form)
    assert result.answer == said
    assert 1 <= len(result.citations) <= 2


async def test_a_reply_that_begins_with_not_found_is_still_checked():
    model = Small([QUESTION], known={QUESTION: "Not found. Perhaps 812,345 eels."})
    result = await run(stepwise(DOCS), QUESTION, model=model)
    assert result.answer.endswith("[Unverified, in no source: 812,345]")


async def test_a_name_that_no_passage_has_is_flagged():
    said = "Tarnwick exports smoked eel. It goes to Zanzibar in May."
    result = await run(stepwise(DOCS), QUESTION, model=Small([QUESTION], known={QUESTION: said}))
    assert result.answer == f"{said}\n\n[Unverified, in no source: Zanzibar]"
    assert [claim.problem for claim in result.claims] == ["", "in no source: Zanzibar"]


async def test_an_answer_lists_each_passage_that_it_uses_and_no_other(tmp_path):
    rows = {"a": "The pier is 410 metres long.", "b": "Ada Holt built the pier.", "c": "A pier."}
    for name, text in rows.items():
        (tmp_path / f"{name}.txt").write_text(text)
    question, said = "What of the pier?", "It is 410 metres long. It was built by Ada Holt."
    model = Small([question], known={question: said})
    result = await run(stepwise(tmp_path), question, model=model)
    assert result.answer == said
    assert sorted(citation.quote for citation in result.citations) == [rows["b"], rows["a"]]


async def test_an_item_of_a_list_that_finds_nothing_is_a_warning():
    first = "Between which towns does the Grey Petrel carry passengers?"
    lost, known = "What is the main export of Ostrel?", dict(KNOWN)
    del known[lost]
    model = Small([first, "What is the main export of each of #1?"], CHAIN, known=known)
    result = await run(stepwise(DOCS), QUESTION, model=model)
    assert [warning.text.rpartition(": ")[2] for warning in result.warnings] == [lost]


async def test_a_figure_that_no_passage_has_is_flagged():
    model = Small([QUESTION], known={QUESTION: "It ships 77,123 eels."})
    assert re.search(r"\[.*77,123", (await run(stepwise(DOCS), QUESTION, model=model)).answer)


@pytest.mark.parametrize("calls", [1, 2, 3])
async def test_a_run_that_met_its_limit_resumes_without_asking_twice(calls):
    model, agent = Small(CHAIN), stepwise(DOCS)
    stopped = await run(agent, QUESTION, model=model, limits=Limits(calls=calls))
    assert stopped.status == "limited"
    result = await resume(stepwise(DOCS), stopped.run_dir, model=model, limits=Limits(calls=20))
    assert (result.status, result.answer) == ("completed", "smoked eel")
    readings = [text for text in model.read if text.endswith("?")]  # less the last try at a limit
    assert (len(model.planned), len(readings)) == (1, 3)


async def test_the_tree_replays_and_gives_training_examples():
    result = await run(stepwise(DOCS), QUESTION, model=Small(CHAIN))
    assert (await replay(stepwise(DOCS), result.run_dir)).answer == "smoked eel"
    examples = examples_of(load_run(result.run_dir), "t", Counter())
    assert sorted(e.source.kind for e in examples) == ["answer", "read", "read", "turn"]


async def test_a_fork_with_another_plan_looks_up_what_that_plan_asks():
    first = await run(stepwise(DOCS), QUESTION, model=Small(CHAIN))
    planner = next(iter(load_run(first.run_dir).root.children))
    steps = [CHAIN[0], "What is the main export of Ostrel?"]
    model, edited = Small(), json.dumps({"steps": steps})
    result = await fork(stepwise(DOCS), first.run_dir, f"{planner}:1", replace=edited, model=model)
    assert (result.status, tasks(result), len(model.read)) == ("completed", steps, 2)


async def test_a_follow_up_is_planned_with_the_last_exchange():
    model = Small([QUESTION], ["What is the main export of Ostrel?"])
    async with Conversation(stepwise(DOCS), model=model, title="Exports") as talk:
        await talk.send(QUESTION)
        await talk.send("And of the next town?")
    assert all(said in model.planned[1] for said in (QUESTION, "smoked eel", "next town"))
    assert "blue slate" in model.read[1]


async def test_each_attempt_of_a_vote_has_its_own_tree():
    agent = replace(voting(stepwise(DOCS), 2), limits=Limits(depth=1))
    result = await run(agent, QUESTION, model=Small(CHAIN, CHAIN))
    assert (result.status, result.answer) == ("completed", "smoked eel")


async def test_the_reranker_chooses_what_a_step_reads_and_a_second_reading_takes_the_next():
    class OstrelFirst:
        def rank(self, question, passages):
            scored = [(p, 9.0 * ("slate" in p.text) + ("eel" in p.text)) for p in passages]
            return sorted(scored, key=lambda pair: -pair[1])

    model = Small(["What is the main export of Tarnwick?", CHAIN[0]])
    await run(stepwise(DOCS, reranker=OstrelFirst()), QUESTION, model=model)
    first, second = (text for text in model.read if text.endswith("export of Tarnwick?"))
    assert ("slate" in first, "eel" in first) == (True, False)
    assert ("slate" in second, "eel" in second) == (False, True)


async def test_on_the_web_each_step_is_researched(monkeypatch):
    monkeypatch.setattr(hosts, "GAP", 0)
    monkeypatch.setenv("no_proxy", "*")
    with closing(Site()) as site:
        site.pages["/"] = "<p>The capital is Tarnwick, and its main export is smoked eel.</p>"
        search = Results(f"{site.url}/")
        pages = reader(r"The capital is (\w+), and its main export is smoked eel")
        agent = stepwise(search=search, allow_hosts=site.host, reader=pages)
        result = await run(agent, QUESTION, model=Small(CHAIN))
    assert (result.status, result.answer) == ("completed", "smoked eel")
    assert {citation.source for citation in result.citations} == {f"{site.url}/"}
    assert "What is the main export of Tarnwick?" in [query for query, _ in search.queries]


@pytest.mark.parametrize("written", ["{}", "`{}`", "“{}”", "**{}**", "[{}]", "{}\uff0cplease"])
async def test_every_step_keeps_to_the_address_in_the_question(monkeypatch, written):
    monkeypatch.setattr(hosts, "GAP", 0)
    monkeypatch.setenv("no_proxy", "*")
    with closing(Site()) as site:
        site.pages["/isles"] = "<p>The capital is Tarnwick, and its main export is smoked eel.</p>"
        pages = reader(r"The capital is (\w+), and its main export is smoked eel")
        agent = stepwise(search=(search := Results()), allow_hosts=site.host, reader=pages)
        question = f"{QUESTION} {written.format(f'{site.url}/isles')}"
        known = {f"{step} {site.url}/isles": found for step, found in KNOWN.items()}
        result = await run(agent, question, model=Small(CHAIN, known=known | {question: "eel"}))
    assert (result.answer, site.hits("/isles")) == ("eel", 1)
    assert [host for _, host in search.queries] == ["127.0.0.1"] * 2


async def test_a_search_that_is_down_is_an_error_and_the_run_can_be_retried():
    class Down(Results):
        async def search(self, query, k, site=None):
            raise SearchFailed("the search is down")

    result = await run(stepwise(search=Down()), QUESTION, model=Small(CHAIN, CHAIN))
    assert result.status == "failed" and "the search is down" in result.error
    agent, model = stepwise(search=(mended := Results())), Small(CHAIN, CHAIN)
    result = await resume(agent, result.run_dir, model=model, retry_failed=True)
    assert (result.status, mended.queries[0][0]) == ("completed", CHAIN[0])


async def test_a_stored_run_keeps_the_agent_that_it_had():
    spec = AgentSpec(model="local", docs=[DOCS])
    entry = spec.options()["entry"]
    old = await run(Agent(), "Hello", model=Small(known={"Hello": "Hi"}), entry=entry)
    new = await run(stepwise(DOCS), QUESTION, model=Small(CHAIN), entry=entry)
    assert AgentSpec.from_run(old.run_dir).build().name == "assistant"
    assert AgentSpec.from_run(new.run_dir).build().name == "stepwise"


@pytest.mark.parametrize(
    ("settings", "name"),
    [
        ({}, "stepwise"),
        ({"docs": (), "search": "searxng", "search_url": "http://127.0.0.1:9"}, "stepwise"),
        ({"agent": "assistant"}, "assistant"),
        ({"critic": True}, "assistant"),
        ({"workspace": DOCS}, "assistant"),
        ({"docs": ()}, "assistant"),
    ],
)
def test_it_is_the_default_for_a_small_model_with_sources(settings, name):
    assert AgentSpec(**{"model": "local", "docs": [DOCS], **settings}).build().name == name


@pytest.mark.parametrize("given", [{"code": True}, {"workspace": DOCS}, {"write": True}])
def test_a_flag_that_it_would_ignore_is_refused(given):
    with pytest.raises(UsageError, match=f"^--{next(iter(given))} "):
        AgentSpec(agent="stepwise", docs=[DOCS], **given).build()


def test_a_number_sign_in_the_question_is_text():
    steps = Steps(["Who had a #1 hit?", "Where was #1 born?"], "Where was the #1 singer born?")
    assert steps.questions(1, {}) == ["Who had a #1 hit?"]
    with pytest.raises(Invalid, match="#2"):
        Steps(["Who is #2?", "Who won?"], "Who?")


@settings(max_examples=50, derandomize=True)
@given(st.lists(st.text(min_size=1), min_size=1, max_size=4), st.text())
def test_answers_are_filled_in_as_they_are(items, other):
    steps = Steps(["Who?", "What?", "Did each of #1 see #2?"], "")
    assert steps.questions(3, {1: items, 2: [other]}) == [f"Did {i} see {other}?" for i in items]
