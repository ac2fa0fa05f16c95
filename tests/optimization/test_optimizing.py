"""`optimize`, with models whose answers depend on their prompts as a real one's would."""

import asyncio
import json
import re
from collections import Counter
from dataclasses import replace
from importlib.util import find_spec
from typing import Literal

import pytest
from pydantic import BaseModel

from depute import Agent, DeputeError, Limits, UsageError, run, workflow
from depute.agents import load_tuning, tuned, voting
from depute.agents.tuning import Demo, Role, Tuning
from depute.core.errors import LimitReached, ModelError
from depute.evals import Task
from depute.mapping import Map
from depute.models import ScriptedModel, call
from depute.optimization import load_optimization, optimize
from depute.training import train
from tests.support import need

TOPICS = {"parcel": "shipping", "invoice": "billing", "password": "account"}
TASKS = [
    Task(f"{word}-{n}", f"Trouble with {word} number {n}", label)
    for n in range(6)
    for word, label in TOPICS.items()
]
CLERK = Agent("clerk", instructions="Name the team.", delegation=False)


def examples_in(request):
    return re.findall(
        r"^Task: (.*)\n(?:(?:Action|Result): .*\n)*Answer: (.*)", request.instructions, re.M
    )


def copying(request):
    """Gives the answer of the last example, which is the most similar."""
    return found[-1][1] if (found := examples_in(request)) else "no idea"


def asked(model):
    return Counter((r.instructions, repr(r.messages), repr(r.tools)) for r in model.requests)


async def test_labels_become_examples_and_the_gain_is_reported_on_the_test(tmp_path):
    model = ScriptedModel(copying)
    record = await optimize(CLERK, TASKS, out=tmp_path, model=model, examples=2)

    original, fixed, similar = record.candidates
    assert [fixed.note, similar.note] == [
        f"2 {way} examples from labels" for way in ("fixed", "similar")
    ]
    assert record.tasks == {"train": 10, "validation": 4, "test": 4}
    assert (record.best, record.kept, fixed.test) == (2, 2, None)
    assert (original.test.score, similar.test.score, similar.test.gain) == (0, 1, 1)
    assert 0 < similar.test.gain_interval[0] < 1
    assert record.spent["calls"] == len(model.requests) == 3 * 4 + 2 * 4
    assert load_optimization(tmp_path) == record

    held = {request.messages[0].content for request in model.requests}
    pool = {demo.task for demo in load_tuning(tmp_path).roles["clerk"].examples}
    assert pool == {task.question for task in TASKS} - held
    result = await run(tuned(CLERK, tmp_path), "Where is my parcel?", model=model)
    assert result.answer == "shipping"
    files = {
        p.relative_to(tmp_path).as_posix()
        for p in tmp_path.rglob("*.*")
        if "work" not in p.parts[len(tmp_path.parts) :]
    }
    assert files == {"tuned.json", "roles/clerk/examples.jsonl"}
    assert (tmp_path / "work/.gitignore").read_text() == "*\n"


@pytest.mark.parametrize("where", ["validation", "test"])
async def test_the_original_is_kept_unless_the_new_one_is_better(tmp_path, where):
    truth = {task.question: task.answer for task in TASKS}
    splits = {"validation": TASKS[12:15], "test": TASKS[15:]}

    def script(request):
        question = request.messages[0].content
        is_harmed = question in [task.question for task in splits[where]]
        knows = question == splits[where][0].question
        if examples_in(request):
            return "no idea" if is_harmed else truth[question]
        return truth[question] if knows else "no idea"

    record = await optimize(CLERK, TASKS[:12], out=tmp_path, model=ScriptedModel(script), **splits)
    assert (bool(record.best), record.kept) == (where == "test", 0)
    assert load_tuning(tmp_path).roles == {}


async def test_a_held_out_question_that_is_a_class_name_does_not_empty_the_class(tmp_path):
    held = {"validation": TASKS[15:], "test": [Task("short", "Billing?", "billing")]}
    await optimize(CLERK, TASKS[:15], out=tmp_path, model=ScriptedModel(copying), **held)
    examples = load_tuning(tmp_path).roles["clerk"].examples
    assert sum(demo.answer == "billing" for demo in examples) == 5


