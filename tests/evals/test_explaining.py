import asyncio
import json

import pytest

from depute import Agent, Limits, ToolError
from depute.cli import main
from depute.evals import Task, evaluate, explain
from depute.models import ScriptedModel, call

PAGES = {"peru": "Peru's capital is Lima, on the coast.", "chad": "Chad is in Africa."}


def search(query: str) -> str:
    """Search the pages."""
    if query not in PAGES:
        raise ToolError("the index is offline")
    return PAGES[query]


def looks_up(query, answer):
    return [call("search", query=query), answer]


SOLO = {
    "right": ("Lima", looks_up("peru", "Lima")),
    "wrong_form": ("Lima", looks_up("peru", "The capital is Lima.")),
    "tool_failed": ("Lima", looks_up("mars", "Cusco")),
    "not_retrieved": ("Lima", looks_up("chad", "Cusco")),
    "misread": ("Lima", looks_up("peru", "Cusco")),
    "no_tool_call": ("Lima", ["Cusco"]),
    "limit": ("Lima", [call("search", query="chad")] * 3 + ["Cusco"]),
}


async def evaluated(out, cases, scorer="exact", **fields):
    model = ScriptedModel({f"<{name}>": steps for name, (_, steps) in cases.items()})
    tasks = [Task(n, f"Question <{n}>", truth) for n, (truth, _) in cases.items() if truth]
    agent = Agent(model=model, **{"delegation": False} | fields)
    return await evaluate(agent, tasks, scorer=scorer, out=out, limits=Limits(steps=3))


def by_task(explanation):
    return {miss.attempt.id: c.name for c in explanation.causes for miss in c.misses}


async def test_each_wrong_attempt_gets_its_cause(tmp_path):
    found = await explain(await evaluated(tmp_path, SOLO, tools=[search]))
    assert by_task(found) == {name: name for name in SOLO if name != "right"}
    assert (found.scored, found.misses) == (7, 6)
    assert not any(cause.model_labelled for cause in found.causes)


async def test_causes_in_a_tree(tmp_path):
    cases = {
        "no_delegation": ("Lima", ["Cusco"]),
        "alone and right": ("Lima", ["Lima"]),
        "lost_by_parent": ("Lima", [call("delegate", task="<helper>"), "Cusco"]),
        "helper": (None, ["It is Lima."]),
    }
    found = await explain(await evaluated(tmp_path, cases, delegation=True))
    assert by_task(found) == {name: name for name in ("no_delegation", "lost_by_parent")}
    assert {c.name: c.share_of_right for c in found.causes}["no_delegation"] == 1


@pytest.mark.parametrize(
    ("scorer", "truth", "answer", "cause"),
    [
        ("exact", "Lima", "Not Lima.", "other"),
        ("exact", "Lima", "Lima or Cusco", "other"),
        ("exact", "Lima", "Limassol", "other"),
        ("exact", "Barack Obama", "Obama", "wrong_form"),
        ("exact", "yes", "Yes, both are.", "wrong_form"),
        ("exact", "no", "Yes, there is no doubt.", "other"),
        ("exact", "12", "It has 12 floors", "wrong_form"),
        ("exact", "12", "120", "other"),
        ("number", "0.25", "25%", "wrong_form"),
        ("number", "12", "12 + 1 = 13", "other"),
        ("fields", {"a": 1, "b": 2}, '{"a": 1, "b": 3}', "wrong_fields"),
        ("exact", ["Lima", "Quito"], "Quito", "other"),
        ("exact", "Lima, Quito, Sucre", "Lima, Quito, Sucre, Cusco", "other"),
        ("exact", ["Lima", "Quito"], "Quito, Lima", "wrong_form"),
        (lambda task, answer, run: False, "Lima", "Lima", "other"),
        (lambda task, answer: 1 / 0, "Lima", "Lima", "scorer_failed"),
    ],
)
async def test_only_a_right_answer_counts_as_in_the_wrong_form(
    tmp_path, scorer, truth, answer, cause
):
    found = await explain(await evaluated(tmp_path, {"q": (truth, [answer])}, scorer))
    assert by_task(found) == {"q": cause}


async def test_a_model_labels_only_the_rest_and_is_paid_once(tmp_path):
    evaluation = await evaluated(tmp_path, SOLO, tools=[search])
    asked = []

    def labels(request):
        asked.append(json.loads(request.messages[0].content))
        return json.dumps({"reason": "It ignored the page.", "cause": "invented"})

    for _ in range(2):
        found = await explain(tmp_path, model=ScriptedModel(labels))
    (labelled,) = [cause for cause in found.causes if cause.model_labelled]
    assert (labelled.name, [m.attempt.id for m in labelled.misses]) == ("invented", ["misread"])
    assert len(asked) == 1 and PAGES["peru"] in asked[0]["steps"][0]
    assert evaluation.summary == type(evaluation)(tmp_path).summary


async def test_the_command_shows_counts_confusions_and_runs(tmp_path, capsys):
    cases = {f"q{n}": ("card_arrival", ["card_delivery"]) for n in range(4)}
    await evaluated(tmp_path, cases)
    assert await asyncio.to_thread(main, ["explain", str(tmp_path), "--examples", "1"]) == 0
    out = capsys.readouterr().out
    assert "4 of 4 scored attempts" in out and "4 × card_delivery in place of card_arrival" in out
    assert out.count(str(tmp_path / "runs")) == 1
    await asyncio.to_thread(main, ["explain", str(tmp_path), "--json"])
    (cause,) = json.loads(capsys.readouterr().out)["causes"]
    assert (cause["count"], cause["model_labelled"], len(cause["misses"])) == (4, False, 4)


def same(task, answer):
    return json.loads(answer) == task.answer


@pytest.mark.parametrize("scorer", ["fields", same])
async def test_the_command_shows_where_a_typed_answer_differs(tmp_path, capsys, scorer):
    street = "Unit 4, The Old Rope Works, Harbour Industrial Estate, Tarnwick"
    truth = {"shop": "Gull", "address": f"{street} 1021"}
    said = json.dumps(truth | {"address": f"{street} 7021"})
    await evaluated(tmp_path, {f"q{n}": (truth, [said]) for n in range(2)}, scorer)
    await asyncio.to_thread(main, ["explain", str(tmp_path)])
    out = capsys.readouterr().out
    assert "Some fields are wrong" in out and "2 × address\n" in out and "Gull" not in out
    assert 'address: "…tate, Tarnwick 7021", expected "…tate, Tarnwick 1021"' in out


@pytest.mark.parametrize("scorer", ["fields", same])
async def test_the_labels_of_a_one_field_type_are_counted_as_confusions(tmp_path, scorer):
    cases = {f"q{n}": ({"team": "billing"}, ['{"team": "sales"}']) for n in range(3)}
    (cause,) = (await explain(await evaluated(tmp_path, cases, scorer))).causes
    assert cause.patterns == [("sales in place of billing", 3)]


async def test_a_failed_tool_comes_before_the_wrong_fields_that_it_caused(tmp_path):
    cases = {"q": ({"city": "Lima", "land": "Peru"}, looks_up("mars", '{"city": "Cusco"}'))}
    found = await explain(await evaluated(tmp_path, cases, "fields", tools=[search]))
    assert by_task(found) == {"q": "tool_failed"}