async def test_an_item_of_a_map_that_quotes_a_held_out_item_is_no_example(tmp_path):
    texts = [task.question for task in TASKS]
    texts[0] = f"Thanks for writing. > {texts[-1]}"
    job = Map([{"id": str(n), "text": text} for n, text in enumerate(texts)], "Name the team.")
    rows = "".join(f"{n},{task.answer}\n" for n, task in enumerate(TASKS))
    (table := tmp_path / "answers.csv").write_text(f"id,answer\n{rows}")
    tasks = list(job.labelled(table))
    held = {"validation": tasks[12:15], "test": tasks[15:]}
    record = await optimize(job, tasks[:12], out=tmp_path, model=ScriptedModel(copying), **held)
    assert record.dropped == {"holds a validation or test question": 1}


async def test_a_bare_label_is_shown_in_the_form_of_the_output_type(tmp_path):
    class Team(BaseModel):
        team: Literal["shipping", "billing", "none"]

    model = ScriptedModel(lambda r: copying(r) if examples_in(r) else '{"team": "none"}')
    record = await optimize(
        replace(CLERK, output=Team),
        TASKS,
        out=tmp_path,
        model=model,
        scorer=lambda task, answer: answer.team == task.answer,
        choose="similar",
    )
    answers = {json.dumps(demo.answer) for demo in load_tuning(tmp_path).roles["clerk"].examples}
    assert answers == {'{"team": "shipping"}', '{"team": "billing"}'}
    assert record.dropped["its label does not fit the output type"] > 0


def price(item: str) -> int:
    """Look something up."""
    return 100 + int(item)


SHOP = Agent("shop", tools=[price])
PRICES = [
    Task(
        str(n),
        f"What does item {n} cost?",
        str(100 + n),
        steps=["Ask a colleague.", f"It is {100 + n}."],
    )
    for n in range(10)
]


def shop(request):
    """Works only if it is hinted at or shown how."""
    task, last = request.messages[0].content, request.messages[-1]
    number = re.search(r"\d+", task)[0]
    if last.role == "tool":
        return last.content
    if task.startswith("Price"):
        return call("price", item=number)
    if "Ask a colleague" in request.instructions or "Action: delegate" in request.instructions:
        return call("delegate", task=f"Price of item {number}")
    return "no idea"


async def test_each_role_gets_examples_from_right_runs_and_hints_leave_no_trace(tmp_path):
    model = ScriptedModel(shop)
    record = await optimize(SHOP, PRICES, out=tmp_path, model=model, choose="similar", examples=9)

    assert [(level.hints, level.solved) for level in record.levels] == [(0, 0), (1, 6)]
    assert not any("It is 1" in request.instructions for request in model.requests)
    roles = load_tuning(tmp_path).roles
    lead, helper = roles["shop"].examples[0], roles["shop helper"].examples[0]
    n = int(lead.id)
    assert lead.steps[0].action == f'delegate({{"task":"Price of item {n}"}})'
    assert (helper.task, helper.steps[0].result) == (f"Price of item {n}", str(100 + n))
    assert "colleague" not in repr(roles)

    model.requests.clear()
    assert (await run(tuned(SHOP, tmp_path), lead.task.upper(), model=model)).answer == lead.answer
    assert [len(examples_in(request)) for request in model.requests] == [5] * 4
    assert not any(lead.answer in request.instructions for request in model.requests)


async def test_training_a_tuned_agent_keeps_its_examples_and_cuts_the_hints(tmp_path):
    tuning = Tuning({"clerk": Role(examples=(Demo("A letter", "post"),), count=1)})
    tasks = [replace(task, steps=["Think it over."]) for task in TASKS[:1]]
    model = ScriptedModel(["no idea", "shipping"])
    await train(tuned(CLERK, tuning), tasks, out=tmp_path, model=model, export_only=True)
    row = json.loads((tmp_path / "round-1/train.jsonl").read_text())
    assert "Think it over" in model.requests[1].instructions
    assert row["messages"][0]["content"] == model.requests[0].instructions


async def test_an_agent_inside_a_workflow_is_tuned_too(tmp_path):
    @workflow
    async def sort(ctx, text: str) -> str:
        return await ctx.run(CLERK, f"Ticket: {text}")

    def script(request):
        task = request.messages[0].content
        return copying(request) if int(task[-1]) else TOPICS[task.split()[3]]

    splits = {"validation": TASKS[12:15], "test": TASKS[15:], "choose": "similar"}
    record = await optimize(sort, TASKS[:12], out=tmp_path, model=ScriptedModel(script), **splits)
    assert record.candidates[record.kept].test.score == 1
    assert list(load_tuning(tmp_path).roles) == ["clerk"]


async def test_the_attempts_of_a_vote_have_the_agents_own_role(tmp_path):
    model = ScriptedModel(copying)
    await optimize(
        voting(CLERK, 2), TASKS, out=tmp_path, model=model, choose="similar", examples_from="labels"
    )
    assert (await run(tuned(CLERK, tmp_path), "My invoice", model=model)).answer == "billing"


RULE = "Always answer with a bare number."


def rewriting_shop(request):
    """The helper needs both a better description of its tool and a rule."""
    task, last = request.messages[0].content, request.messages[-1]
    if request.output:
        is_described = "Tool price: An item's price" in task
        tools = [] if is_described else [{"name": "price", "description": "An item's price."}]
        text = f"{RULE} You are {{name}}." if is_described else "Help."
        return json.dumps(
            {"cause": "x", "agent": "shop helper", "instructions": text, "tools": tools}
        )
    number = re.search(r"\d+", task)[0]
    if not task.startswith("Price"):
        return last.content if last.role == "tool" else call("delegate", task=f"Price of {number}")
    if last.role == "tool":
        return last.content if RULE in request.instructions else f"{last.content} euros"
    is_offered = any(tool.description == "An item's price." for tool in request.tools)
    return call("price", item=number) if is_offered else "no idea"


def by_halves(task, answer):
    return (task.answer in answer) / 2 + (task.answer == answer) / 2


REWRITING = {"tune": "instructions", "scorer": by_halves, "batch": 2}
needs_gepa = pytest.mark.usefixtures("gepa")


@pytest.fixture
def gepa():
    need(find_spec("gepa"), "rewriting instructions needs gepa, from the `optimize` extra")


@needs_gepa
async def test_the_agent_at_fault_gets_new_instructions_and_tool_descriptions(tmp_path):
    model = ScriptedModel(rewriting_shop)
    record = await optimize(SHOP, PRICES, out=tmp_path, model=model, **REWRITING)

    steps = [(c.parent, c.batch, c.validation.score) for c in record.candidates]
    assert steps == [(None, None, 0), (0, (0, 0.5), 0.5), (1, (0.5, 1), 1)]
    role = tmp_path / "roles/shop-helper"
    assert (role / "instructions.md").read_text() == f"{RULE} You are {{name}}.\n"
    assert (role / "tools/price.md").read_text() == "An item's price.\n"
    assert list(load_tuning(tmp_path).roles) == ["shop helper"]
    assert any(f"{RULE} You are shop." in request.instructions for request in model.requests)

    shown = [request.messages[0].content for request in model.requests if request.output]
    assert "shop calls: delegate(" in shown[0] and "shop helper says: no idea" in shown[0]
    assert "Right answer: 10" in shown[0]
    trained = {name for candidate in record.candidates for name in candidate.tried}
    assert set(re.findall(r"item (\d+) cost", " ".join(shown))) <= trained
    assert len(trained) <= record.tasks["train"]


@pytest.mark.parametrize(
    "reply",
    ["not JSON", {"instructions": "Be worse."}, {"tools": [{"name": "x", "description": "y"}]}],
)
@needs_gepa
async def test_bad_rewrites_cost_their_rounds_and_change_nothing(tmp_path, reply, caplog):
    valid = {"cause": "x", "agent": "shop helper", "instructions": "Help.", "tools": []}
    writer = ScriptedModel(lambda _: reply if isinstance(reply, str) else json.dumps(valid | reply))
    model = ScriptedModel(rewriting_shop)
    record = await optimize(
        SHOP, PRICES, out=tmp_path, model=model, rewrite_model=writer, rounds=2, **REWRITING
    )
    assert record.kept == 0 and not any(each.validation for each in record.candidates[1:])
    assert len({request.messages[0].content for request in writer.requests}) == 2
    assert not any(request.output for request in model.requests)
    assert ("no rewrite in this round" in caplog.text) == ("instructions" not in reply)


@needs_gepa
async def test_a_mistyped_rewriting_model_is_corrected_with_nothing_paid_twice(tmp_path):
    def unknown(request):
        raise ModelError("no such model")

    model, typo = ScriptedModel(rewriting_shop), ScriptedModel(unknown, name="typo")
    with pytest.raises(DeputeError, match="no such model"):
        await optimize(SHOP, PRICES, out=tmp_path, model=model, rewrite_model=typo, **REWRITING)
    record = await optimize(SHOP, PRICES, out=tmp_path, model=model, **REWRITING)
    assert record.kept and record.spent["calls"] == len(model.requests)


@needs_gepa
async def test_no_tool_descriptions_are_asked_for_where_there_are_no_tools(tmp_path):
    writer = ScriptedModel(['{"cause": "x", "agent": "clerk", "instructions": "Use the list."}'])

    def script(request):
        word = request.messages[0].content.split()[2]
        return TOPICS[word] if "Use the list" in request.instructions else "no idea"

    model = ScriptedModel(script)
    keywords = {"model": model, "rewrite_model": writer, "tune": "instructions"}
    assert (await optimize(CLERK, TASKS, out=tmp_path, **keywords)).kept == 1
    assert "tools" not in writer.requests[0].output["properties"]


@needs_gepa
async def test_one_budget_holds_over_all_stages_and_no_request_is_made_twice(tmp_path):
    keywords = REWRITING | {"tune": "examples,instructions", "choose": "fixed", "parallel": 1}
    whole = ScriptedModel(rewriting_shop)
    expected = await optimize(SHOP, PRICES, out=tmp_path / "whole", model=whole, **keywords)

    model = ScriptedModel(rewriting_shop)
    for calls in range(19, len(whole.requests), 27):
        with pytest.raises(LimitReached, match="optimize again"):
            await optimize(
                SHOP,
                PRICES,
                out=tmp_path / "cut",
                model=model,
                total=Limits(calls=calls),
                **keywords,
            )
        assert len(model.requests) <= calls
        assert load_optimization(tmp_path / "cut").status == "stopped"
    record = await optimize(SHOP, PRICES, out=tmp_path / "cut", model=model, **keywords)
    assert record.candidates == expected.candidates
    assert asked(model) == asked(whole)


@pytest.mark.parametrize("stop", ["cancel", "outage"])
@needs_gepa
async def test_a_stop_inside_the_search_is_resumed(tmp_path, stop):
    reached = asyncio.Event()

    async def failing(request):
        if not request.output:
            return rewriting_shop(request)
        reached.set()
        if stop == "cancel":
            await asyncio.Event().wait()
        raise ModelError("it is down")

    work = asyncio.create_task(
        optimize(SHOP, PRICES, out=tmp_path, model=ScriptedModel(failing), **REWRITING)
    )
    work.add_done_callback(lambda _: reached.set())  # an early error must not leave this waiting
    await reached.wait()
    if stop == "cancel":
        work.cancel()
    with pytest.raises(asyncio.CancelledError if stop == "cancel" else DeputeError):
        await work
    with pytest.raises(UsageError, match="finish its `depute optimize`"):
        load_tuning(tmp_path)
    model = ScriptedModel(rewriting_shop)
    assert (await optimize(SHOP, PRICES, out=tmp_path, model=model, **REWRITING)).kept == 2
    assert model.requests[0].output


async def test_a_finished_folder_keeps_its_edits_and_refuses_another_configuration(tmp_path):
    await optimize(CLERK, TASKS, out=tmp_path, model=ScriptedModel(copying), choose="similar")
    (edited := tmp_path / "roles/clerk/instructions.md").write_text("Mine.")
    with ScriptedModel([]) as model:
        await optimize(CLERK, TASKS, out=tmp_path, model=model, choose="similar")
        with pytest.raises(UsageError, match="examples was 6, and is 3"):
            await optimize(CLERK, TASKS, out=tmp_path, model=model, choose="similar", examples=3)
    assert edited.read_text() == "Mine."


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"tune": "weights"}, "examples, instructions or both"),
        ({"tasks": TASKS[:2]}, "none is left for the validation"),
        ({"tasks": []}, "none to learn from"),
        ({"test": TASKS[:1]}, "training and test questions overlap|validation and test"),
        ({"tasks": TASKS[1:], "validation": TASKS[:1], "test": TASKS[:1]}, "validation and test"),
        ({"test_share": 0.6, "validation_share": 0.5}, "validation share"),
        ({"test_share": float("nan")}, "test share"),
        ({"rounds": 0}, "rounds must be 1 or more"),
        ({"choose": "best"}, "similar or fixed"),
        ({"tasks": [replace(task, answer=None) for task in TASKS]}, "has no answer"),
        ({"tasks": [replace(task, benchmark="gaia") for task in TASKS]}, "allow-gaia"),
    ],
)
async def test_bad_input_is_refused_before_any_request(tmp_path, keywords, message):
    with ScriptedModel([]) as model, pytest.raises(UsageError, match=message):
        await optimize(CLERK, **{"tasks": TASKS, "out": tmp_path, "model": model} | keywords)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["roles/mine.txt", "work/mine.txt", "tuned.json"])
async def test_a_folder_with_files_of_its_own_is_left_alone(tmp_path, name):
    (mine := tmp_path / name).parent.mkdir(exist_ok=True)
    mine.write_text("mine")
    with pytest.raises(UsageError, match="already holds"):
        await optimize(CLERK, TASKS, out=tmp_path, model=ScriptedModel([]))
    assert mine.read_text() == "mine"
